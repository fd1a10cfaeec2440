import csv
import io
import json
import subprocess
import sys

import duckdb
import heartbeats
import numpy as np
import pytest
import terminal
from helpers import create, value
from terminal import CTRL_C, CTRL_D

import drop_sql
from drop_sql.shell import catalog, main, script

COMMAND = [sys.executable, "-m", "drop_sql.shell"]
MODES = [[], ["-csv"], ["-json"]]


@pytest.fixture
def shell(capsys):
    """Run the command in this process, and give its output or, if it must fail, its errors."""

    def run(*arguments, code=0):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert status == code, err
        return err if code else out

    return run


@pytest.fixture
def beats(path):
    with duckdb.connect(path) as con:
        heartbeats.create(con, 300)
    return path


@pytest.mark.parametrize(
    "text, statements, rest",
    [
        ("select 1; select 2", ["select 1;"], " select 2"),
        ("select 'é;🦆'; select \";\";;", ["select 'é;🦆';", 'select ";";'], ""),
        ("select $a$;$a$; -- b;", ["select $a$;$a$;"], ""),
        ("select E'\\';'+;", ["select E'\\';'+;"], ""),
        ("select 'a;", [], "select 'a;"),
        ("select 1; /* a;", ["select 1;"], " /* a;"),
        ("select 1 -- a;", [], "select 1 -- a;"),
        (" /* a; */ ", [], ""),
    ],
)
def test_splitting(text, statements, rest):
    assert script.split(text) == (statements, rest)


def test_a_dot_starts_a_command_only_between_statements():
    text = "-- a\n.mode csv\nselect 1 +\n.5, '\n.quit\n';\n.read a b.sql\nselect 2"
    assert list(script.commands(text.splitlines(keepends=True))) == [
        [".mode", "csv"],
        "select 1 +\n.5, '\n.quit\n';",
        [".read", "a b.sql"],
        "select 2",
    ]


def test_enter_runs_only_finished_text():
    assert all(map(script.complete, ["", ".help", "select 1; -- a", "select\n1;"]))
    assert not any(map(script.complete, ["select 1", "select ';", "select 1; from", "/* ;"]))


@pytest.mark.parametrize("mode", MODES)
def test_each_statement_runs_once(shell, path, mode):
    setup = (
        "CREATE SEQUENCE s; CREATE TABLE t(n INT); CREATE MACRO m() AS TABLE SELECT nextval('s')"
    )
    once = [
        "SELECT nextval('s') AS a, 1 AS a",
        "INSERT INTO t VALUES (nextval('s'))",
        "INSERT INTO t VALUES (nextval('s')) RETURNING n",
        "WITH i AS (INSERT INTO t VALUES (nextval('s')) RETURNING n) FROM i",
        "CALL m()",
        "EXPLAIN ANALYZE SELECT nextval('s')",
        "PREPARE p AS SELECT nextval('s'); EXECUTE p",
        "EXPLAIN SELECT nextval('s'); PRAGMA version; BEGIN; FROM m(); COMMIT",
    ]
    shell(path, *mode, "-c", ";".join([setup, *once]))
    counts = shell(path, "-csv", "-c", "SELECT nextval('s') - 1 AS s, count(*) AS n FROM t")
    assert counts == f"s,n\n{len(once)},3\n"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("verb", ["SELECT", "FROM", "CALL"])
def test_a_fit_runs_once(shell, beats, caplog, mode, verb):
    with caplog.at_level("INFO", "drop_sql"):
        shell(beats, *mode, "-c", f"{verb} drop_fit('ecg')")
    assert sum(message.startswith("round 1:") for message in caplog.messages) == 1
    assert shell(beats, "-csv", "SELECT ref FROM drop_models()") == "ref\necg@1\n"


def test_only_rows_are_printed(shell):
    quiet = "CREATE TABLE t AS SELECT 1 AS a; BEGIN; UPDATE t SET a = 2; ROLLBACK; CHECKPOINT"
    assert shell("-c", quiet) == ""
    rows = "DELETE FROM t RETURNING a::BIGINT AS Count; SELECT true AS Success WHERE false"
    assert shell("-csv", "-c", quiet, "-c", rows) == "Count\n1\nSuccess\n"


def test_the_box_is_duckdbs(shell):
    sql = "SELECT range AS n, [n, NULL] AS l, 'é' AS s FROM range(3)"
    assert shell("-c", sql) == str(duckdb.connect().sql(sql)).rstrip() + "\n"
    assert "first 40 of 12,345 rows" in shell("-c", "FROM range(12345)")
    plan = shell("-c", "EXPLAIN SELECT 1")
    assert "projection" in plan.lower() and "explain_key" not in plan


def test_one_wide_row_is_shown_whole(shell, beats):
    lines = shell(beats, "-c", "CALL drop_fit('ecg')").splitlines()
    assert {"d", "k", "tlb", "stored"} <= {line.split()[1] for line in lines if " " in line}


def test_rows_that_are_not_shown_still_run(shell):
    assert "late" in shell(
        "-c", "SELECT if(range = 99999, error('late'), 0) FROM range(1e5::INT)", code=1
    )


def test_columns_of_one_name_are_all_kept(shell):
    assert shell("-csv", "-c", "SELECT 1 AS a, 2 AS a") == "a,a_1\n1,2\n"
    assert json.loads(shell("-json", "-c", "SELECT 1 AS a, 2 AS a")) == [{"a": 1, "a_1": 2}]


def test_every_type_in_csv(shell):
    found = csv.reader(io.StringIO(shell("-csv", "-c", "FROM test_all_types()"), newline=""))
    text = duckdb.connect().sql("SELECT coalesce(COLUMNS(*)::VARCHAR, '') FROM test_all_types()")
    assert list(map(tuple, found))[1:] == text.fetchall()
    awkward = "SELECT NULL AS a, '' AS b, 'x,\"\r\n' AS c"
    assert shell("-csv", "-c", awkward) == 'a,b,c\n,"","x,""\r\n"\n'


def test_every_type_in_json(shell):
    out = shell("-json", "-c", "FROM test_all_types()")
    _, most, nulls = json.loads(out, parse_constant=pytest.fail)
    assert most["hugeint"] == 2**127 - 1
    assert most["double_array"] == [42, "NaN", "Infinity", "-Infinity", None, -42]
    assert set(nulls.values()) == {None}
    assert json.loads(shell("-json", "-c", r"""SELECT '\" NaN' AS "a b" """)) == [
        {"a b": r"\" NaN"}
    ]
    assert json.loads(shell("-json", "-c", "SELECT 1 WHERE false")) == []


@pytest.mark.parametrize(
    "bad, message",
    [
        ("SELEC 1;", "Parser Error"),
        ("SELECT 'open;", "Parser Error"),
        ("CALL drop_fit('no.thing');", "drop_fit: "),
        ("SELECT drop_project([1, 2]);", "Invalid Input Error: drop_project: "),
        (".nope", "try .help"),
        (".mode xml", "usage: .mode"),
        (".help nope", "no help for 'nope'"),
        (".read missing.sql", "missing.sql"),
    ],
)
def test_a_script_stops_at_its_first_error(shell, path, bad, message):
    assert message in shell(path, "-c", f"CREATE TABLE t(a INT);\n{bad}\nDROP TABLE t;", code=1)
    assert shell(path, "-csv", ".tables") == "database,schema,name\ntest,main,t\n"


def test_files_and_commands_run_in_order(shell, tmp_path):
    file = tmp_path / "a script.sql"
    file.write_text(".mode csv\nSELECT 'é' AS a", encoding="utf-8-sig")
    out = shell("-f", file, "-c", f".read '{file}'", "-c", ".quit", "-c", "SELECT 1")
    assert out == "a\né\n" * 2
    file.write_text(f".read {file}")
    assert "reads itself" in shell("-f", file, code=1)
    file.write_bytes(b"SELECT '\xff';")
    assert "decode" in shell("-f", file, code=1)


def test_readonly(shell, beats, tmp_path):
    assert shell("-readonly", "-csv", beats, "SELECT d FROM drop_fit('ecg')") == "d\n140\n"
    assert "read-only" in shell("-readonly", beats, "DROP TABLE ecg", code=1)
    assert "does not exist" in shell("-readonly", tmp_path / "none.db", "SELECT 1", code=1)


@pytest.mark.parametrize("name", ["con", "sql", "statement", "relation", "duckdb"])
def test_python_variables_are_not_tables(shell, name):
    assert "Catalog Error" in shell("-c", f"FROM range(1); FROM {name}", code=1)


def test_the_timer_stays_out_of_the_rows(capsys):
    main(["-csv", "-c", ".timer on\nSELECT 1 AS a;\n.timer off\nSELECT 2 AS a;"])
    out, err = capsys.readouterr()
    assert (out, err.count("Run Time")) == ("a\n1\na\n2\n", 1)


def test_help_comes_from_the_macros(shell, con):
    comment = value(con, "SELECT comment FROM duckdb_functions() WHERE function_name = 'drop_knn'")
    assert comment in shell("-c", ".help")
    about = shell("-c", ".help KNN")
    assert comment in about and "FROM drop_knn(model, query, k" in about


def test_completions_are_spelled_for_sql(con):
    con.execute('CREATE TABLE "my beats"(pulse INT, "order" INT)')
    words = catalog.words(con)
    assert {'"my beats"', "pulse", '"order"', "drop_fit", "tlb", "SELECT"} <= set(words)
    assert not [word for word in words if word.startswith("_drop")]


def test_a_script_on_standard_input_needs_no_prompt_toolkit():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "-csv"]
    done = subprocess.run(command, input=b"SELECT\n1 AS a;\nFROM nope;", capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"a\n1\n")
    assert b"duckdb" in done.stderr and b"prompt_toolkit" not in done.stderr


def test_a_closed_pipe_ends_it_quietly():
    command = [*COMMAND, "-csv", "-c", "FROM range(500000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


PROMPT = r"\x1b\[\?2004h"  # the prompt asks for bracketed paste once it has the keyboard


def test_typing_completion_and_history(beats, tmp_path):
    history = tmp_path / ".drop_sql_history"
    history.touch(0o644)
    with terminal.python(*COMMAND[1:], beats, home=tmp_path) as screen:
        screen.expect(PROMPT)
        screen.type("FROM nope;\r")
        screen.expect(f"(?s)Catalog Error.*{PROMPT}")
        screen.type("SELECT d * 1001\rFROM drop_fi\t")
        screen.expect("drop_fit|t")
        screen.type("('ecg');\r")
        screen.expect(f"(?s)140140.*{PROMPT}")
        screen.type("unwanted" + CTRL_C)
        screen.expect(PROMPT)
        screen.type(CTRL_D)
        assert screen.exit_code() == 0
    assert "+SELECT d * 1001\n+FROM drop_fit('ecg');" in history.read_text()
    assert history.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_ctrl_c_cancels_the_statement_and_keeps_the_shell(path, tmp_path):
    with drop_sql.connect(path) as con:
        create(con, "noise", np.random.default_rng(0).standard_normal((300_000, 32), np.float32))
        con.execute("CALL drop_fit('noise')").fetchall()
    endless = {  # minutes or more each, and what shows that it has begun
        "SELECT sum(hash(range)) FROM range(1e13::BIGINT);": r"0%",
        "CREATE TABLE never AS FROM drop_knn_join('noise');": r"drop_knn_join \|",
    }
    with terminal.python(*COMMAND[1:], path, home=tmp_path) as screen:
        screen.expect(PROMPT)
        for sql, begun in endless.items():
            screen.type(sql + "\r")
            screen.expect(begun)
            screen.type(CTRL_C)
            assert terminal.last_line(screen.expect("Interrupted")) == "Interrupted"
            assert screen.expect(PROMPT).count("\n") == 1
        screen.type("SELECT 1001 * count(*) FROM duckdb_tables() WHERE schema_name = 'main';\r")
        screen.expect(f"(?s) 1001 │.*{PROMPT}")
        screen.type(".quit\r")
        assert screen.exit_code() == 0
