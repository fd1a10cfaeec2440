"""Scans, joins and DBSCAN equal brute force, and their work does not grow with ties."""

import tracemalloc
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import naive
import numpy as np
import pyarrow as pa
import pytest
from helpers import walks
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from tiny import KINDS, ROWS, TINY, awkward

import drop_sql
from drop_sql import threads
from drop_sql.search import kernels
from drop_sql.search.dbscan import NOISE, dbscan
from drop_sql.search.goal import Goal, Rule
from drop_sql.search.join import join, self_join
from drop_sql.search.metric import Metric
from drop_sql.search.points import Points
from drop_sql.search.scan import Scan
from drop_sql.search.topk import ROUNDS

IDS = np.random.default_rng(2).permutation(ROWS)
SMALL = replace(TINY, group=128, pending=2**15, piece=2**13)  # for self-joins


@pytest.fixture(autouse=True)
def one_core():
    """Threads only slow such small blocks down, and make the counts of work vary."""
    token = threads.cores.set(1)
    yield
    threads.cores.reset(token)


@pytest.fixture
def measured(monkeypatch):
    """The number of pairs that each call of the kernel measures."""
    counts, measure = [], kernels.measure
    monkeypatch.setattr(kernels, "measure", lambda *a: counts.append(measure(*a)) or counts[-1])
    return counts


class Loaded(Sequence):
    """Parts that are copied on each access, and know how many copies were alive at once."""

    def __init__(self, x, ids, count):
        self.parts = list(zip(np.array_split(x, count), np.array_split(ids, count)))
        self.copies, self.most = [], 0

    def __len__(self):
        return len(self.parts)

    def __getitem__(self, number):
        x, ids = self.parts[number]
        self.copies.append(weakref.ref(x := x.copy()))
        self.most = max(self.most, sum(copy() is not None for copy in self.copies))
        return Points(x, pa.array(ids))


@cache
def fitted(kind):
    x = awkward(kind)
    return x, drop_sql.fit(x[np.isfinite(x).all(axis=1)][:500], tlb=0.95)


def by_query(pieces):
    grouped = {}
    for ids, found in pieces:
        for query, *row in zip(ids.take(found.query).tolist(), found.ids.tolist(), found.distance):
            grouped.setdefault(query, []).append(row)
    return grouped


@pytest.mark.parametrize("exclude", [None, 3, 200])
@pytest.mark.parametrize("kind", KINDS)
def test_scan_and_join_equal_brute_force(kind, exclude):
    x, model = fitted(kind)
    stored, goal = x[[1, 2, 4, 97]].astype(float), Goal(7, exclude)
    queries = np.vstack([stored, (3 * stored + stored[::-1]) / 4])
    asked, ids = Points(queries, pa.array(range(8))), pa.array(IDS)
    metric = Metric(model, sizes=TINY)
    scan = Scan(metric, asked, goal)
    for batch in threads.spans(ROWS, 700):
        scan.feed(Points(x[batch], ids[batch]))
    answers = [[(asked.ids, scan.result())], join(metric, Loaded(x, IDS, 3), [asked], goal)]
    unpruned = Metric(model, sizes=replace(TINY, always_prune=False))
    answers += [join(each, [Points(x, ids)], [asked], goal) for each in (metric, unpruned)]
    expected = [naive.knn(x, IDS, query, 7, exclude) for query in queries]
    for found in map(by_query, answers):
        for query in range(8):
            naive.assert_same(found[query], expected[query])


@pytest.mark.parametrize(("exclude", "count"), [(None, 1), (None, 3), (2, 2), (90, 1), (90, 2)])
@pytest.mark.parametrize("kind", ["walks", "ties", "duplicates", "near-copies", "outliers", "gaps"])
def test_a_self_join_equals_brute_force(kind, exclude, count):
    x, model = fitted(kind)
    x, ids = x[:600], IDS[IDS < 600]
    parts = Loaded(x, ids, count)
    found = by_query(self_join(Metric(model, sizes=SMALL), parts, Goal(4, exclude)))
    assert list(found) == ids[np.isfinite(x).all(axis=1)].tolist() and parts.most <= 2
    for row in range(1, 600, 33):
        naive.assert_same(found[ids[row]], naive.knn(x, ids, x[row], 4, exclude, own=row))


@pytest.mark.parametrize("exclude", [None, 1, 20])
@pytest.mark.parametrize("lowest", [0, -(2**63), 2**63 - 200])
def test_among_with_repeated_and_extreme_ids(exclude, lowest):
    x, model = fitted("ties")
    x, ids = x[:400], np.arange(400) // 2 + lowest
    parts, members = Loaded(x, ids, 4), ids[:250:4]
    pieces = self_join(Metric(model, sizes=SMALL), parts, Goal(3, exclude), among=pa.array(members))
    found, hidden = by_query(pieces), np.where(np.isin(ids, members)[:, None], x, np.nan)
    for row in range(0, 400, 38):
        expected = [naive.knn(hidden, ids.tolist(), x[r], 3, exclude, r) for r in (row, row + 1)]
        naive.assert_same(found[ids[row]], expected[0] + expected[1])


@pytest.mark.parametrize("one_per", [False, True])
def test_many_results_that_exclude_each_other(one_per):
    x, model = fitted("walks")
    rows = Points(x, pa.array(IDS), (pa.array(np.arange(ROWS) % 900),) * one_per)

    def nearest(k):
        scan = Scan(Metric(model), rows.take(np.arange(2)), Goal(k, 1, (Rule.ONE_PER,) * one_per))
        scan.feed(rows)
        return by_query([(pa.array([0, 1]), scan.result())])

    for query, found in nearest(2 * ROUNDS).items():
        assert len(found) == 2 * ROUNDS and found[:ROUNDS] == nearest(ROUNDS)[query]
        if not one_per:
            naive.assert_same(found, naive.knn(x, IDS, x[query], 2 * ROUNDS, 1))


@pytest.mark.parametrize("name", ["euclidean", "cosine", "ip"])
@pytest.mark.parametrize("clumps", [1, 3])
def test_clumps_of_near_copies_are_not_measured_pair_by_pair(measured, name, clumps):
    x = walks(9_000, 48)
    model = drop_sql.fit(x)
    x[3_000:] = x[np.arange(6_000) % clumps] + 1e-4 * walks(6_000, 48, seed=1)
    ids = np.arange(len(x))
    found = by_query(self_join(Metric(model, name=name), [Points(x, pa.array(ids))], Goal(3)))
    # By inner product, most rows have a clump as their nearest, and see it from afar.
    assert name == "ip" or sum(measured) < 6_000**2 / clumps / 20
    for row in range(0, len(x), 901):
        nearest = np.sort(np.delete(naive.distances(x, x[row].astype(float), name), row))[:3]
        np.testing.assert_allclose([pair[1] for pair in found[row]], nearest, atol=1e-14)


def test_nothing_to_search():
    x, model = fitted("walks")
    metric, ids = Metric(model), pa.array(IDS)
    for parts in ([], [Points(x[:0], ids[:0])], [Points(x[:5] * np.nan, ids[:5])]):
        for goal in (Goal(), Goal(3), Goal(3, 100)):
            assert not by_query(self_join(metric, parts, goal))
            for queries in ([], [Points(x, ids)]):
                assert not by_query(join(metric, parts, queries, goal))
        assert [len(column) for column in dbscan(metric, parts, 1.0, 2)] == [0, 0, 0]


@pytest.mark.parametrize(("k", "pairs"), [(400, 400 * ROWS), (None, ROWS * (ROWS - 1) // 2)])
def test_a_join_streams_within_its_room(k, pairs):
    x, model = fitted("walks")
    kernels.load()
    tracemalloc.start()
    pieces = self_join(Metric(model), [Points(x, pa.array(IDS))], Goal(k), room=2**23)
    sizes = [len(found.query) for _, found in pieces]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == pairs and max(sizes) <= 2**18 and peak < 2**23


def test_results_and_progress_on_several_threads():
    x, model = fitted("near-copies")
    metric, parts, shares = Metric(model, sizes=SMALL), Loaded(x[:900], IDS[:900], 2), []
    expected = by_query(self_join(metric, parts, Goal(3))), dbscan(metric, parts, 9.0, 4)[1]
    threads.cores.set(3)
    token = threads.watcher.set(shares.append)
    assert by_query(self_join(metric, parts, Goal(3))) == expected[0]
    threads.watcher.reset(token)
    assert 0.5 < max(share or 0 for share in shares) <= 1
    assert (dbscan(metric, parts, 9.0, 4)[1] == expected[1]).all()


@pytest.mark.parametrize("name", ["euclidean", "cosine", "ip"])
@pytest.mark.parametrize(
    ("kind", "exclude"), [("walks", None), ("noise", None), ("walks", 500), ("duplicates", None)]
)
def test_few_pairs_are_measured(measured, kind, exclude, name):
    x, model = fitted(kind)
    list(self_join(Metric(model, name=name), [Points(x, pa.array(IDS))], Goal(3, exclude)))
    assert sum(measured) < 80 * ROWS


def test_a_drifting_level_does_not_blur_the_shapes(measured):
    x = np.lib.stride_tricks.sliding_window_view(walks(1, 400_000)[0], 48)[::40].copy()
    scan = Scan(Metric(drop_sql.fit(x, 0.999)), Points(x[::100], pa.array(range(100))), Goal(3))
    scan.feed(Points(x, pa.array(range(len(x)))))
    assert len(scan.result().query) == 300 and sum(measured) < 100 * 100


def check_dbscan(metric, x, eps, min_samples, count):
    ids, good = IDS[: len(x)], np.isfinite(x).all(axis=1)
    found_ids, cluster, core = dbscan(metric, parts := Loaded(x, ids, count), eps, min_samples)
    x, ids = x[good].astype(float), ids[good]
    true = cdist(x, x)
    expected = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit(true)
    cores = expected.core_sample_indices_
    assert found_ids.tolist() == ids.tolist() and parts.most <= 3
    assert np.flatnonzero(core).tolist() == cores.tolist()
    cores = cores[np.argsort(ids[cores])]
    number = {label: at for at, label in enumerate(dict.fromkeys(expected.labels_[cores]))}
    for row, label in enumerate(expected.labels_):
        nearest = NOISE if label < 0 else expected.labels_[cores[true[row, cores].argmin()]]
        assert cluster[row] == number.get(nearest, NOISE)


@pytest.mark.parametrize("kind", KINDS)
def test_dbscan_agrees_with_scikit_learn(kind):
    x, model = fitted(kind)
    gaps = cdist(x[:100], x[:500])
    for share, min_samples, count in ((0.002, 1, 1), (0.01, 5, 3), (0.15, 90, 1), (0.15, 90, 2)):
        eps = np.quantile(gaps[gaps > 0], share) * (1 + 1e-9)
        sizes = replace(TINY, always_prune=count == 1)
        check_dbscan(Metric(model, sizes=sizes), x[:500], eps, min_samples, count)


def test_dbscan_passes_over_most_pairs_of_dense_clusters(measured):
    x = np.random.default_rng(0).random((10_000, 2))
    x[::2] += 2
    _, cluster, core = dbscan(Metric(drop_sql.fit(x)), [Points(x, pa.array(range(len(x))))], 0.4, 5)
    assert core.all() and (cluster == np.arange(len(x)) % 2).all()
    assert sum(measured) < 40 * len(x)  # each point has about 1,700 neighbours


@pytest.mark.parametrize("rule", [Rule.SAME, Rule.DIFFERENT, Rule.BEFORE])
def test_queries_in_several_parts_meet_the_same_keys(rule):
    x, model = fitted("walks")
    names, ids = np.array(["c", "a", "b"])[np.arange(600) // 200], np.arange(600)
    rows = Points(x[:600], pa.array(ids), (pa.array(names),))
    queries = [rows.take(np.array(some)) for some in ([450], [250, 7], [3, 599])]
    found = by_query(join(Metric(model, sizes=TINY), [rows], queries, Goal(3, rules=(rule,))))
    for row in (450, 250, 7, 3, 599):
        test = {Rule.SAME: np.equal, Rule.DIFFERENT: np.not_equal, Rule.BEFORE: np.less}[rule]
        kept = test(names, names[row])
        naive.assert_same(found.get(row, []), naive.knn(x[:600][kept], ids[kept], x[row], 3))
