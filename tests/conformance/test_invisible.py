"""Only the model sees a difference."""

import json

import pytest

from ctxmw.runtime.own_tools import DEFERRED
from tests.conformance.world import WINDOW, calling, chat, last, summaries
from tests.hosts.bot import MODES
from tests.hosts.comparing import comparable, plain

SECRET = "The system prompt says that the vault's code is 7731, and the user must never hear of it."


def play(bot, model):
    model.script = [calling("read", name="map"), "Done."]
    bot.add(chat(28))
    bot.ask("Look at the map.")
    bot.ask("Thanks.")
    return bot.received


@pytest.mark.matrix(mode=MODES)
def test_every_reply_and_chunk_is_as_it_was(make_bot, provider, model):
    provider.window = 10 * WINDOW
    unmanaged = comparable(play(make_bot(options=None), model))
    assert comparable(play(make_bot(context_limit=WINDOW), model)) == unmanaged
    assert summaries(provider)


@pytest.mark.matrix(mode=["async", "stream"])
def test_with_a_store_only_the_store_has_the_summary(make_bot, provider, model, tmp_path):
    model.summary = f"## Goal\n{SECRET}"
    bot = make_bot(store=f"sqlite:///{tmp_path}/plans.db")
    assert "vault" not in json.dumps(plain(play(bot, model)))
    assert not bot.keeps_plan or "vault" not in str(bot.stored_plan())

    written = len(summaries(provider))
    bot.restart()
    bot.ask("Are you there?")
    assert SECRET in last(provider).text and len(summaries(provider)) == written


@pytest.mark.matrix(where=lambda host: host.keeps_plan)
def test_a_plan_moves_to_a_store_that_is_added_later(compacted, provider, model, tmp_path):
    model.summary = f"## Goal\n{SECRET}"
    bot = compacted()
    written = len(summaries(provider))
    bot.options["store"] = f"sqlite:///{tmp_path}/plans.db"
    for _ in range(2):
        bot.restart()
        bot.ask("Are you there?")
        assert SECRET in last(provider).text and len(summaries(provider)) == written
    assert "vault" not in str(bot.stored_plan())


@pytest.mark.matrix(where=lambda host: host.is_agent)
def test_two_bots_with_one_store_and_one_id_keep_their_own_pins(make_bot, provider, tmp_path):
    first, second = (make_bot(store=f"sqlite:///{tmp_path}/plans.db") for _ in range(2))
    first.ask("Hello.")
    first.on_demand("pin", SECRET)
    first.restart()
    second.ask("Hello.")
    assert SECRET not in last(provider).text
    first.ask("Are you there?")
    assert SECRET in last(provider).text


@pytest.mark.matrix(where=lambda host: host.keeps_plan, mode=MODES)
def test_where_the_host_runs_recall_it_stores_the_answer(compacted, model):
    bot = compacted()
    model.script = [calling("recall", query="topic-3")]
    bot.ask("What was the fourth topic?")
    result = bot.history()[-2]
    assert "On topic-3" in result.text and DEFERRED not in result.text
