"""Targets that only a lossless basis meets."""

import pytest
from generated import low_rank
from helpers import walks

import drop_sql


@pytest.mark.parametrize(("x", "rank"), [(low_rank(9_000, 30, 6), 6), (walks(300, 20), 20)])
def test_a_target_of_one_is_lossless(x, rank):
    model = drop_sql.fit(x, 1)
    assert (model.k, model.tlb, model.tlb_low) == (rank, 1, 1)
    assert model.residual(x).max() < 1e-9


def test_a_target_too_fine_to_test_gives_the_rank():
    assert drop_sql.fit(low_rank(5_000, 30, 6), 1 - 1e-9).k == 6
