-- Cutting recordings, which have a sample a row, into windows.

CREATE OR REPLACE MACRO drop_windows(
    source, value, "time", length, step := 1, per := NULL, max_gap := NULL, every := NULL
) AS TABLE
    FROM query(_drop_sql('drop_windows', {
        'source': source, 'value': value, 'time': "time", 'length': length, 'step': step,
        'per': per, 'max_gap': _drop_span(max_gap), 'every': _drop_span(every)}));
COMMENT ON MACRO TABLE drop_windows IS
    'Sliding windows over recordings that have a sample a row, in time order.';
