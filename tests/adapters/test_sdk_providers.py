"""What the providers keep, sign and cache, as met through their own SDKs."""

import json

import anthropic
import openai
import pytest
from openai import _base_client

from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.integrations._sdk import chains
from ctxmw.testing import Message, Reply, ToolCall
from tests.adapters.sdks import long_request, long_talk, make_bot
from tests.conformance.world import WINDOW, answered, breaks, chat, last, prose, summaries
from tests.hosts.bot import MODES
from tests.hosts.process import on_the_loop

httpx = getattr(_base_client, "httpx2", None) or _base_client.httpx  # whichever this version of the SDK is built on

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


def test_a_chain_has_a_handle_without_a_new_turn(provider):
    client = for_openai.manage(openai.OpenAI(base_url=provider.openai_url, api_key="unused", max_retries=0), **KNOWN)
    response = client.responses.create(model="test-model", input="I live in Porto.")

    handle = for_openai.conversation(client, model="test-model", previous_response_id=response.id)

    assert [item["role"] for item in handle.view()] == ["user", "assistant"]
    assert handle.digest() and "I live in Porto." in provider.accepted[-1].text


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


def with_stored_responses(provider, lists_whole_chain, is_async):
    """A client of a server that can also show a response, and list its input five items at a time."""
    stored = {}

    def serve(request):
        _, _, _, response_id, listing, *_ = [*request.url.path.split("/"), "", ""]
        if request.method == "GET" and not listing:
            return httpx.Response(200, json=stored[response_id][0])
        if request.method == "GET":
            items, after = stored[response_id][1], request.url.params.get("after")
            start = [item["id"] for item in items].index(after) + 1 if after else 0
            return httpx.Response(200, json={"data": items[start : start + 5], "has_more": start + 5 < len(items)})
        body = json.loads(request.content)
        status, answer = provider.handle("/v1/responses", body)
        response = answer[-1]["response"] if isinstance(answer, list) else answer
        if status == 200:
            earlier = stored.get(body.get("previous_response_id")) if lists_whole_chain else None
            own = [{"id": f"in_{len(stored)}_{number}", **item} for number, item in enumerate(body["input"])]
            stored[response["id"]] = response, (earlier[1] + earlier[0]["output"] if earlier else []) + own
        if isinstance(answer, list):
            return httpx.Response(status, text="".join(f"data: {json.dumps(event)}\n\n" for event in answer))
        return httpx.Response(status, json=answer)

    kind, http = (openai.AsyncOpenAI, httpx.AsyncClient) if is_async else (openai.OpenAI, httpx.Client)
    return kind(base_url=provider.openai_url, api_key="unused", http_client=http(transport=httpx.MockTransport(serve)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("lists_whole_chain", [True, False])
def test_a_chain_from_another_worker_is_read_back_when_it_overflows(provider, mode, lists_whole_chain):
    provider.overflow = "stream"
    bot = make_bot(provider, "responses", mode, KNOWN, chained=True)
    bot.client = for_openai.manage(with_stored_responses(provider, lists_whole_chain, bot.is_async), **bot.options)

    for turn in range(12):
        chains.clear()
        assert bot.ask(f"Note {turn}. {prose(turn, 400)}") == "Done."

    read = "".join(request.text for request in summaries(provider))
    assert len(provider.refused) == 1 and all(read.count(f"Note {turn}. ") == 1 for turn in range(6))
    assert "These are notes" in last(provider).text and "Note 0." in last(provider).text
    assert not any("truncation" in request.body for request in provider.requests)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("held_by", ["conversation", "previous_response_id"])
def test_history_that_cannot_be_replaced_is_truncated_by_the_server_once_it_overflows(
    provider, held_by, stream, caplog
):
    provider.overflow = "stream"
    responses, held = make_bot(provider, "responses").resource, "conv_1" if held_by == "conversation" else None

    for turn in range(12):
        chains.clear()
        request = {"model": "test-model", "input": f"Note {turn}. {prose(turn, 400)}", "extra_body": {held_by: held}}
        response = (
            list(responses.create(**request, stream=True))[-1].response if stream else responses.create(**request)
        )
        assert response.output_text == "Done."
        held = held if held_by == "conversation" else response.id

    assert "truncation" not in provider.requests[5].body and last(provider).truncated_tokens
    assert caplog.text.count("drops the oldest items") == 1
    with pytest.raises(openai.BadRequestError):
        responses.create(**request, truncation="disabled")


def test_tools_that_are_not_loaded_yet_take_no_room(provider):
    bot = make_bot(provider, "messages", options=KNOWN)
    tools = [bot.declare(f"tool{number}", prose(number, 300), {"type": "object"}) for number in range(10)]

    def used(**more):
        request = long_request("messages", messages=long_talk()[:1], tools=[tool | more for tool in tools])
        return for_anthropic.conversation(bot.client, **request).status().used

    assert used(defer_loading=True) < 300 < 2_500 < used()


def test_remembered_chains_are_bounded():
    for number in range(80):
        said = [{"role": "user", "content": "x" * 2**20}]
        chains.record(str(number), None, {}, said, said, 2**20)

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
