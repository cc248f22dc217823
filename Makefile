# `make test PYTHON=python3.13` works in an environment of its own, such as .venv-3.13.
PYTHON ?= python3
VERSION = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
VENV := $(if $(filter python3,$(PYTHON)),.venv,.venv-$(VERSION))
LOWEST := .venv-lowest-$(VERSION)
BIN := $(VENV)/bin
PYTEST_ARGS ?= -q -n 3 --dist worksteal

AXE := build/axe/node_modules/axe-core/axe.min.js

.PHONY: demo axe test test-lowest compiled lint docs bench soak soak-postgres

demo: $(VENV)/installed
	@$(BIN)/python examples/licence_audit.py

axe: $(AXE)

# Under PYTHONDONTWRITEBYTECODE, each of the many processes that tests start would compile it all.
compiled:
	@$(PYTHON) -m compileall -q agentic soak

# Without npm, the tests that need axe-core skip.
test: $(VENV)/installed-dev compiled $(if $(shell command -v npm),axe)
	$(BIN)/pytest $(PYTEST_ARGS)

test-lowest: $(LOWEST)/installed compiled
	$(LOWEST)/bin/pytest $(PYTEST_ARGS) --ignore tests/integrations \
		-k 'not (mcp or pydantic-ai or openai-agents or integrations or conversations or support_chat or docsite)'

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/python -m docsite

bench: $(VENV)/installed-dev compiled
	$(BIN)/python -m benchmarks

soak: $(VENV)/installed compiled
	$(BIN)/python -m soak

soak-postgres: $(VENV)/installed-dev compiled
	$(BIN)/python -m soak --postgres --workers 4 --faults 200

$(AXE):
	npm install --silent --prefix build/axe --no-save --no-package-lock --ignore-scripts axe-core@4

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[all]" --group dev
	@touch $@

# Every "name>=floor" in pyproject.toml's [project] tables becomes the constraint name==floor.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	sed -n '/^\[project\]/,/^\[dependency-groups\]/p' $< | grep -oE '"[a-z][^" ]*>=[0-9.]+"' \
		| sed -E 's/"//g; s/(\[.*\])?>=/==/' | sort -u > $(LOWEST)/floors.txt
	$(LOWEST)/bin/python -m pip install --quiet "pip>=25.1"
	$(LOWEST)/bin/python -m pip install --quiet -c $(LOWEST)/floors.txt --group test \
		--editable ".[arrow,dask,gym,notify,openai,otel,postgres,web]"
	@touch $@
