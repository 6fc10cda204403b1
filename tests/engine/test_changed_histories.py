"""What was derived from a message goes when that message does, and the rest stays."""

import pytest
from msgspec.structs import replace

from ctxmw.engine.effects import Reply
from ctxmw.engine.message import Call, Message
from ctxmw.runtime import cache
from ctxmw.runtime.own_tools import DEFERRED
from tests.engine.agent import NOTES, Agent, busy, page
from tests.engine.test_summary_calls import chat_until_a_summary, overgrown


def under_a_checkpoint():
    """With edits after the checkpoint too, which rest on later messages than its summary does."""
    agent = overgrown()
    agent.say("Hello again.")
    agent.shell("huge", 20_000)
    assert NOTES in agent.text and "characters cut" in agent.sent[-1].text
    return agent


def test_a_change_after_the_checkpoint_costs_the_later_edits_and_not_the_summary():
    agent = under_a_checkpoint()
    checkpoint, paid = agent.sent[:2], len(agent.summaries)
    del agent.messages[-3:]
    agent.say("Something else.")
    agent.use("shell", page("small", 500))
    assert agent.sent[:2] == checkpoint and len(agent.summaries) == paid
    assert agent.sent[-1] == agent.messages[-1]


def test_a_checkpoint_that_was_kept_through_one_change_still_goes_with_the_next():
    agent = under_a_checkpoint()
    agent.messages[-1] = replace(agent.messages[-1], text="Removed.")
    agent.call_model()
    cache.clear()
    agent.summary_script = [Reply(text="## Goal\nOther notes.")] * 9
    agent.messages[1] = replace(agent.messages[1], text="Removed.")
    agent.call_model()
    assert NOTES not in agent.text


def test_a_checkpoint_that_no_summary_covers_goes_when_one_of_its_messages_changes():
    agent = overgrown()
    agent.say("Hello again.")
    agent.answer()
    agent.summary_script, changed = [Reply(text="")] * 50, len(agent.messages) + 1
    agent.say("Go on.")
    agent.answer("See secret_project.")
    agent.chat(20, 500)
    assert "secret_project" in agent.text and "No summary of the latest" in agent.text
    agent.messages[changed] = Message("assistant", "Removed.")
    agent.say("And now?")
    assert "secret_project" not in agent.text


@pytest.mark.parametrize(
    "change",
    [
        lambda message: replace(message, attached="another image"),
        lambda message: replace(message, speaker="Ben"),
        lambda message: replace(message, role="assistant"),
    ],
    ids=["attachment", "speaker", "role"],
)
def test_a_summary_goes_with_a_change_that_leaves_the_text_as_it_was(change):
    agent = overgrown()
    agent.say("Hello again.")
    assert NOTES in agent.text
    agent.summary_script = [Reply(text="## Goal\nOther notes.")] * 9
    agent.messages[2] = change(agent.messages[2])
    agent.call_model()
    assert NOTES not in agent.text


@pytest.mark.parametrize("keys", [("host", "port"), (1, 2)], ids=["json", "odd keys"])
def test_a_summary_goes_when_a_calls_arguments_change(keys):
    def asking(value):
        return Message("assistant", calls=(Call("call_a", "deploy", {"to": dict.fromkeys(keys, value)}),))

    agent = overgrown(Message("user", "Go."), asking("secret"), Message("tool", "Fine.", call_id="call_a"))
    agent.say("Hello again.")
    assert NOTES in agent.text
    agent.summary_script = [Reply(text="## Goal\nOther notes.")] * 9
    agent.messages[1] = asking("removed")
    agent.call_model()
    assert NOTES not in agent.text and "secret" not in agent.text


def test_the_index_forgets_the_names_in_a_result_that_was_edited():
    agent = busy()
    agent.use("shell", f"secret_project\n{page('output', 3_000)}")
    ref = len(agent.messages) - 1
    agent.come_back()
    assert "secret_project" in agent.text
    agent.messages[ref] = replace(agent.messages[ref], text=page("output", 3_000))
    agent.come_back()
    assert "secret_project" not in agent.text


def test_a_rewind_makes_a_long_conversation_short_again():
    agent = busy()
    del agent.messages[3:]
    agent.answer()
    agent.say("Now fix it.")
    agent.write("scratch")
    agent.come_back()
    assert agent.sent == agent.messages


def test_a_result_on_a_new_branch_is_capped_though_the_old_branch_was_longer():
    agent = busy()
    agent.work(3, 50)
    del agent.messages[-6:]
    agent.shell("huge", 90_000)
    assert "characters cut" in agent.sent[-1].text


@pytest.mark.parametrize("background", [True, False])
def test_a_window_that_slides_is_summarised_ever_more_rarely(background):
    agent, attempts = Agent(10_000, background=background), []
    with agent.earlier():
        agent.chat(16, 500)
    for _ in range(80):
        del agent.messages[:2]
        before = len(agent.summaries)
        agent.chat(1, 500)
        attempts.append(len(agent.summaries) > before)
    assert 1 < sum(attempts[:40]) < 8 and sum(attempts[40:]) <= 1


def test_a_user_who_edits_an_old_message_now_and_then_gets_a_new_summary_at_once_each_time():
    agent = overgrown()
    for number in range(5):
        agent.messages[1] = Message("assistant", f"Version {number}.")
        agent.say("Hello again.")
        assert NOTES in agent.text and "No summary" not in agent.text
        agent.answer()
        agent.chat(1, 10)


def test_failures_that_are_long_past_do_not_put_off_the_next_attempt():
    agent, empty = Agent(10_000), Reply(text="")
    agent.summary_script = [empty] * 6
    while NOTES not in (agent.text if agent.requests else ""):
        agent.chat(1, 300)
    agent.summaries, agent.summary_script = [], [empty] * 2
    chat_until_a_summary(agent)
    agent.chat(6, 10)
    assert len(agent.summaries) > 2


def folded_in_mid_turn():
    agent = Agent(10_000, prune=False)
    with agent.earlier():
        agent.say("Look at the logs.")
        agent.work(30, 500)
    agent.call_model()
    return agent


@pytest.mark.parametrize("kept", [0, 1, 2])
def test_a_rewind_to_just_where_a_checkpoint_ends_leaves_a_valid_request(kept):
    agent = folded_in_mid_turn()
    agent.shell("huge", 20_000)
    del agent.messages[agent.messages.index(agent.sent[3]) + kept :]
    agent.call_model()
    assert agent.sent[0] == agent.messages[0] and agent.sent[-1].role in ("user", "tool")
    calls = [call.id for message in agent.sent for call in message.calls]
    assert calls == [message.call_id for message in agent.sent if message.role == "tool"]
    assert kept or agent.sent[-1] == agent.messages[-1]


def test_a_new_request_where_a_checkpoint_ended_in_mid_turn_is_not_preceded_by_carry_on():
    agent = folded_in_mid_turn()
    del agent.messages[agent.messages.index(agent.sent[3]) :]
    agent.say("Stop that.")
    assert [message.role for message in agent.sent] == ["user", "assistant", "user"]


def test_a_summary_outlasts_a_restart_though_recalls_answer_is_worked_out_anew():
    agent = overgrown(Message("user", page("contract", 3_000)))
    calls = (Call("call_a", "recall", {"ref": 0}),)
    agent.messages[1:1] = [Message("assistant", calls=calls), Message("tool", DEFERRED, call_id="call_a")]
    agent.say("Hello again.")
    cache.clear()
    paid, agent.manager = len(agent.summaries), Agent(9_000).manager
    agent.call_model()
    assert NOTES in agent.text and len(agent.summaries) == paid
