"""The progress bar, the log, and interrupting long calls from plain Python."""

import io
import sys
import threading
import time

import duckdb
import heartbeats
import pytest
import terminal
from helpers import refused, rows, value
from terminal import CTRL_C, last_line

from drop_sql import threads
from drop_sql.errors import BadSeries
from drop_sql.search.scan import Scan
from drop_sql.udfs.functions import fit
from drop_sql.udfs.runtime import progress


class Screen(io.StringIO):
    def isatty(self):
        return True


def until(condition):
    deadline = time.monotonic() + terminal.PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def screen(monkeypatch):
    """Call it to make standard error a terminal on which every call counts as long."""

    def attach():
        monkeypatch.setattr(progress, "DELAY", 0)
        monkeypatch.setattr(sys, "stderr", Screen())
        return sys.stderr

    return attach


def after_fit(monkeypatch, step):
    original = fit.fit_source

    def slowed(*arguments):
        fitted = original(*arguments)
        step()
        return fitted

    monkeypatch.setattr(fit, "fit_source", slowed)


def test_bars_are_of_one_width():
    assert progress.bar("f", 0.5, 61.9) == f"f |{'█' * 15}{' ' * 15}|  50% 1:01"
    unknown = {progress.bar("f", None, tenths / 10) for tenths in range(100)}
    assert {len(line) for line in unknown} == {len(progress.bar("f", 1, 0))}
    assert len(unknown) > 27 and not any("%" in line for line in unknown)


def test_nothing_shows_early_or_in_a_file(monkeypatch):
    for stream, delay in [(Screen(), 3600), (io.StringIO(), 0)]:
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(progress, "DELAY", delay)
        quiet = progress.Meter()
        quiet.show("f", 0.5)
        quiet.clear()
        assert stream.getvalue() == ""


def test_a_notebook_gets_the_bar(monkeypatch):
    cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", cell)
    monkeypatch.setattr(progress, "DELAY", 0)
    shown = progress.Meter()
    shown.show("f", 0.5)
    shown.clear(late=True)
    assert "50%" in cell.getvalue() and "\x1b" not in cell.getvalue()
    assert last_line(cell.getvalue()) == ""


@pytest.mark.parametrize("fails", [False, True])
def test_the_bar_is_gone_when_the_call_ends(ecg, screen, monkeypatch, fails):
    def step():
        threads.pulse(0.25)
        until(lambda: "25%" in shown.getvalue())
        if fails:
            raise BadSeries("no good")

    shown = screen()
    after_fit(monkeypatch, step)
    if fails:
        with refused("drop_fit: no good"):
            rows(ecg, "CALL drop_fit('ecg')")
    else:
        rows(ecg, "CALL drop_fit('ecg')")
    assert "drop_fit |" in shown.getvalue() and last_line(shown.getvalue()) == ""


def test_a_long_scan_gets_the_bar(ecg, screen, monkeypatch):
    shown, original = screen(), Scan.__init__

    def slowed(*arguments):
        until(lambda: threads.pulse() or "drop_knn_join |" in shown.getvalue())
        original(*arguments)

    monkeypatch.setattr(Scan, "__init__", slowed)
    assert value(ecg, "SELECT count(*) FROM drop_knn_join('ecg', 'ecg', k := 1)") == 2_000
    assert "%" not in shown.getvalue() and last_line(shown.getvalue()) == ""


def test_rounds_are_logged_and_not_printed(con, caplog, capfd):
    heartbeats.create(con, 1_000)
    with caplog.at_level("INFO", "drop_sql"):
        rounds = value(con, "SELECT rounds FROM drop_fit('ecg')")
    assert [line.split(":")[0] for line in caplog.messages] == [
        f"round {number + 1}" for number in range(rounds)
    ]
    assert capfd.readouterr() == ("", "")


def test_interrupt_stops_the_work_and_stores_nothing(ecg, screen, monkeypatch):
    shown, steps, workers = screen(), [], []

    def endless():
        workers.append(threading.current_thread())
        until(shown.getvalue)
        ecg.interrupt()
        while True:
            steps.append(threads.pulse())
            time.sleep(0.001)

    def paused():
        before = len(steps)
        time.sleep(0.1)
        return len(steps) == before

    after_fit(monkeypatch, endless)
    with pytest.raises(duckdb.InterruptException):
        rows(ecg, "CALL drop_fit('ecg', 0.9)")
    until(paused)
    until(lambda: last_line(shown.getvalue()) == "")
    assert rows(ecg, "SELECT ref FROM drop_models()") == [("ecg@1",)]
    until(lambda: not workers[0].is_alive())


# Fits that never end, on a thread pool as the real ones are.
ENDLESS = """
import signal, sys, threading, time
import drop_sql
from drop_sql import meter, threads
from drop_sql.udfs import fit

meter.DELAY = 0
def endless(*arguments, original=fit.fit_source):
    original(*arguments)
    while True:
        threads.parallel(time.sleep, [0.01] * 50)

fit.fit_source = endless
con = drop_sql.connect()
con.execute("CREATE TABLE t AS SELECT [range, 1] AS series FROM range(9)").fetchall()
"""


@pytest.mark.parametrize("cores", [1, 4])
def test_ctrl_c_in_a_script(tmp_path, cores):
    """With one thread the job is polled on Python's main thread; with more, mostly elsewhere."""
    program = f"""{ENDLESS}
con.execute("SET threads = {cores}")
for _ in range(3):
    try:
        con.execute("CALL drop_fit('t')").fetchall()
    except Exception as error:
        print("stopped:", error, con.execute("FROM drop_models()").fetchall())
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""
    with terminal.python("-c", program, home=tmp_path) as screen:
        for _ in range(3):
            screen.expect(r"(?s)(drop_fit \|.*){2}")
            screen.type(CTRL_C)
            assert last_line(screen.expect("stopped:")) == "stopped:"
            screen.expect(r"(?i)interrupt.* \[\]")
        assert screen.exit_code() == 0


def test_python_exits_after_an_interrupt(tmp_path):
    program = f"""{ENDLESS}
threading.Thread(target=lambda: (input(), con.interrupt())).start()
con.execute("CALL drop_fit('t')").fetchall()
"""
    with terminal.python("-c", program, home=tmp_path) as screen:
        screen.expect(r"drop_fit \|")
        screen.type("\r")
        assert last_line(screen.expect("Traceback")) == "Traceback"
        screen.expect("InterruptException")
        assert screen.exit_code() == 1
