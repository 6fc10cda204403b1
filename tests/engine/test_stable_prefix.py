"""What needs no change is left as it was: ids, thinking, and the places where the cache can be read."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.message import Call, Media, Message
from ctxmw.runtime.host import Target
from tests.engine.agent import Agent, busy, page


def exchange(call_id, *results):
    asking = Message("assistant", calls=(Call(call_id, "shell", {}),))
    return [asking, *(Message("tool", text, call_id=call_id) for text in results)]


def ids(agent):
    return [call.id for message in agent.sent for call in message.calls]


def test_a_repeated_id_is_replaced_by_one_of_the_same_prefix_and_length():
    agent = Agent()
    agent.messages += [Message("user", "Go."), *exchange("toolu_0123456789abcdef", "Fine.") * 2]
    agent.call_model()
    first, second = ids(agent)
    assert first == "toolu_0123456789abcdef" != second
    assert second.startswith("toolu_") and len(second) == len(first)


def test_a_result_answers_the_latest_call_with_its_id_and_not_an_interrupted_one():
    agent = Agent()
    agent.messages += [
        Message("user", "Go."),
        *exchange("call_0"),
        Message("user", "Again."),
        *exchange("call_0", "Fine."),
    ]
    agent.call_model()
    assert "interrupted" in agent.sent[2].text
    assert agent.sent[-1].text == "Fine."


def test_an_id_that_is_no_longer_repeated_after_a_rewind_is_left_alone():
    agent = Agent()
    agent.messages += [Message("user", "Go."), *exchange("call_0", "Fine.") * 2]
    agent.call_model()
    agent.messages[3:] = exchange("call_1", "Fine.")
    agent.call_model()
    assert ids(agent) == ["call_0", "call_1"]


def test_two_turns_in_a_row_of_one_role_are_left_alone_until_a_server_objects():
    agent = Agent()
    agent.say("Hello.")
    agent.say("Are you there?")
    assert agent.sent == agent.messages


def test_thinking_stays_while_nothing_before_it_changes():
    agent = Agent()
    agent.thinking = 200
    agent.say("Look at the logs.")
    agent.work(3)
    assert agent.sent == agent.messages


def test_an_edit_spoils_only_the_thinking_after_it():
    agent = Agent()
    agent.thinking = 200
    agent.say("Fix it.")
    agent.answer()
    agent.say("Go on.")
    agent.get_busy()
    with agent.earlier():
        agent.shell("log", 40_000)
    agent.come_back()
    assert not agent.shows("log")
    assert [message.thinking for message in agent.sent if message.role == "assistant"] == [200] * 5 + [0]


def test_thinking_is_left_out_when_a_changed_history_brings_hidden_text_back():
    agent = Agent(20_000, economy="off")
    agent.say("Look at the logs.")
    agent.work_until(lambda: agent.edits)
    agent.thinking = 200
    agent.work(1, 50)
    assert agent.sent[-2].thinking
    for ref in (2, 4, 6, 8):
        agent.messages[ref] = replace(agent.messages[ref], text="Removed.")
    agent.call_model()
    assert not agent.sent[-2].thinking


def test_caching_is_asked_for_only_once_a_request_has_extended_another():
    agent = Agent()
    agent.opt_in_cache = True
    agent.say(page("contract", 2_000))
    agent.work(1)
    assert [bool(request.breakpoints) for request in agent.requests] == [False, True]


def test_a_breakpoint_lies_just_before_the_step_where_the_next_edit_can_start():
    agent = busy()
    agent.come_back()
    agent.opt_in_cache = True
    agent.work(1, 50)
    settled = agent.requests[-1].breakpoints[-1]
    assert agent.requests[-1].refs[settled] == len(agent.messages) - 4


def test_a_result_that_comes_late_takes_the_place_of_interrupted():
    agent = Agent()
    agent.messages += [Message("user", "Go."), *exchange("call_0")]
    agent.say("Well?")
    assert "interrupted" in agent.text
    agent.messages.append(Message("tool", "Fine.", call_id="call_0"))
    agent.call_model()
    assert [message.text for message in agent.sent] == ["Go.", "", "Fine.", "Well?"]


def test_stubs_do_not_point_to_recall_on_a_call_that_cannot_have_it():
    agent = busy()
    agent.come_back()
    assert "recall ref=" in agent.text
    agent.recall_tool = ""
    agent.work(1, 50)
    assert "recall" not in agent.text


def test_parallel_results_keep_the_order_they_were_stored_in():
    agent = Agent()
    with agent.earlier():
        agent.say("Go.")
        agent.use("shell", "First.", "Second.", "Third.")
    agent.messages[2:] = [agent.messages[4], agent.messages[3]]
    agent.call_model()
    assert agent.sent[:4] == agent.messages
    assert "interrupted" in agent.sent[4].text


def test_a_result_may_name_its_call_by_a_second_id():
    agent, asking = Agent(), Message("assistant", calls=(Call("item_1", "shell", {}, alias="call_1"),))
    agent.messages += [Message("user", "Go."), *[asking, Message("tool", "Fine.", call_id="call_1")] * 2]
    agent.call_model()
    assert agent.sent[:3] == agent.messages[:3]
    (repeated,) = agent.sent[3].calls
    assert (agent.sent[4].call_id, agent.sent[4].text) == (repeated.alias or repeated.id, "Fine.")
    assert agent.sent[4].call_id not in ("item_1", "call_1")


@pytest.mark.parametrize("call_id", ["", "c1"])
def test_an_id_that_replaces_an_empty_or_short_one_is_long_enough_for_any_provider(call_id):
    agent = Agent()
    agent.messages += [Message("user", "Go."), *exchange(call_id, "Fine.") * 2]
    agent.call_model()
    assert len(set(ids(agent))) == 2
    assert len(ids(agent)[1]) == 9 if not call_id else ids(agent)[1].startswith(call_id)


def test_an_image_without_words_and_an_empty_system_message_are_not_filled_in():
    agent = Agent()
    agent.messages.append(Message("system", attached="tools"))
    agent.say("", media=(Media("image", 100, 10**5),))
    assert agent.sent == agent.messages


def test_the_filler_for_a_stray_result_goes_when_the_user_speaks_next_as_it_would_after_a_restart():
    agent = Agent()
    agent.messages += [Message("user", "Go."), Message("assistant", "Done."), Message("tool", "Late.", call_id="gone")]
    agent.call_model()
    assert agent.sent[-1].role == "user"
    agent.say("Thanks.")
    assert [message.text for message in agent.sent] == ["Go.", "Done.", "Thanks."]


def thoughtful(model="test-model", **options):
    agent = Agent(**options)
    agent.target, agent.thinking = Target(model), 200
    agent.say("Look at the logs.")
    agent.work(2)
    agent.thinking = 0
    return agent


CHANGES = {
    "system prompt": lambda agent: setattr(agent, "system", "It is noon."),
    "recall": lambda agent: setattr(agent, "recall_tool", ""),
    "pin": lambda agent: agent.conversation.pin("Prices are in euros."),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize(("model", "stays"), [("test-model", False), ("claude-3-7-sonnet-latest", True)])
def test_a_new_beginning_spoils_thinking_only_where_that_is_bound_to_it(change, model, stays):
    agent = thoughtful(model)
    change(agent)
    agent.work(1)
    assert any(message.thinking for message in agent.sent) == stays


def test_thinking_that_was_left_out_does_not_come_back_with_a_later_edit():
    agent = thoughtful(context_limit=20_000, economy="off")
    agent.system, agent.thinking = "It is noon.", 200
    agent.work(2)
    agent.shell("huge", 40_000)
    assert not any(message.thinking for message in agent.sent[:5])


def test_caching_is_not_asked_for_where_the_prompt_is_too_short_to_be_cached():
    agent = Agent()
    agent.opt_in_cache = True
    agent.say("Look at the logs.")
    agent.work(3, 50)
    assert not any(request.breakpoints for request in agent.requests)


def test_caching_is_still_asked_for_after_a_new_system_prompt_once_it_has_paid():
    agent = Agent()
    agent.opt_in_cache, agent.script = True, [Reply(text="Fine.", usage=Usage(2_000, cached=1_000))]
    agent.say(page("contract", 2_000))
    agent.system = "It is noon."
    agent.work(1)
    assert agent.requests[-1].breakpoints


def test_an_edit_asks_again_for_the_last_breakpoint_if_the_prompt_up_to_there_is_unchanged():
    agent = busy(compact=False)
    agent.come_back()
    agent.opt_in_cache = True
    agent.read("parser", 4_000)
    agent.work(60, 2_000)
    outcomes = set()
    for last, request in pairwise(agent.requests[2:]):
        mark = last.breakpoints[-1]
        is_intact = request.messages[:mark] == last.messages[:mark]
        assert (mark in request.breakpoints) == is_intact or request.breakpoints[-1] == mark
        outcomes.add(is_intact)
    assert outcomes == {True, False}


@pytest.mark.parametrize("opt_in_cache", [True, False])
def test_a_summary_has_the_breakpoints_of_the_request_that_it_repeats(opt_in_cache):
    agent = Agent(10_000)
    agent.opt_in_cache = opt_in_cache
    while len(agent.summaries) < 2:
        agent.chat(1, 500)
    assert agent.summaries[-1].all_breakpoints == agent.requests[-1].all_breakpoints
    assert any(agent.requests[-1].breakpoints) == opt_in_cache
