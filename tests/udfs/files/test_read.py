"""`drop_read`, on files as the archives publish them and as people save them."""

import gzip
import random
from datetime import datetime

import duckdb
import numpy as np
import pytest
from helpers import refused, rows, value

import drop_sql

SERIES = [("a", [0.5, -1.25, 3.0]), ("b", [2.5, 0.75, 1.5])]
PLAIN = "label,t0,t1,t2\na,0.5,-1.25,3\nb,2.5,0.75,1.5\n"


@pytest.fixture(scope="module")
def con():
    """One connection serves all the tests that change no setting."""
    with drop_sql.connect() as connection:
        yield connection


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Writes files, given by name, into the working directory."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)

    return write


@pytest.fixture
def read(con, tmp_path):
    def read(text, options="", name="data.csv", columns="label, series"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        options = options and ", " + options
        return rows(con, f"SELECT {columns} FROM drop_read('{tmp_path / name}'{options})")

    return read


def slowly(path):
    def numbers(cells):
        return [None if cell in ("NaN", "?") else float(cell) for cell in cells]

    for line in path.read_text(encoding="utf-8").splitlines():
        if path.suffix != ".ts":
            label, *cells = line.replace(",", " ").split()
            while cells[-1] == "NaN":
                cells.pop()
            yield str(int(float(label))), numbers(cells)
        elif line.strip() and line[0] not in "#@":
            *parts, label = line.split(":")
            channels = [numbers(part.split(",")) for part in parts]
            yield label, channels if len(channels) > 1 else channels[0]


def test_archive_files_read_as_published(con, data):
    paths = list((data / "files").iterdir())
    assert paths
    for path in paths:
        found = rows(con, "SELECT id, label::VARCHAR, series FROM drop_read(?)", str(path))
        assert found == [(id, *row) for id, row in enumerate(slowly(path))], path.name


@pytest.mark.parametrize("name", ["DodgerLoopGame", "PickupGestureWiimoteZ"])
def test_gaps_and_padding_read_as_in_the_ts_twin(con, data, name):
    sql, path = "SELECT label, series FROM drop_read(?)", f"{data}/files/{name}_TRAIN"
    assert rows(con, sql, f"{path}.tsv") == rows(con, sql, f"{path}.ts")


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
    "title and CRLF": ("\nResults\n\n\n" + PLAIN).replace("\n", "\r\n"),
    "title and CR": ("Results\n\n" + PLAIN).replace("\n", "\r"),
    "title and mixed line ends": "Results\r\n\n\r\n" + PLAIN.replace("\n", "\r\n", 2),
    "empty rows": PLAIN.replace("\n", "\n,,,\n\n"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "numpy's header": "# " + PLAIN,
    "pandas' index": ",0,1,2,class\n0,0.5,-1.25,3,a\n1,2.5,0.75,1.5,b\n",
    "numbered ids": "patientId,mon,tue,wed,Class\n17,0.5,-1.25,3,a\n4,2.5,0.75,1.5,b\n",
    "years": "country,1990,1995,2000,note id\na,0.5,-1.25,3,x\nb,2.5,0.75,1.5,y\n",
    "label inside": "t0,label,t1,t2\n0.5,a,-1.25,3\n2.5,b,0.75,1.5\n",
    "words first": "a,0.5,-1.25,3\nb,2.5,0.75,1.5\n",
    "words last": "0.5,-1.25,3,a\n2.5,0.75,1.5,b\n",
    ".ts": "#x\n@classLabel true a b\n@data\n0.5,-1.25,3:a\n\n#y\n2.5,0.75,1.5:b\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(read, text):
    assert read(text) == SERIES


def test_compressed(read):
    assert read(gzip.compress(PLAIN.encode()), name="data.csv.gz") == SERIES


def test_padding_is_dropped_only_without_a_header(read):
    found = read("1\t5\t4\t6\n2.0\t7\tNaN\t\n3\tNaN\tNaN\n", name="X_TRAIN.tsv")
    assert found == [("1", [5, 4, 6]), ("2", [7]), ("3", None)]
    assert read("5,4,6,a\n7,NaN,NaN,b\n") == [("a", [5, 4, 6]), ("b", [7])]
    assert read(PLAIN + "c,1,NaN,\n")[2] == ("c", [1, None, None])


@pytest.mark.parametrize("gap", ["NaN", "?", "", '""', " NA "])
@pytest.mark.parametrize("end", ["\n", "\t\t\n"])
def test_a_gap_anywhere_makes_a_last_nan_a_gap(read, gap, end):
    lines = ["1\t7\t8\tNaN", *["2\t5\t3\t4"] * 3000, f"1\t5\t{gap}\t6", ""]
    found = read(end.join(lines), "extra := []", name="X_TRAIN.tsv")
    assert (found[0], found[-1]) == (("1", [7, 8, None]), ("1", [5, None, 6]))


def test_a_gap_does_not_lengthen_short_lines(read):
    assert read("a,5,NaN,6\nb,7,8\n") == [("a", [5, None, 6]), ("b", [7, 8])]


def test_a_label_that_looks_like_a_gap_is_none(read):
    assert read("NA,5,4,6\nb,7,NaN,NaN\n", "label := 'first'") == [("NA", [5, 4, 6]), ("b", [7])]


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


FALLING = "4000,3998,3996,3994,3992,3990,3988,3986\n1,1,1,1,1,1,1,1\n"
IDS = "".join(f"{10 + n},{n % 2},{n}.5,{n}.25,0.{n}\n" for n in range(5))


@pytest.mark.parametrize(
    ("text", "options", "message", "remedy", "first"),
    [
        ("7,1.5,9\n8,2.5,4\n", "", "whether a column is a label", "label := 'last'", [7, 1.5]),
        ("0,1,2\n5,3,9\n", "label := 'none'", "line 1 rises", "header := true", [5, 3, 9]),
        ("0,1,2\n5,3,9\n", "label := 'none'", "line 1 rises", "header := false", [0, 1, 2]),
        ("x,1,2\n5,3,9\n", "label := 'first'", "'x' above numbers", "header := true", [3, 9]),
        ("a;1,234;5\nb;7;6\n", "", "'1,234' on line 1", "decimal := ','", [1.234, 5]),
        (FALLING, "label := 'none'", "falls like an axis", "header := true", [1] * 8),
        ("h22,h23,h0\n1,2,3\n", "", "order of their numbers", "sort := false", [1, 2, 3]),
        ("t3,t1,t2\n3,1,2\n", "", "order of their numbers", "sort := true", [1, 2, 3]),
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
        ((PLAIN + "a,1,2,3\n" * 5000 + "é,1,2,3\n").encode("latin-1"), "line 5004 .* UTF-8"),
        ("@classLabel true\n@data\n1,2:3,4:a\n1,2:b\n", "line 4 has 2 parts between colons, not 3"),
        ("@univariate true\n@data\n1,2:3\n", "line 3 has 2 parts"),
        ("t01/02/2024,t02/01/2024,t01/03/2024,t01/01/2024\n1,2,3,4\n", "reorder them"),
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
    found = rows(con, "SELECT id, label, series FROM drop_read(?)", str(path))
    assert found == [(id, str(row[0]), row[1:]) for id, row in enumerate(x.tolist())]


def test_files_are_read_only_as_duckdb_allows(con, tmp_path):
    (tmp_path / "a.csv").write_text(PLAIN)
    sql = f"SELECT count(*) FROM drop_read('{tmp_path}/a.csv')"
    assert value(con, sql) == 2
    with drop_sql.connect() as locked:
        locked.execute("SET enable_external_access = false")
        with refused("disabled"):
            rows(locked, sql)


def test_a_class_may_be_called_sum(read):
    assert read(PLAIN + "sum,1,2,3\n", "label := 'first'") == [*SERIES, ("sum", [1, 2, 3])]


def test_a_line_may_be_long_but_not_endless(read):
    tags = "@attribute name string\n@data\n"
    assert read(f"{tags}a:{'1.000000,' * 300_000}1\n", name="x.tsf", columns="len(series)") == [
        (300_001,)
    ]
    with refused("line size"):
        read(f"{PLAIN}c,{'1' * 33_000_000},2,3\n")


def test_the_widest_series_needs_little_memory(tmp_path):
    x = np.random.default_rng(0).integers(0, 9, (3, 65_536))
    np.savetxt(path := tmp_path / "wide.csv", x, "%d", ",")
    with drop_sql.connect() as con:
        con.execute("SET memory_limit = '200MB'")
        found = rows(con, "SELECT series FROM drop_read(?, label := 'none')", str(path))
    assert found == [(row,) for row in x.tolist()]


@pytest.mark.parametrize(
    "right",
    [
        "t1 t2 t9 t10 t11",
        "t001 t002 t010",
        "1 2 10 11",
        "t-10 t-2 t-1 t0 t1 t10",
        "t-1 t-2 t-10",
        "-10 -2 -1 0 5",
        "950.25nm 950.5nm 1000nm 1000.5nm",
        "v1.1 v1.2 v1.9 v1.10",
        "01.01.2024 13.01.2024 01.02.2024 13.02.2024",
        "x1 x2 x10 y1 y2 y10",
        "c1_t1 c1_t2 c1_t10 c2_t1 c2_t2 c2_t10",
        "2024-1-2 2024-1-10 2024-2-1 2024-10-1",
        "9:00 9:30 10:00",
        "Q1_2023 Q2_2023 Q1_2024 Q2_2024",
    ],
)
def test_numbered_columns_come_in_the_order_of_their_numbers(read, right):
    names = right.split()
    for saved in (names, sorted(names)):
        text = f"label,{','.join(saved)}\na,{','.join(f'{names.index(n)}.5' for n in saved)}\n"
        assert read(text) == [("a", [n + 0.5 for n in range(len(names))])]


@pytest.mark.parametrize(
    "header",
    [
        "4000,1000,400.5",
        "t-2,t-1,t-0",
        "12/31/20,1/1/21,1/2/21",
        "31.12.2020,01.01.2021,02.01.2021",
        "23-12-31,24-01-01,24-01-02",
        "c1_t1,c2_t1,c1_t2,c2_t2",
        "y1,x1,y2,x2",
    ],
)
def test_columns_that_are_in_an_order_stay_in_it(read, header):
    series = [n + 0.5 for n in range(header.count(",") + 1)]
    assert read(f"label,{header}\na,{','.join(map(str, series))}\n") == [("a", series)]


def test_interleaved_stems_stay_interleaved(read):
    assert read("x1,y1,x10,y10,x2,y2\n1,2,5,6,3,4\n") == [(None, [1, 2, 3, 4, 5, 6])]


def test_alphabetical_order_may_be_kept(read):
    assert read("t1,t10,t2\n1,10,2\n", "sort := false") == [(None, [1, 10, 2])]


ARFF = "% By Müller\n@relation 'x y'\n@attribute att1 numeric\n@ATTRIBUTE 'att2'\tREAL\n"
TSF = """# 54–74
@relation x
@attribute series_name string
@attribute height numeric
@attribute start_timestamp date
@frequency daily
@data
T#1:2.5:1996-03-18 12-30-00:1,?,3,?
# between
T2:?:2001-01-01 00-00-00:4
"""
RELATIONAL = r"""@attribute bag relational
  @attribute t1 numeric
  @attribute t2 numeric
@end bag
@attribute activity {run,'sit down'}
@data
'1,2\n3,?',run
"5,6\n7,8",'sit down'
"""


@pytest.mark.parametrize(
    ("target", "written", "labels"),
    [
        ("target {1,2}", ["1", "2"], ["1", "2"]),
        ("att3{1,2}", ["1", "?"], ["1", None]),
        ("target numeric", ["0.25", "?"], [0.25, None]),
        ("kind string", [r"'it\'s, 5%'", '"b c" % a comment'], ["it's, 5%", "b c"]),
        ("class {'5%',b}", ["'5%'", "b % it's, b"], ["5%", "b"]),
    ],
)
def test_arff(read, target, written, labels):
    text = f"{ARFF}@attribute {target}\n\n@DATA\n1.5, '2',{written[0]}\n% x\n\n3,?, {written[1]}\n"
    assert read(text, name="x_TRAIN.arff") == list(zip(labels, [[1.5, 2], [3, None]]))


def test_arff_with_many_attributes_or_no_label(read):
    tags = "".join(f"@attribute att{n} numeric\n" for n in range(2709))
    text = f"{tags}@data\n{','.join(map(str, range(2709)))}\n"
    assert read(text, name="x.arff") == [(None, list(range(2709)))]
    assert read(text, "label := 'last'", name="x.arff") == [(2708, list(range(2708)))]
    with refused("pass label :="):
        read(text, name="x_TRAIN.arff")


def test_tsf(read):
    assert read(TSF, name="x.tsf", columns="* EXCLUDE (filename)") == [
        (0, None, [1, None, 3, None], "T#1", 2.5, datetime(1996, 3, 18, 12, 30)),
        (1, None, [4], "T2", None, datetime(2001, 1, 1)),
    ]
    assert read(TSF, "label := 'series_name'", name="x.tsf")[1] == ("T2", [4])


def test_archives_may_be_gzipped_and_have_comments_in_any_encoding(read):
    arff = f"{ARFF}@attribute target {{a}}\n@data\n1,2,a\n"
    assert read(gzip.compress(arff.encode("cp1252")), name="x.arff.gz") == [("a", [1, 2])]
    assert read(gzip.compress(TSF.encode("cp1252")), name="x.tsf.gz")[1] == (None, [4])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.arff", ARFF + "@data\n{0 1, 1 2}\n", "sparse"),
        ("x.arff", ARFF + "@data\n1,2\n1,2,3\n", "line 7 has 3 values, not 2"),
        ("x.arff", ARFF + "@data\n1,x\n", "line 6 has 'x' where a number"),
        ("x.arff", ARFF + "1,2\n", "no @data"),
        ("x.tsf", TSF + "T3:1:1,2\n", "line 11 has 3 parts between colons, not 4"),
        ("x.tsf", TSF + "T3:1:May:1,2\n", "line 11 has 'May' where a date"),
    ],
    ids=range(6),
)
def test_bad_archives_name_the_cause(read, name, text, message):
    with refused(message):
        read(text, name=name, columns="*")


def test_channels_stay_apart(read):
    expected = [("run", [[1, 2], [3, None]]), ("sit down", [[5, 6], [7, 8]])]
    assert read(RELATIONAL, name="x_TRAIN.arff") == expected
    ts = "@classLabel true\n@data\n1,2:3,?:run\n5,6:7,8:sit down\n"
    assert read(ts, name="x.ts") == expected
    assert read(ts, name="x.ts", columns="flatten(series)")[1] == ([5, 6, 7, 8],)


def test_each_file_is_read_on_its_own_terms(con, folder):
    folder(
        {
            "b.csv": "Title\nlabel;filename;t0;t1\nx;own;1,5;2\n",
            "a_TRAIN.tsv": "1\t5\t3\n2\t4\tNaN\n",
            "c[1].arff": f"{ARFF}@attribute class {{y}}\n@data\n7,8,y\n",
            "c1.arff": f"{ARFF}@data\n9,0\n",
        }
    )
    assert rows(con, "FROM drop_read('*')") == [
        (0, "1", [5, 3], None, "a_TRAIN.tsv"),
        (1, "2", [4], None, "a_TRAIN.tsv"),
        (2, "x", [1.5, 2], "own", "b.csv"),
        (3, None, [9, 0], None, "c1.arff"),
        (4, "y", [7, 8], None, "c[1].arff"),
    ]
    listed = con.sql("FROM drop_read(['b.csv', 'a*', 'b.csv'])")
    assert listed.columns == ["id", "label", "series", "file_filename", "filename"]
    assert [row[:2] for row in listed.fetchall()] == [(0, "x"), (1, "1"), (2, "2"), (3, "x")]


def test_hundreds_of_files(con, folder):
    folder({f"{n:03}.csv": "Title\n" * (n // 7 % 2) + f"t0,t1\n{n},0\n" for n in range(200)})
    found = rows(con, "SELECT id, series[1], filename FROM drop_read('*.csv')")
    assert found == [(n, n, f"{n:03}.csv") for n in range(200)]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("@data\n1,2:3,4\n", r"'a' has series DOUBLE\[\], but 'b' has series DOUBLE\[\]\[\]"),
        ("@targetLabel true\n@data\n1,2:3\n", "label VARCHAR, but 'b' has label DOUBLE"),
        ("label,tue,mon\nx,2,1\n", "samples mon, tue, but 'b' has samples tue, mon"),
        ("label,mon,tue\nx,1,2\ny,1,?!\n", "'b': line 3 has"),
        ("", "'b': it has no line"),
    ],
)
def test_files_that_cannot_be_joined(con, folder, other, message):
    folder({"a": "label,mon,tue\nx,1,2\n", "b": other})
    with refused(message):
        rows(con, "FROM drop_read(['a', 'b'])")


def test_names_of_files_and_columns_stay_text(con, folder):
    name = "it's\"); --{x}\n.csv"
    folder({name: "label,c,cells,ID,file_id,x'); --,t0,t1,t2,t3,t4,t5\na,1,2,3,4,5,1,2,3,4,5,6\n"})
    assert rows(con, "FROM drop_read(?)", name) == [(0, "a", [1, 2, 3, 4, 5, 6], *"12345", name)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'none*.csv'", "no files have this name"),
        ("['a.csv', 'b.csv']", "'b.csv': no files"),
        ("[]", "path must be"),
        ("['a.csv', NULL]", "path must be"),
        ("repeat('x\n', 50000)", "no files"),
        ("'a.csv', label := repeat('x\n', 50000)", "no label columns"),
        ("'a.csv', extra := [repeat('x', 50000)]", "no extra columns"),
        ("'a.csv', \"decimal\" := repeat('x', 50000)", "decimal must be"),
        ("'a.csv', sort := range(50000)", "sort must be"),
        ("'long.csv'", "line 4 has 'xxx"),
    ],
)
def test_messages_are_short(con, folder, arguments, message):
    folder({"a.csv": PLAIN, "long.csv": f"{PLAIN}c,1,2,{'x' * 50_000}\n"})
    with pytest.raises(duckdb.Error, match=message) as caught:
        rows(con, f"FROM drop_read({arguments})")
    text = str(caught.value).split("\n\nLINE ")[0]
    assert len(text) < 500 and "\n" not in text


SETTINGS = {
    "default_order": ["'desc'"],
    "default_null_order": ["'nulls_first'"],
    "default_collation": ["'nocase'", "'noaccent'", "'nocase.noaccent'"],
    "integer_division": ["true"],
    "preserve_insertion_order": ["false"],
    "threads": ["1", "8"],
    "TimeZone": ["'Pacific/Auckland'"],
    "Calendar": ["'japanese'"],
    "ieee_floating_point_ops": ["false"],
    "old_implicit_casting": ["true"],
    "preserve_identifier_case": ["false"],
    "scalar_subquery_error_on_multiple_rows": ["false"],
    "disable_timestamptz_casts": ["true"],
    "disabled_optimizers": ["'filter_pushdown,unused_columns,common_subexpressions'"],
    "enable_optimizer": ["false"],
    "errors_as_json": ["true"],
}


def test_no_setting_changes_a_result(con, folder):
    folder(
        {
            "a.csv": 'Title\nLabel;Note ID;t1;t10;t2\nÉ;"x;Y";1,5;NaN;2\ne;;1;2;3\n',
            "b_TRAIN.tsv": "1\t5\t3\n2.0\t4\tNaN\n",
            "c_TRAIN": "  1  NaN  3\n  2  4  NaN\n",
            "d.tsf": TSF,
            "e.arff": f"{ARFF}@attribute class {{y}}\n@data\n7,?,'Y y'\n",
            "channels": RELATIONAL,
        }
    )

    def results(con):
        found = [con.sql(f"FROM drop_read('{path}')") for path in ("?[._]*", "channels")]
        return [(one.columns, sorted(one.fetchall())) for one in found]

    expected, chance = results(con), random.Random(0)
    for turn in range(4):
        with drop_sql.connect() as other:
            for name, values in SETTINGS.items():
                if turn == 0 or chance.random() < 0.5:
                    other.execute(f"SET {name} = {chance.choice(values)}")
            assert results(other) == expected


@pytest.mark.parametrize("optimizer", [True, False])
def test_ids_follow_the_lines_when_order_need_not_be_preserved(folder, optimizer):
    # The first file fills more than one of the reader's buffers, and the second is read sooner.
    filler = "x" * 1000
    folder(
        {
            "a.csv": "label,t0,t1\n" + "".join(f"{filler},{n},1\n" for n in range(40_000)),
            "b.csv": "t0,t1\n" + "".join(f"{n},1\n" for n in range(40_000, 45_000)),
            "c.csv": "t0,t1\n45000,1\n",
        }
    )
    with drop_sql.connect() as con:
        con.execute("SET preserve_insertion_order = false; SET threads = 8")
        con.execute(f"SET enable_optimizer = {optimizer}")
        con.execute("CREATE TABLE t AS SELECT id, series FROM drop_read('*.csv')")
        assert value(con, "SELECT count(*) FROM t WHERE id = series[1]") == 45_001


def test_a_prepared_statement_follows_the_file(con, folder):
    folder({"a.csv": PLAIN})
    con.execute("PREPARE counted AS SELECT count(*) FROM drop_read('a.csv')")
    assert value(con, "EXECUTE counted") == 2
    folder({"a.csv": PLAIN + "c,1,2,3\n"})
    assert value(con, "EXECUTE counted") == 3


def test_an_empty_quoted_cell_between_spaces_is_a_gap(read):
    assert read('"a b" 1 "" 3\n"c"  4 2 6\n') == [("a b", [1, None, 3]), ("c", [4, 2, 6])]


def test_thousands_separators_are_named_as_the_cause(read):
    with refused("'1,234' on line 1 .* thousands"):
        read("a\t1,234\t2,345\t5\nb\t1,001\t2,002\t7\n" * 2)
