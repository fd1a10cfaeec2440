PYTHON ?= python3
BIN = .venv/bin

example: .venv/has-package
	$(BIN)/python examples/quickstart.py

test: .venv/has-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m "not slow"

# Kills, calibration on real data, Spark, and whatever else takes seconds.
test-slow: .venv/has-dev
	$(BIN)/python -m pytest -q -m slow

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# These two variables hold OpenBLAS to an old kernel; no side of a benchmark should have them.
bench: .venv/has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

.PHONY: example test test-slow lint bench
