"""Recordings beside stumpy and quickmp, and `group_by` beside a loop of scikit-learn."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import quickmp
import stumpy

import drop_sql

from . import peers
from .common import as_matrix, create, data, ratio, report, seconds, shown, walks

LENGTH, SAMPLES = 256, 10_000_000
FIT = f"""CALL drop_fit('s', value := 'v', time := 't', length := {LENGTH}, normalize := 'z',
    refit := true)"""
stumpy.config.STUMPY_EXCL_ZONE_DENOM = LENGTH / (LENGTH - 1)  # our default zone


def run():
    for part in (matches, profiles, groups):
        part()


def signals():
    """The MIT-BIH recordings end to end, and a random walk."""
    table = pq.read_table(data("mitbih_ecg.parquet"))
    table = table.sort_by([(column, "ascending") for column in ("record", "lead", "t")])
    yield "ECG", table["value"].to_numpy().astype(float)
    yield "random walk", np.random.default_rng(0).standard_normal(SAMPLES + 10**6).cumsum()


def stored(x):
    con = drop_sql.connect()
    con.from_arrow(pa.table({"t": np.arange(len(x)), "v": x})).create("s")
    con.execute(FIT).fetchall()
    return con


def exported(con):
    return con.sql("SELECT v FROM s ORDER BY t").fetchnumpy()["v"]


def once(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def against(ours, peer):
    return f"{shown(ours)}, {ratio(peer / ours)}"


def match_cells(x):
    patterns = x[SAMPLES:][: 100 * 9_000].reshape(100, -1)[:, :LENGTH].copy()
    with stored(x[:2_000]) as con:  # both sides are compiled and loaded
        con.execute("FROM drop_knn('s', ?)", [patterns[0].tolist()]).fetchall()
        stumpy.match(patterns[0], x[:2_000], max_matches=10)
    with stored(x[:SAMPLES]) as con:
        create(con, "q", patterns)
        turns = iter(patterns.tolist())
        one = lambda: con.execute("FROM drop_knn('s', ?)", [next(turns)]).fetchall()  # noqa: E731
        first, later = once(one), np.median([once(one) for _ in range(15)])
        many = seconds(lambda: con.execute("FROM drop_knn_join('s', 'q')").fetchall(), runs=2)
        fit, export = seconds(lambda: con.execute(FIT).fetchall()), seconds(lambda: exported(con))
        peer = once(lambda: stumpy.match(patterns[0], exported(con), max_matches=10))
    return {
        "Ten matches, the first time; `stumpy.match`": against(first, peer),
        "The same after that": against(later, peer),
        "100 patterns in one join; one export and 100 calls": against(
            many, 100 * (peer - export) + export
        ),
        "`drop_fit`; exporting the samples in order": against(fit, export),
    }


def matches():
    columns = {name: match_cells(x) for name, x in signals()}
    rows = [(work, *(column[work] for column in columns.values())) for work in columns["ECG"]]
    report("recordings-matches", ("10,000,000 samples; the peer", *columns), rows)


def profiles():
    """The peers' time does not depend on the data, and grows with the square of the samples."""
    x = np.random.default_rng(1).standard_normal(2**16).cumsum()
    quickmp.initialize()
    stumpy.stump(x[:2_000], LENGTH)
    times = [seconds(lambda f=f: f(x, LENGTH), runs=1) for f in (stumpy.stump, quickmp.selfjoin)]
    rows = []
    for name, signal in signals():
        for size in (len(x), 500_000, 1_000_000):
            stump, quick = (took * (size / len(x)) ** 2 for took in times)
            with stored(signal[:size]) as con:
                profile, discords = (
                    seconds(
                        lambda c=call: con.execute(f"FROM drop_{c}").fetchnumpy(),
                        runs=2 * (size == len(x)),
                    )
                    for call in ("knn_join('s', k := 1)", "discords('s')")
                )
            rows.append(
                (
                    name,
                    f"{size:,}",
                    against(profile, stump),
                    ratio(quick / profile),
                    against(discords, stump),
                )
            )
    header = "the profile; `stumpy.stump`", "against quickmp", "three discords; `stumpy.stump`"
    report("recordings-profiles", ("data", "samples", *header), rows)


def groups():
    def loop(con):
        table = con.sql("SELECT series FROM t ORDER BY g").to_arrow_table()
        for x in np.split(as_matrix(table["series"]), count):
            peers.pca(x, "covariance_eigh")

    rows = []
    for count, size in ((500, 1_000), (1_000, 100), (10_000, 100)):
        with drop_sql.connect() as con:
            create(con, "t", walks(count * size, 128))
            con.execute(f"CREATE OR REPLACE TABLE t AS SELECT *, id // {size} AS g FROM t")
            ours = once(lambda: con.execute("CALL drop_fit('t', group_by := 'g')").fetchall())
            rows.append((f"{count:,} of {size:,} × 128", against(ours, once(lambda: loop(con)))))
    report("recordings-groups", ("groups", "`group_by`; export and a loop of scikit-learn"), rows)
