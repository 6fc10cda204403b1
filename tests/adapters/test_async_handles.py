"""The methods of a `Conversation` that begin with an a, on each host's async model or client."""

import pytest

from ctxmw.memory import Memory
from ctxmw.testing import Message
from tests.conformance.world import WINDOW, chat, last, summaries, work
from tests.hosts import HOSTS
from tests.hosts.process import on_the_loop
from tests.hosts.sdk_loop import SdkBot
from tests.memory import bots as memory_bots


@pytest.fixture(params=HOSTS, ids=lambda host: host.name)
def make_bot(request, provider, model):
    def make(**options):
        host, options = request.param, {"context_limit": WINDOW, "background": False, **options}
        return host(provider, host.apis[0], "async", tools=model.tools, options=options)

    return make


def on_demand(bot, method, *arguments):
    handle = bot.adapter.conversation(bot.client, **bot.request()) if isinstance(bot, SdkBot) else bot.conversation()
    return on_the_loop(getattr(handle, method)(*arguments))


def test_status_and_visibility_follow_the_last_request(make_bot, provider):
    bot = make_bot()
    bot.add(work(20))
    bot.ask("read doc x1")

    status = on_demand(bot, "astatus")

    assert (status.calls, status.limit) == (2, WINDOW) and 0 <= status.used - last(provider).tokens < 200
    assert on_demand(bot, "ais_visible", bot.history()[-2].call_id) and not on_demand(bot, "ais_visible", "call_old0")


def test_a_digest_is_written_once(make_bot, provider):
    bot = make_bot()
    bot.add(chat(5))
    bot.ask("Hello.")

    first, second = (on_demand(bot, "adigest") for _ in range(2))

    assert first == second and "These are notes number 1." in str(first) and len(summaries(provider)) == 1


def test_a_pin_lasts_until_it_is_taken_off(make_bot, provider):
    bot = make_bot()
    bot.ask("Hello.")

    for method, is_shown in (("apin", True), ("aunpin", False)):
        on_demand(bot, method, "Ada likes tea.")
        bot.ask("Go on.")
        assert ("Ada likes tea." in last(provider).text) == is_shown


def test_the_end_saves_what_is_worth_keeping_once(make_bot, provider, tmp_path):
    provider.model = memory_bots.model
    bot = make_bot(memory=Memory(f"sqlite:///{tmp_path}/memory.db", single_user=True))
    bot.add([Message("user", "I prefer trains."), Message("assistant", "Noted.")])
    bot.ask("Goodbye.")

    assert [on_demand(bot, "aend") for _ in range(2)] == [1, 0]
