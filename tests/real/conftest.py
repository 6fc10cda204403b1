"""Tests in this folder run only with CTXMW_REAL=1, and then fail if a server can't be started.

Import packages of the `real` extra inside the tests, so that the files can be collected without it.
"""

import os

import pytest

from tests.real import servers


@pytest.fixture(scope="session", autouse=True)
def real_servers_wanted():
    if os.environ.get("CTXMW_REAL") != "1":
        pytest.skip("needs PostgreSQL and llama-server: run `make test-real`")


@pytest.fixture(scope="session")
def postgres_url():
    """For SQLAlchemy, replace `postgresql://` with `postgresql+psycopg://`."""
    with servers.postgres() as url:
        yield url


@pytest.fixture(scope="session")
def llama_server():
    with servers.llama(window=2048) as server:
        yield server
