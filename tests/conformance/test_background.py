"""Summaries are written while the agent goes on."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from ctxmw.runtime import background
from ctxmw.testing import Failure
from tests.conformance.world import chat, grow, kinds, last, prose, summaries
from tests.hosts.bot import MODES
from tests.hosts.process import finish_background_work

LEAVING_EARLY = """
import sys, types
from ctxmw.runtime import background
from tests.conformance.world import chat
from tests.hosts.langchain_agent import LangChainBot
bot = LangChainBot(types.SimpleNamespace(openai_url=sys.argv[1]), options={"context_limit": 4000})
bot.add(chat(12))
while not background.pending():
    bot.ask("And another thing. " * 40, wait=False)
"""


@pytest.fixture
def waiting(make_bot, model):
    """Makes a bot whose summary has been started and is not coming back until `model.gate` is set."""

    def make(**keywords):
        bot = make_bot(**keywords)
        bot.add(chat(12))
        model.gate.clear()
        for turn in range(20):
            bot.ask(prose(turn, 150), wait=False)
            if background.pending():
                return bot
        raise AssertionError("no summary was started")

    return make


def arrive(model):
    model.gate.set()
    finish_background_work()


@pytest.mark.matrix(mode=MODES)
def test_the_agent_goes_on_and_adopts_the_summary_when_it_is_ready(waiting, provider, model):
    bot = waiting()
    assert bot.ask("Meanwhile?", wait=False) == "Done."
    assert "[Checkpoint" not in last(provider).text
    arrive(model)
    bot.ask("And now?")
    assert "These are notes number 1." in last(provider).text
    assert "Meanwhile?" in last(provider).text
    assert len(summaries(provider)) == 1


def test_a_run_that_outpaces_its_summary_still_fits_and_does_not_wait(waiting, provider, model):
    bot = waiting()
    for turn in range(6):
        bot.ask(prose(turn, 500), wait=False)
    assert len(summaries(provider)) == 1
    arrive(model)
    grow(bot, lambda: "These are notes" in last(provider).text and "No summary" not in last(provider).text, tokens=10)
    assert not provider.refused


@pytest.mark.parametrize("conversation_id", ["c1", None])
def test_a_summary_is_paid_for_once_though_the_bot_is_rebuilt_and_a_call_fails(
    waiting, provider, model, conversation_id
):
    bot = waiting(conversation_id=conversation_id)
    bot.build()
    bot.ask("Meanwhile?", wait=False)
    arrive(model)
    provider.fail_next(Failure(500))
    with pytest.raises(Exception, match="had an error"):
        bot.ask("Is it done?")
    bot.build()
    bot.ask("Is it done now?")
    assert "These are notes number 1." in last(provider).text
    assert len(summaries(provider)) == 1


@pytest.mark.parametrize("conversation_id", ["c1", None])
def test_an_inline_summary_outlives_the_failure_of_its_call(make_bot, provider, model, events, conversation_id):
    bot, model.script = make_bot(conversation_id=conversation_id), [Failure(500)]
    bot.add(chat(28))
    with pytest.raises(Exception, match="had an error"):
        bot.ask("Hello again.")
    bot.ask("Anyone there?")
    assert kinds(events).count("compaction_start") == 1
    assert "These are notes" in last(provider).text


def test_a_summary_of_messages_that_changed_meanwhile_is_not_used(waiting, provider, model):
    bot = waiting()
    bot.edit(0, "Something else entirely.")
    arrive(model)
    bot.ask("And now?")
    assert "notes number 1." not in last(provider).text


def test_a_summary_that_fails_in_the_background_is_reported(waiting, provider, model, events):
    bot, model.summary = waiting(), Failure(500)
    arrive(model)
    assert bot.ask("And now?") == "Done."
    assert "compaction_failed" in kinds(events)
    assert kinds(events).count("compaction_start") == 1


@pytest.mark.matrix(mode=["async"], api=["chat"])
def test_a_bot_whose_loop_ends_with_each_turn_still_gets_its_summary(make_bot, provider):
    bot = make_bot()
    bot.add(chat(14))
    for turn in range(8):
        bot.build()
        asyncio.run(bot.aturn(prose(turn, 150), ()))
    assert "These are notes" in last(provider).text
    assert len(summaries(provider)) <= 2


def test_the_number_of_summaries_at_once_is_bounded(waiting, make_bot, provider, model, monkeypatch):
    monkeypatch.setattr(background, "MOST_AT_ONCE", 1)
    waiting()
    other = make_bot(conversation_id="c2")
    other.add(chat(17, topic="other"))
    other.ask("Hello.", wait=False)
    assert background.pending() == 1
    arrive(model)
    other.ask("Hello.")
    assert len(summaries(provider)) == 2


def test_the_interpreter_does_not_wait_for_a_summary(provider, model):
    model.gate.clear()
    root = Path(__file__).parents[2]
    ended = subprocess.run([sys.executable, "-c", LEAVING_EARLY, provider.openai_url], cwd=root, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert not any(request.reply for request in summaries(provider))
