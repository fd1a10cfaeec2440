"""An index that is added to, masked and moved finds what brute force finds."""

import naive
import numpy as np
import pyarrow as pa
import pytest
from helpers import walks
from search.tiny import TINY

import drop_sql
from drop_sql.search.index import RATIO, Coded, Index
from drop_sql.search.metric import Metric
from drop_sql.search.scan import Scan
from drop_sql.search.topk import Goal

X = walks(3_000, 40)
X[1::50] = X[0]
MARKS = np.unique(X, axis=0, return_inverse=True)[1].astype(np.uint64)
METRIC = Metric(drop_sql.fit(X, 0.9), sizes=TINY)


def coded(coder, rows, positions):
    return Coded.of(coder, X[rows], positions, MARKS[rows], np.zeros(len(rows), bool))


def check(index, x, mask):
    scan = Scan(METRIC, queries := X[:6] + np.float32(0.1), Goal(7))
    shortlist = index.shortlist(scan, mask)
    assert len(shortlist.positions) < 100 * len(queries)
    pairs, rows = shortlist.pairs(np.arange(len(x)))
    scan.measure(x, pa.array(range(len(x))), shortlist.queries[pairs], rows)
    found, seen = scan.result(), np.flatnonzero(mask)
    for number, query in enumerate(queries):
        mine = found.take(np.flatnonzero(found.query == number))
        naive.assert_same(
            [*zip(mine.ids.to_pylist(), mine.distance)], naive.knn(x[seen], seen, query, 7)
        )


@pytest.mark.parametrize("coder", [METRIC.coder, METRIC.full], ids=["basis", "full"])
def test_segments_stay_few_and_shed_deleted_rows(coder):
    rng, index, live = np.random.default_rng(0), Index(coder, TINY), np.ones(0, bool)
    for rows in np.split(np.arange(3_000), range(1_000, 3_000, 25)):
        live[rng.integers(len(live) or 1, size=20 * bool(len(live)))] = False
        live = np.append(live, np.ones(len(rows), bool))
        index = index.adding([coded(coder, rows, rows)], live)
        assert len(index.segments) <= 1 + np.log(len(index)) / np.log(RATIO)
        assert len(index) <= 1.25 * live.sum()
        if rows[0] % 250 == 0:
            check(index, X, live)


def test_rows_that_moved_keep_their_codes():
    index = Index(METRIC.coder, TINY).adding([coded(METRIC.coder, *[np.arange(2_900)] * 2)])
    now = np.random.default_rng(0).permutation(np.append(np.arange(200, 3_000), [0] * 9))
    moved, lacking = index.moved_to(np.arange(len(now)), MARKS[now])
    assert moved.segments[0].leaves is index.segments[0].leaves
    assert set(now[lacking]) >= set(range(2_902, 2_951)) and len(lacking) < 110
    live = np.ones(len(now), bool)
    check(moved.adding([coded(METRIC.coder, now[lacking], lacking)], live), X[now], live)
