"""A pipeline driven from Python: frame in, fit, project to Parquet, search, frame out.

Run it as `python examples/pipeline.py [FILE]`. It needs pandas.
"""

import sys

import heartbeats

import drop_sql


def run(known, new, path):
    """Write the projections of `known` to `path`, and label each of `new` by its neighbours."""
    with drop_sql.connect() as con:
        con.register("known", known)
        con.register("new", new)
        con.execute("CALL drop_fit('known', 0.98)").fetchall()
        con.sql("SELECT id, label, drop_project(series) AS reduced FROM known").to_parquet(path)
        return con.sql(
            """
            SELECT query_id AS id, mode(label ORDER BY rank) AS label, min(distance) AS nearest
            FROM drop_knn_join('known', 'new', k := 5) JOIN known USING (id)
            GROUP BY query_id ORDER BY query_id
            """
        ).df()


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "reduced.parquet"
    known, new = heartbeats.beats(5_000).to_pandas(), heartbeats.beats(10, seed=1).to_pandas()
    print(run(known, new.drop(columns="label"), path))
    print(f"The projections are in {path}.")
