"""When a fit stops."""

import numpy as np
import pytest
from generated import with_outliers
from helpers import walks

import drop_sql
from drop_sql.fitting.workload import Workload, expected_k


def test_workloads_trade_rows_for_dimensions():
    x = with_outliers(walks(6_000, 128), 0.002) + np.random.default_rng(2).normal(
        0, 1, (6_000, 128)
    )
    fastest, smallest = (drop_sql.fit(x, workload=name) for name in ("fastest", "smallest"))
    assert fastest.rows_sampled < smallest.rows_sampled
    assert fastest.k >= smallest.k


@pytest.mark.parametrize(("cheap", "dear"), [([0], [0, 1e6]), (lambda k: 0, lambda k: 1e6 * k)])
def test_a_dearer_dimension_buys_more_rounds(cheap, dear):
    x = walks(6_000, 128)
    assert drop_sql.fit(x, cost=cheap).rounds < drop_sql.fit(x, cost=dear).rounds


def test_the_stopping_rule_weighs_the_saving_against_the_round():
    workload = Workload(lambda k: 10 * k)
    assert workload.worth_continuing(20, 15, work=49, seconds=0) and not workload.worth_continuing(
        20, 15, 51, 0
    )
    assert expected_k([(100, 30), (200, 25)], 400) == pytest.approx(22.5)
