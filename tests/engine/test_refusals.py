"""After a refusal the view shrinks as far as it must and no further, and the lesson lasts."""

import pytest

from ctxmw.engine.effects import ContextOverflowError, Reply, Usage
from ctxmw.engine.message import Media
from ctxmw.runtime.host import Target
from tests.engine.agent import STATED, UNSTATED, Agent, page

TOO_MANY_BYTES = "Error code: 413 - Request Entity Too Large"
HOSTED = Target("gpt-4o", "openai")


def misled(window, refusal=STATED):
    agent = Agent(economy="off")
    agent.window, agent.refusal = window, refusal
    agent.say("Look at the logs.")
    return agent


def refusals(agent):
    return len(agent.tried) - len(agent.requests)


@pytest.mark.parametrize("refusal", [STATED, UNSTATED], ids=["stated", "unstated"])
def test_one_refusal_teaches_the_limit_and_most_of_the_window_is_still_used(refusal):
    agent = misled(20_000, refusal)
    agent.work_until(lambda: refusals(agent))
    refused = len(agent.tried)
    agent.work(25)
    assert refusals(agent) == 1
    assert max(agent.tried[refused:]) > 14_000


def test_a_limit_that_was_learned_is_tested_again_after_a_day():
    agent = misled(10_000)
    agent.work_until(lambda: refusals(agent))
    agent.window, refused = 200_000, len(agent.tried)
    agent.wait(20 * 3_600)
    agent.work(12)
    assert max(agent.tried[refused:]) < 10_000
    agent.wait(5 * 3_600)
    agent.work(12)
    assert agent.size > 10_000


def test_each_retry_is_smaller_though_the_stated_limit_is_too_high():
    agent = misled(8_000, "The maximum context length is 100000 tokens. Please reduce the length of the messages.")
    with agent.earlier():
        agent.work(20)
    agent.work(1)
    assert refusals(agent)
    assert agent.tried[1:] == sorted(set(agent.tried[1:]), reverse=True)


def test_a_reply_that_filled_the_window_shows_its_size_with_the_output_counted():
    agent = misled(200_000)
    agent.work(10)
    agent.script = [Reply(text="As I was", window_full=True, delivered=True, usage=Usage(agent.size, output=10_000))]
    agent.work(4)
    assert not agent.edits
    agent.work(15)
    assert max(agent.tried) < 20_000


@pytest.mark.parametrize(
    "reply",
    [{"text": "As I was"}, {"calls": [{}]}, {"usage": Usage(3_000, output=50)}],
    ids=["text", "call", "thinking"],
)
def test_a_reply_that_used_up_its_allowance_is_not_taken_for_a_full_window(reply):
    agent = misled(200_000)
    agent.script = [Reply(**{"at_length": True, "cut_off": True, "usage": Usage(3_000), **reply})]
    agent.shell("log", 3_000)
    agent.work(3)
    assert len(agent.tried) == 5
    assert agent.sent == agent.messages


def test_a_low_count_that_is_near_no_window_is_not_taken_for_a_silent_cut():
    agent = Agent()
    agent.script = [Reply(text="Fine.", usage=Usage(5_500, output=5))]
    agent.say(page("contract", 15_000))
    assert len(agent.tried) == 1


def test_room_is_left_for_the_reply_that_the_caller_allows():
    agent = Agent(20_000, economy="off")
    agent.target = Target("test-model", max_output=5_000)
    agent.say("Look at the logs.")
    agent.work(40, 500)
    assert 10_000 < max(agent.tried) < 15_000


def showing_images(*megabytes):
    agent = Agent()
    with agent.earlier():
        for number, size in enumerate(megabytes):
            if number:
                agent.answer()
            agent.say(f"Picture {number}.", media=(Media("image", 1_000, size * 10**6),))
    agent.script = [ValueError(TOO_MANY_BYTES)]
    agent.call_model()
    return [bool(message.media) for message in agent.sent if message.role == "user"]


def test_too_many_bytes_cost_the_largest_seen_images_and_about_half_of_them():
    assert showing_images(1, 9, 2, 1) == [True, False, True, True]
    assert showing_images(3, 3, 3, 1) == [False, False, True, True]


def test_an_image_that_is_still_to_be_seen_is_the_last_to_go():
    assert showing_images(1, 9) == [False, True]


def test_without_the_cap_stage_no_image_is_left_out():
    agent = Agent(cap=False)
    agent.script = [ValueError(TOO_MANY_BYTES)]
    with pytest.raises(ContextOverflowError, match="Turn cap back on"):
        agent.say("Look.", media=(Media("image", 1_000, 10**7),))


def test_the_error_for_a_request_that_cannot_fit_gives_the_limit_that_was_stated():
    agent = Agent()
    agent.system, agent.window = page("manual", 6_000), 4_000
    with pytest.raises(ContextOverflowError, match="Shorten the system prompt") as raised:
        agent.say("Hello.")
    assert raised.value.limit == 4_000 < raised.value.fixed <= raised.value.size


def test_the_part_of_a_reply_that_fitted_is_kept_when_nothing_can_be_removed():
    agent = Agent(cap=False, prune=False, compact=False)
    agent.script = [Reply(text="As I was", window_full=True, usage=Usage(3_000, output=3))]
    agent.say(page("contract", 3_000))
    assert len(agent.tried) == 1


@pytest.mark.parametrize(("system", "thinking", "repeats"), [("", 0, 1), ("It is noon.", 0, 0), ("", 200, 0)])
def test_a_count_that_falls_shows_a_silent_cut_only_if_nothing_else_explains_it(system, thinking, repeats):
    agent = Agent(economy="off")
    agent.say("Look at the logs.")
    agent.work_until(lambda: agent.size > 15_000)
    calls, agent.system, agent.thinking = len(agent.tried), system, thinking
    agent.script = [Reply(text="Fine.", usage=Usage(10_000, output=5))]
    agent.work(1, 2_000)
    assert len(agent.tried) == calls + 1 + repeats


def test_a_count_that_falls_from_near_no_window_is_not_taken_for_a_silent_cut():
    agent = Agent(economy="off")
    agent.say("Look at the logs.")
    agent.work_until(lambda: agent.size > 10_000)
    agent.script = [Reply(text="Fine.", usage=Usage(7_000, output=5))]
    calls = len(agent.tried)
    agent.work(1, 2_000)
    assert len(agent.tried) == calls + 1


def test_a_dense_tokenizer_is_learned_before_a_large_result_could_be_refused():
    agent = Agent(30_000, economy="off")
    agent.window, agent.density = 30_000, 2
    agent.say("Look at the logs.")
    agent.work(4)
    agent.shell("huge", 40_000)
    assert not refusals(agent)
    assert agent.size > 15_000


def test_a_refusal_caused_by_the_newest_result_costs_that_result_alone():
    agent = misled(20_000)
    agent.work(3)
    earlier = agent.sent
    agent.shell("huge", 40_000)
    assert agent.sent[: len(earlier)] == earlier
    assert refusals(agent) == 1


def test_thinking_that_does_not_fit_goes_and_its_step_stays():
    agent = Agent(8_000, compact=False)
    agent.say("Look at the logs.")
    agent.thinking = 10_000
    agent.use("shell", "Fine.")
    assert [message.text for message in agent.sent] == ["Look at the logs.", "", "Fine."]
    assert agent.size < 8_000
    assert agent.events[-1].tokens_before > 10_000 > agent.events[-1].tokens_after


def test_the_last_resort_stops_once_the_request_fits_and_spares_the_users_words_and_images():
    agent = Agent(10_000, compact=False)
    agent.say(page("contract", 6_000), media=(Media("image", 500, 10**5),))
    agent.answer(page("opinion", 6_000))
    agent.say("And now?")
    assert agent.sent[0] == agent.messages[0]
    assert "characters cut" in agent.sent[1].text
    assert len(agent.sent[1].text) > len(page("least", 500))


def test_a_history_that_does_not_fit_loses_its_oldest_results_and_keeps_its_newest():
    agent = Agent(20_000, economy="off", compact=False)
    agent.window = 10_000
    with agent.earlier():
        agent.say("Look at the logs.")
        agent.work(12)
        agent.shell("newer", 500)
    agent.shell("newest", 500)
    assert refusals(agent) == 1
    assert agent.shows("newer")
    assert not agent.shows("log1")


def test_a_hosted_models_refusal_far_below_its_limit_is_put_down_to_a_document_of_unknown_size():
    def answered(target, refusal=UNSTATED, tokens=5_000):
        agent = Agent(None, economy="off")
        agent.target = target
        agent.say(page("contract", tokens), media=(Media("document", 1_000, 0),))
        agent.answer(page("opinion", 2_000))
        agent.script = [ValueError(refusal)]
        agent.say("And now?")
        return agent

    assert answered(HOSTED).shows("opinion") and "left out for its size" in answered(HOSTED).text
    for agent in (
        answered(Target("test-model")),
        answered(HOSTED, STATED.format(size=9_000, window=8_500)),
        answered(HOSTED, tokens=80_000),
    ):
        assert not any("media" in event.reason for event in agent.events)


def test_too_many_bytes_without_any_media_cost_text():
    agent = misled(20_000, TOO_MANY_BYTES)
    agent.work(25)
    assert 0 < refusals(agent) < 3


@pytest.mark.parametrize(
    ("refusal", "options"),
    [
        ("This model does not support tools.", {}),
        ("Invalid signature in thinking block", {}),
        ("Unknown field: cache_control", {}),
        ("Too many images in request.", {}),
        ("Too many images in request.", {"cap": False}),
    ],
    ids=["the bot's tools", "no thinking", "no breakpoints", "a new image", "no cap stage"],
)
def test_a_refusal_of_something_that_is_not_ours_to_leave_out_reaches_the_caller_at_once(refusal, options):
    agent, error, image = Agent(recall=False, **options), ValueError(refusal), (Media("image", 100, 10**5),)
    with agent.earlier():
        agent.say("Look.", media=image if options else ())
        agent.answer()
    agent.script = [error]
    with pytest.raises(ValueError) as raised:
        agent.say("And this?", media=image)
    assert raised.value is error
    assert len(agent.tried) == 1 and not agent.events


@pytest.mark.parametrize(
    ("refusal", "ours"),
    [
        (
            "This model does not support tools.",
            lambda request: request.offer_recall or "recall" in request.messages[0].text,
        ),
        ("Invalid signature in thinking block", lambda request: any(m.thinking for m in request.messages)),
        ("Unknown field: cache_control", lambda request: request.breakpoints),
    ],
    ids=["recall", "thinking", "breakpoints"],
)
def test_what_was_refused_and_can_be_left_out_is_left_out_and_reported(refusal, ours):
    agent = Agent(10_000, compact=False)
    agent.tools, agent.opt_in_cache = (), True
    agent.say(page("contract", 15_000))
    agent.thinking = 50
    agent.answer()
    agent.say("And now?")
    assert ours(agent.requests[-1])
    agent.script = [ValueError(refusal)]
    agent.call_model()
    assert not ours(agent.requests[-1])
    assert agent.events[-1].kind == "recovery"


def test_a_refusal_that_lasts_though_roles_alternate_reaches_the_caller():
    agent = Agent(recall=False)
    agent.say("Hello.")
    agent.script = [ValueError("Conversation roles must alternate user/assistant")] * 20
    with pytest.raises(ValueError, match="must alternate"):
        agent.say("Are you there?")
    assert len(agent.tried) == 3


def test_an_overflow_without_figures_is_not_put_down_to_the_allowance():
    agent = misled(10_000, UNSTATED)
    agent.target = Target("test-model", max_output=8_000)
    agent.work(30)
    assert refusals(agent) == 1
    assert {request.max_output for request in agent.requests} == {None}


def test_an_allowance_is_lowered_only_on_the_calls_that_have_no_room_for_it():
    agent = misled(20_000)
    agent.target = Target("test-model", max_output=8_000)
    agent.work_until(lambda: refusals(agent))
    refused = len(agent.requests)
    agent.work(12)
    for request, size in zip(agent.requests[refused:], agent.tried[refused + 1 :], strict=True):
        assert size + (request.max_output or 8_000) <= 20_000
        assert request.max_output is None or 18_000 < size + request.max_output < size + 8_000


def test_a_limit_that_was_guessed_lasts_for_its_conversation_and_is_not_taught_to_others():
    agent = misled(20_000)
    agent.work_until(lambda: refusals(agent))
    agent.window, agent.refusal = 8_000, UNSTATED
    agent.wait(20 * 3_600)
    agent.work(12)
    refused = refusals(agent)
    agent.wait(20 * 3_600)
    agent.work(12)
    assert refusals(agent) == refused
    other = Agent()
    other.manager = agent.manager
    other.say("Look at the logs.")
    other.work(10)
    assert other.sent == other.messages


def test_a_limit_that_is_given_is_not_raised_by_a_request_that_passed_it():
    agent = Agent(10_000)
    agent.say(page("contract", 8_800))
    assert agent.sent == agent.messages
    agent.answer()
    agent.chat(8)
    assert max(agent.tried) < 10_000


def test_an_assumed_limit_gives_way_to_a_larger_document_that_was_answered():
    agent = Agent(None)
    agent.say(page("contract", 150_000))
    agent.answer()
    agent.say("And now?")
    assert agent.sent == agent.messages


def test_the_error_names_no_stage_when_all_are_on():
    agent = Agent()
    agent.chat(3)
    agent.script = [ValueError(UNSTATED)] * 20
    with pytest.raises(ContextOverflowError, match="Nothing more can be removed"):
        agent.say("And now?")


def test_an_empty_reply_that_did_not_stop_for_its_length_is_not_asked_for_again():
    agent = misled(200_000)
    agent.script = [Reply(usage=Usage(3_000))]
    agent.shell("log", 3_000)
    assert len(agent.tried) == 2


def test_a_hosted_models_empty_reply_is_not_taken_for_a_full_window():
    agent = misled(200_000)
    agent.target, agent.script = HOSTED, [Reply(at_length=True, usage=Usage(3_000))]
    agent.shell("log", 3_000)
    assert len(agent.tried) == 2


def test_a_full_window_is_learned_from_though_the_reply_has_no_count():
    agent = misled(200_000)
    agent.work(10)
    agent.script = [Reply(window_full=True)]
    agent.work(1)
    assert agent.tried[-1] < agent.tried[-2]
    assert agent.sent[-1] == agent.messages[-1]


def test_a_model_that_took_no_tools_is_offered_recall_again_once_the_bot_has_tools_that_it_takes():
    agent = Agent(10_000)
    tools, agent.tools, agent.script = agent.tools, (), [ValueError("This model does not support tools.")]
    agent.say(page("contract", 15_000))
    agent.tools = tools
    agent.work(1, 50)
    assert [request.offer_recall for request in agent.requests] == [False, True]


def test_a_stated_limit_is_reported_and_outlasts_a_later_refusal_that_states_none():
    agent = misled(20_000)
    agent.work_until(lambda: refusals(agent))
    assert any("20,000 tokens" in event.reason for event in agent.events)
    agent.script = [ValueError(UNSTATED)]
    agent.shell("log", 200)
    agent.work(25)
    assert refusals(agent) == 2


def test_a_limit_that_is_known_is_not_raised_by_a_document_that_passed_it():
    agent = Agent(None)
    agent.target = Target("gpt-4o", "openai", limit=10_000)
    agent.say(page("contract", 10_000))
    assert agent.sent == agent.messages
    agent.answer()
    agent.chat(15)
    assert max(agent.tried[1:]) < 10_000
