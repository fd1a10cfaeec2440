"""Fit, project and search, in three lines of SQL."""

import heartbeats

import drop_sql

con = drop_sql.connect()
heartbeats.create(con)

for sql in (
    "SELECT model, d, k, tlb, rows_sampled FROM drop_fit('ecg', 0.98)",
    "SELECT id, drop_project(series)[:3] AS first_coordinates FROM ecg LIMIT 3",
    "FROM drop_knn('ecg', (SELECT series FROM ecg WHERE id = 7), k := 5)",
):
    print(f"{sql};")
    con.sql(sql).show()
