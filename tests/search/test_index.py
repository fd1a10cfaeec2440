"""An index that is added to, masked and moved finds what brute force finds."""

import naive
import numpy as np
import pyarrow as pa
import pytest
from helpers import walks
from search.tiny import TINY

import drop_sql
from drop_sql.search.filters import sieve_of
from drop_sql.search.goal import Goal
from drop_sql.search.index import RATIO, Index
from drop_sql.search.indexing import empty_index
from drop_sql.search.metric import Metric
from drop_sql.search.points import Points
from drop_sql.search.scan import Scan

X = walks(3_000, 40)
X[1::50] = X[0]
MARKS = np.unique(X, axis=0, return_inverse=True)[1].astype(np.uint64)
METRIC = Metric(drop_sql.fit(X, 0.9), sizes=TINY)


def coded(index, rows, positions):
    return index.coded(X[rows], positions, MARKS[rows], np.zeros(len(rows), bool))


def check(index, x, mask):
    queries, table = X[:6] + np.float32(0.1), Points(x, pa.array(range(len(x))))
    scan = Scan(METRIC, Points(queries, table.ids[:6]), Goal(7))
    shortlist = index.shortlist(scan, sieve_of(scan.goal, scan.queries, table, mask), 10**6)
    assert len(shortlist.positions) < 100 * len(queries)
    pairs, rows = shortlist.pairs(np.arange(len(x)))
    scan.measure(table, shortlist.queries[pairs], rows)
    found, seen = scan.result(), np.flatnonzero(mask)
    for number, query in enumerate(queries):
        mine = found.take(np.flatnonzero(found.query == number))
        naive.assert_same(
            [*zip(mine.ids.to_pylist(), mine.distance)], naive.knn(x[seen], seen, query, 7)
        )


@pytest.mark.parametrize("held", [None, X.dtype])
@pytest.mark.parametrize("coder", ["reduced", "full"])
def test_segments_stay_few_and_shed_deleted_rows(coder, held):
    coder = getattr(METRIC.coders, coder)
    rng, index, live = np.random.default_rng(0), Index(coder, TINY, held), np.ones(0, bool)
    for rows in np.split(np.arange(3_000), range(1_000, 3_000, 25)):
        live[rng.integers(len(live) or 1, size=20 * bool(len(live)))] = False
        live = np.append(live, np.ones(len(rows), bool))
        index = index.adding([coded(index, rows, rows)], live)
        assert len(index.segments) <= 1 + np.log(len(index)) / np.log(RATIO)
        assert len(index) <= 1.25 * live.sum()
        if rows[0] % 250 == 0:
            check(index, X, live)


def test_rows_that_moved_keep_their_codes():
    index = Index(METRIC.coders.reduced, TINY)
    index = index.adding([coded(index, *[np.arange(2_900)] * 2)])
    now = np.random.default_rng(0).permutation(np.append(np.arange(200, 3_000), [0] * 9))
    moved, lacking = index.moved_to(np.arange(len(now)), MARKS[now])
    assert moved.segments[0].leaves.tiles is index.segments[0].leaves.tiles
    assert set(now[lacking]) >= set(range(2_902, 2_951)) and len(lacking) < 110
    live = np.ones(len(now), bool)
    check(moved.adding([coded(index, now[lacking], lacking)], live), X[now], live)


@pytest.mark.parametrize("d", [256, 384, 1_000])
@pytest.mark.parametrize("smooth", [True, False])
def test_an_index_takes_a_third_and_lists_few_rows(d, smooth):
    x = walks(3_000, d) if smooth else np.diff(walks(3_000, d + 1))
    metric, rows = Metric(drop_sql.fit(x[:9], k=1)), np.arange(len(x))
    index = empty_index(metric, x, holds_rows=False)
    assert index.coder.reduces == smooth and index.bytes_for(len(x)) <= x.nbytes / 3
    index = index.adding([index.coded(x, rows, rows.view(np.uint64), rows < 0)])
    scan = Scan(metric, table := Points(x[:20] * 0.9, pa.array(range(20))), Goal(10))
    listed = index.shortlist(scan, sieve_of(scan.goal, table, table), 10**6)
    assert len(listed.positions) < 200 * (2 if smooth else 40)
