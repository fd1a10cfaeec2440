"""Errors spell keyword arguments as their reader's language does."""

import pickle

import numpy as np
import pytest

import drop_sql
from drop_sql.catalog.names import Catalog, Entry
from drop_sql.errors import DropError, NoModel, keyword

ROWS = [[1.0, 2.0], [3.0, 5.0], [0.0, 1.0]]


@pytest.mark.parametrize(
    "call",
    [lambda bad: drop_sql.fit([*ROWS, bad]), lambda bad: drop_sql.fit(ROWS).project([bad])],
)
@pytest.mark.parametrize(
    ("bad", "python", "sql"),
    [
        ([1, 2, 3], "length=2 ", "length := 2 "),
        ([1, np.nan], "missing='skip'", "missing := 'skip'"),
    ],
)
def test_a_bad_row_keeps_both_spellings_through_pickling(call, bad, python, sql):
    with pytest.raises(DropError) as caught:
        call(bad)
    error = pickle.loads(pickle.dumps(caught.value))
    assert python in str(error) and ":=" not in str(error)
    assert sql in error.spelled(" := ")


def test_an_error_built_from_another_keeps_its_keywords():
    inner = DropError(f"choose with {keyword('id')}")
    outer = DropError(f"fit: {inner.message}")
    assert (str(outer), outer.spelled(" := ")) == ("fit: choose with id=", "fit: choose with id :=")


def test_a_catalog_gives_its_owners_advice():
    catalog = Catalog(deleted=[Entry("", "it's", 1)], advice="make one", restore="call undo({})")
    with pytest.raises(NoModel, match="there is no model 'b'; make one$"):
        catalog.resolve("b")
    with pytest.raises(NoModel, match=r"was deleted; call undo\('it''s'\)$"):
        catalog.resolve("it's")
