"""With CTXMW_LIVE=1 these tests call the real providers. Otherwise they call the fake one, so they cannot rot."""

import os

import pytest

from ctxmw.testing import FakeProvider
from tests.environment import point_clients_at
from tests.live.bots import BOTS, stand_in


@pytest.fixture(autouse=True)
def provider(monkeypatch):
    if os.environ.get("CTXMW_LIVE") == "1":
        yield
        return
    # The default models do not bind their thinking to what came before it.
    with FakeProvider(stand_in, window=128_000, cache_minimum=4_096, bind_thinking=False) as provider:
        point_clients_at(provider, monkeypatch)
        yield


@pytest.fixture
def events():
    return []


@pytest.fixture(params=BOTS)
def make_bot(request, provider, events):
    """Takes ctxmw's options, and the bot's `tools` and `thinks`."""
    api, kind = request.param, BOTS[request.param]
    if not os.environ.get(kind.key):
        pytest.skip(f"{kind.key} is not set")

    def make(tools=(), thinks=False, **options):
        if thinks and not kind.thinking:
            pytest.skip("this API returns no thinking")
        model = os.environ.get(f"CTXMW_LIVE_{api.upper()}_MODEL", kind.cheap_model)
        options = {"background": False, "on_event": events.append, **options}
        bot = kind(None, api, model=model, max_tokens=2_500, tools=tools, options=options)
        bot.thinks = thinks
        return bot

    return make
