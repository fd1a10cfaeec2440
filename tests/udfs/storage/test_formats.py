"""What any release stored opens whole, and behaves as it did."""

import shutil
from pathlib import Path

import duckdb
import pytest
from helpers import column, output, record, refs, refused, rows, value

import drop_sql

FORMAT_1, FORMAT_2, FORMAT_2_KINDS = (
    Path(__file__).parents[2] / f"format_{name}.sql" for name in ("1", "2", "2_kinds")
)
OLD_COLUMNS = "SELECT format, model, version, k, mean, components, checksum FROM drop_sql.models"


@pytest.fixture
def old(path):
    with duckdb.connect(path) as con:
        con.execute(FORMAT_1.read_text())
    return path


def assert_behaves_as_format_1(con):
    for model, expected in (("t@1", [-1.3034717, 0.8677542]), ("c", [-1.0152533, 0.7849841])):
        assert value(con, "SELECT drop_project([1, 2, 3], ?)", model) == pytest.approx(expected)
        assert value(con, "SELECT drop_project([1, NULL, 3], ?)", model) is None
    assert rows(con, "FROM drop_knn('t@1', [2, 4, 3], 1)") == [(2, 0, 1)]


@pytest.mark.parametrize("read_only", [False, True])
def test_format_1_opens_and_reading_writes_nothing(old, read_only):
    before = Path(old).read_bytes()
    with drop_sql.connect(old, read_only=read_only) as con:
        assert refs(con) == ["c@1", "t@1"]
        assert_behaves_as_format_1(con)
        assert record(con, "CALL drop_fit('t', 0.9)")["ref"] == "t@1"
    assert Path(old).read_bytes() == before
    with drop_sql.connect(old, read_only=read_only) as con:
        assert record(con, "CALL drop_fit('t', k := 1)")["ref"] == "t@3"
        assert_behaves_as_format_1(con)


@pytest.mark.parametrize("write", ["fit('t', 0.5, model := 'new')", "delete('c')"])
def test_the_first_write_migrates(old, write):
    with drop_sql.connect(old) as con:
        before = rows(con, f"{OLD_COLUMNS} ORDER BY ALL")
        con.execute("BEGIN; FROM drop_sql.models").fetchall()
        rows(con, f"CALL drop_{write}; ROLLBACK")
        if "delete" in write:
            rows(con, "CALL drop_restore('c')")
    with drop_sql.connect(old) as con:
        assert rows(con, f"{OLD_COLUMNS} WHERE format = 1 ORDER BY ALL") == before
        assert_behaves_as_format_1(con)
        assert rows(con, "FROM drop_sql.deleted") == []  # format 1 kept no model to restore
        assert record(con, "CALL drop_fit('t', k := 1)")["ref"] == "t@3"
        assert value(con, "SELECT missing FROM drop_sql.models WHERE version = 3") == "skip"


def test_a_crash_at_any_step_of_the_migration_loses_nothing(old, tmp_path):
    script = """
import shutil
from drop_sql.udfs.storage import migration

class Crashing:
    # Copies the files between statements, as a crash then would leave them.
    def __init__(self, cursor):
        self.cursor, self.steps = cursor, 0
    def __getattr__(self, name):
        self.steps += 1
        for suffix in ("", ".wal"):
            if self.steps % 9 == 0 and os.path.exists(sys.argv[1] + suffix):
                shutil.copy(sys.argv[1] + suffix, f"{sys.argv[1]}.{self.steps}.copy{suffix}")
        return getattr(self.cursor, name)

migrate = migration.create_or_migrate
migration.create_or_migrate = lambda cursor, home: migrate(Crashing(cursor), home)
drop_sql.connect(sys.argv[1]).execute("CALL drop_delete('c'); CALL drop_restore('c')").fetchall()
os._exit(0)"""
    output(script, old)
    copies = list(tmp_path.glob("*.copy"))
    assert len(copies) > 3
    for copy in (*copies, old):
        with drop_sql.connect(str(copy)) as con:
            assert_behaves_as_format_1(con)
            assert record(con, "CALL drop_fit('t', k := 1)")["ref"] == "t@3"


def test_a_format_1_export_imports_and_exports_again(old, con, tmp_path):
    with duckdb.connect(old) as plain:
        for name in "tc":
            row = f"FROM drop_sql.models WHERE model = '{name}'"
            plain.execute(f"COPY ({row}) TO '{tmp_path}/{name}.parquet'")
    con.execute(f"ATTACH '{shutil.copy(old, tmp_path / 'a.db')}'; CREATE TABLE t AS FROM a.t")
    for name in "tc":
        file = f"{tmp_path}/{name}.parquet"
        rows(con, "CALL drop_import(?, 'first')", file)
        rows(con, "CALL drop_export('first', ?)", file)
        rows(con, "CALL drop_delete('first')")
        con.execute("DROP SCHEMA drop_sql CASCADE" if name == "t" else "SELECT 1")
    for name in "tc":
        rows(con, "CALL drop_import(?, ?)", f"{tmp_path}/{name}.parquet", name)
    assert_behaves_as_format_1(con)


def test_format_2_opens(con):
    con.execute(FORMAT_2.read_text())
    assert refs(con) == ["c@1", "t@3"]
    assert column(con, "SELECT id FROM drop_knn('c', [[2, 4], [3, 2]], 1)") == [2]
    assert value(con, "SELECT drop_reconstruct([0, 0], 'c')") == [
        pytest.approx([2.5, 13 / 6]),
        pytest.approx([2.5, 2.5]),
    ]
    assert record(con, "CALL drop_fit('t', 0.9, seed := 3)")["ref"] == "t@3"
    assert value(con, "CALL drop_restore('t')") == 1
    assert rows(con, "FROM drop_knn('t@2', [2, 4, 3], 1)") == [(2, 0, 1)]
    with refused("has a gap"):
        rows(con, "SELECT drop_project([1, NULL, 3], 't')")


def test_recordings_and_groups_of_format_2_open(con):
    con.execute(FORMAT_2_KINDS.read_text())
    assert refs(con) == ["g/even@1", "g/odd@1", "r@1"]
    matches = "SELECT per, minute(start) FROM drop_knn('r', [0, 1, 4, 2], 3)"
    assert rows(con, matches) == [(0, 0), (0, 14), (1, 8)]
    assert rows(con, "FROM drop_knn('g/odd', [2, 4, 1], 2)") == [(3, 3, 1), (5, 3, 2)]
    projected = value(con, "SELECT drop_project([1, 2, 3, 5], 'r')")
    assert projected == pytest.approx([-0.3784005, 1.2319143, 1.1238807])
    assert record(con, "CALL drop_fit('r', 0.9)")["ref"] == "r@1"


def test_a_model_that_was_edited_into_another_kind_is_not_misread(waves):
    waves.execute("UPDATE drop_sql.models SET group_column = 'g', group_value = '1'")
    with refused("was edited or damaged"):
        rows(waves, "FROM drop_knn_join('t')")
