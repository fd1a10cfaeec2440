"""Bounds hold the true distance, whatever rounding does, and on any processor."""

import os
import subprocess
import sys
from fractions import Fraction

import naive
import numpy as np
import pytest
from helpers import WAVES, Q, output
from tiny import KINDS, TINY, D, awkward

import drop_sql
from drop_sql.search import kernels, sketch
from drop_sql.search.codes import Coder
from drop_sql.search.filters import open_sieve
from drop_sql.search.kernels.records import ERROR, EUCLIDEAN, IP, RESIDUAL, Best, Hits
from drop_sql.search.leaves import Leaves
from drop_sql.search.metric import Metric
from drop_sql.search.sweep import Sweep, distances

METRICS = ["euclidean", "cosine", "ip"]


def all_hits(coder, leaves, queries, radius):
    sweep = Sweep(coder, coder.queries(queries), radius, 0, open_sieve(len(queries)), TINY)
    return Hits(*map(np.concatenate, zip(*sweep.over(leaves))))


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("coder", ["reduced", "full"])
@pytest.mark.parametrize("kind", KINDS)
def test_bounds_hold_the_true_distance(kind, coder, name):
    x = awkward(kind)[:150]
    x = x[np.isfinite(x).all(axis=1)]
    metric = Metric(drop_sql.fit(x), name=name)
    coder, x = getattr(metric.coders, coder), metric.preparation(drop_sql.series.Series.of(x))
    queries = np.vstack([x[:30], 1e3 * x[30:35], 1e-3 * x[35:40]]).astype(float)
    leaves = Leaves.of(coder(x), None if coder.boxes else np.arange(len(x)), TINY)
    query, slot = np.indices((len(queries), len(x))).reshape(2, -1)
    true = distances(metric.kind, x, leaves.positions[slot], queries, query).reshape(-1, len(x))
    expected = [naive.distances(x[leaves.positions], each, name) for each in queries]
    scale = {"ip": np.abs(queries) @ np.abs(x[leaves.positions]).T, "cosine": 1}.get(name, true)
    assert (np.abs(true - expected) <= 1e-13 * scale).all()

    hits = all_hits(coder, leaves, queries, np.full(len(queries), np.inf))
    assert len(hits.slot) == true.size
    found = true[hits.query, hits.slot]
    assert not (hits.low > found).any() and not (found > hits.high).any()
    for rank in (0, 3, 50):
        radius = np.sort(true)[:, rank].copy()
        near = all_hits(coder, leaves, queries, radius)
        assert (true[near.query, near.slot] <= radius[near.query]).sum() == (radius >= true.T).sum()
    if coder.reduces:
        sketches = sketch.sketched(coder, x)[1][leaves.positions]
        rows = coder.kind, leaves.tiles, leaves.positions, coder.facts, sketches
        asked, sieve = sketch.SketchQueries.of(coder, queries), open_sieve(len(queries))
        best, wide = Best.empty(len(x), np.full(len(queries), np.inf)), hits.high - hits.low
        kernels.sharpen(*rows, *asked, sieve, best, hits)
        assert (hits.low <= found).all()
        assert kind != "walks" or np.median((found - hits.low) / wide) < 0.2
        offered = best.positions >= 0
        by_position = true[:, np.argsort(leaves.positions)]
        assert (best.bounds >= np.take_along_axis(by_position, best.positions, 1))[offered].all()


def test_the_error_covers_the_worst_case_of_rounding():
    """Real rounding errors mostly cancel, so no table shows a margin that is half too small."""
    code = Coder.of(EUCLIDEAN, np.zeros(D), 1.0, np.eye(12, D))(np.eye(1, D, dtype=np.float32))
    assert code[0, ERROR] >= (12**0.5 * (D + 1) + 1) * 2.0**-24


def test_a_residual_that_rounding_hides_is_still_bounded():
    x = np.zeros((1, D), np.float32)
    x[0, [0, -1]] = 1, 1e-4  # in float32, its squared norm is 1
    assert Coder.of(EUCLIDEAN, np.zeros(D), 1.0, np.eye(12, D))(x)[0, RESIDUAL] >= x[0, -1]


@pytest.mark.parametrize("d", [4, 65_536])
def test_the_largest_levels_overflow_nothing(d):
    x, coder = np.ones((2, d)) * [[1], [-1]], Coder.of(EUCLIDEAN, np.zeros(d), 1.0, None)
    hits = all_hits(coder, Leaves.of(coder(x), np.arange(2), TINY), x, np.full(2, np.inf))
    true = 2 * d**0.5 * (hits.query != hits.slot)
    assert (hits.low <= true).all() and (true <= hits.high).all()
    assert (hits.high - hits.low < 0.1 * d**0.5).all()


def test_distances_neither_overflow_nor_underflow():
    def one(kind, x, y):
        return distances(kind, np.array([x]), np.zeros(1, int), np.array([y]), np.zeros(1, int))[0]

    assert one(EUCLIDEAN, [3e200, 0], [0, 4e200]) == pytest.approx(5e200, rel=1e-15)
    assert one(EUCLIDEAN, [3e-200, 1], [0, 1.0]) == 3e-200
    x, y = [2.0**520, 2.0**520], [2.0**510, 2.0**500 - 2.0**510]
    assert one(IP, x, y) == -sum(Fraction(a) * Fraction(b) for a, b in zip(x, y))
    assert np.isnan(one(IP, [np.inf, 0], [1.0, 1])) and np.isnan(one(EUCLIDEAN, [np.inf], [1.0]))


def test_only_a_search_loads_numba():
    script = f"""import sys
con = drop_sql.connect()
con.execute('''{WAVES} CALL drop_fit('t'); SELECT drop_project(series) FROM t''').fetchall()
print("numba" in sys.modules, con.execute("FROM drop_knn('t', {Q}, 1)").fetchall())"""
    assert output(script) == "False [(0, 0.0, 1)]\n"


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["generic", "haswell"])
def test_on_another_processor(processor, tmp_path):
    if processor == "haswell" and kernels.PANEL < 16:
        pytest.skip("this processor lacks AVX2")
    environment = os.environ | {"NUMBA_CPU_NAME": processor, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-qx", "-m", "not slow", os.path.dirname(__file__)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
