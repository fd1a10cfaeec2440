-- Reading files that have a series a line.

CREATE OR REPLACE MACRO drop_read(
    path, label := 'auto', header := NULL, extra := NULL, "decimal" := NULL, sort := NULL
) AS TABLE
    FROM query(_drop_sql('drop_read', {
        'path': path, 'label': label, 'header': header, 'extra': extra, 'decimal': "decimal",
        'sort': sort}));
COMMENT ON MACRO TABLE drop_read IS
    'The id, label, series and filename of each line of UCR, CSV, .ts, .arff or .tsf files.';
