"""Edits beside a provider's own blocks. The window is small or the prices are steep, so that each edit is made."""

import itertools
import json
import uuid

import anthropic
import openai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from ctxmw import Prices
from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.conformance.world import NOTES, answered, is_summary, page, prose

SCHEMA = {"type": "object", "properties": {}}
STEPS = 12
FOR_MONEY = {"context_limit": 200_000, "compact": False, "prices": Prices(cache_read=0.1, cache_write=0.1, output=0)}
EDITS = {
    "prune": ({"context_limit": 8_000, "compact": False}, "cleared"),
    "fold": ({"context_limit": 8_000, "prune": False}, "[Checkpoint"),
    "notes": ({"context_limit": 70_000, "compact": False}, NOTES),
    "superseded": (FOR_MONEY, "A later result has all of it"),
}
each_edit = pytest.mark.parametrize("edit", EDITS)


def options(edit):
    return {"background": False, **EDITS[edit][0]}


def was_made(edit, provider):
    return any(EDITS[edit][1] in request.text for request in answered(provider))


def output(edit, step):
    return page("same" if edit == "superseded" else f"log{step}", 900 if edit in ("prune", "fold") else 8_000)


def playing(reply_to_step):
    """A model that takes its steps, and then answers."""
    steps = itertools.count()

    def play(request):
        if is_summary(request):
            return f"## Notes\n{NOTES}"
        return reply_to_step(step) if (step := next(steps)) < STEPS else "Done."

    return play


def calls(edit, step):
    """Each step acts, so that no result counts as evidence. The plan is standing text, and comes last in its step."""
    if edit == "superseded":
        return [ToolCall("look", {"step": 0})]
    work = [ToolCall("look", {"step": step}), ToolCall("write_file", {"path": f"out{step}.txt", "step": -1})]
    return [*work, ToolCall("write_todos", {"todos": ["Go on."], "step": -1})] if step == 1 else work


def result(edit, step):
    return "Saved." if step < 0 else output(edit, step)


def langchain_run(model, edit, result=result, more_tools=()):
    def run(step=0, **_):
        return result(edit, step)

    names = "look", "write_file", "write_todos"
    tools = [StructuredTool(name=name, description="A tool.", args_schema=SCHEMA, func=run) for name in names]
    agent = create_agent(model, [*tools, *more_tools], middleware=[ContextMiddleware(**options(edit))])
    config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 100}
    assert agent.invoke({"messages": ["Do the work."]}, config)["messages"][-1].text == "Done."


def claude_run(provider, edit, result=result, more_tools=(), after=lambda step: []):
    client = anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused", max_retries=0)
    client = for_anthropic.manage(client, **options(edit))
    tools = [{"name": "look", "input_schema": SCHEMA}, for_anthropic.recall_tool(), *more_tools]
    messages = [{"role": "user", "content": "Do the work."}]
    for step in itertools.count():
        reply = client.messages.create(model="claude-opus-4-8", max_tokens=500, tools=tools, messages=messages)
        if not (uses := [block for block in reply.content if block.type == "tool_use"]):
            return
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": result(edit, use.input.get("step", 0))}
            for use in uses
        ]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
        messages += after(step)


def claude(provider, **fields):
    return ChatAnthropic(
        model="claude-opus-4-8", base_url=provider.anthropic_url, api_key="unused", max_tokens=500, **fields
    )


@each_edit
@pytest.mark.parametrize("family", ["deepseek", "openrouter-gemini"])
def test_reasoning_that_is_demanded_back_stays_with_an_unknown_model(family, edit):
    model = playing(lambda step: Reply(calls=calls(edit, step), thinking="On to the next."))
    with FakeProvider.like(family, model, window=200_000) as provider:
        client = for_openai.manage(openai.OpenAI(base_url=provider.openai_url, api_key="unused"), **options(edit))
        request = {"model": "house-model", "tools": [for_openai.recall_tool()]}
        messages = [{"role": "user", "content": "Do the work."}]
        while (said := client.chat.completions.create(**request, messages=messages).choices[0].message).tool_calls:
            messages.append(said.model_dump(exclude_none=True))
            for call in said.tool_calls:
                text = result(edit, json.loads(call.function.arguments)["step"])
                messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    assert was_made(edit, provider)
    assert not provider.refused


@each_edit
@pytest.mark.parametrize("host", ["openai", "langchain"])
@pytest.mark.parametrize("name", ["gpt-5", "claude-opus-5-5"], ids=["kept", "left out"])
def test_each_reasoning_item_and_the_item_made_with_it_stay_together(host, name, edit):
    def reply_to_step(step):
        search = {"type": "web_search_call", "id": f"ws_{step}", "status": "completed"}
        blocks = [search | {"action": {"type": "search", "query": "news"}}] if step % 3 == 2 else []
        return Reply("Next." * (step % 4 == 3), calls(edit, step), thinking="Let me see.", blocks=blocks)

    with FakeProvider.like("openai", playing(reply_to_step), window=200_000) as provider:
        if host == "langchain":
            model = ChatOpenAI(model=name, base_url=provider.openai_url, api_key="unused", use_responses_api=True)
            langchain_run(model, edit)
        else:
            client = for_openai.manage(openai.OpenAI(base_url=provider.openai_url, api_key="unused"), **options(edit))
            items, tools = [{"role": "user", "content": "Do the work."}], [for_openai.recall_tool("responses")]
            while (said := client.responses.create(model=name, input=items, tools=tools).output)[-1].type != "message":
                items += said
                for call in (item for item in said if item.type == "function_call"):
                    text = result(edit, json.loads(call.arguments)["step"])
                    items.append({"type": "function_call_output", "call_id": call.call_id, "output": text})
    assert was_made(edit, provider)
    assert not provider.refused


@each_edit
@pytest.mark.parametrize(
    ("host", "searcher"), [("anthropic", "application"), ("anthropic", "server"), ("langchain", "server")]
)
def test_a_deferred_tool_stays_loaded_while_it_is_in_use(host, searcher, edit):
    names = ["deploy", *(f"spare_service_number_{number}" for number in range(20))]
    references = [{"type": "tool_reference", "tool_name": name} for name in names]
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "tool_search_tool_regex", "input": {}}
    found = {"type": "tool_search_tool_search_result", "tool_references": references}
    blocks = [search, {"type": "tool_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found}]

    def reply_to_step(step):
        if step:
            return Reply(calls=[*calls(edit, step), ToolCall("deploy", {"step": -1})])
        return Reply(calls=[ToolCall("look", {"step": -2})], blocks=blocks if searcher == "server" else [])

    def answer(edit, step):
        return references if step == -2 and searcher == "application" else result(edit, step)

    with FakeProvider.like("anthropic", playing(reply_to_step), window=200_000) as provider:
        if host == "langchain":
            fields = {"description": "A tool.", "args_schema": SCHEMA, "extras": {"defer_loading": True}}
            deferred = [StructuredTool(name=name, func=lambda **_: "Done.", **fields) for name in names]
            langchain_run(claude(provider), edit, more_tools=deferred)
        else:
            deferred = [{"name": name, "input_schema": SCHEMA, "defer_loading": True} for name in names]
            claude_run(provider, edit, answer, deferred)
    assert was_made(edit, provider)
    assert not provider.refused


@pytest.mark.parametrize("edit", ["prune", "fold", "notes"])
@pytest.mark.parametrize("host", ["anthropic", "langchain", "langchain v1"])
def test_a_citation_points_at_its_own_source_or_is_left_out(host, edit):
    def answer(edit, step):
        passage = [{"type": "text", "text": output(edit, step)}]
        found = {"type": "search_result", "source": f"kb/{step}", "title": "Log", "content": passage}
        return "Saved." if step < 0 else [found]

    def reply_to_step(step):
        cited = {"type": "search_result_location", "source": f"kb/{step - 1}", "title": "Log", "cited_text": "start"}
        cited |= {"search_result_index": step - 1, "start_block_index": 0, "end_block_index": 1}
        blocks = [{"type": "text", "text": f"Log {step - 1} is fine.", "citations": [cited]}] if step else []
        return Reply(calls=calls(edit, step), blocks=blocks)

    with FakeProvider.like("anthropic", playing(reply_to_step), window=200_000) as provider:
        if host == "anthropic":
            claude_run(provider, edit, answer)
        else:
            langchain_run(claude(provider, output_version="v1" if "v1" in host else None), edit, answer)
    assert was_made(edit, provider)
    assert not provider.refused
    assert "search_result_location" in str(answered(provider)[2].body)
    assert f"Log {STEPS - 2} is fine." in answered(provider)[-1].text
    assert "search_result_location" not in str(answered(provider)[-1].body)


def test_a_system_message_under_a_checkpoint_stands_where_anthropic_takes_one():
    def after(step):
        return [{"role": "system", "content": f"Rule {step}: {prose(step, 10)}"}] if step in (1, 2, 9) else []

    with FakeProvider.like(
        "anthropic", playing(lambda step: Reply(calls=calls("fold", step))), window=8_000
    ) as provider:
        claude_run(provider, "fold", after=after)
    assert not provider.refused
    assert all(text in answered(provider)[-1].text for text in ("[Checkpoint", "Rule 1:", "Rule 2:"))
