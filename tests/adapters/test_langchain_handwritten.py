"""Graphs that write in the assistant's role after a step's results, as a supervisor's nodes do."""

from itertools import chain

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from ctxmw.integrations.langchain_core import manage, recall_tool
from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.conformance.world import is_summary, prose

WINDOW, STEPS, CALLS = 12_000, 6, 6


def read(page: int) -> str:
    """Read a page."""
    return f"Page {page}: {prose(page, 800)}"


def note(reply, results):
    return [reply, *results, AIMessage("The tools have finished."), HumanMessage("Go on.")]


def handoff(reply, results):
    call = {"name": "transfer_back", "args": {}, "id": f"back_{results[0].tool_call_id}"}
    return [reply, *results, AIMessage("", tool_calls=[call]), ToolMessage("Transferred.", tool_call_id=call["id"])]


def text_last(reply, results):
    pairs = zip((AIMessage("", tool_calls=[call]) for call in reply.tool_calls), results, strict=True)
    return [*chain.from_iterable(pairs), AIMessage("Reading on."), HumanMessage("Go on.")]


@pytest.mark.parametrize("stored", [note, handoff, text_last])
def test_results_stay_unread_though_the_application_has_spoken_since(stored):
    asked, missed = [], []

    def play(request):
        if is_summary(request):
            return "## Notes\nThe pages so far are fine."
        missed.extend(page for page in asked[-CALLS:] if f"Page {page}:" not in request.text)
        asked.extend(range(len(asked), len(asked) + CALLS))
        return Reply(calls=[ToolCall("read", {"page": page}) for page in asked[-CALLS:]])

    with FakeProvider(play, window=WINDOW) as provider:
        model = ChatOpenAI(model="gpt-4.1", base_url=provider.openai_url, api_key="x")
        model = manage(model, context_limit=WINDOW, background=False).bind_tools([read, recall_tool()])
        messages = [HumanMessage("Read the book.")]
        for _ in range(STEPS):
            reply = model.invoke(messages)
            results = [ToolMessage(read(**call["args"]), tool_call_id=call["id"]) for call in reply.tool_calls]
            messages += stored(reply, results)

    assert not missed and not provider.refused
