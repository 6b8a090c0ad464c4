# Every target does its own set-up in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench bench-tables

run: .venv/installed-core  ## train the default; pass overrides as ARGS="dataset=mnist"
	$(BIN)/python train.py $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-tables: .venv/installed-bench
	$(BIN)/python -m benchmarks.tables $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
