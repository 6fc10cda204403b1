"""Every call that the provider answered is on the bill, once and at its own model's prices."""

import pytest

from ctxmw import Prices
from ctxmw.engine.effects import ContextOverflowError, Reply, Usage
from ctxmw.memory import Memory
from ctxmw.runtime.host import Target
from tests.engine.agent import Agent, page


class Metered(Agent):
    """It adds up what it charges."""

    charged = 0

    def send(self, request, messages):
        reply = yield from super().send(request, messages)
        output_price = 1 if request.bare and self.summary_target else 5
        self.charged += reply.usage.input + reply.usage.output * output_price
        return reply


def test_a_reply_that_was_discarded_is_billed_but_not_counted_as_a_call():
    agent = Metered()
    agent.say("Look at the logs.")
    agent.work(10)
    agent.script = [Reply(window_full=True, usage=Usage(agent.size + 1_000, output=300))]
    agent.work(1)
    status = agent.conversation.status()
    assert (len(agent.requests), status.calls) == (13, 12)
    assert status.bill == pytest.approx(agent.charged)


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize("summary_target", [None, Target("cheap-model")], ids=["own", "cheap"])
def test_summaries_are_billed_once_whether_or_not_they_could_be_used(background, summary_target):
    prices = {"test-model": Prices(), "cheap-model": Prices(output=1)}
    agent, told = Metered(10_000, background=background, prices=prices), []
    agent.summary_target, agent.account = summary_target, told.append
    agent.summary_script = [Reply(text="", usage=Usage(5_000, output=100))]
    for _ in range(20):
        agent.chat(1, 500)
        agent.conversation.status()
    agent.chat(1, 10)
    status = agent.conversation.status()
    assert status.bill == pytest.approx(agent.charged)
    assert len(told) == len(agent.summaries) >= 2
    assert status.compactions == sum(event.kind in ("checkpoint", "fallback") for event in agent.events) > 0


def test_a_call_that_is_given_up_keeps_its_bill_and_none_of_its_edits():
    agent = Metered()
    agent.chat(6)
    agent.script = [Reply(window_full=True, usage=Usage(agent.size, output=20))] * 20
    with pytest.raises(ContextOverflowError):
        agent.say(page("question", 100))
    agent.script = []
    agent.call_model()
    status = agent.conversation.status()
    assert agent.sent == agent.messages
    assert (status.bill, status.compactions) == (pytest.approx(agent.charged), 0)


def test_the_calls_that_save_to_memory_are_billed(tmp_path):
    agent = Metered(10_000, background=False, memory=Memory(f"sqlite:///{tmp_path}/memory.db", single_user=True))
    agent.say("I prefer trains.")
    agent.answer()
    agent.summary_script = [Reply(text="[]", usage=Usage(500, output=2))]
    agent.conversation.end()
    assert agent.summaries
    assert agent.conversation.status().bill == pytest.approx(agent.charged)
