-- Fitting, using and managing models. A default of '*' means "left out", which NULL does not.

-- A list with a summary for each model. The subquery runs even under a false WHERE; only the outer
-- call stores.
CREATE OR REPLACE MACRO _drop_fits(
    scalar, source, tlb, series, id, model, confidence, workload, cost, seed, method, k,
    normalize, missing, length, refit, value, "time", per, step, max_gap, every, group_by
) AS
    _drop_checked(_drop_store(_drop_caller(), (FROM query(_drop_sql('drop_fit', {
        'scalar': scalar, 'source': source, 'tlb': tlb, 'series': series, 'id': id, 'model': model,
        'confidence': confidence, 'workload': workload, 'cost': cost, 'seed': seed,
        'method': method, 'k': k, 'normalize': normalize, 'missing': missing, 'length': length,
        'refit': refit, 'value': value, 'time': "time", 'per': per, 'step': step,
        'max_gap': _drop_span(max_gap), 'every': _drop_span(every), 'group_by': group_by
    })))));

CREATE OR REPLACE MACRO drop_fit(
    source, tlb := 0.98, series := NULL, id := NULL, model := NULL, confidence := 0.95,
    workload := 'knn', cost := NULL, seed := 0, method := 'drop', k := NULL,
    normalize := NULL, missing := NULL, length := '*', refit := false,
    value := NULL, "time" := NULL, per := NULL, step := NULL, max_gap := NULL, every := NULL,
    group_by := NULL
) AS
    _drop_fits(
        true, source, tlb, series, id, model, confidence, workload, cost, seed, method, k,
        normalize, missing, length, refit, value, "time", per, step, max_gap, every, group_by
    )[1];
COMMENT ON MACRO drop_fit IS
    'Fit and store the smallest PCA basis that keeps the share tlb of the source''s pairwise distances.';

CREATE OR REPLACE MACRO drop_fit(
    source, tlb := 0.98, series := NULL, id := NULL, model := NULL, confidence := 0.95,
    workload := 'knn', cost := NULL, seed := 0, method := 'drop', k := NULL,
    normalize := NULL, missing := NULL, length := '*', refit := false,
    value := NULL, "time" := NULL, per := NULL, step := NULL, max_gap := NULL, every := NULL,
    group_by := NULL
) AS TABLE
    SELECT unnest(_drop_fits(
        false, source, tlb, series, id, model, confidence, workload, cost, seed, method, k,
        normalize, missing, length, refit, value, "time", per, step, max_gap, every, group_by
    ), max_depth := 2);
COMMENT ON MACRO TABLE drop_fit IS
    'Fit and store the smallest PCA basis that keeps the share tlb of the source''s pairwise distances.';

CREATE OR REPLACE MACRO drop_project(series, model := '*') AS
    _drop_project(_drop_row_caller(), series, model::VARCHAR || _drop_not_in_alter());
COMMENT ON MACRO drop_project IS 'The k coordinates of a series in a model''s basis.';

-- Whether a reconstruction has channels must be known at bind time, though the model may be a
-- column. date_part calls its first argument then if it is a constant, and answers by its type.
CREATE OR REPLACE MACRO _drop_form_of(model) AS
    _drop_form(_drop_row_caller(), typeof(date_part(
        _drop_is_unusual(_drop_row_caller(), model::VARCHAR),
        DATE '2000-01-01')) = 'BIGINT');

CREATE OR REPLACE MACRO drop_reconstruct(reduced, model := '*') AS
    struct_extract(
        _drop_reconstruct(_drop_row_caller(), reduced, model::VARCHAR || _drop_not_in_alter(),
                          _drop_form_of(model)),
        _drop_form_of(model));
COMMENT ON MACRO drop_reconstruct IS 'The prepared series that a projection stands for.';

CREATE OR REPLACE MACRO drop_residual(series, model := '*') AS
    _drop_residual(_drop_row_caller(), series, model::VARCHAR || _drop_not_in_alter());
COMMENT ON MACRO drop_residual IS
    'The distance from a series to its reconstruction: an anomaly score.';

CREATE OR REPLACE MACRO drop_models() AS TABLE
    SELECT unnest(_drop_checked(_drop_models(_drop_caller())), max_depth := 2);
COMMENT ON MACRO TABLE drop_models IS 'A row for each version of each model.';

CREATE OR REPLACE MACRO drop_basis(model) AS TABLE
    SELECT unnest(_drop_checked(_drop_basis(_drop_caller(), model::VARCHAR)), max_depth := 2);
COMMENT ON MACRO TABLE drop_basis IS
    'A model''s components, each with its share of the variance and the TLB so far.';

CREATE OR REPLACE MACRO drop_trace(model) AS TABLE
    SELECT unnest(_drop_checked(_drop_trace(_drop_caller(), model::VARCHAR)), max_depth := 2);
COMMENT ON MACRO TABLE drop_trace IS 'The rounds of sampling that fitted a model.';

CREATE OR REPLACE MACRO drop_check(model, source := NULL) AS TABLE
    FROM query(_drop_sql('drop_check', {'model': model, 'source': source}));
COMMENT ON MACRO TABLE drop_check IS
    'A model''s TLB on today''s rows, or on another source: has the data drifted?';

CREATE OR REPLACE MACRO drop_delete(model) AS TABLE
    FROM query(_drop_sql('drop_delete', {'model': model}));
COMMENT ON MACRO TABLE drop_delete IS
    'Move a model, or with @ one version, to drop_sql.deleted. Gives the number of versions.';

CREATE OR REPLACE MACRO drop_restore(model) AS TABLE
    FROM query(_drop_sql('drop_restore', {'model': model}));
COMMENT ON MACRO TABLE drop_restore IS
    'Bring back what drop_delete removed. Gives the number of versions.';
