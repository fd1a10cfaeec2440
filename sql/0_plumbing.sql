-- What the public macros share. docs/design.md follows a call through them.

-- Who is calling. current_database() also makes a prepared statement bind again on each run.
CREATE OR REPLACE MACRO _drop_caller() AS
    concat_ws(' ', current_connection_id(), current_query_id(), current_transaction_id(),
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
