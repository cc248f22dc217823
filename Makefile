PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench soak soak-postgres

demo: .venv/installed
	@$(BIN)/python examples/licence_audit.py

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

soak: .venv/installed
	$(BIN)/python -m soak

soak-postgres: .venv/installed-dev
	$(BIN)/python -m soak --postgres --workers 4 --faults 200

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[all]" --group dev
	@touch $@
