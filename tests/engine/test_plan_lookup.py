"""What was paid for is found again by its own conversation, and what can't be found again is no longer paid for."""

import dataclasses

import pytest

from ctxmw.cli.simulation import ClockedManager
from ctxmw.engine.effects import Reply
from ctxmw.engine.message import Message
from ctxmw.runtime import cache
from ctxmw.runtime.host import Scope, Target
from tests.engine.agent import NOTES, Agent, page
from tests.engine.test_plan_storage import NO_ID, goes_on_without_another_summary, rows, without_storage
from tests.engine.test_slow_summaries import Slow

ID = Scope("chat-1")


def unstored(agent, scope=NO_ID):
    agent.scope, agent.persistent, agent.keep = scope, False, lambda plan: None
    return agent


def repin(agent, text):
    agent.manager = ClockedManager(dataclasses.replace(agent.manager.options, pinned=[text]))


def reprompt(agent, text):
    agent.system = text


def warnings(agent):
    return [event.reason for event in agent.events if event.kind == "warning"]


@pytest.mark.parametrize("change", [reprompt, repin])
@pytest.mark.parametrize("steps", [0, 3], ids=["chat", "tools"])
def test_summaries_that_every_turn_loses_become_rare_and_the_reason_is_given_once(change, steps):
    agent = unstored(Agent(10_000))
    agent.window = 10_000
    for turn in range(40):
        change(agent, f"It is 10:{turn:02}.")
        agent.say(f"Question {turn}?" if turn else "Never touch the ledger.")
        agent.work(steps, 200)
        agent.answer(page(f"answer{turn}", 700))
    assert 0 < sum(event.kind == "compaction_start" for event in agent.events) <= 7
    assert sum("Give each conversation an id" in warning for warning in warnings(agent)) == 1
    assert "Never touch the ledger." in agent.text and "Question 39?" in agent.text


def test_notes_that_every_turn_loses_become_rare():
    agent = unstored(Agent(1_000_000))
    for turn in range(14):
        agent.system = f"Changed files: {turn}"
        agent.say("Go on.")
        agent.get_busy()
        agent.work(1, 32_000)
        agent.answer()
    assert 0 < len(agent.notes) <= 5
    assert any("system prompt" in warning for warning in warnings(agent))


def test_a_prompt_that_changes_now_and_then_is_always_summarised_for():
    agent = unstored(Agent(10_000, background=False))
    for turn in range(60):
        agent.system = f"It is day {turn // 4}."
        agent.chat(1, 600)
    assert "an id" not in "".join(warnings(agent)) and "fallback" not in {event.kind for event in agent.events}


@pytest.mark.parametrize("change", [reprompt, repin])
def test_with_no_id_a_summary_in_the_background_goes_only_to_its_own_prompt_and_pins(change):
    ann, bob = unstored(Slow(10_000)), unstored(Slow(10_000))
    change(ann, "Due on 2026-03-01.")
    change(bob, "Due on 2026-04-02.")
    ann.summary_script = [Reply(text="## Goal\nServe Ann.")]
    ann.chat_until(lambda: ann.pending).finish()
    bob.messages = ann.messages[:]
    for agent in bob, ann:
        agent.say("And now?")
    assert "Serve Ann" in ann.text and "Serve Ann" not in bob.text


@pytest.mark.parametrize("has_storage", [True, False], ids=["id", "no id"])
def test_a_summary_in_the_background_is_taken_up_by_another_model(has_storage):
    agent = Slow(10_000) if has_storage else unstored(Slow(10_000))
    agent.chat_until(lambda: agent.pending).finish()
    agent.target = Target("other-model")
    agent.say("And now?")
    assert NOTES in agent.text and len(agent.summaries) == 1


def test_users_who_only_begin_alike_do_not_take_on_each_others_losses():
    for user in range(6):
        agent = unstored(Agent(10_000, background=False))
        agent.messages = [Message("user", "An example?"), Message("assistant", "An example.")]
        agent.say(f"I am user {user}.")
        for step in range(12):
            agent.answer(page(f"thought{user} {step}", 900))
            agent.work(1, 20)
        assert NOTES in agent.text and "fallback" not in {event.kind for event in agent.events}


def test_a_process_for_each_turn_loses_one_summary_and_one_that_stays_goes_back_to_the_background():
    agent = Slow(10_000)
    for _ in range(60):
        cache.clear()
        agent.chat(1, 500)
    assert agent.started == 1 and len(agent.summaries) > 3
    agent.chat(30, 500)
    assert agent.started == 2


@pytest.mark.parametrize("has_store", [False, True], ids=["cache", "store"])
def test_a_long_side_call_and_many_short_ones_leave_the_conversation_its_summary(has_store, tmp_path):
    options = {"store": f"sqlite:///{tmp_path}/plans.db"} if has_store else {}
    agent, critic = without_storage(ID, **options), without_storage(ID, **options)
    critic.messages[0] = Message("user", "Judge this.")
    for each in agent, critic:
        each.say("Hello again.")
    for turn in range(3):
        for number in range(2 if turn else 1):
            title = without_storage(ID, **options)
            title.messages.clear()
            title.say(f"Title {turn}.{number}, please.")
        if has_store:
            cache.clear()
        assert goes_on_without_another_summary(agent) and goes_on_without_another_summary(critic)
    assert not has_store or rows(tmp_path / "plans.db") <= 4


def test_a_pin_of_one_conversation_outlasts_a_change_of_pinned():
    agent = unstored(Agent(), ID)
    agent.conversation.pin("Prices are in euros.")
    for tier in "silver", "gold":
        repin(agent, f"The tier is {tier}.")
        agent.chat(1, 50)
        assert "euros" in agent.text and tier in agent.text


def test_a_critic_that_reads_the_conversation_with_its_roles_swapped_keeps_its_own_summary():
    writer, critic = unstored(Agent(10_000), ID), unstored(Agent(10_000), ID)
    writer.say("Write an essay.")
    critic.messages.append(writer.messages[0])
    for turn in range(20):
        writer.answer(draft := page(f"draft{turn}", 700))
        critic.say(draft)
        critic.answer(remarks := page(f"remarks{turn}", 200))
        writer.say(remarks)
    assert NOTES in writer.text and NOTES in critic.text
    assert len(writer.summaries) + len(critic.summaries) <= 10
