"""Nothing is hidden to save money before the model has written notes on it."""

import pytest
from msgspec.structs import replace

from ctxmw.engine.effects import Reply
from ctxmw.runtime.host import Target
from tests.engine.agent import Agent, busy, page

SAID = "Batch 1 held nothing new."


def test_notes_are_written_from_the_cached_prompt_and_stand_where_they_were_written():
    agent = busy()
    agent.work_until(lambda: agent.notes)
    assert agent.shows("first") and agent.notes[0].messages[: len(agent.sent)] == agent.sent
    asked = agent.notes[0].messages[-1].text
    assert asked.startswith("[Context checkpoint]") and "at most 200 words" in asked and "show first" in asked
    agent.work(1)
    (position,) = [n for n, message in enumerate(agent.sent) if SAID in message.text]
    assert agent.sent[position].role == "assistant" and position == len(agent.notes[0].messages) - 2
    assert not agent.shows("first")


def test_the_next_summary_reads_the_notes():
    agent = busy()
    agent.work_until(lambda: SAID in agent.text)
    agent.work_until(lambda: agent.summaries, tokens=150, most=400)
    assert any(SAID in message.text for message in agent.summaries[0].messages)


@pytest.mark.parametrize(
    "reply",
    [ValueError("The server had an error."), Reply(text="I can't help with that."), Reply(calls=[{}]), Reply()],
    ids=["error", "declined", "call", "empty"],
)
def test_without_usable_notes_nothing_is_hidden_and_they_are_asked_for_ever_less_often(reply):
    agent = busy(compact=False)
    agent.notes_script = [reply] * 100
    agent.work(60, 300)
    assert agent.sent == agent.messages
    assert 4 <= len(agent.notes) <= 10
    assert "no notes were written" in agent.events[-1].reason


def test_a_model_that_calls_a_tool_instead_is_asked_again_with_a_copy_of_the_results():
    agent = busy()
    agent.notes_script = [Reply(calls=[{}])]
    agent.work_until(lambda: not agent.shows("first"))
    assert [request.bare for request in agent.notes] == [False, True]
    assert "middle of first" in agent.notes[1].messages[0].text


def test_a_summary_model_writes_the_notes_too():
    agent = busy()
    agent.summary_target = Target("small-model")
    agent.work_until(lambda: not agent.shows("first"))
    assert all(request.bare for request in agent.notes)


def test_a_full_window_does_not_wait_for_notes():
    agent = Agent(20_000, compact=False)
    agent.notes_script = [ValueError("The server had an error.")] * 100
    agent.say("Look at the logs.")
    agent.work(40)
    assert agent.size < 20_000 and not agent.shows("log1")


def test_evidence_gets_notes_before_a_full_window_takes_it():
    agent = Agent(100_000)
    agent.say("Compare the offers.")
    agent.shell("offer", 4_000)
    agent.work_until(lambda: not agent.shows("offer"), tokens=4_000)
    assert SAID in agent.text
    assert any("middle of offer" in message.text for message in agent.notes[0].messages)


@pytest.mark.parametrize("used", [False, True])
def test_notes_go_with_any_message_that_their_writer_saw(used):
    agent = busy()
    agent.work_until(lambda: agent.notes)
    seen = len(agent.messages) - 1
    agent.work(used)
    agent.messages[seen] = replace(agent.messages[seen], text="Removed.")
    agent.call_model()
    assert SAID not in agent.text and SAID not in str(agent.stored)


def test_a_summary_serves_as_notes_on_what_it_read_and_left_in_view():
    agent = busy()
    agent.come_back()
    agent.read("parser", 5_000)
    agent.write("parser")
    agent.work(2, 3_000)
    assert agent.conversation.compact() and agent.call_model() is None and agent.shows("parser")
    asked = len(agent.notes)
    with agent.earlier():
        for _ in range(70):
            agent.use("shell", "Fine.")
    agent.wait()
    agent.use("shell", "Fine.")
    assert not agent.shows("parser") and len(agent.notes) == asked


def steps_shown(agent, name):
    for steps in range(100):
        agent.come_back()
        if not agent.shows(name):
            return steps
    raise AssertionError("it never went")


def test_output_that_the_model_had_to_fetch_again_stays_longer():
    agent = busy(compact=False)
    agent.shell("report", 3_000)
    assert steps_shown(agent, "report") == 0
    agent.shell("report", 3_000)
    assert steps_shown(agent, "report") > 30


def test_what_was_recalled_once_hidden_stays_longer_than_what_was_recalled_in_view():
    def steps(is_hidden):
        agent = busy(compact=False)
        agent.come_back()
        agent.use("recall", page("found", 3_000), ref=2 if is_hidden else len(agent.messages) - 1)
        return steps_shown(agent, "found")

    assert steps(is_hidden=True) > steps(is_hidden=False) + 5


def test_a_conversation_that_keeps_reading_again_hides_less():
    def steps(rereads):
        agent = busy(compact=False)
        agent.come_back()
        for _ in range(rereads):
            agent.use("recall", "A line of it.", ref=2)
        agent.read("parser", 3_000)
        agent.write("parser")
        return steps_shown(agent, "parser")

    assert steps(0) == steps(2) < steps(6) / 1.5


@pytest.mark.parametrize("opt_in_cache", [False, True])
def test_a_single_call_on_a_long_history_pays_for_no_notes(opt_in_cache):
    agent = Agent()
    agent.opt_in_cache = opt_in_cache
    with agent.earlier():
        agent.say("Look at the logs.")
        agent.work(10, 6_000)
        agent.answer()
    agent.say("Was that answer right?")
    assert not agent.notes and not agent.summaries


def test_short_turns_after_much_spent_text_bring_notes_too():
    agent = Agent()
    agent.say("Look at the logs.")
    agent.work(4, 10_000)
    for _ in range(12):
        agent.answer("Yes.")
        agent.say("Sure?")
    assert not agent.shows("log1")


def test_no_notes_are_bought_on_the_call_that_ends_the_only_turn():
    def notes_after(steps, answers):
        agent = Agent(compact=False)
        agent.say("Fix it.")
        agent.get_busy()
        agent.script = [Reply(calls=[{}])] * (steps - 1) + [Reply(text="Fixed.", calls=[] if answers else [{}])]
        agent.work(steps, 8_000)
        return len(agent.notes)

    steps = next(steps for steps in range(1, 20) if notes_after(steps, answers=False))
    assert not notes_after(steps, answers=True)
