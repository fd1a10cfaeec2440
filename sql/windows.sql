-- Cutting recordings, which have a sample a row, into windows.

-- max_gap and every travel as text with their type, since JSON would round a DECIMAL or a HUGEINT
-- and could not tell an INTERVAL from a string.
CREATE OR REPLACE MACRO drop_windows(
    source, value, "time", length, step := 1, per := NULL, max_gap := NULL, every := NULL
) AS TABLE
    FROM query(_drop_sql('drop_windows', {
        'source': source, 'value': value, 'time': "time", 'length': length, 'step': step,
        'per': per, 'max_gap': {'type': typeof(max_gap), 'text': max_gap::VARCHAR},
        'every': {'type': typeof(every), 'text': every::VARCHAR}}));
COMMENT ON MACRO TABLE drop_windows IS
    'Sliding windows over recordings that have a sample a row, in time order.';
