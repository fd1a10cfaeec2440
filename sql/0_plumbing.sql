-- What the public macros share. docs/design.md follows a call through them.

-- Who is calling. current_database() also makes a prepared statement bind again on each run.
CREATE OR REPLACE MACRO _drop_caller() AS
    concat_ws(' ', current_connection_id(), current_query_id(), current_transaction_id(),
              current_catalog);

-- The same for row functions, which may not be volatile. The keys of struct_extract are computed
-- at bind time, and current_catalog does not bind in the statements that _drop_bound refuses.
CREATE OR REPLACE MACRO _drop_transaction(database) AS concat(epoch_us(now()), ' 0 0 ', database);

CREATE OR REPLACE MACRO _drop_row_caller() AS concat(
    struct_extract({'ok': ''}, _drop_binding(_drop_transaction(current_catalog))),
    struct_extract({'ok': ''}, _drop_bound(_drop_transaction(current_database()))),
    _drop_transaction(current_database()));

-- A UDF that fails gives NULL and leaves its message, so that users see one line and no traceback.
CREATE OR REPLACE MACRO _drop_checked(result) AS
    coalesce(result, error(_drop_failure(_drop_caller())));

-- The SQL for one call, written by Python at bind time. Python first asks about the sources with
-- some statements, which json_serialize_plan binds, but does not run, as the caller sees them.
CREATE OR REPLACE MACRO _drop_sql(function_name, arguments) AS
    _drop_checked(_drop_write(_drop_caller(), list_transform(
        _drop_ask(_drop_caller(), function_name, to_json(arguments)::VARCHAR),
        lambda _drop_question: json_serialize_plan(_drop_question, optimize := true)::VARCHAR)));
