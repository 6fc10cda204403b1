import openai
import pytest

from ctxmw.testing import Failure, FakeProvider, Message, Reply, ToolCall, count_tokens
from tests.testing.clients import API_ERRORS, Chat, Messages, user

HELLO = {"model": "m", "messages": [user("Hello")]}


def test_a_tool_loop_reads_the_same_in_every_api(provider, client, stream):
    calls = (ToolCall("read", {"path": "é.txt"}), ToolCall("read", {"path": "b"}))
    provider.model = [Reply("Looking.", calls, thinking="Two files."), "Both say 好."]
    history = [user("Compare them")]
    first = client.ask(history, stream=stream, tools=[client.tool("read")])
    assert [call[1:] for call in first.calls] == [(call.name, call.arguments) for call in calls]
    ids = [call[0] for call in first.calls]

    history += [*first.turn, *(client.result(call_id) for call_id in ids)]
    second = client.ask(history, stream=stream, tools=[client.tool("read")])

    before, after = provider.accepted
    assert after.messages == [
        Message("user", "Compare them"),
        Message("assistant", "Looking.", calls, thinking="Two files."),
        *(Message("tool", "contents", call_id=call_id) for call_id in ids),
    ]
    assert (second.text, second.prompt_tokens) == ("Both say 好.", after.tokens)
    assert (after.tools, after.stream) == (["read"], stream)
    assert after.extends(before)
    assert not before.extends(after)


def test_the_system_prompt_is_found_wherever_the_api_puts_it():
    provider = FakeProvider()
    provider.handle(
        "/v1/chat/completions", {**HELLO, "messages": [{"role": "developer", "content": "Be brief"}, user("Hi")]}
    )
    provider.handle("/v1/responses", {"model": "m", "instructions": "Be brief", "input": "Hi"})
    provider.handle(
        "/v1/messages", {**HELLO, "system": [{"type": "text", "text": "Be brief"}], "messages": [user("Hi")]}
    )
    assert [(request.system, request.text) for request in provider.accepted] == [("Be brief", "Be brief\nHi")] * 3


def test_an_answer_is_cut_at_the_output_allowance(provider, client, stream):
    provider.model = "word " * 100
    answer = client.ask([user("Go on")], stream=stream, **{client.allowance: 20})
    assert answer.stop in ("length", "max_tokens", "max_output_tokens")
    assert count_tokens(answer.text) <= 20 < len(answer.text)


@pytest.mark.parametrize("status", [400, 429, 503])
def test_a_scripted_failure_does_not_use_up_the_script(provider, client, stream, status):
    provider.model = ["Back again."]
    provider.fail_next(Failure(status, "Not now."), times=2)
    for _ in range(2):
        with pytest.raises(API_ERRORS, match="Not now") as caught:
            client.ask([user("Hi")], stream=stream)
        assert caught.value.status_code == status
    assert client.ask([user("Hi")]).text == "Back again."
    assert not provider.refused


def test_a_failure_inside_a_stream_has_no_error_status(provider, client):
    provider.fail_next(Failure(500, "Lost it.", in_stream=True))
    with pytest.raises(API_ERRORS, match="Lost it") as caught:
        client.ask([user("Hi")], stream=True)
    assert getattr(caught.value, "status_code", 200) == 200


def test_text_reaches_the_client_before_a_late_failure(provider):
    provider.fail_next(Failure(529, "Overloaded", after_text="So far so good"))
    received = []
    with pytest.raises(API_ERRORS, match="overloaded_error"):
        for event in Messages(provider).sdk.messages.create(**HELLO, max_tokens=9, stream=True):
            received += [event.delta.text] if event.type == "content_block_delta" else []
    assert "".join(received) == "So far so good"


def test_a_gateway_body_replaces_the_envelope(provider, client):
    provider.fail_next(Failure(502, body="<h1>Bad gateway</h1>"))
    with pytest.raises(API_ERRORS) as caught:
        client.ask([user("Hi")])
    assert caught.value.response.text == "<h1>Bad gateway</h1>"


def test_a_chat_stream_has_usage_only_on_request(provider):
    chunks = list(Chat(provider).sdk.chat.completions.create(**HELLO, stream=True))
    assert {chunk.usage for chunk in chunks} == {None}


def test_usage_can_be_withheld_or_overridden():
    silent, scripted = FakeProvider(report_usage=False), FakeProvider(Reply("OK", usage={"input_tokens": 77}))
    assert silent.handle("/v1/chat/completions", HELLO)[1]["usage"] is None
    assert scripted.handle("/v1/messages", HELLO)[1]["usage"]["input_tokens"] == 77


def test_azure_paths_are_served(provider):
    azure = openai.AzureOpenAI(azure_endpoint=provider.anthropic_url, api_key="secret", api_version="2026-01-01")
    assert azure.chat.completions.create(**HELLO).choices[0].message.content == "OK"
    assert azure.responses.create(model="m", input="Hello").output_text == "OK"
    assert provider.requests[0].headers["api-key"] == "secret"


def test_counting_agrees_with_usage_and_is_not_a_model_call(provider):
    client = Messages(provider)
    assert client.sdk.messages.count_tokens(**HELLO).input_tokens == client.ask(HELLO["messages"]).prompt_tokens
    assert len(provider.requests) == 1


def test_an_error_in_the_script_fails_the_test_even_if_the_bot_swallows_it():
    with pytest.raises(AssertionError, match="used up"), FakeProvider([]) as provider, pytest.raises(API_ERRORS):
        Chat(provider).ask([user("Hi")])


def test_lone_surrogates_and_nul_survive_the_round_trip():
    odd = "a\ud800\0b"
    _, body = FakeProvider(lambda request: request.text).handle("/v1/messages", {**HELLO, "messages": [user(odd)]})
    assert body["content"][0]["text"] == odd


@pytest.mark.parametrize("options", [{"window": 0}, {"window": {"m": "8k"}}, {"overflow": "loud"}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        FakeProvider(**options)
