"""The provider's counts correct the estimate, and odd ones do no harm."""

import pytest

from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.message import Media, Message
from ctxmw.runtime.host import Target
from tests.engine.agent import Agent, page


def counted(tokens):
    return Reply(text="Fine.", usage=Usage(tokens, output=5))


def near_a_window(**fields):
    agent = Agent(economy="off")
    vars(agent).update(fields)
    agent.say("Look at the logs.")
    agent.work_until(lambda: agent.size > 15_000)
    return agent


def step(agent):
    agent.work(1, 2_000)


def next_turn(agent):
    agent.answer()
    agent.say(page("contract", 2_000))


def image(agent):
    agent.messages.append(Message("user", "Look.", media=(Media("image", 100, 10**5),)))
    step(agent)


def compaction_by_the_provider(agent):
    agent.messages.append(Message("assistant", page("its summary", 17_000), restarts=True))
    step(agent)


def pin(agent):
    agent.conversation.pin("Prices are in euros.")
    step(agent)


def pin_and_fail(agent):
    agent.conversation.pin("Prices are in euros.")
    agent.script.insert(0, RuntimeError("The server is down."))
    with pytest.raises(RuntimeError):
        step(agent)
    agent.tried.pop()
    agent.call_model()


@pytest.mark.parametrize(
    ("fields", "action", "repeats"),
    [
        ({}, step, 1),
        ({"target": Target("gpt-4o", "openai")}, step, 0),
        ({"server_edits": True}, step, 0),
        ({}, next_turn, 0),
        ({}, image, 0),
        ({}, compaction_by_the_provider, 0),
        ({}, pin, 0),
        ({}, pin_and_fail, 0),
    ],
    ids=[
        "unexplained",
        "hosted",
        "server edits",
        "reasoning dropped",
        "image",
        "provider's compaction",
        "edit",
        "retry",
    ],
)
def test_a_count_that_falls_for_a_known_reason_is_not_taken_for_a_silent_cut(fields, action, repeats):
    agent = near_a_window(**fields)
    calls, agent.script = len(agent.tried), [counted(10_000)]
    action(agent)
    assert len(agent.tried) == calls + 1 + repeats


def test_a_count_that_falls_in_a_chat_shows_a_silent_cut_and_the_window_is_the_last_full_count():
    agent = Agent()
    agent.chat(17, 1_000)
    full, calls, agent.script = agent.size, len(agent.tried), [counted(9_000)]
    assert 14_000 < full <= 16_384
    agent.chat(12, 1_000)
    assert len(agent.tried) == calls + 13
    assert 9_000 < max(agent.tried[calls + 1 :]) < full


def test_a_count_that_falls_below_half_is_not_a_silent_cut():
    agent = near_a_window()
    calls, agent.script = len(agent.tried), [counted(6_000)]
    step(agent)
    assert len(agent.tried) == calls + 1


@pytest.mark.parametrize(("reported", "repeats"), [(4_090, 1), (1_020, 0), (8_190, 0)])
def test_a_first_count_shows_a_silent_cut_only_if_it_is_a_likely_window_and_far_too_low(reported, repeats):
    agent = Agent()
    agent.script = [counted(reported)]
    agent.say(page("contract", 12_000))
    assert len(agent.tried) == 1 + repeats


def test_one_wild_count_does_not_make_the_next_results_look_huge():
    agent = Agent(100_000, economy="off")
    agent.say("Look at the logs.")
    agent.script = [counted(24_000)]
    agent.shell("small", 1_000)
    agent.shell("log", 15_000)
    assert agent.sent == agent.messages


def test_a_count_that_hardly_grew_does_not_make_the_next_results_look_free():
    agent = Agent(60_000, economy="off")
    agent.say(page("contract", 15_000))
    agent.script = [counted(agent.size + 10)]
    agent.shell("log", 15_000)
    agent.shell("huge", 150_000)
    assert agent.size < 100_000


def test_what_a_provider_adds_to_every_prompt_is_counted_once_and_not_as_denser_text():
    class Padded(Agent):
        def _count(self, request):
            return super()._count(request) + 3_000

    agent = Padded(30_000, economy="off")
    agent.say("Look at the logs.")
    agent.work(4)
    agent.shell("huge", 40_000)
    assert 19_000 < agent.size < 28_000


@pytest.mark.parametrize("count", [0, 10], ids=["none", "a placeholder"])
def test_a_count_that_cannot_be_the_prompts_does_not_let_the_request_outgrow_its_limit(count):
    agent = Agent(30_000, economy="off")
    agent.say(page("contract", 8_000))
    agent.script = [counted(count + step * bool(count)) for step in range(30)]
    agent.work(30)
    assert 20_000 < max(agent.tried) < 30_000


@pytest.mark.parametrize("density", [0.6, 1, 2])
def test_the_status_is_in_the_providers_tokens_before_and_after_an_edit(density):
    agent = Agent(30_000, economy="off")
    agent.density = density
    agent.say("Look at the logs.")
    agent.work(6)
    with agent.earlier():
        agent.work(3)
    expected = agent.conversation.status().used
    agent.call_model()
    assert expected == pytest.approx(agent.size, rel=0.05)
    agent.work_until(lambda: agent.edits)
    assert agent.events[-1].tokens_after == pytest.approx(agent.size, rel=0.05)
    assert 20_000 < max(agent.tried) < 27_000


def test_the_estimate_follows_text_that_has_become_denser():
    class Changing(Agent):
        def _count(self, request):
            dense = sum(len(message.text) for message in request.messages if "start of dense" in message.text)
            return super()._count(request) + dense // 5

    agent = Changing(2_000_000, economy="off")
    agent.say("Look at the logs.")
    for name in ["plain"] * 20 + ["dense"] * 6:
        agent.shell(name, 20_000)
    before = agent.size
    with agent.earlier():
        agent.shell("dense", 20_000)
    expected = agent.conversation.status().used
    agent.call_model()
    assert expected - before == pytest.approx(agent.size - before, rel=0.15)


def test_what_precedes_the_providers_own_compaction_takes_no_room_and_is_left_alone():
    agent = Agent(20_000, economy="off")
    with agent.earlier():
        agent.say("Look at the logs.")
        agent.work(30)
    agent.messages.append(Message("assistant", "So far, so good.", restarts=True))
    agent.script = [counted(200)]
    agent.say("Go on.")
    assert agent.sent == agent.messages
    assert not agent.summaries


def test_a_first_request_leaves_room_for_an_estimate_that_is_a_little_low():
    agent = Agent(10_000, compact=False, prune=False)
    agent.window, agent.density = 10_000, 1.25
    with agent.earlier():
        agent.chat(1, 10_200)
    agent.say("And now?")
    assert len(agent.tried) == 1


def test_a_count_that_stands_still_while_the_prompt_grows_shows_a_silent_cut():
    agent = Agent(economy="off")
    agent.say("Look at the logs.")
    agent.work(12)
    full, calls = agent.size, len(agent.tried)
    agent.script = [counted(full)]
    agent.work(12)
    assert max(agent.tried[calls + 1 :]) < full
