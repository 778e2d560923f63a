VERSION := $(shell cat .python-version)
BIN := .venv/bin
# The stamp's name has the version in it, so a .venv that another Python made is built anew.
VENV := .venv/python-$(VERSION)

.PHONY: demo test lint bench gpu-check

demo: .venv/core-installed
	$(BIN)/hpe-convert demo

test: .venv/dev-installed
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/dev-installed node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

bench: .venv/dev-installed
	$(BIN)/python benchmarks/run_all.py

gpu-check: .venv/dev-installed
	$(BIN)/python scripts/gpu_check.py

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

$(VENV):
	@if python$(VERSION) -c "" 2>/dev/null; then python$(VERSION) -m venv --clear .venv; \
	elif command -v uv >/dev/null; then uv venv --quiet --clear --seed --python $(VERSION) .venv; \
	else echo "Python $(VERSION) is needed: install it from python.org, or install uv, which fetches it." >&2; exit 1; fi
	@touch $@

.venv/core-installed: pyproject.toml $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/dev-installed: pyproject.toml $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	@touch $@ .venv/core-installed
