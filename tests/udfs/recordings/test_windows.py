"""`drop_windows` against a slow, obvious version, and on awkward times and arguments."""

import math
import re
from collections import defaultdict
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from helpers import refused, rows, value

import drop_sql
from drop_sql.udfs.recordings import windows
from drop_sql.udfs.recordings.recording import Recording
from drop_sql.udfs.sources.relations import Relation

HOURS = "to_hours({})"
# For each type: the time at x units from an origin, and a span of x units. The origin is on the
# grids that the tests use, and x is negative too.
TYPES = {
    "TINYINT": ("x", "{}"),
    "BIGINT": ("1700000000000000004 + x", "{}"),
    "UBIGINT": ("18000000000000000000 + x", "{}"),
    "HUGEINT": (f"-{12 * 10**36} + x", "{}"),
    "UHUGEINT": (f"'{3 * 10**38}'::UHUGEINT - 120 + (x + 120)::UHUGEINT", "{}"),
    "DECIMAL(9, 0)": ("x", "{}"),
    "DECIMAL(4, 4)": ("x * 0.0001", "{} * 0.0001"),
    "DECIMAL(38, 20)": ("1200000000000000.0 + x * 0.1", "{} * 0.1"),
    "FLOAT": ("x * 0.1", "{} * 0.1"),
    "DOUBLE": ("x * 0.1", "{} * 0.1::DECIMAL(2, 1)"),
    "DATE": ("DATE '1970-01-01' + x::INTEGER", "to_days({})"),
    "TIMESTAMP_S": ("make_timestamp(x * 1000000)", "to_seconds({})"),
    "TIMESTAMP_MS": ("make_timestamp(x * 1000)", "to_milliseconds({})"),
    "TIMESTAMP": ("make_timestamp(x)", "to_microseconds({})"),
    "TIMESTAMP_NS": ("make_timestamp_ns(1700000000000004000 + x * 1000)", "to_microseconds({})"),
    "TIMESTAMPTZ": ("to_timestamp(x * 3600)", HOURS),
    "TIMESTAMPTZ_NS": ("to_timestamp(x * 3600)", HOURS),
    "TIME": ("TIME '12:00' + to_minutes(x)", "to_minutes({})"),
    "TIME_NS": ("(TIME '12:00' + to_minutes(x))::VARCHAR", "to_minutes({})"),
    "TIMETZ": ("(TIME '12:00' + to_minutes(x)) || '+00'", "to_minutes({})"),
    "INTERVAL": ("to_days(x * 10)", "to_days({} * 10)"),
}


def naive_runs(samples, max_gap=None, every=None):
    """One recording's (time, value) pairs as unbroken runs."""
    samples = sorted(samples, key=lambda sample: sample[0])
    if every:
        points = defaultdict(list)
        for time, number in samples:
            point = math.floor(Fraction(time, every) + Fraction(1, 2)) * every
            points[point] += [] if number is None else [number]
        samples = [(time, sum(v) / len(v) if v else None) for time, v in points.items()]
    runs = [samples[:1]]
    for (before, a), (time, b) in pairwise(samples):
        if time - before > (max_gap or every or math.inf):
            runs.append([])
        elif every:
            for t in range(before + every, time, every):
                share = (t - before) / (time - before)
                runs[-1].append((t, None if None in (a, b) else a + (b - a) * share))
        runs[-1].append((time, b))
    return runs


def naive_windows(samples, length, step, max_gap=None, every=None):
    """One recording's windows as (start, series, stop)."""
    return [
        (run[i][0], pytest.approx([v for _, v in run[i : i + length]]), run[i + length - 1][0])
        for run in naive_runs(samples, max_gap, every)
        for i in range(0, len(run) - length + 1, step)
    ]


def random_samples(rng, size, steps):
    times = (rng.choice(steps, size).cumsum() - 60).tolist()
    return [(t, None if v < 0.05 else v) for t, v in zip(times, rng.random(size).tolist())]


def load(con, rng, recordings):
    """A table `s(r, x, v)`, shuffled."""
    found = [{"r": r, "x": t, "v": v} for r, samples in recordings.items() for t, v in samples]
    con.register("s", pa.Table.from_pylist(found).take(rng.permutation(len(found))))


def times(con, *listed, type="BIGINT"):
    con.execute(
        f"CREATE OR REPLACE TABLE s AS SELECT t::{type} AS t, 1.0::DOUBLE AS v FROM unnest(?) u(t)",
        [[str(time) for time in listed]],
    )


def count(con, arguments):
    return value(con, f"SELECT count(*) FROM drop_windows('s', 'v', 't', {arguments})")


@pytest.fixture
def con(lasting):
    """A shared database, since connecting costs more than most of these tests."""
    lasting.begin()
    yield lasting
    lasting.rollback()


@pytest.mark.parametrize("seed", range(40))
def test_windows_equal_the_obvious_version_across_block_boundaries(con, seed):
    rng = np.random.default_rng(seed)
    length, step = int(rng.choice([1, 2, 6, 7, 20])), int(rng.choice([1, 2, 3, 7, 30]))
    max_gap, every, steps = [
        (None, None, [9, 10, 11]),
        (4, None, [1, 2, 3, 4] * 6 + [5, 40]),
        (None, 4, [0, 1, 2, 3, 4] * 6 + [30]),
        (13, 3, [0, 1, 2, 5, 9] * 4 + [14, 40]),
    ][seed % 4]
    recordings = {r: random_samples(rng, n, steps) for r, n in [("a", 150), ("b", 2), (None, 60)]}
    load(con, rng, recordings)
    columns = {"r": "VARCHAR", "x": "BIGINT", "v": "DOUBLE"}
    spans = [span and {"type": "INTEGER", "text": str(span)} for span in (max_gap, every)]
    relation = Relation("s", columns, [], ("s",), ("s",), False, None)
    recording = Recording.checked(relation, "v", "x", "r", *spans)
    found = rows(con, windows.cut(recording, length, step, block=4))
    assert [row[1:] for row in found] == [
        (r, *window)
        for r, samples in recordings.items()
        for window in naive_windows(samples, length, step, max_gap, every)
    ]
    for i, (id, per, _, _, stop) in enumerate(found):
        assert id // 10**10 == list(recordings).index(per)
        for other, other_per, start, _, _ in found[i + 1 : i + 25]:
            assert (0 < other - id <= (length - 1) // step) == (per == other_per and start <= stop)


@pytest.mark.parametrize("type", TYPES)
def test_every_type_of_time(con, type):
    time, span = TYPES[type]
    rng = np.random.default_rng(1)
    samples = random_samples(rng, 45, [1, 1, 2, 2, 2, 2, 5, 9])
    load(con, rng, {0: samples})
    con.execute(
        f"""CREATE TABLE axis AS SELECT x, ({time})::{type} AS t FROM range(-99, 120) r(x);
        CREATE TABLE typed AS FROM s JOIN axis USING (x)"""
    )
    for options in [{"max_gap": 2}, {"every": 4}, {"every": 2, "max_gap": 6}]:
        passed = ", ".join(f"{name} := {span.format(size)}" for name, size in options.items())
        assert rows(
            con,
            f"""SELECT a.x, series, b.x FROM drop_windows('typed', 'v', 't', 3, {passed})
            JOIN axis a ON a.t = start JOIN axis b ON b.t = stop ORDER BY id""",
        ) == naive_windows(samples, 3, 1, **options)
    assert value(con, "SELECT count(*) FROM drop_windows('axis', 'x', 't', 3)") == 217
    with refused("gaps, the first from"):
        rows(con, "FROM drop_windows('typed', 'v', 't', 3)")


@pytest.mark.parametrize("seed", range(20))
def test_a_gap_is_a_step_over_one_and_a_half_medians(con, seed):
    rng = np.random.default_rng(seed)
    steps = rng.choice([2, 4, 5, 6, 7, 9], rng.integers(2, 8)).tolist()
    at = np.cumsum([0, *steps]).tolist()
    times(con, *at)
    gaps = [(a, b) for a, b in pairwise(at) if b - a > 1.5 * median(steps)]
    if not gaps:
        assert count(con, "2") == len(steps)
        return
    with refused(f"has {len(gaps)} gaps?, the first from {gaps[0][0]} to {gaps[0][1]};"):
        count(con, "2")


def test_an_outage_splits_the_windows_and_their_ids(con):
    times(con, *range(100), *range(150, 250))
    assert count(con, "20, max_gap := 'infinity'") == 181
    assert count(con, "20, every := 1, max_gap := 51") == 231
    assert count(con, "20, every := 1, max_gap := 50") == count(con, "20, every := 1") == 162
    ids = rows(con, "SELECT id FROM drop_windows('s', 'v', 't', 20, max_gap := 1.5)")
    assert [id for (id,) in ids] == [*range(81), *range(101, 182)]
    with refused(
        "drop_windows: 's' has 1 gap, the first from 99 to 150; pass max_gap := 1 to cut between "
        "gaps, every := 1, max_gap := 52 to fill them, or max_gap := 'infinity' to just count rows"
    ):
        count(con, "20")


@pytest.mark.parametrize(
    "query", ["SELECT count(*) {}", "SELECT per {} LIMIT 1", "SELECT stop {} WHERE per = 0"]
)
@pytest.mark.parametrize("length", [2, 500])
def test_each_recording_has_its_own_median_and_any_query_hears_of_a_gap(con, query, length):
    con.execute(
        """CREATE TABLE s AS SELECT r, i * 10 ** r AS t, i AS v FROM range(3) a(r), range(50) b(i)
        WHERE (r, i) <> (1, 7)"""
    )
    with refused("1 gap in recording 1, the first from 60.0 to 80.0;"):
        rows(con, query.format(f"FROM drop_windows('s', 'v', 't', {length}, per := 'r')"))


@pytest.mark.parametrize(
    ("type", "time"),
    [
        ("DOUBLE", "i * 0.1::DOUBLE - 100"),
        ("DOUBLE", "1.7e9 + i * 0.1::DOUBLE"),
        ("FLOAT", "5000 + i * 0.1"),
    ],
)
def test_rounding_in_steps_of_a_tenth_is_no_gap(con, type, time):
    con.execute(
        f"CREATE TABLE s AS SELECT ({time})::{type} t, i v FROM range(2001) r(i) WHERE i <> 9"
    )
    assert count(con, "2, max_gap := 0.1") == count(con, "2, every := 0.1") == 1998
    assert count(con, "2, every := 0.1, max_gap := 0.2") == 2000


def test_nanoseconds_are_exact(con):
    times(con, *(f"2024-01-01 00:00:00.00000{n}" for n in (1000, 2000, 3001)), type="TIMESTAMP_NS")
    assert count(con, "2, max_gap := INTERVAL 1 MICROSECOND") == 1
    times(con, -(2**63), 0, 2**63 - 1)
    assert count(con, f"2, max_gap := {2**63 - 1}") == 1


def test_times_of_day_with_offsets_are_compared_in_utc(con):
    times(con, "10:00:00+00", "13:00:00+02", "07:00:00-05", type="TIMETZ")
    assert count(con, "3") == count(con, "3, every := INTERVAL 1 HOUR") == 1


def test_spans_can_be_parameters(con):
    times(con, "2024-01-01", "2024-01-04", type="TIMESTAMP")
    query = "SELECT count(*) FROM drop_windows('s', 'v', 't', 2, every := ?, max_gap := ?)"
    assert value(con, query, timedelta(hours=36), math.inf) == 2
    assert value(con, query, timedelta(hours=36), None) == 0


def test_months_are_even(con):
    times(con, *(f"2023-{month:02}-01" for month in range(1, 13)), type="DATE")
    assert count(con, "3") == count(con, "3, max_gap := INTERVAL 31 DAY") == 10


def test_channels_keep_their_order_and_their_own_nulls(con):
    con.execute("CREATE TABLE s AS FROM (VALUES (0, 1, 0.5), (2, 3, NULL), (2, 7, 1.5)) v(t, a, b)")
    grid = "'t', 3, every := 1, max_gap := 'infinity'"
    series = "SELECT series FROM drop_windows('s', {}, {})"
    assert value(con, series.format("['b', 'a']", grid)) == [[0.5, 1, 1.5], [1, 3, 5]]
    assert value(con, series.format("['a']", grid)) == [[1, 3, 5]]
    con.execute("DELETE FROM s WHERE a = 7")
    assert value(con, series.format("['b', 'a']", "'t', 2")) == [[0.5, None], [1, 3]]


def test_a_columns_own_collation_does_not_merge_recordings(con):
    con.execute(
        """CREATE TABLE s (r VARCHAR COLLATE NOCASE, t INTEGER, v INTEGER);
        INSERT INTO s VALUES ('a', 0, 1), ('A', 0, 2)"""
    )
    found = "drop_windows('s', 'v', 't', 1, per := 'r')"
    assert rows(con, f"SELECT per, series FROM {found}") == [("A", [2]), ("a", [1])]
    assert value(con, f"SELECT count(*) FROM {found} JOIN s ON per = r") == 4


def test_timestamps_and_several_per_columns(con):
    con.execute(
        """CREATE TEMP TABLE "a'b" AS SELECT 'x' AS "r {r}", nullif(i % 2, 0) AS lead, i AS v,
        TIMESTAMP '2024-01-01' + to_hours(i // 2) AS t FROM range(4) r(i)"""
    )
    start, stop = datetime(2024, 1, 1), datetime(2024, 1, 1, 1)
    assert rows(con, "FROM drop_windows('a''b', 'v', 't', 2, per := ['r {r}', 'lead'])") == [
        (0, {"r {r}": "x", "lead": 1}, start, [1, 3], stop),
        (10**10, {"r {r}": "x", "lead": None}, start, [0, 2], stop),
    ]


@pytest.mark.parametrize(
    ("type", "listed", "arguments", "message"),
    [
        ("INT", [0, 5, 5, 10], "2, 4", "time 5 more than once; .* with every := 5$"),
        ("INT", [5, 5], "2, max_gap := 'infinity'", "time 5 more than once; .* every := 1$"),
        ("INT", [1, 1], "2, max_gap := 3, per := 'v'", "more than once in recording 1.0;"),
        ("DOUBLE", [1, "nan"], "2", "time is nan"),
        ("DOUBLE", [1, "inf"], "2, max_gap := 'infinity'", "time is inf"),
        ("DATE", ["-infinity"], "2, every := INTERVAL 1 DAY", "time is -infinity"),
        ("TIMESTAMP_NS", ["infinity"], "2", "time is infinity"),
        ("VARCHAR", [1], "2", "'t' of 's' is VARCHAR"),
        ("INT", [1], "2, per := 'x'", "no per column 'x'"),
        ("INT", [1], "65537", "length must be .* 65,536"),
        ("INT", [1], "2, 0", "step must be"),
        ("INT", [1], "2, every := 0", "every must be a positive number, not the INTEGER '0'"),
        ("INT", [1], "2, every := 'infinity'", "every must be a positive number"),
        ("INT", [1], "2, every := 1e300", "every is over"),
        ("INT", [1], "2, every := 0.5", "between the times that INTEGER can hold"),
        ("INT", [1], "2, every := 2, max_gap := 1", "max_gap is less than every"),
        ("INT", [1], "2, max_gap := -1.5", "positive number, or 'infinity'"),
        ("INT", [1], "2, max_gap := 'nan'::DOUBLE", "positive number"),
        ("INT", [1], "2, max_gap := INTERVAL 1 DAY", "positive number"),
        ("INT", [1], "2, max_gap := '1); SELECT (1'", "not the VARCHAR"),
        ("INT", [1], "2, max_gap := repeat('x\n', 9999)", "not the VARCHAR '.{61}'$"),
        ("DATE", ["2024-01-01"], "2, max_gap := 1", "positive INTERVAL"),
        ("DATE", ["2024-01-01"], "2, max_gap := INTERVAL '1 day -25 hours'", "positive INTERVAL"),
        ("DATE", ["2024-01-01"], "2, every := INTERVAL 1 MONTH", "cannot have months"),
        ("DATE", ["2024-01-01"], "2, every := INTERVAL 36 HOUR", "that DATE can hold"),
        ("TINYINT", [127], "2, every := 10", "grid TINYINT cannot hold"),
        ("TIME", ["23:00"], "2, every := INTERVAL 5 HOUR", "grid TIME cannot hold"),
        ("DOUBLE", [1, 2], "2, every := 1e-320, max_gap := 1e300", "grid DOUBLE cannot hold"),
        ("BIGINT", [0, 10**18], "2, every := 1, max_gap := 1e300", "limit of 100,000,000"),
        ("DOUBLE", [0, 1], "2, every := 1e-12, max_gap := 'infinity'", "limit of 100,000,000"),
    ],
)
def test_bad_times_and_arguments(con, type, listed, arguments, message):
    times(con, *listed, type=type)
    with refused(f"(?m)drop_windows: .*{message}"):
        count(con, arguments)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("'v', 'missing', 2", "time is NULL"),
        ("['v', 'text'], 'v', 2", "'text' of 's' is VARCHAR"),
        ("[], 'v', 2", "value must be"),
        ("['v', 'v'], 'v', 40000", "channels is 80,000"),
    ],
)
def test_bad_columns(con, columns, message):
    con.execute("CREATE TABLE s AS SELECT 1 AS v, NULL::INTEGER AS missing, 'x' AS text")
    with refused(f"drop_windows: .*{message}"):
        rows(con, f"SELECT count(*) FROM drop_windows('s', {columns})")


def test_a_fine_grid_costs_only_the_points_that_are_filled(con):
    times(con, 0, 5000, 10**18)
    query = "drop_windows('s', 't', 't', 2, every := 1, max_gap := 1e15)"
    assert value(con, f"SELECT count_if(abs(series[2] - stop) < 1e-6) FROM {query}") == 5000


SETTINGS = {
    "default_order": "'desc'",
    "default_null_order": "'nulls_first'",
    "default_collation": "'nocase.noaccent'",
    "integer_division": "true",
    "preserve_insertion_order": "false",
    "threads": "5",
    "TimeZone": "'Australia/Lord_Howe'",
    "Calendar": "'hebrew'",
    "ieee_floating_point_ops": "false",
    "old_implicit_casting": "true",
    "disable_timestamptz_casts": "true",
    "scalar_subquery_error_on_multiple_rows": "false",
    "preserve_identifier_case": "false",
    "ordered_aggregate_threshold": "1",
    "perfect_ht_threshold": "0",
    "prefer_range_joins": "true",
    "enable_optimizer": "false",
}


@pytest.mark.parametrize("seed", range(4))
def test_no_session_setting_changes_a_window(seed):
    rng = np.random.default_rng(seed // 2)
    # Each pair of seeds splits the settings between them, so every setting is tried twice.
    chosen = [name for name in SETTINGS if (rng.random() < 0.5) == seed % 2]
    calls = [
        "'v', 'n', 5, 2, 'r'",
        "['v', 'x'], 'moment', 4, 3, ['r', 'odd'], max_gap := INTERVAL 3 DAY",
        "'v', 'moment', 3, 1, 'listed', every := INTERVAL 1 DAY, max_gap := INTERVAL 4 DAY",
        "'v', 'tenths', 3, 1, 'r', every := 0.3, max_gap := 'infinity'",
    ]
    with drop_sql.connect() as con:
        steps = [1, 2, 3, 3, 14]
        load(con, rng, {r: random_samples(rng, 40, steps) for r in ("a", "A", "á", "B", None)})
        con.execute(
            """CREATE TABLE t AS SELECT r, x, if(v > 0.97, 'inf', v) AS v, [r] AS listed,
                nullif(x % 2, 0) AS odd, to_timestamp(x * 30000) AS moment, x / 10 AS tenths,
                row_number() OVER (PARTITION BY r ORDER BY x) AS n FROM s"""
        )

        def results():
            tables = [con.sql(f"FROM drop_windows('t', {c})").to_arrow_table() for c in calls]
            with pytest.raises(duckdb.Error, match="gaps") as caught:
                rows(con, "FROM drop_windows('t', 'v', 'tenths', 3, per := 'r')")
            if "preserve_insertion_order" in chosen:
                tables = [table.sort_by("id") for table in tables]
            columns = [column for table in tables for column in table.columns]
            return str(caught.value), [repr(plain(column).to_pylist()) for column in columns]

        def plain(column):
            return column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column

        expected = results()
        for name in chosen:
            con.execute(f"SET {name} = {SETTINGS[name]}")
        assert results() == expected


def test_the_mean_is_the_same_in_any_order_on_any_threads():
    found = set()
    with drop_sql.connect() as con:
        for threads in (1, 4):
            con.execute(
                f"""SET threads = {threads}; CREATE OR REPLACE TABLE s AS
                SELECT i % 7 AS t, sin(i) * 10 ** (i % 13) AS v FROM range(250000) r(i)
                ORDER BY hash(i + {threads})"""
            )
            found.add(str(rows(con, "FROM drop_windows('s', 'v', 't', 7, every := 1)")))
    assert len(found) == 1


def test_exclude_does_not_reach_across_gaps_or_recordings():
    with drop_sql.connect() as con:
        con.execute(
            """CREATE TABLE s AS SELECT i // 18 r, i + i // 9 t, sin(i / 9) v FROM range(36) r(i);
            CREATE TABLE w AS FROM drop_windows('s', 'v', 't', 8, per := 'r', max_gap := 1);
            CALL drop_fit('w')"""
        ).fetchall()
        found = "drop_knn('w', (SELECT series FROM w WHERE id = 1), k := 9, exclude := 8)"
        runs = rows(con, f"SELECT start // 10 FROM {found} JOIN w USING (id) ORDER BY 1")
        assert runs == [(0,), (1,), (2,), (3,)]


@pytest.mark.parametrize("options", ["", ", max_gap := 1", ", every := 2, max_gap := 6"])
def test_the_documented_append_equals_cutting_afresh(con, options):
    page = (Path(__file__).parents[3] / "docs" / "recordings.md").read_text()
    recipe = re.search(r"(?s)CREATE OR REPLACE TEMP TABLE ends.*?(?=```)", page)[0]
    recipe = recipe.replace("'sensor')", f"'sensor'{options})").replace("64", "8")
    if "every" in options:
        recipe = recipe.replace("'recent'", "'signal'")
    cut = f"drop_windows('signal', 'mv', 't', 8, 2, 'sensor'{options})"
    kept = "t % 41 > 2 AND t NOT BETWEEN 90 AND 99" if options else "true"
    con.execute(
        f"""CREATE TABLE signal (sensor INTEGER, t INTEGER, mv DOUBLE);
        CREATE TABLE windows AS FROM {cut}"""
    )
    for start, stop, sensors in [(1, 45, "5, NULL"), (45, 51, "5, NULL, 1"), (51, 151, "5, 1, 0")]:
        con.execute(
            f"""INSERT INTO signal SELECT sensor, t, sin(t)
            FROM range({start}, {stop}) r(t), unnest([{sensors}]) u(sensor) WHERE {kept};
            {recipe}"""
        )
    listed = "SELECT per, start, series, stop FROM {} ORDER BY per, start"
    assert rows(con, listed.format("windows")) == rows(con, listed.format(cut))
    assert not rows(
        con,
        """FROM windows a JOIN windows b ON a.rowid < b.rowid
        WHERE a.id = b.id OR (abs(a.id - b.id) <= 3) <>
            (a.per IS NOT DISTINCT FROM b.per AND a.start <= b.stop AND b.start <= a.stop)""",
    )


@pytest.mark.parametrize(
    ("name", "choices"),
    [("nyc_taxi", 0), ("ec2_request_latency_system_failure", 2), ("speed_6005", 3)],
)
def test_sensor_exports_are_searched_after_one_message_at_most(data, name, choices):
    call = f"drop_windows('{data}/recordings/{name}.csv', 'value', 'timestamp', 48"
    with drop_sql.connect() as con:
        advised = [""]
        if choices:
            with pytest.raises(duckdb.Error) as caught:
                rows(con, f"FROM {call})")
            argument = r"(?:every|max_gap) := (?:INTERVAL \d+ \w+|'infinity')"
            message = str(caught.value).replace(" (add ", ", ")
            advised = [f", {a}" for a in re.findall(rf"{argument}(?:, {argument})?", message)]
            advised += [", every := INTERVAL 5 MINUTE"] * ("more than once" in message)
            assert len(advised) == choices, message
        for arguments in advised:
            con.execute(f"CREATE OR REPLACE TABLE w AS FROM {call}{arguments})")
            rows(con, "CALL drop_fit('w', normalize := 'z')")
            query = "(SELECT series FROM w ORDER BY id LIMIT 1)"
            nearest = value(con, f"SELECT distance FROM drop_knn('w', {query}, k := 1)")
            assert nearest == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("options", ["", ", every := 1"])
@pytest.mark.slow
def test_windows_larger_than_memory(tmp_path, options):
    with drop_sql.connect() as con:
        con.execute(
            f"""SET memory_limit = '150MB'; SET threads = 2; SET temp_directory = '{tmp_path}';
            CREATE VIEW s AS SELECT i * 7919 % 500000 t, t::DOUBLE v FROM range(500000) r(i)"""
        )
        right = "series[1] = id AND series[256] = id + 255 AND start = id AND stop = id + 255"
        found = f"drop_windows('s', 'v', 't', 256{options})"
        assert value(con, f"SELECT count_if({right}) FROM {found}") == 499_745
