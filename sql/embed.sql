-- Maps of a model's rows. A default of '*' means "left out", which NULL does not.

CREATE OR REPLACE MACRO drop_embed(
    model, method := 'auto', among := '*', clusters := NULL, source := '*'
) AS TABLE
    WITH _drop_arguments AS (
        SELECT method AS _method, clusters AS _clusters, among AS _among),
    _drop_listed AS (
        SELECT method AS _method, clusters AS _clusters, _drop_list(among) AS _among)
    SELECT * EXCLUDE (_drop_given) FROM (
        SELECT _drop_given('drop_embed', among, NULL, NULL, false) AS _drop_given WHERE false
        UNION ALL BY NAME FROM query(_drop_sql('drop_embed', {
            'model': model, 'source': source})));
COMMENT ON MACRO TABLE drop_embed IS
    'A two-dimensional map of the rows, with k-means clusters to drill into.';

CREATE OR REPLACE MACRO drop_embed_quality(model, embedding, source := '*') AS TABLE
    FROM query(_drop_sql('drop_embed_quality', {
        'model': model, 'embedding': embedding, 'source': source}));
COMMENT ON MACRO TABLE drop_embed_quality IS
    'Stress, Spearman''s coefficient and entropy of a relation with id, x and y, against the true distances.';

-- For drop_sql.plot: a model's source as id and series, or as samples; a series as the model prepares
-- it; and the version that a name means, with its target and any columns of values.
CREATE OR REPLACE MACRO _drop_source(model, source) AS TABLE
    FROM query(_drop_sql('plot', {'model': model, 'source': source}));

CREATE OR REPLACE MACRO _drop_samples(model, source) AS TABLE
    FROM query(_drop_sql('plot.recording', {'model': model, 'source': source}));

CREATE OR REPLACE MACRO _drop_prepared(series, model) AS
    _drop_checked(_drop_prepare(_drop_caller(), series, model::VARCHAR));

CREATE OR REPLACE MACRO _drop_meant(model) AS
    _drop_checked(_drop_version(_drop_caller(), model::VARCHAR));
