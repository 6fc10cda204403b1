"""The summary call: what it is sent, what is accepted from it, and what happens when it fails."""

import re

import pytest

from ctxmw.testing import Failure, Message, Reply
from tests.conformance.world import (
    WINDOW,
    answered,
    calling,
    chat,
    grow,
    kinds,
    last,
    prose,
    said_by,
    summaries,
    work,
)
from tests.hosts.bot import APIS

UNUSABLE = {
    "throttled": Failure(429, "Slow down, EXCUSE.", code="rate_limit_exceeded"),
    "failed": Failure(500, "EXCUSE"),
    "empty": " \n",
    "cut off": Reply("Half an EXCUSE", stop="length"),
    "refused": Reply("EXCUSE me, I can't help with that.", stop="refusal"),
    "tool call": calling("read", name="EXCUSE"),
}


@pytest.mark.parametrize("reply", UNUSABLE)
def test_a_failure_is_never_the_summary(compacted, provider, model, events, reply):
    model.summary = UNUSABLE[reply]
    bot = compacted()
    assert "EXCUSE" not in last(provider).text
    assert "No summary of these messages" in last(provider).text
    assert "compaction_failed" in kinds(events) and "checkpoint" not in kinds(events)
    assert len(summaries(provider)) <= 2
    assert not model.ran
    assert bot.history()[:-2] == chat(28)


def test_a_failed_summary_hides_nothing_while_the_history_still_fits(make_bot, provider, model):
    bot, model.summary = make_bot(background=False), Failure(500)
    bot.add(chat(12))
    grow(bot, lambda: summaries(provider))
    assert all(message.text in last(provider).text for message in chat(12))


def test_attempts_back_off_and_a_real_summary_follows_when_the_model_is_back(compacted, provider, model, events):
    model.summary = Failure(500)
    bot = compacted()
    for turn in range(12):
        bot.ask(f"Line {turn}.")
    assert kinds(events).count("compaction_start") <= 3
    model.summary = model.numbered_summary
    grow(bot, lambda: "These are notes" in last(provider).text, tokens=10)
    assert "No summary" not in last(provider).text
    assert any("On topic-0:" in request.text and isinstance(request.reply, Reply) for request in summaries(provider))


def test_a_tool_call_in_place_of_a_summary_is_asked_again_without_tools(make_bot, provider, model):
    model.summary = lambda request: calling("read", name="x") if request.tools else "## Goal\nPlain notes."
    bot = make_bot(background=False)
    bot.add(chat(12))
    grow(bot, lambda: summaries(provider))
    assert "Plain notes." in last(provider).text
    assert not model.ran


@pytest.mark.matrix(api=APIS)
def test_summary_calls_declare_the_tools_and_add_no_parameter(compacted, provider):
    provider.require_tools, provider.refuse_parameters = True, ["temperature", "top_p"]
    compacted(*work(4), prune=False).ask("read doc x12")
    own = {name for request in answered(provider) for name in request.body}
    assert not provider.refused
    assert {bool(request.tools) for request in summaries(provider)} == {True, False}
    assert all(set(request.body) <= own | {"stream"} for request in summaries(provider))


@pytest.mark.matrix(mode=["stream", "astream"])
@pytest.mark.parametrize("background", [True, False])
def test_no_summary_reaches_the_callers_stream(make_bot, provider, background):
    assert make_bot(prune=False, background=background).ask("read doc x16") == "Done."
    assert summaries(provider)


def test_the_second_summary_sees_the_first_and_replaces_it(make_bot, provider):
    bot = make_bot(prune=False, background=False)
    bot.ask("read doc x17")
    second = summaries(provider)[1]
    assert "notes number 1." in second.text
    assert all(any(f"middle of doc{n}\n" in r.text for r in [*summaries(provider), last(provider)]) for n in range(17))
    assert re.findall(r"notes number (\d+)", last(provider).text) == [str(len(summaries(provider)))]


def test_paths_and_ids_that_a_summary_invents_are_marked(compacted, provider, model):
    model.summary = "## Goal\nWe changed src/real.py and src/invented.py."
    compacted(Message("user", "Fix it."), Message("assistant", "I changed src/real.py."))
    notes = said_by("assistant", last(provider))
    assert re.search(r"src/invented\.py\W{1,3}unverified", notes)
    assert not re.search(r"src/real\.py\W{1,3}unverified", notes)


def test_a_summary_that_would_wipe_a_good_one_is_refused(compacted, provider, model):
    model.summary = f"GOOD NOTES\n{prose(1, 300)}"
    bot = compacted()
    model.summary = "Okay."
    bot.add(chat(28, topic="later"))
    bot.ask("Go on.")
    assert "GOOD NOTES" in last(provider).text


def test_a_rambling_summary_is_held_to_its_budget(compacted, provider, model):
    model.summary = prose(1, 1_500)
    compacted(max_tokens=2_000)
    assert not provider.refused
    assert prose(1, 1_500)[:200] in last(provider).text
    assert last(provider).tokens < WINDOW * 0.6


def test_a_small_output_allowance_does_not_cut_every_summary_off(compacted, provider, model):
    model.summary = f"NOTES\n{prose(1, 200)}"
    compacted(max_tokens=50)
    assert "NOTES" in last(provider).text
    assert last(provider).max_output == 50


@pytest.mark.matrix(api=["chat"], mode=["sync"], where=lambda host: host.name == "langchain")
def test_the_checkpoint_stays_within_its_budget_after_a_hundred_compactions(make_bot, provider, model):
    provider.window = 2_000
    model.summary = lambda request: f"Notes {len(provider.requests)}.\n{prose(len(provider.requests), 200)}"
    bot = make_bot(conversation_id=None, background=False)
    for round in range(100):
        rule = f"Never use the word number{round}."
        bot.add([*work(1, 100, request=rule), *chat(2, 400, f"t{round}")])
        bot.ask("Go on.")
    sizes = [request.tokens for request in answered(provider)]
    assert len(summaries(provider)) >= 99
    assert not provider.refused
    assert max(sizes[80:]) <= max(sizes[20:40]) * 1.1
    assert "Never use the word number0." in said_by("user", last(provider))
    assert rule in said_by("user", last(provider))


def test_another_model_writes_the_summaries_within_its_own_window(compacted, provider):
    provider.window = {"test-model": WINDOW, "small": 2_000}
    compacted(summary_model="small").ask("And again.")
    assert {request.model for request in summaries(provider)} == {"small"}
    assert {request.model for request in answered(provider)} == {"test-model"}
    assert not provider.refused
    assert "These are notes" in last(provider).text


def test_instructions_and_the_hooks_text_reach_the_summary_call_alone(compacted, provider):
    seen = []
    compacted(summary_instructions="Keep all prices.", before_compaction=lambda e: seen.append(e.kind) or "And dates.")
    assert seen == ["compaction_start"]
    assert all("Keep all prices.\nAnd dates." in request.messages[-1].text for request in summaries(provider))
    assert "Keep all prices." not in last(provider).text


@pytest.mark.parametrize("hook", ["before_compaction", "on_event", "is_injected"])
def test_a_hook_that_raises_is_reported_and_the_run_goes_on(compacted, provider, caplog, hook):
    compacted(**{hook: lambda _: 1 / 0})
    assert "These are notes" in last(provider).text
    assert "ZeroDivisionError" in caplog.text
