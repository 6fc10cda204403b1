"""Events say who spent what."""

import pytest

from ctxmw import Prices
from tests.conformance.world import chat, is_summary, summaries

PRICES = Prices(cache_read=1, cache_write=1, output=4, usd_per_million=2)


@pytest.mark.parametrize("usage_events", [False, True])
def test_each_model_call_is_in_one_event_at_most(make_bot, provider, events, usage_events):
    bot = make_bot(prices=PRICES, usage_events=usage_events)
    bot.add(chat(28))
    bot.ask("read doc x6")
    bot.ask("Thank you.")
    calls = provider.accepted if usage_events else list(filter(is_summary, provider.accepted))
    sent, written = (sum(getattr(event, name) for event in events) for name in ("input_tokens", "output_tokens"))
    assert summaries(provider) and written and sent == sum(request.tokens for request in calls)
    assert sum(event.usd for event in events) == pytest.approx((sent + 4 * written) * 2 / 1e6)
    assert {(event.conversation, event.model) for event in events} == {("c1", bot.model)}


def test_an_unknown_price_is_not_reported_as_free(compacted, events):
    compacted(prices=Prices())
    assert next(event for event in events if event.kind == "compaction_end").usd is None
