-- Comparing the methods. A default of '*' means "left out", which NULL does not.

CREATE OR REPLACE MACRO drop_compare(
    source, tlb := 0.98, label := NULL, k := NULL, series := NULL, methods := '*',
    neighbours := 10, confidence := 0.95, workload := 'knn', seed := 0,
    normalize := 'none', missing := 'error', length := NULL,
    value := NULL, "time" := NULL, per := NULL, step := NULL, max_gap := NULL, every := NULL
) AS TABLE
    FROM query(_drop_sql('drop_compare', {
        'source': source, 'tlb': tlb, 'label': label, 'k': k, 'series': series, 'methods': methods,
        'neighbours': neighbours, 'confidence': confidence, 'workload': workload, 'seed': seed,
        'normalize': normalize, 'missing': missing, 'length': length,
        'value': value, 'time': "time", 'per': per, 'step': step,
        'max_gap': _drop_span(max_gap), 'every': _drop_span(every)}));
COMMENT ON MACRO TABLE drop_compare IS
    'DROP beside PCA, SVD, FFT, PAA and random projection: size, time, error, recall and accuracy.';
