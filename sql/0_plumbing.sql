-- What the public macros share. docs/design.md follows a call through them.

-- Who is calling. current_database() also makes a prepared statement bind again on each run.
CREATE OR REPLACE MACRO _drop_caller() AS
    concat_ws(' ', current_connection_id(), current_query_id(), current_transaction_id(),
              current_database());

-- The value of a volatile expression, for where DuckDB allows none: behind an alias, in a window's
-- ORDER BY, and at bind time. Binding query(…) computes its argument, which the error then carries.
CREATE OR REPLACE MACRO _drop_steady(expression) AS json_extract_string(
    json_serialize_plan('FROM query(error(' || expression || '))'), 'error_message');

-- DuckDB replays its log before our functions exist, so it must not log an ALTER that calls them.
-- This gives '', or fails at bind time, which is when the key of struct_extract is computed.
-- current_query() may not be called while con.sql binds, when the query's number is all ones.
CREATE OR REPLACE MACRO _drop_not_in_alter() AS struct_extract({'ok': ''}, _drop_allowed(
    _drop_steady($$if(current_query_id() < 1e18, current_query(), '')$$)));

-- _drop_caller() for the row functions. Only a bare current_database() makes DuckDB bind again.
CREATE OR REPLACE MACRO _drop_row_caller() AS concat_ws(' ', _drop_steady(
    $$concat_ws(' ', current_connection_id(), current_query_id(), current_transaction_id())$$),
    current_database());

-- A UDF that fails gives NULL and leaves its message, so that users see one line and no traceback.
CREATE OR REPLACE MACRO _drop_checked(result) AS
    coalesce(result, error(_drop_failure(_drop_caller())));

-- The SQL for one call, written by Python at bind time. Python first asks about the sources with
-- some statements, which json_serialize_plan binds, but does not run, as the caller sees them.
CREATE OR REPLACE MACRO _drop_sql(function_name, arguments) AS
    _drop_checked(_drop_write(_drop_caller(), list_transform(
        _drop_ask(_drop_caller(), function_name, to_json(arguments)::VARCHAR),
        lambda _drop_question: json_serialize_plan(_drop_question, optimize := true)::VARCHAR)));
