"""Under each provider's rules, no edit makes a request invalid."""

from dataclasses import replace
from random import Random
from uuid import uuid4

import pytest

from ctxmw.testing import FAMILIES, FakeProvider, Reply
from tests.conformance.families import apis_of, fitted, modes_of
from tests.conformance.world import NOTES, ask_until, grow, kinds, last
from tests.hosts import HOSTS

LIMIT = 60_000
CASES = [
    (family, host, api, Random(f"{family} {host.name}").choice(modes_of(host, family)))
    for family in FAMILIES
    for host in HOSTS
    for api in apis_of(host, family)
]


def searching(model):
    """On Responses the model also uses a built-in tool, whose item is tied to its reasoning."""

    def play(request):
        reply = model(request)
        if request.api != "responses" or not isinstance(reply, Reply) or not reply.calls:
            return reply
        search = {"type": "web_search_call", "id": f"ws_{uuid4().hex}", "status": "completed"}
        return replace(reply, blocks=[search | {"action": {"type": "search", "query": "ferries"}}])

    return play


@pytest.mark.parametrize(("family", "host", "api", "mode"), CASES, ids=lambda value: getattr(value, "name", value))
def test_a_long_conversation_with_reasoning_is_never_refused(family, host, api, mode, model, events):
    model.thinking, model.page_tokens = "The next page may tell.", 10_000
    options = {"context_limit": LIMIT, "on_event": events.append, "background": False}
    with FakeProvider.like(family, searching(model), window=LIMIT + 20_000) as provider:
        bot = fitted(host, family)(
            provider, api, mode, tools=model.tools, model=FAMILIES[family].model, options=options
        )
        assert bot.ask("Please read old x4") == "Done."
        ask_until(bot, lambda: NOTES in last(provider).text)
        assert bot.ask("Now read new x8 by 2") == "Done."  # more than fits, so it is edited in mid-turn
        grow(bot, lambda: "[Checkpoint" in last(provider).text, tokens=12_000)
        assert bot.ask("Lastly read more x2") == "Done."

    assert [request.refusal for request in provider.refused] == []
    assert {"notes", "prune", "checkpoint"} <= set(kinds(events))
    assert len(model.ran) == len(set(model.ran)) == 14
    assert not any(request.truncated_tokens for request in provider.requests)


@pytest.mark.matrix(api=["responses"])
def test_a_call_whose_reasoning_is_left_out_loses_the_id_that_demands_it(make_bot, provider, model):
    provider.require_reasoning, model.thinking = True, "The next page may tell."
    assert make_bot(model="claude-opus-5-5").ask("read doc x16") == "Done."
    assert not provider.refused
    assert sum(item.get("type") == "reasoning" for item in last(provider).body["input"]) < 16
