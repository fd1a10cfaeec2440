"""What the figures of drop_sql.plot show."""

import io
import subprocess
import sys

import numpy as np
import pytest
from helpers import create, refused, rows, value, walks

import drop_sql
from drop_sql import DropError
from drop_sql.plot import pictures

pytestmark = pytest.mark.filterwarnings("error")


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return figure


def keys(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def z(x):
    return (x - x.mean()) / x.std()


def test_the_report_shows_the_newest_version_unless_one_is_named(ecg):
    ecg.execute("CALL drop_fit('ecg', 0.8)")
    for name, ref, target in (("ECG", "ecg@2", 0.8), ("ecg@1", "ecg@1", 0.98)):
        curve, rounds, leading, example = drawn(pictures.report(ecg, name)).axes
        weights, tlb = zip(*rows(ecg, "SELECT weights, tlb FROM drop_basis(?)", ref))
        assert [tuple(line.get_ydata()) for line in curve.lines] == [tlb, (target, target)]
        assert rounds.patches[-1].get_width() == len(tlb)
        assert [list(line.get_ydata()) for line in leading.lines] == list(weights[:3])
        whole, kept = (line.get_ydata() for line in example.lines)
        residual = value(ecg, "SELECT drop_residual(?, ?)", whole, ref)
        assert np.linalg.norm(whole - kept) == pytest.approx(residual, rel=1e-4)


def test_the_report_of_one_fixed_component_without_ids(con):
    create(con, "plain", x := walks(50, 8))
    con.execute("CREATE TABLE t AS SELECT series AS beat FROM plain")
    con.execute("CALL drop_fit('t', k := 1, normalize := 'z')")
    assert len(drawn(pictures.report(con, "t")).axes[0].lines) == 1
    np.testing.assert_allclose(
        pictures.report(con, "t", x[3]).axes[3].lines[0].get_ydata(), z(x[3]), atol=1e-6
    )


def test_neighbours_are_shown_as_they_were_compared(con):
    create(con, "t", x := walks(200, 16).astype(float))
    con.execute("CALL drop_fit('t', normalize := 'z')")
    [axes] = drawn(pictures.neighbours(con, "t", x[0], k=12, among=list(range(100, 200)))).axes
    nearest = sorted(range(100, 200), key=lambda id: np.linalg.norm(z(x[id]) - z(x[0])))[:12]
    np.testing.assert_allclose(
        [line.get_ydata() for line in axes.lines], [z(x[id]) for id in (0, *nearest)]
    )
    assert keys(axes)[1].startswith(f"1. id {nearest[0]} at ") and keys(axes)[-1] == "farther"
    assert keys(pictures.neighbours(con, "t", x[0], among=[]).axes[0]) == ["query"]


def test_a_map_has_a_dot_for_each_placed_row_and_a_colour_for_each_cluster(ecg):
    ecg.execute("""INSERT INTO ecg VALUES (-1, NULL, NULL);
        CREATE TABLE m AS FROM drop_embed('ecg', 'pca', clusters := 3);
        CREATE TABLE plain AS FROM drop_embed('ecg', 'pca', range(9));
        CREATE TABLE nothing AS SELECT x AS X, y FROM m LIMIT 0""")
    axes, plain, nothing = drawn(pictures.map(ecg, "m", "plain", "nothing")).axes
    cluster = {(x, y): c for x, y, c in rows(ecg, "SELECT x, y, cluster FROM m WHERE id >= 0")}
    [dots] = axes.collections
    shown = [cluster[tuple(xy)] for xy in dots.get_offsets()]
    assert len(shown) == 2_000 and len(set(zip(shown, map(tuple, dots.get_facecolor())))) == 3
    assert keys(axes) == ["0", "1", "2"] and plain.get_legend() is None
    assert nothing.get_title("left") == "nothing: 0 rows"


def test_many_rows_are_sampled(con):
    con.execute("CREATE TABLE m AS SELECT x, x % 7 y FROM range(100_001) t(x)")
    [axes] = pictures.map(con, "m").axes
    assert axes.get_title("left") == "m: 100,000 of 100,001 rows"
    assert len(axes.collections[0].get_offsets()) == 100_000


def test_many_groups_are_pooled_and_numbers_are_shaded(con):
    con.execute(
        "CREATE TABLE m AS SELECT x, x % 7 y, 'k' || x % 30 Kind, nullif(x // 3, 5) score "
        "FROM range(300) t(x)"
    )
    [axes] = drawn(pictures.map(con, "m", colour="kind")).axes
    assert len(keys(axes)) == 11 and keys(axes)[-1] == "(others)"
    [dots] = drawn(pictures.map(con, "m", colour="score")).axes[0].collections
    scores = dots.get_offsets()[:, 0] // 3
    assert dots.colorbar and (dots.get_array().filled(5) == scores).all()


def test_names_stay_text(con):
    odd = r"_$\oops{$ it's"
    create(con, "t", x := walks(20, 5), ids=[f"{odd}{id}" for id in range(20)])
    con.execute("CALL drop_fit('t', model := ?)", [odd])
    con.execute(
        f'CREATE TABLE "{odd}" AS SELECT x, y, id[:-3] AS "{odd}" FROM drop_embed(?)', [odd]
    )
    assert drawn(pictures.report(con, odd)).get_suptitle().startswith(odd)
    assert keys(drawn(pictures.neighbours(con, odd, x[0])).axes[0])[1] == f"1. id {odd}0 at 0"
    assert odd in keys(drawn(pictures.map(con, f'"{odd}"', colour=odd)).axes[0])


def test_mistakes(ecg):
    with refused("there is no model 'egg'"):
        pictures.report(ecg, "egg")
    with refused("length 140, not 2"):
        pictures.neighbours(ecg, "ecg", [1, 2])
    with pytest.raises(DropError, match="NULL or has gaps"):
        pictures.neighbours(ecg, "ecg", None)
    with pytest.raises(DropError, match="an option must be one of"):
        pictures.neighbours(ecg, "ecg", np.zeros(140), radius=1)
    with pytest.raises(DropError, match="'ecg' has no column x; it has id, label, series"):
        pictures.map(ecg, "ecg")


def test_without_matplotlib(ecg, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(DropError, match=r"pip install 'drop-sql\[plot\]'"):
        drop_sql.plot.report(ecg, "ecg")


def test_the_extras_and_pyplot_load_only_when_needed():
    script = """if True:
        import sys, drop_sql
        con = drop_sql.connect()
        assert not {'matplotlib', 'sklearn'} & set(sys.modules)
        con.execute('CREATE TABLE m AS SELECT 1 AS x, 2 AS y')
        assert drop_sql.plot.map(con, 'm').axes and 'matplotlib.pyplot' not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("metric", "exact"),
    [("euclidean", True), ("euclidean", False), ("cosine", True), ("cosine", False), ("ip", True)],
)
def test_neighbours_are_the_rows_that_were_found_where_ids_repeat(waves, metric, exact):
    waves.execute("CREATE VIEW v AS SELECT nullif(g, 0) AS id, series FROM t")
    query = value(waves, "SELECT series FROM t WHERE id = 0")
    found = """SELECT series FROM drop_knn('t', ?, 6, exact := ?, metric := ?)
        JOIN t USING (id) ORDER BY rank"""
    figure = drop_sql.plot.neighbours(waves, "t", query, 6, source="v", exact=exact, metric=metric)
    drawn = [line.get_ydata().tolist() for line in figure.axes[0].lines[1:]]
    assert drawn == [series for (series,) in rows(waves, found, query, exact, metric)]


@pytest.mark.parametrize("time", ["i // 2", "TIMESTAMP '2024-01-01' + to_minutes(i // 2)"])
def test_a_recording_keeps_its_extremes_and_marks_its_windows(con, time):
    con.execute(f"""CREATE TABLE s AS SELECT '$' || i % 2 AS sensor, {time} AS t,
            sin(i // 2 / 5) + 9 * (i = 7001)::INT AS "v_$" FROM range(20000) r(i)
            WHERE i NOT BETWEEN 9000 AND 12000;
        CALL drop_fit('s', value := 'v_$', time := 't', per := 'sensor', length := 20, step := 5,
            max_gap := 'infinity');
        CREATE TABLE odd AS FROM drop_discords('s', 1, same := 'per');
        CREATE TABLE profile AS FROM drop_knn_join('s', k := 1)""")
    signal, profile, close_up = drawn(drop_sql.plot.recording(con, "s", "odd", "profile")).axes
    y = signal.lines[0].get_ydata()
    assert "$1" in signal.get_title("left") and len(y) < 4_000 and np.isnan(y).sum() == 1
    assert np.nanmax(y) == max(close_up.lines[0].get_ydata()) > 8 and len(signal.patches) == 2
    assert np.nanmax(profile.lines[0].get_ydata()) > 8
    assert len(drawn(drop_sql.plot.recording(con, "s")).axes) == 2
    [axes] = drawn(pictures.neighbours(con, "s", np.sin(np.arange(20) / 5).tolist(), 3)).axes
    assert np.ptp([line.get_ydata() for line in axes.lines], axis=0).max() < 0.1
    assert drawn(pictures.report(con, "s")).axes
