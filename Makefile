PYTHON ?= python3
BIN := .venv/bin
# The newest PyTorch brings gigabytes of CUDA. Tests run on this release, with or without it.
TORCH ?= torch==2.13.0

.PHONY: demo test lint bench

demo: .venv/core-installed
	$(BIN)/hpe-convert demo

test: .venv/dev-installed
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev-installed
	$(BIN)/python benchmarks/run_all.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@ .venv/core-installed
