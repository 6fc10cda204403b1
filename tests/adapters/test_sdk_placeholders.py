"""Placeholders in the calls of an SDK's stream: its helpers, its tool runner, and the bytes themselves."""

import json

import anthropic
import openai
import pytest

from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.testing import Message, Reply, ToolCall
from tests.adapters.sdks import make_bot
from tests.adapters.test_sdk_clouds import client_for
from tests.conformance.test_placeholders import copying
from tests.conformance.world import WINDOW, exchange, last
from tests.hosts.bot import APIS, MODES
from tests.hosts.process import on_the_loop

OPTIONS = {"context_limit": WINDOW, "compact": False}
SOUND = Reply("Saving.", [ToolCall("save", {"text": "Sound."})])
httpx = getattr(openai._base_client, "httpx2", None) or openai._base_client.httpx


def after_a_cut(provider, api, mode="sync"):
    def save(text: str) -> str:
        """Overwrite the page."""

    bot = make_bot(provider, api, mode, OPTIONS, tools=[save])
    bot.add([Message("user", "Change it."), *exchange("huge", tokens=9_000)])
    return bot


@pytest.mark.parametrize("text", ["", "Saving."])
def test_openais_stream_helpers_build_a_whole_reply(provider, model, text):
    model.script = [copying(text, thinking=text), SOUND] * 2
    chat, responses = after_a_cut(provider, "chat"), after_a_cut(provider, "responses")

    request = chat.request()
    request["tools"] = [{**tool, "function": {**tool["function"], "strict": True}} for tool in request["tools"]]
    with chat.resource.stream(**request) as stream:
        (choice,) = stream.get_final_completion().choices
    with responses.resource.stream(**responses.request()) as stream:
        events, response = list(stream), stream.get_final_response()

    assert (choice.message.role, choice.message.content, choice.finish_reason) == ("assistant", "Saving.", "tool_calls")
    assert [call.function.parsed_arguments for call in choice.message.tool_calls] == [{"text": "Sound."}]
    assert response.output_text == "Saving." and json.loads(response.output[-1].arguments) == {"text": "Sound."}
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "characters cut" not in str(events)


@pytest.mark.parametrize("mode", MODES)
def test_the_tool_runner_never_gets_the_call(provider, model, mode):
    bot, saved = after_a_cut(provider, "messages", mode), []
    model.script = [copying("Saving."), copying(), SOUND]

    def save(text: str) -> str:
        """Overwrite the page."""
        saved.append(text)
        return "Saved."

    async def asave(text: str) -> str:
        """Overwrite the page."""
        return save(text)

    tool = anthropic.beta_async_tool(asave, name="save") if bot.is_async else anthropic.beta_tool(save)
    runner = bot.client.beta.messages.tool_runner(**{**bot.request(), "tools": [tool]}, stream=bot.streams)
    final = on_the_loop(runner.until_done()) if bot.is_async else runner.until_done()

    assert saved == ["Sound."] and final.content[0].text == "Done." and not provider.refused


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_a_clouds_stream_is_continued_in_its_own_framing(provider, model, cloud):
    model.script = [copying("Saving."), SOUND]
    client = for_anthropic.manage(client_for(cloud, provider), **OPTIONS)
    with client.messages.stream(**after_a_cut(provider, "messages").request()) as stream:
        said, call = stream.get_final_message().content
    assert (said.text, call.input) == ("Saving.", {"text": "Sound."})


@pytest.mark.parametrize("api", APIS[:2])
def test_text_is_not_held_back_and_a_sound_stream_keeps_its_bytes(provider, model, api):
    served, model.script = bytearray(), [SOUND]

    def serve(request):
        _, events = provider.handle(request.url.path, json.loads(request.content))
        data = "".join(f": a comment\r\ndata:{json.dumps(event)}\r\n\r\n" for event in events).encode() + b": the end"

        def pieces():
            for start in range(0, len(data), 5):
                served.extend(data[start : start + 5])
                yield data[start : start + 5]

        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=pieces())

    transport = httpx.Client(transport=httpx.MockTransport(serve))
    client = for_openai.manage(
        openai.OpenAI(base_url=provider.openai_url, api_key="-", http_client=transport), **OPTIONS
    )
    resource = client.chat.completions if api == "chat" else client.responses
    with resource.with_streaming_response.create(**after_a_cut(provider, api).request(), stream=True) as response:
        received = [(chunk, bytes(served)) for chunk in response.iter_bytes()]

    assert "characters cut" in last(provider).text and b"".join(chunk for chunk, _ in received) == served
    assert b'"save"' not in next(so_far for chunk, so_far in received if b'"Sa' in chunk)
    assert b"Sound" in next(so_far for chunk, so_far in received if b'"save"' in chunk)


@pytest.mark.parametrize("stream", [False, True])
def test_a_built_in_tools_call_is_checked_too(provider, model, stream):
    def patching(request):
        diff = copying()(request).calls[0].arguments["text"]
        operation = {"type": "create_file", "path": "page.txt", "diff": diff}
        return Reply(blocks=[{"type": "apply_patch_call", "id": "apc_1", "call_id": "c1", "operation": operation}])

    bot, model.script = after_a_cut(provider, "responses"), [patching]
    result = bot.resource.create(**bot.request(), stream=stream)
    assert (list(result)[-1].response if stream else result).output_text == "Done."
