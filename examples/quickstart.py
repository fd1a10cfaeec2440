"""Fit, project and search, in three lines of SQL."""

import heartbeats

import drop_sql

con = drop_sql.connect()
heartbeats.create(con)

for sql in (
    "SELECT k, tlb FROM drop_fit('ecg', 0.98)",
    "SELECT id, drop_project(series) FROM ecg LIMIT 3",
    "FROM drop_knn('ecg', (SELECT series FROM ecg WHERE id = 7), k := 3)",
):
    print(f"{sql};")
    con.sql(sql).show()
