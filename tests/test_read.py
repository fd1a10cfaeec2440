import gzip

import numpy as np
import pytest
from helpers import refused, rows, value

import drop_sql

SERIES = [("a", [0.5, -1.25, 3.0]), ("b", [2.5, 0.75, 1.5])]
PLAIN = "label,t0,t1,t2\na,0.5,-1.25,3\nb,2.5,0.75,1.5\n"


@pytest.fixture
def read(con, tmp_path):
    def read(text, options="", name="data.csv", columns="label, series"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        options = options and ", " + options
        return rows(con, f"SELECT {columns} FROM drop_read('{tmp_path / name}'{options})")

    return read


def slowly(path):
    for line in path.read_text(encoding="utf-8").splitlines():
        if path.suffix != ".ts":
            label, *cells = line.replace(",", " ").split()
            while cells[-1] == "NaN":
                cells.pop()
            label = str(int(float(label)))
        elif line.strip() and line[0] not in "#@":
            *cells, label = line.replace(":", ",").split(",")
        else:
            continue
        yield label, [None if cell in ("NaN", "?") else float(cell) for cell in cells]


def test_archive_files_read_as_published(con, data):
    paths = list((data / "files").iterdir())
    assert paths
    for path in paths:
        found = rows(con, "SELECT id, label::VARCHAR, series FROM drop_read(?)", str(path))
        assert found == [(id, *row) for id, row in enumerate(slowly(path))], path.name


SAVED = {
    "plain": PLAIN,
    "mark and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 1),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": " " + PLAIN.replace(",", "   "),
    "spaced commas": PLAIN.replace(",", ", "),
    "quoted": 'label,t0,t1,t2\n"a","0,5","-1,25","3"\n"b","2,5","0,75","1,5"',
    "title": "Results for 2024,,,\nExported,2024\n\n" + PLAIN,
    "empty rows": PLAIN.replace("\n", "\n,,,\n\n"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "numpy's header": "# " + PLAIN,
    "pandas' index": ",0,1,2,class\n0,0.5,-1.25,3,a\n1,2.5,0.75,1.5,b\n",
    "numbered ids": "patientId,mon,tue,wed,Class\n17,0.5,-1.25,3,a\n4,2.5,0.75,1.5,b\n",
    "years": "country,1990,1995,2000,note id\na,0.5,-1.25,3,x\nb,2.5,0.75,1.5,y\n",
    "label inside": "t0,label,t1,t2\n0.5,a,-1.25,3\n2.5,b,0.75,1.5\n",
    "words first": "a,0.5,-1.25,3\nb,2.5,0.75,1.5\n",
    "words last": "0.5,-1.25,3,a\n2.5,0.75,1.5,b\n",
    ".ts": "#x\n@classLabel true a b\n@data\n0.5,-1.25:3:a\n\n#y\n2.5,0.75:1.5:b\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(read, text):
    assert read(text) == SERIES


def test_compressed(read):
    assert read(gzip.compress(PLAIN.encode()), name="data.csv.gz") == SERIES


def test_gaps_are_null_and_padding_is_dropped(read):
    found = read("1\t5\tNaN\t?\t\t6\n2.0\t7\t8\tNaN\tNaN\tNaN\n3\tNaN\tNaN\n", name="X_TRAIN.tsv")
    assert found == [("1", [5, None, None, None, 6]), ("2", [7, 8]), ("3", None)]
    assert read(PLAIN + "c,1,NaN,\n")[2] == ("c", [1, None, None])


@pytest.mark.parametrize("first", ["a,?,?,?", "a,,,", "a,1,2,3", "a,7"])
def test_an_odd_first_series_is_no_header_or_title(read, first):
    text = f"{first}\na,2,3,4\nb,9,1,5\n"
    assert [label for label, _ in read(text, "label := 'first'")] == ["a", "a", "b"]


def test_label_choices(read):
    text = "7,1.5,9\n8,2.5,4\n"
    assert read(text, "label := 'first'") == [("7", [1.5, 9]), ("8", [2.5, 4])]
    assert read(text, "label := 'last'") == [("9", [7, 1.5]), ("4", [8, 2.5])]
    assert read(text, "label := 'none'") == [(None, [7, 1.5, 9]), (None, [8, 2.5, 4])]
    assert read("a,b,c\n" + text, "label := 'B'") == [("1.5", [7, 9]), ("2.5", [8, 4])]
    assert read("5,6,1\n5,6,7,2\n", "label := 'last'") == [("1", [5, 6]), ("2", [5, 6, 7])]


def test_other_columns_are_kept_as_text(read):
    text = 'id,"it\'s ""x""",label,t0,t1\n007,"p, q",a,1,2\n'
    found = read(text, columns='id, file_id, "it\'s ""x""", label, series')
    assert found == [(0, "007", "p, q", "a", [1, 2])]


IDS = "".join(f"{10 + n},{n % 2},{n}.5,{n}.25,0.{n}\n" for n in range(5))


@pytest.mark.parametrize(
    ("text", "options", "message", "remedy", "first"),
    [
        ("7,1.5,9\n8,2.5,4\n", "", "whether a column is a label", "label := 'last'", [7, 1.5]),
        ("0,1,2\n5,3,9\n", "label := 'none'", "line 1 rises", "header := true", [5, 3, 9]),
        ("0,1,2\n5,3,9\n", "label := 'none'", "line 1 rises", "header := false", [0, 1, 2]),
        ("x,1,2\n5,3,9\n", "label := 'first'", "'x' above numbers", "header := true", [3, 9]),
        ("a;1,234;5\nb;7;6\n", "", "'1,234' on line 1", "decimal := ','", [1.234, 5]),
        (IDS, "label := 'none'", "counts the rows", "extra := [1, 2]", [0.5, 0.25, 0]),
        (IDS, "label := 'first'", "only whole numbers", "extra := [2]", [0.5, 0.25, 0]),
        (IDS, "label := 'first'", "only whole numbers", "extra := []", [0, 0.5, 0.25, 0]),
    ],
)
def test_what_cannot_be_told_is_asked(read, text, options, message, remedy, first):
    with refused(message):
        read(text, options)
    assert read(text, ", ".join(filter(None, [options, remedy])))[0][1] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "no line of plain numbers"),
        (PLAIN + "\nc,1,2x,3\n", "line 5 has '2x' where a number belongs"),
        (PLAIN + "c,1,2,3,4\n", "line 4 has 5 cells, not 4"),
        (PLAIN + "the end\n", "line 4 has 1 cells"),
        (PLAIN + '"c\nd",1,2,3\n', "line 4 ends inside quotes"),
        (PLAIN + "c,1,2\0,3\n", "line 4 has '2"),
        ("id,t0,t1\n1,2,3\nTotal,2,3\n", "line 3 holds totals"),
        (PLAIN + "Total,3,-0.5,4.5\n", "line 4 holds totals.* label := 'first'"),
        ("a;0,5;1.234\nb;1,5;2\n", "line 1 has '1.234'"),
        ("t0,t1,t2,label\n1,2,3,a\n1,2,b\n", "line 3 has 3 cells"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        ("a," + "1," * 1_500_000 + "1\nb,1\n", "line size"),
        ("@timeStamps true\n@data\n(1,2):a\n", "@timeStamps"),
    ],
    ids=lambda text: repr(text[-20:]),
)
def test_bad_files_name_the_cause(read, text, message):
    with refused(f"drop_read: .*{message}"):
        read(text)


def test_ids_follow_the_lines_of_a_long_file(con, tmp_path):
    x = np.random.default_rng(0).integers(0, 99, (20_000, 4))
    np.savetxt(path := tmp_path / "it's_TEST.tsv", x, "%d", "\t", "\n\n")
    found = rows(con, "FROM drop_read(?)", str(path))
    assert found == [(id, str(row[0]), row[1:]) for id, row in enumerate(x.tolist())]


def test_paths_name_one_file_that_duckdb_may_read(con, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(PLAIN)
    for pattern, message in [("*.csv", "2 files"), ("c.csv", "no files")]:
        with refused(message):
            rows(con, f"FROM drop_read('{tmp_path / pattern}')")
    sql = f"SELECT count(*) FROM drop_read('{tmp_path}/a.csv')"
    assert value(con, sql) == 2
    with drop_sql.connect() as locked:
        locked.execute("SET enable_external_access = false")
        with refused("disabled"):
            rows(locked, sql)


def test_a_class_may_be_called_sum(read):
    assert read(PLAIN + "sum,1,2,3\n", "label := 'first'") == [*SERIES, ("sum", [1, 2, 3])]
