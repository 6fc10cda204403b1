"""To save money, results go only once the model has written notes on them."""

import pytest
from langchain_core.callbacks import get_usage_metadata_callback

from ctxmw.runtime import background
from ctxmw.testing import Failure, FakeProvider, Reply
from tests.conformance.world import (
    NOTES,
    answered,
    ask_until,
    asked_for_notes,
    calling,
    chat,
    grow,
    kinds,
    last,
    page,
    said_by,
    summaries,
    work,
)
from tests.hosts.bot import APIS, MODES
from tests.hosts.process import finish_background_work

PAGES = [page(f"old{number}", 10_000) for number in range(4)]


@pytest.fixture
def provider(model):
    with FakeProvider(model, window=200_000) as provider:
        yield provider
        model.gate.set()
        finish_background_work()


@pytest.fixture
def spent(make_bot):
    """Makes a bot with enough spent results for there to be money to save."""

    def make(**keywords):
        bot = make_bot(**keywords)
        bot.add([*work(4, 10_000), *chat(3, 10)])
        return bot

    return make


@pytest.fixture
def noted(spent, provider):
    """Makes a bot whose spent results have given way to notes."""

    def make(**keywords):
        bot = spent(**keywords)
        ask_until(bot, lambda: NOTES in last(provider).text)
        return bot

    return make


def is_whole(request):
    return all(text in request.text for text in PAGES)


@pytest.mark.matrix(api=APIS)
def test_notes_are_written_from_the_cached_prompt_and_then_stand_in_the_assistants_role(make_bot, provider, events):
    bot = make_bot()
    bot.ask("Hello.")  # Anthropic is asked to cache only once a request has extended another
    bot.add(work(4, 10_000))
    ask_until(bot, lambda: NOTES in last(provider).text)
    (asked,), (_, *before, after) = asked_for_notes(provider), answered(provider)
    assert is_whole(asked) and asked.cached_tokens > 0.95 * asked.tokens
    assert all(map(is_whole, before)) and "middle of old0" not in after.text
    assert after.text.count(NOTES) == said_by("assistant", after).count(NOTES) == 1
    assert kinds(events) == ["notes", "prune"] and not provider.refused
    assert not any(NOTES in message.text for message in bot.history())


def test_the_next_summary_reads_the_notes(noted, provider):
    grow(noted(background=False, context_limit=70_000), lambda: summaries(provider), tokens=12_000)
    assert NOTES in summaries(provider)[0].text


def test_notes_survive_a_restart(noted, provider, setup, tmp_path):
    bot = noted(background=False, store=None if setup[0].keeps_plan else f"sqlite:///{tmp_path}/plans.db")
    bot.restart()
    bot.ask("Hello.")
    assert last(provider).extends(answered(provider)[-2]) and len(asked_for_notes(provider)) == 1


@pytest.mark.parametrize("are_in_view", [True, False], ids=["in view", "just written"])
def test_no_copy_of_the_notes_outlives_their_messages(spent, provider, are_in_view):
    bot = spent()
    ask_until(bot, lambda: NOTES in last(provider).text if are_in_view else asked_for_notes(provider))
    sent = len(provider.requests)
    bot.delete(1, 3)
    bot.ask("Hello.")
    assert not any(NOTES in request.text for request in provider.requests[sent:])
    assert not bot.keeps_plan or NOTES not in str(bot.stored_plan())


@pytest.mark.parametrize(
    "reply",
    [Failure(500), "I can't help with that.", calling("read", name="more"), Reply("## Notes\nThe", stop="length")],
    ids=["failed", "declined", "a call", "cut off"],
)
def test_without_notes_nothing_is_hidden(spent, provider, model, events, reply):
    bot, model.notes = spent(), reply
    ask_until(bot, lambda: asked_for_notes(provider))
    attempts = len(asked_for_notes(provider))
    bot.ask("And now?")
    bot.ask("And then?")
    assert all(map(is_whole, answered(provider))) and not model.ran
    assert len(asked_for_notes(provider)) == attempts, "it did not back off"
    assert any("no notes were written" in event.reason for event in events)


@pytest.mark.matrix(mode=MODES)
def test_the_agent_does_not_wait_for_slow_notes_and_none_of_them_reaches_the_caller(spent, provider, model):
    bot = spent()
    model.gate.clear()
    ask_until(bot, background.pending, wait=False)
    assert bot.ask("Meanwhile?", wait=False) == "Done."
    assert all(map(is_whole, answered(provider)))
    model.gate.set()
    finish_background_work()
    ask_until(bot, lambda: NOTES in last(provider).text)
    assert len(asked_for_notes(provider)) == 1


@pytest.mark.matrix(mode=["stream", "astream"])
def test_notes_that_are_written_within_a_streamed_call_stay_out_of_its_stream(spent, provider):
    assert spent(background=False).ask("Hello.") == "Done."
    assert NOTES in last(provider).text


@pytest.mark.matrix(where=lambda host: host.is_agent)
@pytest.mark.parametrize("in_background", [True, False])
def test_the_hosts_usage_counts_the_notes_once(noted, provider, in_background):
    with get_usage_metadata_callback() as usage:
        bot = noted(background=in_background)
    if bot.name == "agno":
        runs = bot.db.get_session(bot.conversation_id, "agent").runs
        counted = sum(run.metrics.output_tokens for run in runs if run.metrics)
    else:
        counted = usage.usage_metadata[bot.model]["output_tokens"]
    written = sum(provider.count(request.reply.text) for request in provider.requests)
    assert counted == written


@pytest.mark.matrix(api=APIS)
@pytest.mark.parametrize("speaks", [True, False], ids=["before an answer", "before a call"])
def test_requests_with_notes_are_valid_with_thinking(make_bot, setup, provider, model, speaks):
    def deploy(stage: str) -> str:
        """Deploy."""
        return "Deployed."

    provider.require_reasoning = True
    # Agno goes by the model's name, and takes a call to be bound to its reasoning only where responses are stored.
    on_agno = {"model": "gpt-5", "chained": True} if (setup[0].name, setup[1]) == ("agno", "responses") else {}
    provider.bind_thinking = not on_agno  # gpt-5 keeps its reasoning after an edit
    bot = make_bot(tools=[*model.tools, deploy], **on_agno)
    model.thinking, model.page_tokens = "A thought.", 10_000
    steps = [("read", {"name": f"old{number}"}) for number in range(4)] + [("deploy", {"stage": "live"})] * (not speaks)
    model.script = [Reply(calls=calling(tool, **given).calls, thinking="A thought.") for tool, given in steps]
    bot.ask("Go through the archive.")
    ask_until(bot, lambda: NOTES in last(provider).text)
    bot.ask("Think again.")
    assert NOTES in said_by("assistant", last(provider)) and last(provider).extends(answered(provider)[-2])
    assert not provider.refused and not any(request.dropped_thinking for request in provider.requests)
