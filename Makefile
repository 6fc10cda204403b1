# Each target sets up what it needs. Only Python 3.11 or newer, pip and make are assumed.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-real test-lowest test-package test-live lint bench clean

demo: .venv/demo
	$(BIN)/ctxmw demo

test: .venv/dev
	$(BIN)/pytest -n auto

# PostgreSQL and a real model server. Debian or Ubuntu, with micromamba.
test-real: .venv/dev .venv/real
	PYTHON=$(BIN)/python tests/real/install.sh
	CTXMW_REAL=1 $(BIN)/pytest tests/real tests/unit/test_store.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	test -L ctxmw/integrations  # without the link, mypy would pass having skipped integrations/
	$(BIN)/mypy -p ctxmw

bench: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-* .cache build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo .venv/dev .venv/real .venv/bench: .venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
