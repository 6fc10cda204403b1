"""A limit that nobody stated is narrowed from both sides, and costs no words of the user's until they were tried."""

import pytest

from ctxmw.engine import plan_format
from ctxmw.engine.effects import Reply, Usage
from ctxmw.runtime.host import Target
from tests.engine.agent import UNSTATED, Agent, page


def refusing(window):
    agent = Agent(economy="off")
    agent.window, agent.refusal = window, UNSTATED
    return agent


def refusals(agent):
    return len(agent.tried) - len(agent.requests)


@pytest.mark.parametrize("turns", [27, 38, 55])
def test_a_halved_limit_climbs_back_for_a_few_refusals(turns):
    agent = refusing(20_000)
    with agent.earlier():
        agent.chat(turns)
    agent.chat(1)
    first, calls = refusals(agent), len(agent.tried)
    agent.chat(25)
    assert first and max(size for size in agent.tried[calls:] if size <= 20_000) > 12_000
    agent.chat(150)
    assert refusals(agent) <= first + 2


def test_results_of_every_size_cost_no_more_than_a_few_refusals():
    agent = refusing(20_000)
    agent.say("Look at the logs.")
    for size in [40_000, 3_000, 15_000, 500, 25_000, 9_000] * 10:
        agent.work(1, size)
    assert refusals(agent) <= 6


def test_a_refusal_that_never_comes_again_is_forgotten():
    agent = refusing(200_000)
    agent.chat(12)
    agent.script = [ValueError(UNSTATED)]
    agent.chat(80)
    assert agent.size > 30_000 and agent.conversation.status().limit == 200_000


def test_a_message_is_tried_whole_though_a_smaller_request_was_refused():
    agent = refusing(200_000)
    agent.chat(12)
    agent.script = [ValueError(UNSTATED)]
    agent.chat(1)
    agent.say(page("contract", 30_000))
    agent.answer()
    agent.say("And the penalty?")
    assert agent.sent[-3] == agent.messages[-3] and refusals(agent) == 1


def test_a_message_that_was_refused_behind_a_history_is_tried_without_it():
    agent = refusing(20_000)
    with agent.earlier():
        agent.chat(14)
    agent.say(page("contract", 14_000))
    assert refusals(agent) == 1 and agent.sent[-1] == agent.messages[-1]


@pytest.mark.parametrize("turns", [0, 10])
def test_a_message_that_is_refused_alone_is_cut(turns):
    agent = refusing(20_000)
    with agent.earlier():
        agent.chat(turns)
    agent.say(page("contract", 30_000))
    assert agent.tried[0] > 25_000 and "characters cut" in agent.text


def test_a_lesson_stored_without_a_range_still_holds():
    agent = refusing(20_000)
    agent.chat(25)
    del agent.stored["lessons"]["test-model"]["guess"]
    assert 15_000 < plan_format.load(agent.stored).calibrations["test-model"].limit <= 20_000


class Ollama(Agent):
    """Drops the oldest messages until the rest fit. If the last is too long alone, it keeps half a window of it."""

    def __init__(self, loaded, density=1):
        super().__init__(None, economy="off")
        self.target, self.loaded, self.density = Target("qwen3:8b", "ChatOllama"), loaded, density
        self.cuts = 0
        self.was_cut = False

    def send(self, request, messages):
        reply = yield from super().send(request, messages)
        tails = (type(request)((), messages[start:], request.offer_recall) for start in range(len(messages)))
        read = next((size for size in map(self._count, tails) if size <= self.loaded), self.loaded // 2 + 2)
        if not request.aside:
            self.was_cut = read < reply.usage.input
            self.cuts += self.was_cut
        return Reply(text=reply.text, usage=Usage(read, output=10))


@pytest.mark.parametrize("loaded", [4_096, 6_000, 32_768])
@pytest.mark.parametrize("share", [0.03, 0.2, 0.45, 0.7])
@pytest.mark.parametrize("thinking", [0, 30])
def test_ollamas_silent_cut_is_caught_at_once_whatever_the_size_of_the_steps(loaded, share, thinking):
    agent = Ollama(loaded)
    agent.thinking = thinking
    agent.say("Look at the logs.")
    for _ in range(int(2 / share) + 2):
        agent.work(1, int(loaded * share))
        assert not agent.was_cut
    assert 1 <= agent.cuts <= 2 and agent.conversation.status().limit > loaded * 0.6


def test_a_message_that_ollama_halved_is_sent_again_for_its_whole_window():
    agent = Ollama(8_192)
    agent.say(page("contract", 11_000))
    assert not agent.was_cut and "characters cut" in agent.text
    assert agent.conversation.status().limit == 8_192


@pytest.mark.parametrize("density", [0.8, 1, 1.5])
def test_ollama_with_a_large_window_is_sent_everything_once(density):
    agent = Ollama(262_144, density)
    agent.say(page("contract", 10_000))
    agent.work(12, 3_000)
    agent.answer()
    agent.chat(12, 100)
    assert agent.sent == agent.messages[:-1] and len(agent.tried) == 25
