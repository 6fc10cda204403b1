"""Histories get edited, rewound and trimmed, and plans get damaged. Nothing stale is ever sent."""

import copy
import json
import sqlite3
from contextlib import closing

import pytest

from ctxmw.testing import Message
from tests.conformance.world import answered, chat, kinds, last, prose, summaries, work

SECRET = [Message("user", "Look at this."), Message("assistant", "The code is PELICAN.")]
keeps_plan = pytest.mark.matrix(where=lambda host: host.keeps_plan)


@pytest.fixture(autouse=True)
def faithful_summaries(model):
    model.summary = lambda request: f"## Goal\nNotes{' on PELICAN' if 'PELICAN' in request.text else ''}. Go on."


@pytest.mark.parametrize("conversation_id", ["c1", None])
@pytest.mark.parametrize("change", ["edit", "delete"])
def test_removed_text_does_not_live_on_in_a_summary(compacted, provider, change, conversation_id):
    bot = compacted(*chat(2), Message("user", "The code is PELICAN."), SECRET[0], conversation_id=conversation_id)
    assert "Notes on PELICAN" in last(provider).text
    sent = len(provider.requests)
    bot.edit(4, "The code is withheld.") if change == "edit" else bot.delete(4, 5)
    bot.ask("Go on.")
    assert not any("PELICAN" in request.text for request in provider.requests[sent:])
    assert "Notes. Go on." in last(provider).text
    if bot.keeps_plan and conversation_id:
        assert "PELICAN" not in json.dumps(bot.stored_plan())


def test_an_edited_result_is_sent_as_it_now_is(make_bot, provider):
    bot = make_bot(conversation_id=None)
    bot.add(work(2))
    bot.ask("Hello.")
    bot.edit(2, "Corrected.")
    bot.ask("Again.")
    assert "Corrected." in last(provider).text and "middle of old0" not in last(provider).text


@pytest.mark.parametrize("conversation_id", ["c1", None])
def test_editing_the_last_request_keeps_the_checkpoint(compacted, provider, conversation_id):
    bot = compacted(*SECRET, conversation_id=conversation_id)
    bot.ask("A typo.")
    calls = len(summaries(provider))
    bot.delete(-2)
    bot.ask("No typo.")
    assert "Notes on PELICAN" in last(provider).text and "A typo." not in last(provider).text
    assert len(summaries(provider)) == calls


def test_a_rewind_to_before_the_checkpoint_shows_the_messages_again(compacted, provider):
    bot = compacted(*chat(2), *SECRET)
    bot.delete(4)
    bot.ask("Start over.")
    assert [message.text for message in last(provider).messages[1:-1]] == [message.text for message in chat(2)]


def test_forks_of_a_history_never_see_each_others_turns(compacted, make_bot, provider):
    one, other = compacted(conversation_id=None), make_bot(conversation_id=None)
    other.add(one.history())
    for round in range(2):
        one.add([*SECRET, *chat(20, topic=f"one{round}")])
        one.ask("Go on.")
        assert "Notes on PELICAN" in last(provider).text
        sent = len(provider.requests)
        other.add(chat(20, topic=f"other{round}"))
        other.ask("Go on.")
        assert not any("PELICAN" in request.text for request in provider.requests[sent:])


@pytest.mark.parametrize("conversation_id", ["c1", None])
@pytest.mark.parametrize("turns", [17, 28], ids=["nearly full", "overfull"])
def test_a_sliding_window_never_causes_a_summary_every_turn(make_bot, provider, model, events, conversation_id, turns):
    bot, model.answer = make_bot(conversation_id=conversation_id), prose(1, 150)
    bot.add(chat(turns))
    for turn in range(16):
        bot.ask(f"Question {turn}?")
        bot.delete(0, 2)
    assert not provider.refused
    assert 1 <= kinds(events).count("compaction_start") <= 5
    assert sum("keeps being rewritten" in event.reason for event in events) == 1


@keeps_plan
@pytest.mark.parametrize(
    "damage",
    [
        lambda plan: "not a plan",
        lambda plan: {**plan, "version": 99},
        lambda plan: {**plan, "edits": {**plan["edits"], "fold": {"cut": -5, "space": 1, "verbatim": 1}}},
        lambda plan: {**plan, "lessons": {"test-model": {"scale": 0}}},
    ],
    ids=["garbage", "newer", "out of range", "zero"],
)
def test_a_damaged_or_unknown_plan_is_rebuilt_with_a_warning(compacted, provider, events, damage):
    bot = compacted()
    bot.set_plan(damage(bot.stored_plan()))
    assert bot.ask("Go on.") == bot.ask("And on.") == "Done."
    assert not provider.refused
    assert sum("stored plan" in event.reason for event in events) == 1
    assert bot.history()[:56] == chat(28)


@pytest.mark.matrix(api=["chat"], mode=["sync"], where=lambda host: host.name == "langchain")
def test_no_single_wrong_number_in_a_plan_breaks_a_run(compacted, provider, model):
    def numbers(value, path=()):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list):
                yield from numbers(item, (*path, key))
            elif isinstance(item, int | float):
                yield path, key, item

    model.summary = "Notes.\n## Rules\n> Tell me about topic-1."
    bot = compacted(background=False)
    bot.ask("read doc x10")
    plan, length = bot.stored_plan(), len(bot.history())
    for path, key, number in list(numbers(plan)):
        for wrong in (0, number + 1, 10**15):
            part = damaged = copy.deepcopy(plan)
            for step in path:
                part = part[step]
            part[key] = wrong
            bot.set_plan(damaged)
            assert bot.stored_plan() == damaged
            assert bot.ask("Go on.") == "Done."
            assert answered(provider)[-1].messages[-1].text == "Go on."
            bot.delete(length)


@pytest.mark.matrix(where=lambda host: not host.is_agent)
@pytest.mark.parametrize(("restarts", "asks"), [(False, 1), (False, 2), (True, 1)])
def test_a_side_call_under_the_same_id_costs_nothing(compacted, make_bot, provider, tmp_path, restarts, asks):
    store = f"sqlite:///{tmp_path}/plans.db"
    bot = compacted(store=store)
    for turn in range(3):
        before, calls = last(provider), len(summaries(provider))
        side = make_bot(store=store)
        side.add(chat(turn))  # from the second on, it begins as the conversation does
        for text in ["Write a title.", "That is not JSON."][:asks]:
            side.ask(text)
        assert "Checkpoint" not in last(provider).text
        if restarts:
            bot.restart()
        bot.ask("Go on.")
        assert last(provider).extends(before) and len(summaries(provider)) == calls


@pytest.mark.matrix(where=lambda host: not host.is_agent)
def test_a_chat_that_was_cleared_takes_its_summary_out_of_the_store(compacted, tmp_path):
    bot = compacted(*SECRET, store=f"sqlite:///{tmp_path}/plans.db")

    def stored():
        with closing(sqlite3.connect(tmp_path / "plans.db")) as database:
            return "\n".join(database.iterdump())

    assert "PELICAN" in stored()
    bot.delete(0)
    for text in "Something new.", "Go on.", "And on.":
        bot.restart()
        bot.ask(text)
    assert "PELICAN" not in stored()
