"""An application's loop: store a batch, drop the oldest rows, and search. No index is managed."""

import statistics
import time

import numpy as np
import pyarrow as pa

import drop_sql

ROWS, BATCH, LENGTH = 50_000, 200, 128
random = np.random.default_rng(0)


def readings(first, count):
    """Random walks, with ids from `first`."""
    walks = random.normal(size=(count, LENGTH)).cumsum(axis=1).astype(np.float32)
    series = pa.FixedSizeListArray.from_arrays(walks.ravel(), LENGTH)
    return pa.table({"id": np.arange(first, first + count), "series": series})


con = drop_sql.connect()
con.from_arrow(readings(0, ROWS)).create("readings")
con.execute("CALL drop_fit('readings'); CREATE TABLE matches (query BIGINT, id BIGINT, rank INT)")

times = []
for first in range(ROWS, ROWS + 20 * BATCH, BATCH):
    batch = readings(first, BATCH)
    con.execute("INSERT INTO readings FROM batch")
    con.execute("DELETE FROM readings WHERE id < ?", [first + BATCH - ROWS])

    began = time.perf_counter()
    con.execute(
        "INSERT INTO matches SELECT $id, id, rank FROM drop_knn('readings', $query, k := 3)",
        {"id": first, "query": batch["series"][0].as_py()},
    )
    times.append(time.perf_counter() - began)

con.sql("FROM matches ORDER BY query DESC, rank LIMIT 3").show()
print(f"A search between writes took {1000 * statistics.median(times):.0f} ms")
