-- Where models are kept, in format 1. The first fit in a database creates these.

CREATE SCHEMA IF NOT EXISTS drop_sql;

-- A row a version, so that one INSERT stores a model whole or not at all.
CREATE TABLE IF NOT EXISTS drop_sql.models (
    format INTEGER,
    model VARCHAR,
    version INTEGER,
    source VARCHAR,           -- as the user wrote it
    source_database VARCHAR,  -- NULL for this database, so that its file can be renamed
    source_schema VARCHAR,    -- NULL for a file
    source_name VARCHAR,
    series_column VARCHAR,
    id_column VARCHAR,
    method VARCHAR,
    d INTEGER,
    k INTEGER,
    target DOUBLE,            -- NULL where k was fixed
    confidence DOUBLE,
    tlb DOUBLE,
    tlb_low DOUBLE,
    tlb_high DOUBLE,
    rows_total BIGINT,
    rows_sampled BIGINT,
    rows_skipped BIGINT,
    rounds INTEGER,
    seconds DOUBLE,
    normalize VARCHAR,
    missing VARCHAR,
    resample BOOLEAN,         -- every series is first resampled to d points
    spread DOUBLE,            -- root mean square distance of the sample from its mean
    column_mean DOUBLE[],     -- these two under normalize = 'columns'
    column_scale DOUBLE[],
    mean DOUBLE[],            -- of the prepared series
    components DOUBLE[][],    -- k orthonormal rows of d weights
    search_components DOUBLE[][],  -- the next few, which only tighten the bounds of a search
    variance_ratio DOUBLE[],
    tlb_curve DOUBLE[],       -- the TLB of the first 1, 2, ... k components
    trace STRUCT(round INTEGER, rows_sampled BIGINT, k INTEGER, tlb DOUBLE, seconds DOUBLE,
                 decision VARCHAR)[],
    checksum BIGINT           -- CRC-32 of the settings and the arrays
);

-- Versions that drop_delete removed. Their numbers are never used again.
CREATE TABLE IF NOT EXISTS drop_sql.deleted (model VARCHAR, version INTEGER);
