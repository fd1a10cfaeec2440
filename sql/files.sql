-- Reading files that have a series a line.

CREATE OR REPLACE MACRO drop_read(
    path, label := 'auto', header := NULL, extra := NULL, "decimal" := NULL
) AS TABLE
    FROM query(_drop_sql('drop_read', {
        'path': path, 'label': label, 'header': header, 'extra': extra, 'decimal': "decimal"}));
COMMENT ON MACRO TABLE drop_read IS
    'The id, label and series of each line of a UCR, CSV or .ts file.';
