"""A search of a recording equals the same search of its stored windows, and brute force."""

import random
import tracemalloc
from dataclasses import replace

import naive
import numpy as np
import pyarrow as pa
import pytest
from helpers import column, record, refused, rows, value
from search.tiny import TINY
from tuning import indexes, tune

import drop_sql
from drop_sql.recordings.windows import Windows

KINDS = ["walk", "flat", "offset", "spike", "nulls", "float", "tiny"]
LENGTH, COLUMNS = 24, "value := 'v', time := 't'"
SMALL = replace(TINY, group=256, pending=2**15, piece=2**13)


def samples(kind, rng):
    """Three recordings, one with an outage, and a fourth that is shorter than a window."""
    sensor = np.repeat(["b", "a", None, "short"], [1_300, 500, 150, 9]).tolist()
    t = np.concatenate(
        [np.arange(1_300) + 50 * (np.arange(1_300) > 700), *map(np.arange, (500, 150, 9))]
    )
    x = rng.standard_normal((2, len(t))).cumsum(axis=1)
    if kind == "flat":
        x[:, 100:200], x[0, 1_400:1_460] = 3, -1
    if kind == "spike":
        x[0, [40, 1_500]] = 1e12
    x = {"offset": x + 1e9, "float": (x + 1e4).astype("f4"), "tiny": x * 1e-30}.get(kind, x)
    v, w = (pa.array(each, mask=(rng.random(len(t)) < 0.004) & (kind == "nulls")) for each in x)
    return pa.table({"sensor": sensor, "t": t, "v": v, "w": w}).take(rng.permutation(len(t)))


def fitted(con, kind, normalize="z", step=1, value="'v'"):
    """The model `s` of the samples, and `w` of their stored windows. Gives the default zone."""
    con.from_arrow(samples(kind, np.random.default_rng(KINDS.index(kind)))).create("s")
    cut = f"""value := {value}, time := 't', length := {LENGTH}, step := {step},
        per := 'sensor', max_gap := 2"""
    options = f"0.9, normalize := '{normalize}', missing := 'skip'"
    rows(
        con,
        f"""CREATE TABLE w AS SELECT *, id // 10_000_000_000 AS recording
            FROM drop_windows('s', {cut});
        CALL drop_fit('w', {options}); CALL drop_fit('s', {options}, {cut})""",
    )
    return (LENGTH - 1) // step


def assert_same(found, expected):
    """Rows that end with a distance."""
    assert [row[:-1] for row in found] == [row[:-1] for row in expected]
    np.testing.assert_allclose(
        [r[-1] for r in found], [r[-1] for r in expected], rtol=1e-11, atol=0
    )


def both(con, call, zone, sides=("",), order="rank"):
    """The same call on the recording, and on its stored windows."""
    ids = {"": "id", "query_": "query_id", "neighbour_": "neighbour_id"}
    own = ", ".join(f"{side}per, {side}start, {side}stop" for side in sides)
    stored = ", ".join(f"w{side}.per, w{side}.start, w{side}.stop" for side in sides)
    joins = " ".join(f"JOIN w w{side} ON w{side}.id = n.{ids[side]}" for side in sides)
    found = rows(con, f"SELECT {own}, distance FROM drop_{call.format('s', '')} ORDER BY {order}")
    call = call.format("w", f", exclude := {zone}").replace(
        "one_per := 'per'", "one_per := 'recording'"
    )
    return found, rows(
        con, f"SELECT {stored}, distance FROM drop_{call} n {joins} ORDER BY {order}"
    )


@pytest.mark.parametrize("normalize", ["z", "none"])
@pytest.mark.parametrize("kind", KINDS)
def test_matches_equal_brute_force(reused, kind, normalize):
    zone = fitted(reused, kind, normalize, step := 1 + KINDS.index(kind) % 3)
    windows = rows(reused, "SELECT id, per, start, stop, series FROM w ORDER BY id")
    raw = np.array([row[4] for row in windows], float)
    x, ids = raw - raw[:, :1] * (normalize == "z"), np.array([row[0] for row in windows])
    if normalize == "z":
        x -= x.mean(axis=1, keepdims=True)
        x /= np.where(x.std(axis=1) == 0, 1, x.std(axis=1))[:, None]
    named = {row[0]: row[1:4] for row in windows}
    for row in [r for r in (30 // step, 120 // step, 900 // step, -1) if np.isfinite(x[r]).all()]:
        for exclude in (None, 0):
            sql = "SELECT per, start, stop, distance FROM drop_knn('s', ?, 7, exclude := ?)"
            found = rows(reused, sql, raw[row].tolist(), exclude)
            expected = naive.knn(x, ids, x[row], 7, zone if exclude is None else exclude)
            np.testing.assert_allclose([r[3] for r in found], [d for _, d in expected], rtol=1e-9)
            tied = kind == "spike" or not x[row].any()  # to within rounding
            assert tied or [r[:3] for r in found] == [named[id] for id, _ in expected]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (KINDS[0], {}),
        *(pytest.param(kind, {}, marks=pytest.mark.slow) for kind in KINDS[1:5]),
        ("walk", {"step": 5, "value": "['v', 'w']"}),
        ("nulls", {"step": 30, "normalize": "unit"}),
    ],
    ids=str,
)
def test_every_search_equals_that_of_the_stored_windows(con, kind, options):
    zone, rng = fitted(tune(con, search=SMALL), kind, **options), random.Random(kind)
    con.execute(
        "CREATE TABLE q AS FROM w WHERE id % 97 = 3; SET VARIABLE q = (SELECT first(series) FROM q)"
    )
    metric = rng.choice(["euclidean", "cosine"])
    per, pairs = rng.choice(["same", "different"]), (("query_", ""), "#1, #2, distance, #4, #5")
    for call, *shape in (
        (f"knn('{{}}', getvariable('q'), 5, metric := '{metric}'{{}})",),
        ("knn('{}', getvariable('q'), 5, one_per := 'per'{})",),
        ("within('{}', getvariable('q'), 4{})", ("",), "distance, #1, #2"),
        (f"knn_join('{{}}', 'q', 2, {per} := 'per'{{}})", ("",), "query_id, rank"),
        ("knn_join('{}', k := 1{})", *pairs),
        (f"knn_join('{{}}', k := 2, {per} := 'per', metric := '{metric}'{{}})", *pairs),
        ("knn_join('{}', k := 2, one_per := 'per'{})", *pairs),
        ("within_join('{}', 1.2{})", *pairs),
        ("motifs('{}', 4{})", ("", "neighbour_")),
        (f"discords('{{}}', 4, {per} := 'per'{{}})", ("", "neighbour_")),
    ):
        assert_same(*both(con, call, zone, *shape))
    profile = rows(
        con, "SELECT query_id, distance FROM drop_knn_join('s', k := 1) ORDER BY 2 DESC, 1"
    )
    assert rows(con, "SELECT id, distance FROM drop_discords('s', 1)") == profile[:1]
    clusters = "SELECT cluster, is_core FROM drop_dbscan({}) ORDER BY id"
    assert rows(con, clusters.format("'s', 2, 3")) == rows(
        con, clusters.format(f"'w', 2, 3, exclude := {zone}")
    )


@pytest.mark.slow
def test_profile_and_matches_agree_with_stumpy(con):
    import stumpy

    x = np.random.default_rng(0).standard_normal(1_500).cumsum()
    x[300:400], x[900] = 2, np.nan
    con.from_arrow(pa.table({"t": np.arange(len(x)), "v": x})).create("s")
    rows(
        con,
        f"CALL drop_fit('s', {COLUMNS}, length := 32, normalize := 'z', missing := 'skip')",
    )
    profile = stumpy.stump(x, 32)[:, 0].astype(float)  # its zone is a quarter of the length
    found = rows(con, "SELECT query_id, distance FROM drop_knn_join('s', k := 1, exclude := 8)")
    assert [id for id, _ in found] == np.flatnonzero(np.isfinite(profile)).tolist()
    np.testing.assert_allclose([d for _, d in found], profile[np.isfinite(profile)], atol=1e-5)
    matches = stumpy.match(x[50:82], x, max_distance=np.inf, max_matches=6)
    found = rows(
        con, "SELECT distance, id FROM drop_knn('s', ?, 6, exclude := 8)", x[50:82].tolist()
    )
    np.testing.assert_allclose(found, matches.astype(float), atol=1e-5)


@pytest.fixture
def signal(reused):
    rows(
        reused,
        """CREATE TABLE s AS SELECT i % 2 AS sensor, i // 2 AS t,
            sin(i // 2 / (3 + i % 2)) + hash(i) % 100 / 300 AS v
        FROM range(600) r(i);
        CALL drop_fit('s', value := 'v', time := 't', per := 'sensor', length := 8,
            normalize := 'z');
        SET VARIABLE q = (
            SELECT list(v ORDER BY t) FROM s WHERE sensor = 1 AND t BETWEEN 20 AND 27)""",
    )
    return reused


NEAREST = "SELECT per, start FROM drop_knn('s', getvariable('q'), 1{})"


@pytest.mark.parametrize("more", ["", ", one_per := 'per'", ", 99, one_per := 'per'"])
def test_a_match_makes_few_windows(con, monkeypatch, more):
    x, made, series = np.random.default_rng(0).standard_normal(400_000).cumsum(), [], Windows.series
    at = np.arange(len(x))
    con.from_arrow(pa.table({"p": at // 20_000, "t": at, "v": x + 1e9})).create("s")
    rows(con, f"CALL drop_fit('s', {COLUMNS}, per := 'p', length := 64, normalize := 'z')")
    monkeypatch.setattr(
        Windows, "series", lambda w, some: made.append(len(some)) or series(w, some)
    )
    assert rows(con, f"FROM drop_knn('s', ?{more})", x[:64].tolist()) and sum(made) < 20_000


def test_the_past_does_not_change_when_samples_are_appended(signal):
    join = "FROM drop_knn_join('s', k := 2, before := 'start') WHERE query_stop < 300 ORDER BY ALL"
    before = rows(signal, join)
    assert before and not value(signal, f"SELECT bool_or(stop >= query_start) FROM ({join})")
    signal.execute("INSERT INTO s SELECT sensor - 1, t + 300, v FROM s")
    assert rows(signal, join) == before


def test_it_is_never_stale_and_an_outage_breaks_nothing(signal):
    served = indexes(signal).served
    assert [rows(signal, NEAREST.format("")) for _ in range(2)] == [[(1, 20)]] * 2
    assert indexes(signal).served > served + 2
    signal.execute("BEGIN; UPDATE s SET v = 9 WHERE sensor = 1 AND t = 23")
    assert rows(signal, NEAREST.format("")) != [(1, 20)]
    signal.execute("ROLLBACK; UPDATE s SET t = 47 - t WHERE sensor = 1 AND t IN (23, 24)")
    assert rows(signal, NEAREST.format("")) != [(1, 20)]
    signal.execute(
        "INSERT INTO s SELECT 0, 1000 + n, v FROM unnest(getvariable('q')) WITH ORDINALITY u(v, n)"
    )
    assert rows(signal, NEAREST.format("")) == [(0, 1001)]
    assert (
        value(signal, "SELECT max(query_stop - query_start) FROM drop_knn_join('s', k := 1)") == 7
    )
    assert record(signal, "CALL drop_fit('s', 0.9)")["rows_total"] == 2 * 293 + 1


def test_ids_in_among_without_and_lateral_calls(signal):
    assert value(signal, "SELECT id FROM drop_knn('s', getvariable('q'), 1)") == {
        "per": 1,
        "start": 20,
    }
    for ids, expected in (
        ("{'per': 0, 'start': 7}, {'per': 5, 'start': 7}", [(0, 7)]),
        ("{'per': 0, 'start': 7.5}, {'per': 0, 'start': 299}", []),
    ):
        assert rows(signal, NEAREST.format(f", among := [{ids}]")) == expected
    assert rows(signal, NEAREST.format(", without := [{'per': 1, 'start': 20}]")) != [(1, 20)]
    signal.execute("CREATE TABLE w AS FROM drop_windows('s', 'v', 't', 8, 50, 'sensor')")
    own = """SELECT bool_and(n.id = {'per': w.per, 'start': w.start}), count(*)
        FROM w, drop_knn('s', series, 1) n"""
    assert rows(signal, own) == [(True, 12)]
    among = "among := (SELECT list({'per': per, 'start': start}) FROM w)"
    for call in ("knn_join('s', k := 1", "motifs('s'", "embed('s'"):
        assert set(column(signal, f"SELECT start % 50 FROM drop_{call}, {among})")) == {0}


def test_other_recordings_as_source_and_queries(signal):
    signal.execute("CREATE VIEW later AS SELECT sensor, t + 1000 AS t, v FROM s WHERE t < 100")
    assert rows(signal, NEAREST.format(", source := 'later'")) == [(1, 1020)]
    join = "drop_knn_join('s', 'later', 1, same := 'per', before := 'start')"
    assert rows(signal, f"SELECT DISTINCT query_start - start, distance FROM {join}") == [(1000, 0)]
    cte = "WITH c AS (FROM s WHERE sensor = 1) " + NEAREST.format(", source := 'c'")
    assert rows(signal, cte) == [(1, 20)]
    signal.execute("DELETE FROM s")
    for call in ("knn('s', getvariable('q'))", "knn_join('s')", "discords('s')", "dbscan('s', 1)"):
        assert rows(signal, f"FROM drop_{call}") == []


def test_check_compare_and_maps(signal):
    assert value(signal, "SELECT holds FROM drop_check('s')")
    compared = f"drop_compare('s', {COLUMNS}, per := 'sensor', length := 8, methods := ['pca'])"
    assert value(signal, f"SELECT rows_compared FROM {compared}") == 586
    signal.execute("CREATE TABLE map AS FROM drop_embed('s', 'pca')")
    assert value(signal, "SELECT spearman FROM drop_embed_quality('s', 'map')") > 0.9


@pytest.mark.parametrize(
    ("time", "per"),
    [
        ("TIMESTAMPTZ '2024-03-30 12:00:00+00' + to_hours(t)", "'é ' || sensor"),
        (
            "TIMESTAMP_NS '2024-01-01 00:00:00.000000001' + to_seconds(0) + to_seconds(t)",
            "sensor = 1",
        ),
        ("DATE '1969-12-01' + t::INT", "{'a': 'x, y', 'b': nullif(sensor, 1)}"),
        ("t * 0.1::DOUBLE - 7", "md5(sensor::TEXT)::UUID"),
        ("(t / 4)::DECIMAL(9, 2)", "['a', 'A'][sensor + 1] COLLATE NOCASE"),
        ("to_minutes(t)", "sensor::TINYINT"),
    ],
)
def test_times_and_pers_come_back_as_they_are(signal, time, per):
    signal.execute(f"CREATE TABLE u AS SELECT {per} AS p, 1 AS one, {time} AS at_, v FROM s")
    for columns in ("'p'", "['p', 'one']"):
        cut = f"'u', value := 'v', time := 'at_', per := {columns}, length := 8"
        rows(signal, f"CALL drop_fit({cut})")
        shown = "SELECT {0}per::TEXT, {0}start::TEXT, {0}stop::TEXT, typeof({0}start) FROM {1}"
        found = rows(signal, shown.format("query_", "drop_knn_join('u', k := 1)"))
        assert found == rows(signal, shown.format("", f"drop_windows({cut})"))
        among = "among := (SELECT list(id) FROM last)"
        signal.execute("CREATE OR REPLACE TABLE last AS FROM drop_discords('u', 2)")
        assert len(rows(signal, f"FROM drop_knn('u', getvariable('q'), {among})")) == 2


def test_gaps_are_errors_skipped_or_filled(signal):
    signal.execute("UPDATE s SET v = NULL WHERE sensor = 1 AND t = 27")
    with refused(r"the window \{'per': 1, 'start': 2\d\}\) has a gap"):
        rows(signal, NEAREST.format(""))
    assert rows(signal, NEAREST.format(", among := [{'per': 0, 'start': 3}]")) == [(0, 3)]
    count = "SELECT count(*) FROM drop_knn_join('s', k := 1)"
    rows(signal, "CALL drop_fit('s', missing := 'skip')")
    assert value(signal, count) == 586 - 8
    rows(signal, "CALL drop_fit('s', missing := 'interpolate')")
    filled = value(signal, "SELECT distance FROM drop_knn('s', getvariable('q'), 1)")
    signal.execute(
        "UPDATE s SET v = (SELECT avg(v) FROM s WHERE sensor = 1 AND t IN (26, 28)) WHERE v IS NULL"
    )
    assert value(signal, count) == 586
    assert value(
        signal, "SELECT distance FROM drop_knn('s', getvariable('q'), 1)"
    ) == pytest.approx(filled)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("knn('s', range(5))", "length 8, not 5; .*time := 't', per := 'sensor', length := 5"),
        ("knn_join('s', same := 'v')", "on a recording, same must be 'per'"),
        ("discords('s', before := 'per')", "on a recording, before must be 'start'"),
        (
            "fit('s', model := 'm', value := 'v', time := 't', length := 8)",
            "drop_fit: 's' has the time 0 more than once",
        ),
        ("fit('s', model := 'm', value := 'v', time := 't')", "length must be a whole number"),
        ("fit('s', model := 'm', time := 't')", "time is for a recording"),
        ("fit('s', value := 'v', series := 'v', time := 't')", "a recording has no series"),
        ("fit('s', length := 999)", "needs at least 2"),
        ("knn('s', range(8), source := 'dated')", "not fitted on times like DATE"),
    ],
)
def test_mistakes(signal, call, message):
    signal.execute("CREATE VIEW dated AS SELECT sensor, DATE '2020-01-01' + t::INT AS t, v FROM s")
    with refused(message):
        rows(signal, f"FROM drop_{call}")


@pytest.mark.slow
def test_a_recording_past_the_allowance_is_searched_in_parts(path):
    x = np.random.default_rng(0).standard_normal(1_500_000).cumsum()
    x[400_000:440_000] = np.nan
    with drop_sql.connect(path) as con:
        con.from_arrow(pa.table({"t": np.arange(len(x)), "v": x})).create("s")
        rows(
            con,
            f"CALL drop_fit('s', {COLUMNS}, length := 64, step := 64, missing := 'interpolate')",
        )
        calls = [f"knn('s', {x[1_200_000:1_200_064].tolist()})", "discords('s')"]
        expected = [rows(con, f"FROM drop_{call}") for call in calls]
        con.execute("CREATE TABLE u AS FROM s; SET memory_limit = '128MB'")
        tracemalloc.start()
        found = [rows(con, f"FROM drop_{call[:-1]}, source := 'u')") for call in calls]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert found == expected and peak < 80e6


@pytest.mark.slow
def test_real_anomalies_are_among_the_top_discords(con, data):
    con.execute(
        "CREATE TABLE ecg AS FROM read_parquet(?) WHERE record = 100",
        [str(data / "mitbih_ecg.parquet")],
    )
    rows(
        con,
        """CALL drop_fit('ecg', value := 'value', time := 't', per := 'lead', length := 256,
            normalize := 'z')""",
    )
    beat = value(
        con, "SELECT arg_min(t, value) FROM ecg"
    )  # the ventricular one dips far below the rest
    assert value(
        con, "SELECT bool_or(? BETWEEN start - 128 AND stop + 128) FROM drop_discords('ecg')", beat
    )

    taxi = str(data / "recordings" / "nyc_taxi.csv")
    rows(
        con,
        "CALL drop_fit(?, value := 'value', time := 'timestamp', length := 48, model := 'taxi')",
        taxi,
    )
    days = column(
        con, "SELECT strftime(start + INTERVAL 12 HOUR, '%m-%d') FROM drop_discords('taxi', 4)"
    )
    events = {"11-01": "marathon", "12-25": "Christmas", "12-31": "New Year", "01-27": "snow"}
    assert sorted(days) == sorted(events)


def test_appends_leave_one_copy_of_the_samples(con):
    con.execute("CREATE TABLE s AS SELECT i AS t, sin(i) AS v FROM range(99) r(i)")
    rows(con, f"CALL drop_fit('s', {COLUMNS}, length := 3)")
    for t in range(99, 103):
        assert rows(con, f"INSERT INTO s VALUES ({t}, 0); FROM drop_knn('s', [1, 2, 3])")
    assert len(indexes(con).slots) == 1
