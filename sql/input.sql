-- Getting series in: from a file with a series a line, and from recordings with a sample a row.

CREATE OR REPLACE MACRO drop_read(
    path, label := 'auto', header := NULL, extra := NULL, "decimal" := NULL
) AS TABLE
    FROM query(_drop_sql('drop_read', {
        'path': path, 'label': label, 'header': header, 'extra': extra, 'decimal': "decimal"}));
COMMENT ON MACRO TABLE drop_read IS
    'The id, label and series of each line of a UCR, CSV or .ts file.';

CREATE OR REPLACE MACRO drop_windows(source, value, "time", length, step := 1, per := NULL) AS TABLE
    FROM query(_drop_sql('drop_windows', {
        'source': source, 'value': value, 'time': "time", 'length': length, 'step': step,
        'per': per}));
COMMENT ON MACRO TABLE drop_windows IS
    'Sliding windows over recordings that have a sample a row, in time order.';
