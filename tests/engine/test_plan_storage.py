"""A plan is found again by its own conversation, by no other, and holds nothing that the host would not store."""

import json
import sqlite3
from contextlib import closing

import pytest

from ctxmw.engine.effects import Reply
from ctxmw.engine.message import Message
from ctxmw.runtime import cache
from ctxmw.runtime.host import Scope
from tests.engine.agent import NOTES, Agent, page
from tests.engine.test_summary_calls import overgrown

NO_ID = Scope(credentials="key")


def without_storage(scope=NO_ID, **options):
    agent = overgrown(**options)
    agent.scope, agent.persistent, agent.keep = scope, False, lambda plan: None
    return agent


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        tables = [name for (name,) in database.execute("select name from sqlite_master where type = 'table'")]
        return max((database.execute(f"select count(*) from {name}").fetchone()[0] for name in tables), default=0)


def goes_on_without_another_summary(agent):
    paid = len(agent.summaries)
    agent.answer()
    agent.say("And now?")
    return NOTES in agent.text and len(agent.summaries) == paid


@pytest.mark.parametrize("scope", [NO_ID, Scope("chat-1")], ids=["no id", "id"])
def test_a_store_outlasts_a_restart_and_does_not_grow_with_every_call(scope, tmp_path):
    agent = without_storage(scope, store=f"sqlite:///{tmp_path}/plans.db")
    agent.say("Hello again.")
    agent.work(5, 50)
    agent.call_model()
    cache.clear()
    assert goes_on_without_another_summary(agent)
    assert rows(tmp_path / "plans.db") == 1


def test_two_conversations_with_no_id_each_keep_their_plan_in_a_store(tmp_path):
    agents = [without_storage(store=f"sqlite:///{tmp_path}/plans.db") for _ in range(2)]
    for number, agent in enumerate(agents):
        agent.messages[0] = Message("user", f"I am customer {number}.")
        agent.say("Hello again.")
    cache.clear()
    assert all(map(goes_on_without_another_summary, agents))


def test_a_store_that_fails_is_reported_and_the_cached_plan_is_used(tmp_path):
    agent = without_storage(store=f"sqlite:///{tmp_path}/plans.db")
    agent.manager.store.load = agent.manager.store.save = None
    agent.say("Hello again.")
    assert goes_on_without_another_summary(agent)
    warnings = " ".join(event.reason for event in agent.events if event.kind == "warning")
    assert "could not be read" in warnings and "could not be written" in warnings


@pytest.mark.parametrize(
    ("scope", "system", "is_the_same"),
    [
        (NO_ID, "You sell shoes. It is 12:05.", False),
        (NO_ID, "You sell hats. It is 12:00.", False),
        (Scope("chat-1"), "You sell hats. It is 12:00.", True),
    ],
    ids=["a clock", "another bot", "an id"],
)
def test_with_no_id_a_summary_belongs_to_the_system_prompt_it_was_written_under(scope, system, is_the_same):
    agent = without_storage(scope)
    agent.system = "You sell shoes. It is 12:00."
    agent.say("Hello again.")
    agent.system = system
    assert goes_on_without_another_summary(agent) == is_the_same


def test_a_long_turn_with_no_id_does_not_push_other_conversations_out_of_the_cache():
    agent = without_storage()
    agent.messages.clear()
    agent.say("Look at the logs.")
    agent.work(30, 20)
    assert len(cache.branches) == 1


def test_an_id_that_is_used_again_starts_with_no_bill_and_no_pins():
    agent = Agent()
    agent.chat(3, 50)
    agent.conversation.pin("Prices are in euros.")
    agent.chat(1, 50)
    agent.messages, agent.stored = [], None
    agent.say("Hello.")
    assert agent.sent == agent.messages
    assert agent.conversation.status().calls == 1


def test_a_summary_outlasts_a_failed_call_whose_update_the_host_lost_even_for_a_new_request():
    agent = overgrown()
    agent.stored = None
    agent.script = [RuntimeError("The server is down.")]
    with pytest.raises(RuntimeError):
        agent.say("Hello again.")
    agent.stored = None
    assert goes_on_without_another_summary(agent)


def test_a_summary_of_messages_that_the_host_does_not_store_lasts_for_the_run_and_is_not_stored():
    agent = overgrown()
    agent.summary_script = [Reply(text="## Goal\nThe public notes.")] * 9
    agent.say("Hello again.")
    agent.storable, agent.summary_script = len(agent.messages), [Reply(text="## Goal\nThe private notes.")] * 9
    agent.work(1, 50)
    agent.answer(page("private", 9_000))
    agent.work(2, 50)
    agent.conversation.digest()
    paid = len(agent.summaries)
    agent.work(1, 50)
    assert "private notes" in agent.text and "private" not in json.dumps(agent.stored)

    del agent.messages[agent.storable :]
    agent.storable = None
    agent.answer()
    agent.say("And now?")
    assert "public notes" in agent.text and len(agent.summaries) == paid


def test_a_digest_of_what_the_host_does_store_is_stored():
    agent = Agent()
    agent.chat(2, 50)
    agent.storable = len(agent.messages)
    agent.conversation.digest()
    cache.clear()
    assert agent.conversation.digest().findings == ("The work goes well.",)
    assert len(agent.summaries) == 1


@pytest.mark.parametrize(
    "damage",
    [
        {"lessons": {"test-model": {"scale": 0.0, "estimated": 5, "reported": 5}}},
        {"lessons": {"test-model": {"scale": 1e9, "estimated": 5, "reported": 5}}},
        {"lessons": {"test-model": {"limit": -1, "learned_at": 1e12}}},
        {"totals": {"calls": -(10**9)}},
        {"sent": {"at": float("inf")}},
        {"pins": ["\ud800"]},
        {"edits": {"anchor": [0, ""], "fold": {"cut": 8, "space": 1_000, "verbatim": 100}}},
    ],
    ids=["no scale", "wild scale", "limit", "totals", "infinity", "surrogate", "fold without an anchor"],
)
def test_a_stored_plan_with_an_impossible_value_is_dropped_with_a_warning(damage):
    agent = Agent()
    with agent.earlier():
        agent.chat(6, 50)
    agent.stored = {"version": 1, **damage}
    agent.say("Hello again.")
    assert agent.sent == agent.messages
    assert ["damaged" in event.reason for event in agent.events] == [True]


def test_text_that_is_pinned_twice_is_shown_once():
    agent = Agent()
    for _ in range(2):
        agent.conversation.pin("Prices are in euros.")
        agent.chat(1, 50)
    assert agent.text.count("Prices are in euros.") == 1
    assert not agent.edits


def test_workers_that_never_see_their_background_summaries_again_come_to_write_them_at_once():
    agent = Agent(10_000)
    for _ in range(60):
        cache.clear()
        agent.chat(1, 500)
    kinds = [event.kind for event in agent.events]
    assert kinds.count("checkpoint") > 3 and "fallback" not in kinds
    assert len(agent.summaries) < 2 * kinds.count("checkpoint") + 3


def test_with_no_id_a_summary_outlasts_an_edit_of_the_request_that_it_was_written_for():
    agent = without_storage()
    agent.say("Hello again.")
    del agent.messages[-1]
    paid = len(agent.summaries)
    agent.say("On second thoughts, no.")
    assert NOTES in agent.text and len(agent.summaries) == paid


def test_an_older_copy_of_the_history_goes_on_with_its_own_plan_and_not_the_cached_one():
    agent = Agent(10_000)
    agent.chat(40, 500)
    messages, stored = agent.messages[:], agent.stored
    agent.work(1, 50)
    agent.shell("huge", 20_000)
    agent.messages, agent.stored = messages, stored
    agent.say("And now?")
    assert NOTES in agent.text
    assert agent.conversation.status().calls == 41
