PYTHON ?= python3
SCHEDSIM_DATA ?= ../shared/data
BIN := .venv/bin
PYTEST_FLAGS := -q -n auto --maxprocesses 4 --dist worksteal -p no:benchmark
PYTEST := $(BIN)/pytest $(PYTEST_FLAGS)

.PHONY: demo test test-slow test-oldest check baseline lint bench reference accuracy study budgets elastic coverage forecasts

demo: .venv/installed
	$(BIN)/schedsim compare scenario=ai2_old,ai2_new,ai2_plus trace=ai2 trace.gpus=512 trace.span=15d \
		replicates=4 out=reports/runs/demo

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

test-oldest: .venv/oldest/installed
	.venv/oldest/bin/pytest $(PYTEST_FLAGS) -m "not slow" tests/io tests/traces tests/sites

check: .venv/installed
	$(BIN)/schedsim check reports/baseline.yaml out=reports/runs/check

baseline: .venv/installed
	$(BIN)/schedsim check reports/baseline.yaml out=reports/runs/check update=true

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/pytest -q tests/benchmarks/test_*.py

reference: .venv/installed
	$(BIN)/python -m reports.reference

accuracy: .venv/installed
	$(BIN)/python -m reports.accuracy $(SCHEDSIM_DATA)/nccl

study: .venv/installed
	$(BIN)/python -m reports.study $(SCHEDSIM_DATA)

budgets: .venv/installed
	$(BIN)/python -m reports.budgets $(SCHEDSIM_DATA)

elastic: .venv/installed
	$(BIN)/python -m reports.elastic $(SCHEDSIM_DATA)/traces

coverage: .venv/installed
	$(BIN)/python -m reports.coverage $(SCHEDSIM_DATA)/traces

forecasts: .venv/installed
	$(BIN)/python -m reports.forecasts $(SCHEDSIM_DATA)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "schedsim needs Python 3.11 or later; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/installed

.venv/oldest/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m venv --clear .venv/oldest
	$(BIN)/python .ci/oldest.py > .venv/oldest/pins.txt
	.venv/oldest/bin/python -m pip install --quiet --disable-pip-version-check \
		-r .venv/oldest/pins.txt -e . hypothesis pytest pytest-xdist
	@touch $@
