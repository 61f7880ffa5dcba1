# Each target installs what it needs into .venv.
BIN := .venv/bin
# The tested Python comes first: orjson's wheels for 3.15 need glibc 2.39, which Debian 12 lacks.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
PIP := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: serve test test-all lint bench

serve: .venv/installed
	$(BIN)/kentron serve $(ARGS)

test: .venv/installed-test
	$(BIN)/pytest -m 'not slow' --numprocesses logical --maxprocesses 4 --dist loadfile $(ARGS)

test-all: .venv/installed-test
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(PIP) .
	touch $@

.venv/installed-%: .venv/installed
	$(PIP) '.[$*]'
	touch $@
