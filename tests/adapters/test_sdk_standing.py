"""Standing text that only a provider's own blocks show."""

import anthropic

from ctxmw.integrations.anthropic import manage
from tests.adapters import standing
from tests.adapters.playing import answers, calling, chatter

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
