# Each target sets up what it needs. Only Python 3.11 or newer, pip and make are assumed.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-real test-lowest test-lowest-frameworks test-lowest-sdks test-package test-live lint bench clean

demo: .venv/demo
	$(BIN)/ctxmw demo

test: .venv/dev
	$(BIN)/pytest -n auto

# PostgreSQL, a real model server and LangGraph Server. Debian or Ubuntu, with micromamba.
test-real: .venv/dev .venv/real .venv-server/ready
	PYTHON=$(BIN)/python tests/real/install.sh
	CTXMW_REAL=1 $(BIN)/pytest -n auto tests/real tests/unit/test_store.py

test-lowest: test-lowest-frameworks test-lowest-sdks

# Not tests/conformance: its Agno bot edits stored runs in a way that needs Agno 3.
# The langchain-openai of that time drops a stream's `response.failed`, so ctxmw never hears of that overflow.
test-lowest-frameworks: .venv-lowest/ready
	.venv-lowest/bin/python -m pytest -n auto tests/adapters/test_agno*.py tests/adapters/test_langchain.py \
		tests/adapters/test_langchain_middleware.py tests/adapters/test_langchain_standing.py \
		tests/adapters/test_langchain_core.py \
		tests/unit/test_catalog.py tests/unit/test_extras.py \
		-k 'not (test_a_chain_recovers and (responses-stream or responses-astream))'

test-lowest-sdks: .venv-lowest-sdks/ready
	.venv-lowest-sdks/bin/python -m pytest -n auto -p tests.package.sdks_only tests/adapters/test_sdk_clients.py \
		tests/adapters/test_sdk_providers.py

# Builds the package and installs it outside the checkout. Needs git.
test-package: .venv/dev
	CTXMW_PACKAGE=1 $(BIN)/pytest -n auto tests/package

# Calls each provider whose key is set (see docs/providers.md), which costs money.
test-live: .venv/dev
	CTXMW_LIVE=1 $(BIN)/pytest -v tests/live

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	test -L ctxmw/integrations  # without the link, the next two would pass having skipped integrations/
	$(BIN)/lint-imports --no-cache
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

# Apart, since LangGraph Server pins older releases of packages that the tests use.
.venv-server/ready: pyproject.toml | .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --editable ".[langchain,memory]" langchain-openai "langgraph-cli[inmem]"
	touch $@

.venv-lowest/ready: PACKAGES = .[demo,anthropic,store] aiosqlite boto3 fastapi greenlet groq langchain-anthropic \
	langchain-aws langchain-groq langchain-ollama langgraph-checkpoint-sqlite python-multipart uvicorn
.venv-lowest-sdks/ready: PACKAGES = .[openai,anthropic,store] tiktoken

.venv-%/ready: tests/%.txt pyproject.toml | .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	set -f; $(BIN)/uv pip install --quiet --python $(@D) --constraints $< --editable $(PACKAGES) \
		pillow pytest pytest-timeout pytest-xdist
	touch $@
