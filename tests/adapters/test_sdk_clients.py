"""Every way of calling through an `openai` or `anthropic` client."""

import copy
import json
import subprocess
import sys

import anthropic
import openai
import pydantic
import pytest

from ctxmw import ContextOverflowError, SummaryError
from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.runtime.extras import require_version
from ctxmw.testing import Failure, Reply, ToolCall
from tests.adapters.sdks import BOTS, long_request, long_talk, make_bot
from tests.conformance.world import WINDOW, answered, last, prose, summaries, work
from tests.hosts.bot import MODES
from tests.hosts.process import on_the_loop

every_api = pytest.mark.parametrize("api", BOTS)


class Verdict(pydantic.BaseModel):
    fine: bool


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_a_short_request_is_sent_and_answered_as_without_ctxmw(provider, api, stream):
    bot = make_bot(provider, api)
    short = {"input": "Hello"} if api == "responses" else {"messages": [{"role": "user", "content": "Hello"}]}
    request = long_request(api, stream=stream, extra_body={"own": 1}) | short

    managed = bot.resource.create(**request, extra_headers=bot.adapter.ids("übung 1", user="u"))
    bot.client = bot.make_client()
    plain = bot.resource.create(**request)

    first, second = provider.requests
    assert first.body == second.body
    assert set(first.headers) - set(second.headers) == {"x-stainless-raw-response"}
    assert first.headers["user-agent"] == second.headers["user-agent"]
    assert type(managed) is type(plain)
    assert not stream or list(map(type, managed)) == list(map(type, plain))


@every_api
def test_the_callers_history_and_client_are_left_alone(provider, api):
    bot, request = make_bot(provider, api), long_request(api)
    before = copy.deepcopy(request)
    bot.client = original = bot.make_client()
    assert bot.resource  # once used, a client holds on to its resources

    bot.client = bot.adapter.manage(original).with_options(timeout=30).copy(max_retries=0)
    bot.resource.create(**request)

    assert request == before and last(provider).tokens <= WINDOW
    bot.client = original
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
        bot.resource.create(**request)


@every_api
@pytest.mark.parametrize("overflow", ["numbers", "stream"])
def test_raw_responses_hold_the_answer_to_the_request_that_fitted(provider, api, overflow):
    provider.overflow = overflow
    resource = make_bot(provider, api).resource

    with resource.with_streaming_response.create(**long_request(api, stream=True)) as response:
        lines = list(response.iter_lines())
    raw = resource.with_raw_response.create(**long_request(api))

    assert any("Do" in line for line in lines) and not any('"error": {' in line for line in lines)
    assert raw.status_code == 200 and "Done." in raw.parse().model_dump_json()


@every_api
def test_an_async_raw_stream_is_retried_too(provider, api):
    provider.overflow = "stream"

    async def read(resource):
        async with resource.with_streaming_response.create(**long_request(api, stream=True)) as response:
            return "".join([line async for line in response.iter_lines()])

    assert "Do" in on_the_loop(read(make_bot(provider, api, "async").resource))
    assert provider.refused


@every_api
@pytest.mark.parametrize("method", ["parse", "stream"])
def test_the_answer_has_the_schema_and_the_summary_does_not(provider, model, api, method):
    resource, model.answer = make_bot(provider, api).resource, '{"fine": true}'
    if not hasattr(resource, "parse"):
        pytest.skip("this version of the SDK has no structured output")
    keyword = {"chat": "response_format", "responses": "text_format", "messages": "output_format"}[api]

    result = getattr(resource, method)(**long_request(api), **{keyword: Verdict})
    if method == "stream":
        with result as stream:
            final = next(name for name in dir(stream) if name.startswith("get_final_"))
            result = getattr(stream, final)()

    if api == "chat":
        assert result.choices[0].message.parsed == Verdict(fine=True)
    else:
        assert (result.output_parsed if api == "responses" else result.parsed_output) == Verdict(fine=True)
    assert summaries(provider) and "fine" in json.dumps(last(provider).body)
    assert not any("json_schema" in json.dumps(request.body) for request in summaries(provider))


@every_api
@pytest.mark.parametrize("mode", ["stream", "astream"])
@pytest.mark.parametrize("after_text", ["", "Well"])
def test_an_error_inside_a_stream_is_the_one_that_an_unmanaged_client_raises(provider, api, mode, after_text):
    provider.fail_next(Failure(500, "The moon is in the way.", in_stream=True, after_text=after_text), times=2)
    errors = []
    for bot in (make_bot(provider, api, mode), BOTS[api](provider, api, mode, options=None)):
        with pytest.raises(Exception, match="moon") as raised:
            bot.ask("Hello")
        errors.append((raised.type, str(raised.value)))

    assert errors[0] == errors[1] and len(provider.requests) == 2


@every_api
def test_the_typed_error_arrives_as_itself_and_the_sdk_does_not_retry_it(provider, api):
    bot = make_bot(provider, api, system=prose(1, 2 * WINDOW))
    bot.client = bot.client.with_options(max_retries=2)

    with pytest.raises(ContextOverflowError) as raised:
        bot.ask("Hello")

    assert isinstance(raised.value.__cause__, openai.BadRequestError | anthropic.BadRequestError)
    assert {request.headers["x-stainless-retry-count"] for request in provider.requests} == {"0"}


def test_the_sdks_retries_repeat_no_summary(provider, model):
    bot = make_bot(provider, "messages", options={"context_limit": WINDOW})
    model.script = [Failure(529, "Overloaded")]

    bot.client.with_options(max_retries=1).messages.create(**long_request("messages"))

    first, second = provider.requests[-2:]
    assert first.body == second.body and summaries(provider)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_azure_is_managed(provider, api):
    client = openai.AzureOpenAI(azure_endpoint=provider.anthropic_url, api_key="unused", api_version="2025-04-01")
    client = for_openai.manage(client)

    (client.chat.completions if api == "chat" else client.responses).create(**long_request(api))

    assert provider.refused and last(provider).headers["api-key"] == "unused"


def test_counting_tokens_passes_through(provider):
    client = make_bot(provider, "messages", options={"context_limit": WINDOW}).client

    assert client.messages.count_tokens(model="test-model", messages=long_talk()).input_tokens > WINDOW
    assert not provider.requests


@every_api
@pytest.mark.parametrize("history", [[], ["not a message"], None])
def test_a_malformed_history_gets_the_providers_own_refusal(provider, api, history):
    request = long_request(api) | {"input" if api == "responses" else "messages": history}

    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
        make_bot(provider, api).resource.create(**request)


@every_api
def test_a_history_can_be_a_generator(provider, api):
    request = long_request(api) | {"input" if api == "responses" else "messages": iter(long_talk())}

    make_bot(provider, api).resource.create(**request)

    assert last(provider).messages[-1].text == "And now?"


@every_api
def test_ids_can_be_set_on_the_client_and_are_never_sent(provider, api):
    bot = make_bot(provider, api, conversation_id=None)
    anyone, request = bot.client, long_request(api)
    bot.client = anyone.with_options(default_headers=bot.adapter.ids("c7", user="ada"))
    bot.adapter.conversation(bot.client, **request).pin("Ada likes tea.")

    bot.resource.create(**request)
    assert "Ada likes tea." in last(provider).text
    bot.resource.create(**request, extra_headers=bot.adapter.ids("c7", user="bob"))
    assert "Ada likes tea." not in last(provider).text
    assert not any("ctxmw" in name for request in provider.requests for name in request.headers)


@every_api
def test_the_view_is_what_is_sent_next(provider, model, api):
    bot = make_bot(provider, api, tools=model.tools, options={"context_limit": WINDOW, "cache_breakpoints": False})
    bot.ask("read doc x20 by 2")
    request = bot.request()
    key = "input" if api == "responses" else "messages"
    request[key] = [*request[key], {"role": "user", "content": "Thanks."}]

    view = bot.adapter.conversation(bot.client, **request).view()
    bot.resource.create(**request)

    assert view == [message for message in last(provider).body[key] if message.get("role") != "system"]


@every_api
def test_no_stub_names_recall_unless_the_caller_bound_it(provider, model, api):
    bot = make_bot(provider, api, tools=model.tools, options={"context_limit": WINDOW})
    bot.add(work(20))
    request = bot.request()
    key = "input" if api == "responses" else "messages"

    bot.resource.create(**request | {"tools": request["tools"][:-1], key: [*request[key], *long_talk()[-1:]]})

    assert "middle of old0" not in last(provider).text
    assert last(provider).tools == ["read"] and "recall" not in last(provider).text


@every_api
@pytest.mark.parametrize(
    "arguments",
    [
        {"query": "middle of old1", "ref": None, "offset": None},
        {"query": "middle of old1", "ref": 0, "offset": 0},
        {"query": None, "ref": 4, "offset": None},
        {"query": "", "ref": 4, "offset": 0},
    ],
    ids=str,
)
def test_recall_answers_a_model_that_must_pass_every_argument(provider, model, api, arguments):
    bot = make_bot(provider, api, tools=model.tools, options={"context_limit": WINDOW})
    bot.recall_tool = lambda name: bot.adapter.recall_tool(*[api][: api != "messages"], strict=True)
    bot.add(work(20))
    model.script = [Reply(calls=[ToolCall("recall", arguments)])]

    bot.ask("What was it?")

    asked, answered_with = answered(provider)[-2:]
    assert "middle of old1\n" not in asked.text and "middle of old1\n" in answered_with.messages[-1].text
    assert '"required": ["query", "ref", "offset"]' in json.dumps(asked.body["tools"])


@every_api
def test_recalls_answer_is_filled_in_where_the_loop_stores_results_as_json(provider, model, api):
    bot = make_bot(provider, api, tools=model.tools, options={"context_limit": WINDOW})
    bot.add(work(20))
    model.script = [Reply(calls=[ToolCall("recall", {"ref": 4})])]

    with pytest.MonkeyPatch.context() as patch:
        stored = json.dumps({"result": bot.adapter.recall()})
        patch.setattr(bot.adapter, "recall", lambda **_: stored)
        bot.ask("What was it?")

    assert "middle of old1\n" in last(provider).messages[-1].text


@every_api
@pytest.mark.parametrize("mode", MODES)
def test_another_model_can_write_the_summaries(provider, api, mode):
    bot = make_bot(provider, api, mode, options={"context_limit": WINDOW, "summary_model": "small"})
    bot.stored = [(None, [message]) for message in long_talk()[:-1]]

    bot.ask("And now?")

    *asides, own = provider.requests
    assert {request.model for request in asides} == {"small"} and own.model == "test-model"
    assert "These are notes" in own.text


@every_api
def test_an_async_clients_handle_needs_a_loop_only_to_call_the_model(provider, api):
    bot = make_bot(provider, api, "async", options={"context_limit": 4 * WINDOW})
    provider.window = 4 * WINDOW
    handle = bot.adapter.conversation(bot.client, **long_request(api))

    assert handle.view() == long_talk()
    assert on_the_loop(handle.acompact())
    assert "These are notes" in str(handle.view())
    with pytest.raises(SummaryError) as raised:
        handle.compact("Keep the dates.")
    assert "acompact" in str(raised.value.__cause__)


def test_mistakes_are_named(provider):
    client = make_bot(provider, "chat").make_client()
    with pytest.raises(TypeError, match="anthropic package, not OpenAI"):
        for_anthropic.manage(client)
    with pytest.raises(ValueError, match="id of a model"):
        for_openai.manage(client, summary_model=client)
    with pytest.raises(TypeError, match="not managed"):
        for_openai.conversation(client, **long_request("chat"))
    with pytest.raises(ValueError, match="recall_history"):
        for_anthropic.recall_tool(name="remember")


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_an_old_sdk_is_refused_at_construction(provider, api, monkeypatch):
    require_version.cache_clear()
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.28.1")

    with pytest.raises(ImportError, match=r"or newer, and 0\.28\.1 is installed"):
        make_bot(provider, api)


@pytest.mark.parametrize("package", ["openai", "anthropic", "langchain_core"])
def test_a_missing_package_names_the_install_command(package):
    code = f"import sys; sys.modules['{package}'] = None; import ctxmw.integrations.{package}"

    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert f'pip install ".[{package.replace("_", "-")}]"' in result.stderr


@every_api
def test_half_a_surrogate_pair_in_a_reply_does_not_hide_its_usage(provider, model, api):
    bot, model.answer = make_bot(provider, api), "Half: \ud83d"
    request = long_request(api) | {"input" if api == "responses" else "messages": long_talk()[:3]}

    bot.resource.create(**request)

    assert bot.adapter.conversation(bot.client, **request).status().used == last(provider).tokens
