"""Every function is described, and every example in the docs runs."""

import re
from pathlib import Path

import heartbeats
import pytest
from helpers import rows

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def public_functions(con):
    return rows(
        con, "SELECT function_name, comment FROM duckdb_functions() WHERE function_name ^@ 'drop_'"
    )


def test_every_function_has_a_comment_and_a_section(con):
    headings = "\n".join(re.findall(r"(?m)^#+ .*", "\n".join(p.read_text() for p in PAGES)))
    functions = public_functions(con)
    assert functions
    assert [name for name, comment in functions if not comment] == []
    assert [name for name, _ in functions if not re.search(rf"\b{name}\b", headings)] == []


def test_the_reference_has_every_function_with_its_parameters_in_order(con):
    page = (ROOT / "docs/reference.md").read_text()
    calls = re.findall(r"\[`(drop_\w+)`\]\(\S+\)`\((.*?)\)`", page)
    shown = {(name, *re.findall(r"(?:^|, )(\w+)", listed)) for name, listed in calls}
    real = "SELECT function_name, parameters FROM duckdb_functions() WHERE function_name ^@ 'drop_'"
    assert shown == {(name, *parameters) for name, parameters in rows(con, real)}
    explained = re.findall(r"`(\w+)`", page.partition("## Parameters")[2])
    assert {parameter for _, *parameters in shown for parameter in parameters} <= set(explained)


def sql_blocks(page):
    return re.findall(r"(?ms)^```sql\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", list(filter(sql_blocks, PAGES)), ids=lambda page: page.name)
def test_sql_examples_run_in_order(con, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heartbeats.create(con)
    for block in sql_blocks(page):
        for statement in con.extract_statements(block):
            found = con.execute(statement).fetchall()
            assert found or statement.type.name != "SELECT", statement.query


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_readme_job_runs_from_a_file_to_a_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    beats = heartbeats.beats(50)["series"].to_pylist()
    lines = ["\t".join(map(str, [1 + row % 2, *series])) for row, series in enumerate(beats)]
    Path("ECG5000_TRAIN.tsv").write_text("\n".join(lines))
    [script] = re.findall(r"(?ms)^```python\n(.*?)^```", PAGES[0].read_text())
    exec(script, names := {})
    names["con"].close()
    assert "distance" in capsys.readouterr().out and Path("neighbours.png").stat().st_size
