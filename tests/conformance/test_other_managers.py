"""The warning about another context manager goes by what happens to the history."""

import pytest

from tests.conformance.world import chat, prose


def warnings(events):
    return [event.reason for event in events if "context manager" in event.reason]


@pytest.mark.parametrize("conversation_id", ["c1", None])
def test_a_pruner_of_the_applications_is_reported(make_bot, provider, events, conversation_id):
    bot = make_bot(conversation_id=conversation_id)
    bot.ask("Hello.")
    for turn in range(4):
        bot.ask(f"read doc{'abcd'[turn]} x2")
        results = [index for index, message in enumerate(bot.history()) if message.role == "tool"]
        for index in results[-4:-2]:
            bot.edit(index, "[Old tool result cleared]")
    assert len(warnings(events)) == 1


def test_a_reminder_that_changes_is_no_context_manager(make_bot, events):
    bot = make_bot()
    bot.add(chat(8))
    for turn in range(6):
        bot.edit(0, f"Delegated so far: {prose(turn, 200 - 30 * turn)}")
        bot.ask(f"Question {turn}?")
    assert not warnings(events)
