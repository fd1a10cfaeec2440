"""Draw each picture: `python examples/pictures.py [FOLDER]`. It made docs/images."""

import sys
from pathlib import Path

import beats

import drop_sql

METHODS = ("pca", "ica", "mds", "isomap", "lle", "curve")

con = drop_sql.connect()
beats.load(con)
con.execute("CALL drop_fit('ecg', 0.99, workload := 'smallest')")
for method in METHODS:
    con.execute(
        f"""CREATE TABLE {method}_map AS
        SELECT id, x, y, label FROM drop_embed('ecg', ?) JOIN ecg USING (id)""",
        [method],
    )
con.execute("""
    CREATE TABLE overview AS FROM drop_embed('ecg', 'pca', clusters := 4);
    CREATE TABLE cluster_2 AS FROM drop_embed(
        'ecg', 'mds', clusters := 3, among := (SELECT list(id) FROM overview WHERE cluster = 2))""")
[(query,)] = con.execute("SELECT series FROM ecg WHERE id = 7").fetchall()
beats.load_recording(con)
con.execute("""
    CALL drop_fit('recording', value := 'value', time := 't', length := 288, step := 4,
                  normalize := 'z');
    CREATE TABLE strangest AS FROM drop_discords('recording', k := 3);
    CREATE TABLE profile AS FROM drop_knn_join('recording', k := 1)""")

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "pictures")
folder.mkdir(parents=True, exist_ok=True)
for name, figure in {
    "report": drop_sql.plot.report(con, "ecg"),
    "neighbours": drop_sql.plot.neighbours(con, "ecg", query, among=list(range(8, 200))),
    "recording": drop_sql.plot.recording(con, "recording", "strangest", "profile"),
    "drill-down": drop_sql.plot.map(con, "overview", "cluster_2"),
    "methods": drop_sql.plot.map(con, *(f"{method}_map" for method in METHODS), colour="label"),
}.items():
    figure.savefig(folder / f"{name}.png", dpi=1_000 / figure.get_figwidth())
    print("wrote", folder / f"{name}.png")
