import pytest

from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.testing.clients import Chat, Messages, Responses, assistant, user

DROP = {
    "thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
    "betas": ["thinking-binding-controls-2026-08-01"],
}


@pytest.fixture(autouse=True)
def thinking_model(provider):
    provider.model = Reply("OK", thinking="Let me see.")


@pytest.fixture
def claude(provider):
    return Messages(provider)


def converse(client, turns=3, history=None, **options):
    history = list(history or [user("Start")])
    for number in range(turns):
        history += [*client.ask(history, **options).turn, user(f"Step {number}")]
    return history


def without_thinking(history, *positions):
    return [assistant(turn["content"][1:]) if index in positions else turn for index, turn in enumerate(history)]


def test_an_untouched_history_is_valid_with_another_provider(claude, stream):
    history = converse(claude, stream=stream)
    with FakeProvider() as restarted:
        Messages(restarted).ask(history, max_tokens=9, cache_control={"type": "ephemeral"})
    assert restarted.accepted[0].text.count("Let me see.") == 3


def test_an_edit_spoils_every_later_block_and_no_earlier_one(provider, claude, refusal):
    history = converse(claude)
    history[2] = user("Edited")
    assert refusal(claude, history) == "thinking_binding"
    assert "messages.3.content.0" in provider.refused[0].refusal
    assert refusal(claude, without_thinking(history, 3)) == "thinking_binding"
    assert len(converse(claude, 2, without_thinking(history, 3, 5))) == 11


def test_thinking_is_bound_to_the_system_prompt_and_tools(claude, refusal):
    history = converse(claude, 1)
    assert refusal(claude, history, system="New") == "thinking_binding"
    assert refusal(claude, history, tools=[claude.tool("read")]) == "thinking_binding"


@pytest.mark.parametrize("removed", [(1,), (1, 3), (5,), (3, 5), (1, 5), (1, 3, 5)])
def test_thinking_may_go_from_either_end(claude, removed):
    assert claude.ask(without_thinking(converse(claude), *removed)).text == "OK"


def test_thinking_may_not_leave_a_gap(claude, refusal):
    assert refusal(claude, without_thinking(converse(claude), 3)) == "thinking_binding"


@pytest.mark.parametrize("removed", [(1,), (3,), (1, 3)])
def test_restoring_a_block_spoils_those_made_in_its_absence(claude, refusal, removed):
    whole = converse(claude, 2)
    continued = converse(claude, 1, without_thinking(whole, *removed))
    assert refusal(claude, whole + continued[len(whole) :]) == "thinking_binding"


def test_stale_blocks_are_dropped_and_listed_on_request(claude, stream):
    history = converse(claude, 2)
    dropped = claude.ask([user("Edited"), *history[1:]], stream=stream, **DROP).raw.input_transformations
    assert [(entry.path, entry.reason) for entry in dropped] == [
        (f"messages.{index}.content.0", "prefix_binding_mismatch") for index in (1, 3)
    ]


def test_a_damaged_block_is_refused_even_when_dropping_is_on(provider, claude, refusal):
    history = converse(claude, 1)
    history[1]["content"][0]["thinking"] = "Tampered"
    assert refusal(claude, history, **DROP) == "thinking_binding"
    assert "different conversation" not in provider.refused[0].refusal
    provider.bind_thinking = False
    assert claude.ask(history).text == "OK"


def test_another_models_thinking_is_dropped_without_error(provider, claude):
    claude.ask(converse(claude, 1), model="other")
    assert "Let me see." not in provider.accepted[-1].text


def test_openai_drops_and_reports_reasoning_after_an_edit(provider, stream):
    client = Responses(provider)
    history = converse(client, 2, stream=stream)
    assert not client.ask(history).raw.input_transformations
    history[3] = user("Edited")
    dropped = client.ask(history, stream=stream).raw.input_transformations
    assert [(entry.id, entry.reason) for entry in dropped] == [(history[4]["id"], "prefix_mismatch")]


def test_reasoning_needs_the_item_that_followed_it(provider, refusal):
    client = Responses(provider)
    question, reasoning, _, follow_up = converse(client, 1)
    assert refusal(client, [question, reasoning, follow_up]) == "thinking_binding"


def test_an_item_that_keeps_its_id_can_need_its_reasoning(provider, refusal):
    provider.require_reasoning = True
    client = Responses(provider)
    question, _, answer, follow_up = converse(client, 2)[:4]
    assert refusal(client, [question, answer, follow_up]) == "thinking_binding"
    del answer["id"]
    assert client.ask([question, answer, follow_up]).text == "OK"


def test_gemini_wants_thought_signatures_back_in_the_current_turn_only(provider, refusal, stream):
    provider.thought_signatures = True
    provider.model = Reply(calls=[ToolCall("read")])
    client = Chat(provider)
    answer = client.ask([user("Hi")], stream=stream)
    call_id = answer.calls[0][0]
    client.ask([user("Hi"), *answer.turn, client.result(call_id)])
    unsigned = [user("Hi"), client.call(call_id), client.result(call_id)]
    assert refusal(client, unsigned) == "thinking_binding"
    assert client.ask([*unsigned, assistant("Done"), user("Next")]).calls
