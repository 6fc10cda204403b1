"""What an application can do to a conversation on demand."""

import pytest

from ctxmw import SummaryError
from ctxmw.testing import Failure
from tests.conformance.world import answered, calling, chat, grow, last, summaries, work
from tests.hosts.bot import APIS


def with_handle(**matrix):
    return pytest.mark.matrix(where=lambda host: host.has_handle, **matrix)


pytestmark = with_handle()


@pytest.fixture
def bot(make_bot):
    bot = make_bot()
    bot.add(chat(10))
    bot.ask("Hello again.")
    return bot


def restart(bot):
    if bot.is_agent:
        bot.restart()


@with_handle(mode=["sync", "async"])
def test_compact_folds_now_and_lasts(bot, provider):
    stored = bot.history()
    assert bot.on_demand("compact", "Keep the dates.")
    assert bot.history() == stored
    restart(bot)
    bot.ask("Go on.")
    (summary,) = summaries(provider)
    assert "Keep the dates." in summary.messages[-1].text
    assert "These are notes" in last(provider).text and "On topic-0:" not in last(provider).text


@with_handle(api=APIS)
def test_compact_reads_from_the_cache(bot, provider):
    bot.ask("Once more.")
    bot.on_demand("compact")
    assert summaries(provider)[0].cached_tokens == last(provider).tokens


def test_compact_with_nothing_new_to_fold_makes_no_call(bot, provider):
    assert bot.on_demand("compact")
    assert not bot.on_demand("compact")
    assert len(summaries(provider)) == 1


def test_compact_that_fails_says_so_and_changes_nothing(bot, provider, model):
    model.summary = Failure(500)
    with pytest.raises(SummaryError, match="No summary was written"):
        bot.on_demand("compact")
    bot.ask("Go on.")
    assert last(provider).extends(answered(provider)[-2])


def test_a_summary_no_smaller_than_what_it_replaces_is_refused(make_bot, model):
    bot, model.summary = make_bot(), "A long account of very little. " * 40
    bot.add(chat(3, tokens=10))
    bot.ask("Hello.")
    with pytest.raises(SummaryError, match="no smaller"):
        bot.on_demand("compact")


@with_handle(mode=["sync", "async"])
def test_compact_and_pin_during_a_run_take_effect_on_its_next_call(make_bot, provider, model):
    def tidy() -> str:
        """Tidy up."""
        bot.conversation().pin("Prices are in euros.")
        return str(bot.conversation().compact())

    bot = make_bot(tools=[tidy])
    if bot.is_async and not bot.is_agent:
        pytest.skip("this bot calls its tools on the event loop, where they can't block")
    bot.add(chat(10))
    bot.ask("Hello again.")
    model.script = [calling("tidy")]
    bot.ask("Tidy up.")
    assert last(provider).messages[-1].text == "True"
    assert "These are notes" in last(provider).text and "Prices are in euros." in last(provider).text
    restart(bot)
    bot.ask("Thanks.")
    assert last(provider).extends(answered(provider)[-2])
    assert len(summaries(provider)) == 1


def test_a_digest_reads_only_what_is_new_and_hides_nothing(bot, provider):
    digest = bot.on_demand("digest")
    assert (digest.goal, digest.findings, digest.next_step) == (
        "Help the user.",
        ("These are notes number 1.",),
        "Go on.",
    )
    restart(bot)
    assert bot.on_demand("digest") == digest
    bot.ask("One more thing.")
    assert "On topic-0:" in last(provider).text
    bot.on_demand("digest")
    _, second = summaries(provider)
    assert "One more thing." in second.text and "notes number 1." in second.text and "topic-0" not in second.text


def test_a_pin_outlives_restarts_and_compactions_until_it_is_removed(bot, provider):
    bot.on_demand("pin", "Prices are in euros.")
    restart(bot)
    bot.add(chat(28, topic="later"))
    bot.ask("Go on.")
    assert "[Checkpoint" in last(provider).text and "Prices are in euros." in last(provider).text
    bot.on_demand("unpin", "Prices are in euros.")
    restart(bot)
    bot.ask("Go on.")
    assert "euros" not in last(provider).text


def test_using_the_handle_does_not_lose_a_background_summary(bot, provider):
    grow(bot, lambda: summaries(provider))
    bot.on_demand("status")
    with pytest.raises(ValueError, match="can't be pinned"):
        bot.on_demand("pin", "")
    bot.ask("Go on.")
    assert "These are notes number 1." in last(provider).text


def test_looking_makes_no_call_and_tells_what_the_model_can_see(make_bot, provider):
    bot = make_bot()
    bot.add(work(14))
    bot.ask("Hello again.")
    sent = len(provider.requests)
    assert not bot.on_demand("is_visible", "call_old0")
    assert bot.on_demand("is_visible", "call_old13")
    assert "middle of old13" in str(bot.on_demand("view")) and "middle of old0" not in str(bot.on_demand("view"))
    assert len(provider.requests) == sent
