"""The agent goes on while a summary is being written, and copes if it comes late or never."""

import pytest
from msgspec.structs import replace

from ctxmw.engine.effects import Reply
from ctxmw.runtime import background
from ctxmw.runtime.drivers import run
from ctxmw.runtime.host import Target
from tests.engine.agent import NOTES, Agent, busy, page


class Slow(Agent):
    """Its background work waits for `finish`."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.pending, self.started = [], 0

    def in_background(self, steps):
        self.started += 1
        self.pending.append(steps)
        return lambda: steps in self.pending

    def finish(self):
        run(self.pending.pop())

    def chat_until(self, condition):
        while not condition():
            assert len(self.requests) < 100
            self.chat(1, 500)
        return self


def waiting():
    agent = Slow(10_000)
    return agent.chat_until(lambda: agent.pending)


def test_a_request_that_outgrows_a_pending_summary_compacts_no_more_than_it_must_and_does_not_wait():
    agent = waiting()
    agent.chat_until(lambda: agent.edits)
    assert "No summary of these messages" in agent.text
    assert 4_000 < agent.size < 7_000
    assert max(agent.tried) < 10_000
    assert (agent.started, agent.summaries) == (1, [])


def test_a_summary_that_comes_after_a_checkpoint_without_one_fills_the_checkpoint_in():
    agent = waiting()
    agent.chat_until(lambda: agent.edits)
    agent.finish()
    agent.chat(1, 50)
    assert NOTES in agent.text
    assert "No summary" not in agent.text
    assert len(agent.summaries) == 1
    assert [event.kind for event in agent.events if event.refs] == ["fallback", "checkpoint"]


def test_a_late_summary_replaces_only_what_it_has_read():
    agent = waiting()
    read = len(agent.sent)
    agent.chat(4, 500)
    agent.finish()
    agent.chat(1, 50)
    assert NOTES in agent.text
    assert "No summary" not in agent.text
    assert all(message in agent.sent for message in agent.messages[read:-1])


def test_what_was_compacted_beyond_a_late_summary_stays_compacted_and_is_summarised_next():
    agent = waiting()
    unread = len(agent.messages) + 1
    agent.chat(25, 500)
    agent.finish()
    agent.chat(1, 50)
    assert NOTES in agent.text
    assert "No summary of the latest" in agent.text
    agent.finish()
    assert any(f"middle of talk{unread}\n" in request.messages[0].text for request in agent.summaries[1:])
    agent.chat(1, 50)
    assert "No summary" not in agent.text


def test_a_summary_of_messages_that_were_edited_meanwhile_is_never_shown():
    agent = waiting()
    agent.messages[1] = replace(agent.messages[1], text="Removed.")
    agent.finish()
    agent.chat(1, 50)
    assert NOTES not in agent.text


def test_nothing_is_pruned_for_money_while_a_summary_is_about_to_change_the_prompt_anyway():
    agent = Slow()
    agent.messages = busy().messages
    with agent.earlier():
        agent.work(150, 100)
    agent.work_until(lambda: agent.pending)
    edits = agent.edits
    agent.work(10, 3_000)
    assert agent.edits == edits
    agent.finish()
    agent.work(1)
    assert NOTES in agent.text


def test_a_process_that_loses_its_background_work_comes_to_write_summaries_at_once():
    agent = waiting()
    agent.pending.clear()
    agent.chat(40, 500)
    assert NOTES in agent.text
    assert agent.started == 1
    assert "fallback" not in {event.kind for event in agent.events}


def test_summaries_stay_in_the_background_for_as_long_as_they_come_back():
    agent = Slow(10_000)
    for _ in range(4):
        agent.chat_until(lambda: agent.pending).finish()
    assert len(agent.summaries) == 4


class Threadless(Slow):
    def in_background(self, steps):
        raise RuntimeError("can't start new thread")


@pytest.mark.parametrize(("kind", "most_at_once"), [(Threadless, 64), (Slow, 0)], ids=["no threads", "too many"])
def test_a_summary_is_still_had_in_time_where_none_can_start_in_the_background(kind, most_at_once, monkeypatch):
    monkeypatch.setattr(background, "MOST_AT_ONCE", most_at_once)
    agent = kind(10_000)
    agent.chat_until(lambda: agent.edits)
    assert NOTES in agent.text
    assert not agent.started


def test_a_background_summary_is_sent_the_messages_as_they_were_when_it_began():
    agent = waiting()
    then = agent.sent
    agent.messages[3:] = []
    agent.say(page("another branch", 100))
    agent.finish()
    assert agent.summaries[0].messages[: len(then)] == then


def test_the_first_part_of_a_summary_that_failed_is_not_shown_either_if_its_messages_were_edited():
    agent = Slow(10_000)
    agent.summary_target = Target("cheap-model", limit=3_000)
    agent.summary_script = [Reply(text="## Goal\nThe first part."), RuntimeError("The server is down.")]
    agent.chat_until(lambda: agent.pending).finish()
    agent.messages[1] = replace(agent.messages[1], text="Removed.")
    agent.chat(1, 50)
    assert len(agent.summaries) == 2
    assert "The first part." not in agent.text
