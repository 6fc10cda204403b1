"""What needs no change is left as it was: ids, thinking, and the places where the cache can be read."""

from msgspec.structs import replace

from ctxmw.engine.message import Call, Message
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
    agent.write("scratch")
    with agent.earlier():
        agent.shell("log", 40_000)
    agent.come_back()
    assert not agent.shows("log")
    assert [message.thinking for message in agent.sent if message.role == "assistant"] == [200, 200, 200, 0]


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
    agent.opt_in_cache = True
    agent.work(1, 50)
    settled = agent.requests[-1].breakpoints[-1]
    assert agent.sent[settled : settled + 2] == agent.messages[-4:-2]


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
    assert "recall ref=" in agent.text
    agent.recall_tool = ""
    agent.work(1, 50)
    assert "recall" not in agent.text
