"""Standing text that only a provider's own blocks show."""

import json

import anthropic
import openai
import pytest

from ctxmw.integrations import openai as for_openai
from ctxmw.integrations.anthropic import manage
from tests.adapters import standing
from tests.adapters.playing import answers, calling, chatter, summaries

SCHEMA = {"type": "object", "properties": {}}
TOOLS = [
    {"name": "catalog", "input_schema": SCHEMA},
    {"name": "ship", "input_schema": SCHEMA, "defer_loading": True},
]


def test_a_reference_that_loads_a_deferred_tool_outlasts_a_checkpoint():
    history = []

    def send(content):
        history.append({"role": "user", "content": content})
        reply = client.messages.create(model="m", max_tokens=300, tools=TOOLS, messages=history)
        history.append({"role": "assistant", "content": reply.content})
        return reply.content[-1]

    with standing.playing(calling("catalog")) as provider:
        plain = anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused", max_retries=0)
        client = manage(plain, context_limit=standing.WINDOW, background=False)
        call = send("Find a way.")
        found = [{"type": "tool_reference", "tool_name": "ship"}]
        send([{"type": "tool_result", "tool_use_id": call.id, "content": found}])
        for turn in range(30):
            send(chatter(turn))
    assert "[Checkpoint" in answers(provider)[-1].text and not provider.refused
    assert all("tool_reference" in str(request.body["messages"]) for request in answers(provider)[1:])


@pytest.mark.parametrize(
    ("settings", "buys_notes"),
    [
        ({"tool_choice": "auto"}, True),
        ({"tool_choice": "required"}, False),
        ({"response_format": {"type": "json_object"}}, False),
    ],
    ids=str,
)
def test_notes_that_would_miss_the_cache_are_bought_later(settings, buys_notes):
    tools = {"source": standing.source, "write_file": standing.write_file}
    declared = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in tools]
    history = [{"role": "user", "content": "File them, and answer in JSON."}]
    with standing.short_task(calling("source", number=0)) as provider:
        plain = openai.OpenAI(base_url=provider.openai_url, api_key="unused", max_retries=0)
        client = for_openai.manage(plain, context_limit=standing.LARGE_WINDOW, background=False)
        request = {"model": "m", "tools": [*declared, for_openai.recall_tool()], **settings}
        for _ in range(19):
            reply = client.chat.completions.create(messages=history, **request).choices[0].message
            (call,) = reply.tool_calls
            result = tools[call.function.name](**json.loads(call.function.arguments))
            history += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]
    assert bool(summaries(provider)) == buys_notes
