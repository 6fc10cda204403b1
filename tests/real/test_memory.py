import socket
import uuid

import pytest
import sqlalchemy as sa

from ctxmw.memory import Memory
from ctxmw.runtime.database import engine_for
from ctxmw.testing import FakeProvider
from tests.memory.bots import BOTS, check_fifty_users, model
from tests.memory.durability import CHECKS


@pytest.fixture
def url(postgres_url):
    """A database of its own."""
    name = f"memory_{uuid.uuid4().hex}"
    with engine_for(postgres_url).connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    url = sa.make_url(postgres_url).set(database=name).render_as_string(hide_password=False)
    yield url
    engine_for(url).dispose()


@pytest.mark.parametrize("framework", BOTS)
def test_fifty_users_each_get_their_own_preference_in_a_new_process(framework, url):
    check_fifty_users(framework, url)


@pytest.mark.parametrize("check", CHECKS)
def test_on_postgresql(check, url):
    check(url)


@pytest.mark.parametrize("framework", BOTS)
def test_a_server_that_is_down_costs_the_hint_and_not_the_turn(framework, caplog):
    with socket.socket() as deaf, FakeProvider(model) as provider:
        deaf.bind(("127.0.0.1", 0))
        memory = Memory(f"postgresql://nobody@127.0.0.1:{deaf.getsockname()[1]}/none")
        assert BOTS[framework](provider.openai_url, memory=memory).ask("When do we deploy?").startswith("Noted")
    assert "no hint" in caplog.text
