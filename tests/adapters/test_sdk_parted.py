"""Loops that store each call of a reply beside its result, so that one reply reads as several steps."""

import json
from itertools import pairwise

import openai
import pytest

from ctxmw.integrations.openai import manage, recall_tool
from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.conformance.world import is_summary, prose

WINDOW = 10_000
READ = {"type": "function", "name": "read", "parameters": {"type": "object"}}


def client_of(provider):
    return manage(openai.OpenAI(base_url=provider.openai_url, api_key="x"), context_limit=WINDOW, background=False)


def loop(provider, task, tool, answer):
    """`answer` takes a call and its result's position, and gives the result's own fields."""
    client = client_of(provider)
    items, tools = [{"role": "user", "content": task}], [tool, recall_tool("responses")]
    while not (response := client.responses.create(model="gpt-5-mini", input=items, tools=tools)).output_text:
        for item in response.output:
            items.append(item)
            if item.type == f"{tool['type']}_call":
                items.append({"type": f"{item.type}_output", "call_id": item.call_id} | answer(item, len(items)))


def run(steps, calls, size):
    """Returns the provider, and the results that the request after their call did not show."""
    asked, missed = [], []

    def play(request):
        if is_summary(request):
            return "## Notes\nThe pages so far are fine."
        missed.extend(page for page in asked[-calls:] if f"Page {page}:" not in request.text)
        if len(asked) == steps * calls:
            return "Done."
        asked.extend(range(len(asked), len(asked) + calls))
        return Reply(calls=[ToolCall("read", {"page": page}) for page in asked[-calls:]], thinking="Read on.")

    def answer(call, _):
        page = json.loads(call.arguments)["page"]
        return {"output": f"Page {page}: {prose(page, size)}"}

    with FakeProvider.like("openai", play, window=WINDOW) as provider:
        loop(provider, "Read the book.", READ, answer)
    return provider, missed


def test_a_call_loses_its_id_only_when_its_reasoning_is_compacted():
    provider, _ = run(steps=20, calls=7, size=120)

    early = [item for item in provider.requests[2].body["input"] if item.get("type") == "function_call"]
    assert len(early) == 14 and all("id" in item for item in early)
    assert "[Checkpoint" in provider.requests[-1].text and not provider.refused
    assert not any("ctxmw_" in str(request.body) for request in provider.requests)


def test_no_result_is_hidden_before_the_model_has_read_it():
    provider, missed = run(steps=6, calls=8, size=800)

    assert not missed and not provider.refused


@pytest.mark.parametrize(
    ("kind", "asks", "answers"),
    [
        (
            "shell",
            {"action": {"commands": ["ls"]}},
            lambda text: {"output": [{"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]},
        ),
        (
            "apply_patch",
            {"operation": {"type": "delete_file", "path": "a.txt"}},
            lambda text: {"status": "completed", "output": text},
        ),
    ],
)
def test_built_in_calls_outlive_the_checkpoint_that_takes_their_reasoning(kind, asks, answers):
    steps = iter(range(20))

    def play(request):
        if is_summary(request):
            return "## Notes\nThe files so far are fine."
        if (step := next(steps, None)) is None:
            return "Done."
        call = {"type": f"{kind}_call", "status": "completed", **asks}
        calls = [{**call, "id": f"item_{step}_{n}", "call_id": f"call_{step}_{n}"} for n in range(7)]
        return Reply(blocks=calls, thinking="Go on.")

    with FakeProvider.like("openai", play, window=WINDOW) as provider:
        loop(provider, "Tidy the folder.", {"type": kind}, lambda _, position: answers(prose(position, 100)))

    assert "[Checkpoint" in provider.requests[-1].text and not provider.refused


def test_a_chain_goes_on_after_a_checkpoint_though_the_model_has_stopped_reasoning():
    steps, pages = [], 70

    def play(request):
        if is_summary(request):
            return "## Notes\nThe pages so far are fine."
        steps.append(request)
        thinking = "Plan." if len(steps) == 1 else ""
        return Reply(calls=[ToolCall("read", {"page": len(steps)})], thinking=thinking)

    with FakeProvider.like("openai", play, window=WINDOW) as provider:
        client, turn = client_of(provider), {"input": "Read the book."}
        for page in range(pages):
            response = client.responses.create(model="gpt-5-mini", tools=[READ, recall_tool("responses")], **turn)
            result = {"type": "function_call_output", "call_id": response.output[-1].call_id}
            turn = {"input": [result | {"output": prose(page, 150)}], "previous_response_id": response.id}

    assert "[Checkpoint" in steps[-1].text and not provider.refused
    assert all("previous_response_id" in later.body for step, later in pairwise(steps) if later.extends(step))
