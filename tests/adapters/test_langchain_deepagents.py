"""In deepagents, ContextMiddleware takes the place of the summariser."""

import re

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from ctxmw.integrations.langchain import conversation
from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.adapters.langchain_bots import THREAD, ask, chat, context, model
from tests.adapters.playing import NOTES, page, reader, summaries
from tests.conformance.world import is_summary

deepagents = pytest.importorskip("deepagents")

WINDOW = 12_000


def delegating(request):
    if (asked := re.search(r"ask (\S+)$", request.messages[-1].text)) and not is_summary(request):
        tasks = [{"subagent_type": asked[1], "description": f"read {pages}"} for pages in (30, 31)]
        return Reply(calls=[ToolCall("task", task) for task in tasks])
    return reader(request)


@pytest.fixture
def provider():
    with FakeProvider(delegating, window=WINDOW) as provider:
        yield provider


def deep_agent(provider, middleware, **settings):
    small = model(provider, profile={"max_input_tokens": 6_000})  # its own summariser would start early
    return deepagents.create_deep_agent(
        small, [page], system_prompt="Be brief.", middleware=[middleware], checkpointer=InMemorySaver(), **settings
    )


def only_ours(provider):
    """Any other summariser's request has no tools."""
    return all(request.tools or is_summary(request) for request in provider.requests) and not provider.refused


def test_the_main_agent_is_summarised_by_ctxmw_alone(provider):
    agent = deep_agent(provider, context(context_limit=WINDOW))
    chat(agent, 20)
    assert NOTES in provider.requests[-1].text and only_ours(provider)
    assert conversation(agent, THREAD).status().compactions == len(summaries(provider))


@pytest.mark.parametrize("name", ["general-purpose", "reader"])
def test_subagents_at_once_are_managed_and_leave_the_parents_plan_alone(provider, name):
    ours = context(context_limit=WINDOW)
    declared = {"name": "reader", "description": "Reads.", "system_prompt": "Read.", "middleware": [ours]}
    agent = deep_agent(provider, ours, subagents=[declared])
    conversation(agent, THREAD).pin("Answer in Dutch.")
    assert ask(agent, f"ask {name}") == "Done."
    ends = [request for request in provider.requests if request.messages[-1].text.startswith("Page 1.")]
    assert len(ends) == 2 and all("recall ref=" in r.text and "Dutch" not in r.text for r in ends)
    assert only_ours(provider) and conversation(agent, THREAD).status().calls == 2


def test_memory_that_is_added_after_ctxmw_is_counted(provider, tmp_path):
    from deepagents.backends import FilesystemBackend

    (tmp_path / "AGENTS.md").write_text(" ".join(map(page, range(6))))
    backend = FilesystemBackend(tmp_path, virtual_mode=True)
    agent = deep_agent(provider, context(context_limit=WINDOW), backend=backend, memory=["/AGENTS.md"])
    assert ask(agent, "read 20") == "Done."
    assert "Page 5." in provider.requests[-1].system and not provider.refused


def test_our_cache_breakpoints_leave_room_for_its_own(provider):
    claude = model(provider, api="messages")
    ask(deepagents.create_deep_agent(claude, [page], middleware=[context(context_limit=WINDOW)]), "read 60")
    assert "cleared" in provider.requests[-1].text and not provider.refused


def test_we_add_no_breakpoint_where_its_prompt_and_memory_take_all_four(provider, tmp_path):
    from deepagents.backends import FilesystemBackend

    (tmp_path / "AGENTS.md").write_text("The depot closes at six.")
    settings = {"backend": FilesystemBackend(tmp_path, virtual_mode=True), "memory": ["/AGENTS.md"]}
    settings |= {"system_prompt": "Be brief.", "middleware": [context(context_limit=WINDOW)]}
    agent = deepagents.create_deep_agent(
        model(provider, api="messages"), [page], checkpointer=InMemorySaver(), **settings
    )
    for text in "read 40", "ask general-purpose":  # the subagent has no memory, and so one to spare
        ask(agent, text)
    assert "cleared" in provider.requests[-1].text and not provider.refused
