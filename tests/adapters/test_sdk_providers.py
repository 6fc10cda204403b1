"""What the providers keep, sign and cache, as met through their own SDKs."""

import json

import anthropic
import openai
import pytest

from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations._sdk import chains
from ctxmw.testing import Message, Reply, ToolCall
from tests.adapters.sdks import long_request, make_bot
from tests.conformance.world import WINDOW, answered, breaks, chat, last, prose, summaries
from tests.hosts.bot import MODES
from tests.hosts.process import on_the_loop

KNOWN = {"context_limit": WINDOW}


@pytest.fixture(autouse=True)
def no_chains():
    chains.clear()


@pytest.mark.parametrize("mode", MODES)
def test_a_chain_goes_on_until_the_view_shrinks_and_then_starts_anew(provider, model, mode):
    provider.require_reasoning, model.thinking = True, "Let me see."
    bot = make_bot(provider, "responses", mode, KNOWN, tools=model.tools, chained=True)

    bot.ask("Never delete anything. Now read doc x40")

    requests = answered(provider)
    fresh = [request for request in requests if "previous_response_id" not in request.body]
    assert not provider.refused and len(model.ran) == 40
    assert 1 < len(fresh) == breaks(requests) + 1 < len(requests) / 3
    assert all(len(request.body["input"]) == 1 for request in requests if request not in fresh)
    assert "Never delete anything." in last(provider).text


def test_a_chain_of_plain_strings_recovers_from_an_unknown_limit(provider):
    responses, previous = make_bot(provider, "responses").resource, None

    for turn in range(30):
        text = f"Note {turn}: {prose(turn, 400)}"
        previous = responses.create(model="test-model", input=text, previous_response_id=previous).id

    assert len(provider.refused) == 1 and "Note 0:" in last(provider).text
    assert not any("previous_response_id" in request.body for request in summaries(provider))


def test_recall_reads_what_only_the_old_chain_had(provider, model):
    bot = make_bot(provider, "responses", options=KNOWN, tools=model.tools, chained=True)
    bot.ask("read doc x30")
    assert "middle of doc1\n" not in last(provider).text
    model.script = [Reply(calls=[ToolCall("recall", {"query": "middle of doc1"})])]

    bot.ask("What was in it?")

    assert "middle of doc1\n" in last(provider).messages[-1].text


def test_a_fork_of_a_chain_has_only_its_own_past(provider):
    def ask(text, previous=None):
        return responses.create(model="test-model", input=text, previous_response_id=previous).id

    responses = make_bot(provider, "responses").resource
    root = ask("root")
    left, right = ask("left", root), ask("right", root)

    for name, end in (("left", left), ("right", right)):
        ask("leaf", end)
        assert [m.text for m in last(provider).messages if m.role == "user"] == ["root", name, "leaf"]


@pytest.mark.parametrize("held", ["forgotten", "another key's", "conversation", "item_reference"])
def test_history_that_we_cannot_see_passes_through_with_a_warning(provider, held, caplog):
    bot = make_bot(provider, "responses")
    first = bot.resource.create(model="test-model", input="Hello")
    result = {"type": "function_call_output", "call_id": "unseen", "output": "An orphan, for all we know."}
    request = {"model": "test-model", "input": [result], "previous_response_id": first.id}
    if held == "forgotten":
        chains.clear()
    elif held == "another key's":
        bot.client = bot.client.with_options(api_key="another")
    else:
        del request["previous_response_id"]
        reference = {"input": [{"type": "item_reference", "id": first.output[0].id}, result]}
        request |= {"conversation": "conv_1"} if held == "conversation" else reference

    with pytest.raises(openai.BadRequestError, match="unseen"):
        bot.resource.create(**{k: v for k, v in request.items() if k != "conversation"}, extra_body=request)

    assert provider.requests[-1].body == request
    assert "passes it through" in caplog.text


def test_remembered_chains_are_bounded():
    for number in range(80):
        said = [{"role": "user", "content": "x" * 2**20}]
        chains.record(str(number), None, {}, said, said, [])

    assert 0 < sum(bool(chains.find(str(number))) for number in range(80)) <= chains.HEADS_BYTES // 2**20


@pytest.mark.parametrize("mode", MODES)
def test_the_tool_runner_outlasts_the_window_and_can_recall(provider, model, mode):
    bot, model.thinking = make_bot(provider, "messages", mode, KNOWN), "Let me see."
    (read,) = model.tools
    model.script = [Reply(calls=[ToolCall("read", {"name": f"doc{n}"})], thinking="Next.") for n in range(30)]
    model.script.append(Reply(calls=[ToolCall("recall", {"query": "middle of doc1"})]))

    async def aread(name: str) -> str:
        """Read a page."""
        return read(name)

    tool = anthropic.beta_async_tool(aread, name="read") if bot.is_async else anthropic.beta_tool(read)
    runner = bot.client.beta.messages.tool_runner(
        model="test-model",
        max_tokens=300,
        system="Be brief.",
        messages=[{"role": "user", "content": "Go through the pages."}],
        tools=[tool, for_anthropic.runnable_recall_tool(is_async=bot.is_async)],
        stream=bot.streams,
    )
    final = on_the_loop(runner.until_done()) if bot.is_async else runner.until_done()

    requests = answered(provider)
    assert final.content[-1].text == "Done." and len(model.ran) == 30
    assert not [request for request in provider.refused if request.refusal.startswith("overflow")]
    assert all(request.system == "Be brief." and request.tools == ["read", "recall"] for request in requests)
    assert "middle of doc1\n" not in requests[-2].text and "middle of doc1\n" in requests[-1].messages[-1].text
    if "thread" in requests[0].body:  # older versions of the runner send the whole history
        assert sum(request.body["thread"]["type"] == "create" for request in requests) <= breaks(requests) + 2
        assert sum(len(request.body["messages"]) == 1 for request in requests) > 20


def test_breakpoints_go_on_blocks_and_the_cache_is_read(provider, model):
    bot = make_bot(provider, "messages", options=KNOWN, tools=model.tools, system=prose(1, 1_200))

    bot.ask("read doc x4")

    assert not any("cache_control" in request.body for request in provider.requests)
    assert "cache_control" in last(provider).body["system"][-1]
    assert last(provider).cached_tokens == provider.requests[-2].tokens
    assert "cache_control" not in json.dumps(bot.request()["messages"], default=str)


@pytest.mark.parametrize("place", [-1, 9])
def test_a_callers_own_breakpoint_is_the_only_one_and_moving_it_is_no_edit(provider, place):
    events = []
    bot = make_bot(provider, "messages", options={"on_event": events.append, "context_limit": 2 * WINDOW})
    provider.window = 2 * WINDOW
    bot.add(chat(12))
    for turn in range(6):
        bot.add([Message("user", f"Question {turn}.")])
        request = bot.request()
        marked = request["messages"][place + (place > 0) * turn]
        block = {"type": "text", "text": marked["content"], "cache_control": {"type": "ephemeral"}}
        request["messages"] = [{**m, "content": [block]} if m is marked else m for m in request["messages"]]
        bot.resource.create(**request)
        bot.add([Message("assistant", "Done.")])

    assert [json.dumps(request.body).count("cache_control") for request in provider.requests] == [1] * 6
    assert not events and not breaks(provider.requests)


@pytest.mark.parametrize("mode", ["sync", "stream"])
@pytest.mark.parametrize("api", ["responses", "messages"])
def test_server_tools_and_compaction_go_back_whole(provider, model, api, mode):
    if api == "messages" and not hasattr(anthropic.types.beta, "BetaCompactionBlock"):
        pytest.skip("this version of the SDK has no compaction")
    blocks = {
        "messages": [
            {"type": "compaction", "content": "So far.", "encrypted_content": "abc"},
            {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "tea"}},
            {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []},
        ],
        "responses": [
            {"type": "compaction", "id": "cmp_1", "encrypted_content": "abc"},
            {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}},
        ],
    }[api]
    bot = make_bot(provider, api, mode, KNOWN | {"cache_breakpoints": False})
    if api == "messages":
        bot.client.messages = bot.client.beta.messages
    bot.add(chat(10))
    model.script = [Reply("Found.", blocks=blocks)]
    bot.ask("Search.")
    bot.add(chat(10, topic="later"))  # with what the server has compacted, this would be too much

    bot.ask("And?")

    body = last(provider).body
    sent = body["input"] if api == "responses" else body["messages"][21]["content"]
    assert all(any(block.items() <= item.items() for item in sent) for block in blocks)
    assert not summaries(provider) and not provider.refused


def test_a_lowered_allowance_stays_above_the_thinking_budget(provider):
    provider.reserve_output = True
    request = long_request("messages", max_tokens=WINDOW, thinking={"type": "enabled", "budget_tokens": WINDOW - 1})

    make_bot(provider, "messages").resource.create(**request | {"messages": request["messages"][-5:]})

    body = last(provider).body
    assert 1_024 <= body["thinking"]["budget_tokens"] < body["max_tokens"] < WINDOW


def test_geminis_thought_signatures_stay_with_their_calls(provider, model):
    provider.thought_signatures = True

    make_bot(provider, "chat", options=KNOWN, tools=model.tools).ask("read doc x30 by 2")

    assert not provider.refused and "middle of doc0" not in last(provider).text
