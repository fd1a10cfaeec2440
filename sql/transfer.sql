-- Models as Parquet files. A default of '*' means "left out", which NULL does not.

CREATE OR REPLACE MACRO drop_export(model, path) AS
    _drop_checked(_drop_export(_drop_caller(), model::VARCHAR,
                               path::VARCHAR || _drop_not_in_alter()));
COMMENT ON MACRO drop_export IS
    'Write one version of a model to a Parquet file, for another database or for Spark.';

CREATE OR REPLACE MACRO drop_export(model, path) AS TABLE
    SELECT unnest([drop_export(model, path)], max_depth := 2);
COMMENT ON MACRO TABLE drop_export IS
    'Write one version of a model to a Parquet file, for another database or for Spark.';

CREATE OR REPLACE MACRO drop_import(path, model := '*') AS
    _drop_checked(_drop_import(_drop_caller(), path::VARCHAR || _drop_not_in_alter(),
                               model::VARCHAR));
COMMENT ON MACRO drop_import IS 'Store the model that drop_export, or Spark, wrote to a file.';

CREATE OR REPLACE MACRO drop_import(path, model := '*') AS TABLE
    SELECT unnest([drop_import(path, model)], max_depth := 2);
COMMENT ON MACRO TABLE drop_import IS
    'Store the model that drop_export, or Spark, wrote to a file.';
