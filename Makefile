# Each target installs what it needs into .venv.
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: serve test test-all lint bench

serve: .venv/installed
	$(BIN)/kentron serve $(ARGS)

test: .venv/installed-test
	$(BIN)/pytest -m 'not slow' $(ARGS)

test-all: .venv/installed-test
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	python3 -m venv .venv
	$(PIP) .
	touch $@

.venv/installed-%: .venv/installed
	$(PIP) '.[$*]'
	touch $@
