-- Exact search. A default of '*' means "left out", which NULL does not.
-- Arguments are bound in a CTE first, so that no column of the source can capture their names.
-- Where among is a list, the generated SQL reads _drop_listed in place of _drop_arguments.

CREATE OR REPLACE MACRO drop_knn(
    model, query, k := 10, among := '*', source := '*', exclude := NULL, exact := true,
    metric := 'euclidean', without := NULL, one_per := '*'
) AS TABLE
    WITH _drop_arguments AS (
        SELECT query AS _query, k AS _k, exclude AS _exclude, exact AS _exact,
               among AS _among, without AS _without),
    _drop_listed AS (
        SELECT query AS _query, k AS _k, exclude AS _exclude, exact AS _exact,
               _drop_list(among) AS _among, without AS _without)
    SELECT * EXCLUDE (_drop_given) FROM (
        SELECT _drop_given('drop_knn', among, without, exclude, _drop_is_constant(
            (query, k, among, without, exclude, exact))) AS _drop_given WHERE false
        UNION ALL BY NAME FROM query(_drop_sql('drop_knn', {
            'model': model, 'source': source, 'metric': metric, 'one_per': one_per})));
COMMENT ON MACRO TABLE drop_knn IS 'The k rows nearest to a series, exactly.';

CREATE OR REPLACE MACRO drop_within(
    model, query, radius, among := '*', source := '*', metric := 'euclidean', without := NULL,
    exclude := NULL
) AS TABLE
    WITH _drop_arguments AS (
        SELECT query AS _query, radius::DOUBLE AS _radius, exclude AS _exclude,
               among AS _among, without AS _without),
    _drop_listed AS (
        SELECT query AS _query, radius::DOUBLE AS _radius, exclude AS _exclude,
               _drop_list(among) AS _among, without AS _without)
    SELECT * EXCLUDE (_drop_given) FROM (
        SELECT _drop_given('drop_within', among, without, exclude, _drop_is_constant(
            (query, radius, among, without, exclude))) AS _drop_given WHERE false
        UNION ALL BY NAME FROM query(_drop_sql('drop_within', {
            'model': model, 'source': source, 'metric': metric})));
COMMENT ON MACRO TABLE drop_within IS 'Every row within a distance of a series, nearest first.';

CREATE OR REPLACE MACRO drop_knn_join(
    model, queries := '*', k := 10, among := '*', source := '*', exclude := NULL, exact := true,
    query_id := NULL, query_series := NULL,
    metric := 'euclidean', same := '*', different := '*', before := '*', one_per := '*'
) AS TABLE
    WITH _drop_arguments AS (
        SELECT k AS _k, exclude AS _exclude, exact AS _exact, among AS _among),
    _drop_listed AS (
        SELECT k AS _k, exclude AS _exclude, exact AS _exact, _drop_list(among) AS _among)
    SELECT * EXCLUDE (_drop_given) FROM (
        SELECT _drop_given('drop_knn_join', among, NULL, exclude, false) AS _drop_given WHERE false
        UNION ALL BY NAME FROM query(_drop_sql('drop_knn_join', {
            'model': model, 'queries': queries, 'source': source, 'query_id': query_id,
            'query_series': query_series, 'metric': metric,
            'same': same, 'different': different, 'before': before, 'one_per': one_per})));
COMMENT ON MACRO TABLE drop_knn_join IS
    'The k nearest rows for each row of the relation queries, or for each row of the source itself.';

CREATE OR REPLACE MACRO drop_within_join(
    model, radius, queries := '*', among := '*', source := '*',
    exclude := NULL, query_id := NULL, query_series := NULL,
    metric := 'euclidean', same := '*', different := '*', before := '*'
) AS TABLE
    WITH _drop_arguments AS (SELECT radius::DOUBLE AS _radius, exclude AS _exclude, among AS _among),
    _drop_listed AS (
        SELECT radius::DOUBLE AS _radius, exclude AS _exclude, _drop_list(among) AS _among)
    SELECT * EXCLUDE (_drop_given) FROM (
        SELECT _drop_given('drop_within_join', among, NULL, exclude, false) AS _drop_given
        WHERE false
        UNION ALL BY NAME FROM query(_drop_sql('drop_within_join', {
            'model': model, 'queries': queries, 'source': source, 'query_id': query_id,
            'query_series': query_series, 'metric': metric,
            'same': same, 'different': different, 'before': before})));
COMMENT ON MACRO TABLE drop_within_join IS
    'Every pair within a distance: of a row of queries and one of the source, or of two of its own.';

CREATE OR REPLACE MACRO drop_motifs(
    model, k := 3, among := '*', source := '*', exclude := NULL,
    metric := 'euclidean', same := '*', different := '*'
) AS TABLE
    WITH _drop_arguments AS (SELECT k AS _k, exclude AS _exclude, among AS _among),
    _drop_listed AS (SELECT k AS _k, exclude AS _exclude, _drop_list(among) AS _among)
    SELECT * EXCLUDE (_drop_given) FROM (
        SELECT _drop_given('drop_motifs', among, NULL, NULL, false) AS _drop_given WHERE false
        UNION ALL BY NAME FROM query(_drop_sql('drop_motifs', {
            'model': model, 'source': source, 'metric': metric,
            'same': same, 'different': different})));
COMMENT ON MACRO TABLE drop_motifs IS 'The k closest pairs of rows, with no row in two of them.';

CREATE OR REPLACE MACRO drop_discords(
    model, k := 3, among := '*', source := '*', exclude := NULL,
    metric := 'euclidean', same := '*', different := '*', before := '*'
) AS TABLE
    WITH _drop_arguments AS (SELECT k AS _k, exclude AS _exclude, among AS _among),
    _drop_listed AS (SELECT k AS _k, exclude AS _exclude, _drop_list(among) AS _among)
    SELECT * EXCLUDE (_drop_given) FROM (
        SELECT _drop_given('drop_discords', among, NULL, NULL, false) AS _drop_given WHERE false
        UNION ALL BY NAME FROM query(_drop_sql('drop_discords', {
            'model': model, 'source': source, 'metric': metric,
            'same': same, 'different': different, 'before': before})));
COMMENT ON MACRO TABLE drop_discords IS 'The k rows that are furthest from their nearest neighbours.';

CREATE OR REPLACE MACRO drop_dbscan(
    model, eps, min_samples := 5, source := '*', exact := true, metric := 'euclidean',
    exclude := NULL
) AS TABLE
    WITH _drop_arguments AS (
        SELECT eps AS _eps, min_samples AS _min_samples, exact AS _exact, exclude AS _exclude)
    FROM query(_drop_sql('drop_dbscan', {'model': model, 'source': source, 'metric': metric}));
COMMENT ON MACRO TABLE drop_dbscan IS 'DBSCAN clusters on the true distances; NULL marks noise.';
