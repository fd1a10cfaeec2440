"""The progress bar, and the log."""

import io
import sys

import heartbeats
import pytest
from helpers import value
from terminal import last_line

from drop_sql.udfs.runtime.progress import Progress


class Screen(io.StringIO):
    def isatty(self):
        return True


Cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


@pytest.mark.parametrize("kind", [Screen, Cell])
def test_a_person_sees_the_bar_and_then_nothing(monkeypatch, kind):
    monkeypatch.setattr(sys, "stderr", stream := kind())
    progress = Progress("drop_fit", delay=0)
    progress.show()
    assert last_line(stream.getvalue()).startswith("drop_fit | 00:")
    progress.done = 0.25
    progress.show()
    assert " 25% " in last_line(stream.getvalue())
    progress.clear(for_good=True)
    progress.show()
    assert last_line(stream.getvalue()) == ""


@pytest.mark.parametrize(("kind", "delay"), [(Screen, 3_600), (io.StringIO, 0)])
def test_nothing_shows_early_or_in_a_file(monkeypatch, kind, delay):
    monkeypatch.setattr(sys, "stderr", stream := kind())
    progress = Progress("drop_fit", delay)
    progress.show()
    progress.clear()
    assert stream.getvalue() == ""


def test_rounds_are_logged_and_not_printed(con, caplog, capfd):
    heartbeats.create(con, 1_000)
    with caplog.at_level("INFO", "drop_sql"):
        rounds = value(con, "SELECT rounds FROM drop_fit('ecg')")
    assert [line.split(":")[0] for line in caplog.messages] == [
        f"round {number + 1}" for number in range(rounds)
    ]
    assert capfd.readouterr() == ("", "")
