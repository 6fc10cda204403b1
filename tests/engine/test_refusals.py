"""After a refusal the view shrinks as far as it must and no further, and the lesson lasts."""

import pytest

from ctxmw.engine.effects import ContextOverflowError, Reply, Usage
from ctxmw.engine.message import Media
from ctxmw.runtime.host import Target
from tests.engine.agent import STATED, UNSTATED, Agent, page

TOO_MANY_BYTES = "Error code: 413 - Request Entity Too Large"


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
