# `make test PYTHON=python3.13` works in an environment of its own, such as .venv-3.13.
PYTHON ?= python3
VERSION = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
VENV := $(if $(filter python3,$(PYTHON)),.venv,.venv-$(VERSION))
LOWEST := .venv-lowest-$(VERSION)
BIN := $(VENV)/bin
# Tests that need the agent frameworks, or the site's tools.
AGENTS := mcp or pydantic-ai or openai-agents or integrations or conversations or support_chat or docsite or test_indexes or test_transcripts or (postgres and test_pages)
# Those that cannot even be imported without them.
UNREAD := tests/integrations tests/reading/test_indexes.py tests/web/test_transcripts.py tests/postgres/test_pages.py
# Those with PostgreSQL, Chromium, Dask, the agent frameworks and pip.
INTEGRATIONS := tests/postgres tests/web/browser tests/executors/test_dask.py tests/integrations tests/test_install.py
PYTEST_ARGS ?= -q -n 3 --dist worksteal

AXE := build/axe/node_modules/axe-core/axe.min.js

.PHONY: demo axe test test-integrations test-lowest compiled lint docs bench soak soak-postgres

demo: $(VENV)/installed
	@$(BIN)/python examples/licence_audit.py

axe: $(AXE)

# Under PYTHONDONTWRITEBYTECODE, each of the many processes that tests start would compile it all.
compiled:
	@$(PYTHON) -m compileall -q agentic soak

test: $(VENV)/installed-dev compiled
	$(BIN)/pytest $(PYTEST_ARGS) $(INTEGRATIONS:%=--ignore %)

# Without npm, the tests that need axe-core skip.
test-integrations: $(VENV)/installed-dev compiled $(if $(shell command -v npm),axe)
	$(BIN)/pytest $(PYTEST_ARGS) $(INTEGRATIONS)

# The agent frameworks need newer versions than we do, so their floors get a second environment.
test-lowest: $(LOWEST)/installed $(LOWEST)-agents/installed compiled $(if $(shell command -v npm),axe)
	$(LOWEST)/bin/pytest $(PYTEST_ARGS) $(UNREAD:%=--ignore %) -k 'not ($(AGENTS))'
	$(LOWEST)-agents/bin/pytest $(PYTEST_ARGS) -k '$(AGENTS)'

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

# The PINNED packages are at their floors, and the rest are the newest that fit them.
$(LOWEST)/installed: EXTRAS = arrow dask gym notify openai otel postgres web
$(LOWEST)/installed: PINNED = .*
$(LOWEST)/installed: GROUP = test
$(LOWEST)-agents/installed: EXTRAS = all
$(LOWEST)-agents/installed: PINNED = mcp|openai-agents|pydantic-ai-slim
$(LOWEST)-agents/installed: GROUP = dev
$(LOWEST)/installed $(LOWEST)-agents/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet uv
	$(@D)/bin/uv pip compile --quiet --python $(@D) --resolution lowest-direct --no-deps \
		$(EXTRAS:%=--extra %) pyproject.toml | grep -E '^($(PINNED))==' > $(@D)/floors.txt
	$(@D)/bin/uv pip install --quiet --python $(@D) --compile-bytecode \
		--constraints $(@D)/floors.txt $(EXTRAS:%=--extra %) --requirements pyproject.toml \
		--group $(GROUP) --editable .
	@touch $@
