"""A checkpoint leaves the model what it needs to make sense of the request, and says what it can't show."""

import pytest

from ctxmw import ContextOverflowError
from ctxmw.engine.message import Media
from tests.engine.agent import Agent, busy, page


def has_checkpoint(agent):
    return "[Checkpoint" in agent.text


def test_a_document_and_the_question_about_it_are_not_parted():
    agent = Agent(32_000)
    with agent.earlier():
        agent.chat(20, 900)
        agent.say(page("contract", 14_000))
    agent.say("What does its middle clause say?")
    assert has_checkpoint(agent) and agent.shows("contract")


def test_the_answer_that_a_request_is_about_is_not_compacted():
    agent = Agent(8_000, background=False)
    for draft in range(12):
        agent.answer(page(f"draft{draft}", 1_700))
        agent.say("Now rewrite that.")
        assert agent.shows(f"draft{draft}")
    assert has_checkpoint(agent)


def test_a_short_request_keeps_the_question_that_it_answered():
    agent = Agent(8_000, prune=False)
    agent.say("Clean up the logs.")
    agent.answer("Shall I (1) archive them or (2) delete them?")
    agent.say("1")
    agent.work_until(lambda: has_checkpoint(agent), 500)
    assert "(1) archive them" in agent.text


def test_the_users_document_is_not_compacted_away_to_save_money():
    agent, document = Agent(), (Media("document", 6_000, 10**5),)
    agent.say("Here is the specification.", media=document)
    agent.answer("Shall I start?")
    agent.say("Yes.")
    agent.write("first")
    agent.work_until(lambda: has_checkpoint(agent), most=400)
    assert [message.media for message in agent.sent if message.media] == [document]


def test_an_attachment_that_there_is_no_room_for_is_named():
    agent = Agent(8_000)
    agent.say("", media=(Media("document", 4_000, 10**5),))
    agent.answer()
    agent.chat(8, 600)
    assert not any(message.media for message in agent.sent)
    assert "no longer shown: document at ref=0" in agent.text


def test_a_call_without_recall_is_shown_what_was_hidden_to_save_money_and_the_next_is_not():
    agent = busy()
    agent.work(6, 3_000)
    agent.come_back()
    assert not agent.shows("first")
    agent.recall_tool = ""
    agent.work(1, 10)
    assert agent.shows("first")
    agent.recall_tool = "recall"
    agent.work(1, 10)
    assert not agent.shows("first")


def test_a_file_carried_across_a_checkpoint_is_marked_if_its_later_edit_is_not():
    agent = Agent(8_000, protected_tools=["open"])
    agent.say("Raise the timeout.")
    agent.read("settings", 200)
    agent.use("edit", "Saved.", path="src/settings.py", old="30", new="60")
    agent.answer()
    agent.chat(14, 600)
    assert agent.shows("settings") and "may be out of date: settings.py" in agent.text


def test_a_call_that_the_user_refused_is_not_recorded_as_a_failure():
    agent = Agent(8_000)
    agent.say("Report the status.")
    agent.use("send_email", "User rejected the tool call for `send_email`.", failed=True, to="ceo")
    agent.answer()
    agent.chat(14, 600)
    assert "send_email(ceo) refused by the user" in agent.text


def test_a_request_that_was_cut_makes_room_for_the_work_on_it():
    agent = Agent(32_000)
    agent.say(page("report", 40_000))
    agent.work(20, 1_500)
    assert not agent.summaries and "start of report" in agent.text


def test_a_limit_that_is_only_due_to_be_tested_again_unfolds_nothing():
    agent = Agent(None)
    agent.window = 4_000
    agent.chat(14, 500)
    tried, written = len(agent.tried), len(agent.summaries)
    agent.wait(2 * 24 * 3_600)
    agent.say("Hello again.")
    assert (len(agent.tried), len(agent.summaries)) == (tried + 1, written)


def test_the_error_names_pins_that_leave_no_room():
    agent = Agent(4_000, pinned=[page("policy", 5_000)])
    agent.window = 4_000
    with pytest.raises(ContextOverflowError, match="Pinned text takes"):
        agent.say("Hello.")
