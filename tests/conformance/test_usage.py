"""Usage that covers more than one pass over the prompt."""

import pytest

from ctxmw.testing import Reply
from tests.conformance.world import chat, kinds

SEARCHES = {
    "messages": [
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "ferries"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []},
    ],
    "responses": [
        {
            "type": "web_search_call",
            "id": "ws_1",
            "status": "completed",
            "action": {"type": "search", "query": "ferries"},
        }
    ],
}


@pytest.mark.matrix(api=["messages", "responses"], mode=["sync", "stream"])
def test_a_sum_over_searches_is_billed_but_is_not_the_prompts_size(make_bot, provider, model, events):
    bot = make_bot()
    bot.add(chat(8))
    model.script = [Reply("At dawn.", blocks=SEARCHES[bot.api], searches=5)]
    bot.ask("When does the ferry leave?")
    bot.ask("Thanks.")
    status, size = bot.conversation().status(), provider.requests[0].tokens
    assert not kinds(events) and status.used < 1.2 * size
    assert status.bill > 6 * size


@pytest.mark.matrix(api=["messages"], mode=["sync"])
def test_the_providers_own_compaction_is_on_the_bill(make_bot, model):
    passes = [
        {"type": "compaction", "input_tokens": 50_000, "output_tokens": 1_000},
        {"type": "message", "input_tokens": 200, "output_tokens": 5},
    ]
    model.script = [Reply("Done.", usage={"iterations": passes})]
    bot = make_bot()
    bot.ask("Hello.")
    status = bot.conversation().status()
    assert status.bill > 55_000 and status.used < 1_000


@pytest.mark.matrix(api=["messages"], mode=["stream"])
def test_a_sum_that_nothing_announces_is_not_taken_for_the_prompts_size(make_bot, model, events):
    bot = make_bot()
    bot.add(chat(8))
    bot.ask("Hello.")
    model.script = [lambda request: Reply("At dawn.", usage={"input_tokens": 4 * request.tokens})]
    bot.ask("When does the ferry leave?")
    bot.ask("Thanks.")
    assert not kinds(events)
