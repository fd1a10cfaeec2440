"""Imports go one way, the mathematics knows no DuckDB, and everything public is explained."""

import ast
import inspect
from pathlib import Path

import pytest

import drop_sql
from drop_sql import plot

ROOT = Path(__file__).parent.parent
FILES = [path for top in ("drop_sql", "udfs") for path in sorted((ROOT / top).rglob("*.py"))]
# A package may import only those before it. "" stands for the modules at the top of its folder.
MATHEMATICS = [
    "",
    "fitting",
    "baselines",
    "search",
    "recordings",
    "methods",
    "catalog",
    "embed",
    "spark",
]
CLIENTS = ["plot", "shell"]  # they send SQL, as a user does
DUCKDB = ["runtime", "files", "sources", "recordings", "storage", "routes", "functions", ""]
LAYERS = [("drop_sql", p) for p in MATHEMATICS + CLIENTS] + [("udfs", p) for p in DUCKDB]

every_file = pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))


def layer(top, name="", *_):
    return (top, name if (ROOT / top / name).is_dir() else "")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = path.relative_to(ROOT).parts[: -node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


@every_file
def test_imports_go_one_way(path):
    if path == ROOT / "drop_sql" / "__init__.py":  # the front door, which may lead anywhere
        return
    own = layer(*path.relative_to(ROOT).parts)
    for name in imported(path):
        if name[0] in ("drop_sql", "udfs"):
            assert name[1:2] != ["udfs"] and LAYERS.index(layer(*name)) <= LAYERS.index(own), name
        if own[0] == "drop_sql" and own[1] in MATHEMATICS:
            assert name[0] != "duckdb"


@every_file
def test_everything_public_has_a_docstring(path):
    def overrides(node):
        return {"Clock"} & {ast.unparse(base) for base in node.bases}

    def undocumented(body):
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
                if not ast.get_docstring(node):
                    yield node.name
                if isinstance(node, ast.ClassDef) and not overrides(node):
                    yield from undocumented(node.body)

    module = ast.parse(path.read_text())
    assert ast.get_docstring(module) and list(undocumented(module.body)) == []


def test_the_mathematics_spells_no_sql():
    for path in FILES:
        top, package = layer(*path.relative_to(ROOT).parts)
        if top == "drop_sql" and package in MATHEMATICS:
            nodes = ast.walk(ast.parse(path.read_text()))
            texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
            assert not [text for text in texts if ":=" in str(text)], path


def test_the_wheel_has_every_package():
    listed = (ROOT / "pyproject.toml").read_text()
    for folder in {path.parent.relative_to(ROOT) for path in FILES}:
        assert f'"{".".join(folder.parts).replace("udfs", "drop_sql.udfs")}"' in listed


def test_public_signatures_can_be_inspected():
    """`inspect.signature` evaluates annotations, so a type that is imported late needs quotes."""
    public = [getattr(module, name) for module in (drop_sql, plot) for name in module.__all__]
    assert all(inspect.signature(item).parameters for item in filter(inspect.isfunction, public))
