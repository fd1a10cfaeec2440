-- What the public macros share. docs/design.md follows a call through them.

-- Who is calling. current_database() also makes a prepared statement bind again on each run.
CREATE OR REPLACE MACRO _drop_caller() AS
    concat_ws(' ', current_connection_id(), current_query_id(), current_transaction_id(),
              current_database());

-- The caller's statement. While con.sql binds it, there is none, and its number is all ones.
CREATE OR REPLACE MACRO _drop_text() AS if(current_query_id() < 1e18, current_query(), '');

-- The value of a volatile expression, for where DuckDB allows none: behind an alias, in a window's
-- ORDER BY, and at bind time. Binding query(…) computes its argument, which the error then carries.
CREATE OR REPLACE MACRO _drop_steady(expression) AS json_extract_string(
    json_serialize_plan('FROM query(error(' || expression || '))'), 'error_message');

-- DuckDB replays its log before our functions exist, so it must not log an ALTER that calls them.
-- This gives '', or fails at bind time, which is when the key of struct_extract is computed.
CREATE OR REPLACE MACRO _drop_not_in_alter() AS
    struct_extract({'ok': ''}, _drop_allowed(_drop_steady('_drop_text()')));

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
        _drop_ask(_drop_caller(), function_name, to_json(arguments)::VARCHAR,
                  current_setting('default_collation'), current_setting('threads'),
                  try(parse_formatted_bytes(current_setting('memory_limit')))),
        lambda _drop_question: json_serialize_plan(_drop_question, optimize := true)::VARCHAR)));

-- Whether an expression is a constant, and so is no column and no subquery. This is known at bind
-- time, as date_part gives a BIGINT only if it can then compute which part is meant.
CREATE OR REPLACE MACRO _drop_is_constant(expression) AS
    typeof(date_part(if(expression IS NULL, 'year', 'year'), DATE '2000-01-01')) = 'BIGINT';

-- Tells Python of the arguments that may be columns or subqueries, which query() does not take. It
-- stands in an empty branch of a UNION before query(): DuckDB binds that first, computes the key of
-- struct_extract as it does, and then drops the branch. Unlike a NULL, a list of one has a type.
CREATE OR REPLACE MACRO _drop_given(function_name, among, without, exclude, constant) AS
    struct_extract({'ok': 0}, _drop_note(
        function_name, typeof([among]), typeof([without]), typeof([exclude]), constant));

CREATE OR REPLACE MACRO _drop_whole(type) AS
    regexp_full_match(type, '(U?(TINYINT|SMALLINT|INTEGER)|BIGINT)\[\d*\]');

-- The number that stands for a list of ids, which goes to Python as numbers or as text. As a
-- subquery of its own, it is computed once for each list, and not for each lateral query.
CREATE OR REPLACE MACRO _drop_list(ids) AS (
    SELECT _drop_keep(
        _drop_row_caller(),
        CASE WHEN _drop_whole(typeof(_ids)) THEN try_cast(_ids AS BIGINT[]) END,
        CASE WHEN regexp_matches(typeof(_ids), 'UNION|VARIANT')
             THEN try_cast(to_json(_ids) AS JSON[])::VARCHAR[]
             WHEN NOT _drop_whole(typeof(_ids)) THEN try_cast(_ids AS VARCHAR[]) END)
    FROM (SELECT ids AS _ids));

-- max_gap and every travel as text with their type, since JSON would round a DECIMAL or a HUGEINT
-- and could not tell an INTERVAL from a string.
CREATE OR REPLACE MACRO _drop_span(span) AS {'type': typeof(span), 'text': span::VARCHAR};
