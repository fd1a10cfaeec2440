"""The examples run on generated data, and find what is in it."""

import runpy
import string
import sys
from datetime import datetime
from pathlib import Path

import beats
import numpy as np
import pytest
import sentences
from helpers import rows, value

ROOT = Path(__file__).parent.parent


@pytest.fixture
def run(monkeypatch):
    def connection_after(name, *arguments, data=None):
        monkeypatch.setattr(beats, "DATA", data)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(ROOT / "examples" / name))["con"]

    return connection_after


@pytest.mark.slow
def test_the_ventricular_beat_is_the_strangest_stretch(run):
    con = run("long_ecg.py")
    assert value(con, "SELECT second FROM anomalies LIMIT 1") == pytest.approx(320, abs=0.8)
    assert rows(con, "FROM similar_beats LIMIT 1") == [(1, 10.0, 0.0)]


@pytest.mark.slow
def test_the_fleets_two_bad_days_rank_first(run):
    found = rows(run("fleet.py"), "SELECT per, start, stop FROM anomalies ORDER BY rank LIMIT 2")
    days = {"pump_2": datetime(2025, 1, 21, 5), "pump_5": datetime(2025, 2, 10, 9, 30)}
    assert sorted(per for per, start, stop in found if start <= days[per] <= stop) == [*days]


def test_held_out_beats_are_classified(run):
    assert value(run("classify.py"), "SELECT avg((guess = truth)::INT) FROM guesses") > 0.99


def test_real_beats_are_classified(run, data):
    assert (
        value(run("classify.py", data=data), "SELECT avg((guess = truth)::INT) FROM guesses") > 0.9
    )


def test_each_search_finds_the_row_that_was_just_stored(run):
    assert (
        value(run("ingest.py"), "SELECT count(*) FROM matches WHERE rank = 1 AND id = query") == 20
    )


def test_semantic_search_keeps_to_each_tenant(run, monkeypatch):
    def letter_counts(texts):
        return np.array([[text.count(c) for c in string.ascii_lowercase] for text in texts], "f4")

    monkeypatch.setattr(sentences, "embedded", letter_counts)
    con = run("semantic.py")
    found = "SELECT list(DISTINCT tenant), count(DISTINCT doc) FROM answers GROUP BY question"
    assert sorted(rows(con, found)) == [(["bakery"], 2), (["garage"], 2), (["garage"], 2)]


def test_drilling_down_lowers_the_stress(run):
    con = run("drill_down.py")
    stress = "SELECT stress FROM drop_embed_quality('ecg', ?)"
    before, by_pca, by_mds = (value(con, stress, map) for map in ("as_it_was", "by_pca", "by_mds"))
    assert by_mds < by_pca < before


@pytest.mark.slow
def test_the_pictures_are_those_in_the_docs(run, tmp_path):
    run("pictures.py", str(tmp_path))
    drawn = {file.name for file in tmp_path.iterdir()}
    assert drawn and drawn <= {file.name for file in (ROOT / "docs" / "images").iterdir()}
