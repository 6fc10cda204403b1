"""Agno's `cache_response` knows an answer by the stored messages, which lack what ctxmw adds to a request."""

from unittest.mock import Mock

import pytest
from agno.db.in_memory import InMemoryDb
from openai import OpenAI

from ctxmw.integrations.agno import conversation, manage
from ctxmw.memory import Memory
from ctxmw.testing import FakeProvider
from tests.adapters.agno_bots import OPTIONS, model, plain, run


@pytest.fixture
def make_agent(tmp_path):
    def answer(request):
        return "It is 4711." if "4711" in request.text else "I don't know."

    with FakeProvider(answer) as provider:

        def make(**options):
            cached = model(provider, cache_response=True, cache_dir=str(tmp_path / "answers"))
            return manage(plain(provider, model=cached, db=InMemoryDb()), full_history=True, **OPTIONS, **options)

        make.provider = provider
        yield make


def test_an_answer_that_drew_on_a_pin_is_not_given_to_another_session(make_agent):
    agent = make_agent()
    for session in "first", "second":
        run(agent, "Hello.", session_id=session)
    assert len(make_agent.provider.requests) == 1, "the cache no longer works"
    conversation(agent, "first").pin("The account is 4711.")
    assert "4711" in run(agent, "Which account?", session_id="first").content
    assert "4711" not in run(agent, "Which account?", session_id="second").content


def test_an_answer_that_drew_on_memory_is_not_given_to_another_user(make_agent, tmp_path):
    memory = Memory(f"sqlite:///{tmp_path}/memory.db")
    memory.remember("My account number is 4711.", user="ada")
    agent = make_agent(memory=memory)
    assert "4711" in run(agent, "What is my account number?", session_id="first", user_id="ada").content
    assert "4711" not in run(agent, "What is my account number?", session_id="second", user_id="bob").content


def test_runs_with_memory_share_one_client(make_agent, tmp_path, monkeypatch):
    made = Mock(wraps=OpenAI)
    monkeypatch.setattr("agno.models.openai.chat.OpenAIClient", made)
    agent = make_agent(memory=Memory(f"sqlite:///{tmp_path}/memory.db"))
    for user in "ada", "bob":
        run(agent, "Hello.", session_id=user, user_id=user)
    assert (len(make_agent.provider.requests), made.call_count) == (2, 1)
