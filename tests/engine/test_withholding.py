"""After a retry has passed, no more stays withheld than must, and not for ever."""

import pytest

from ctxmw.engine import plan, plan_format
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.runtime.host import Target
from tests.engine.agent import Agent, page


class Picky(Agent):
    """Its provider refuses some of the agent's own requests, and doesn't say why."""

    opt_in_cache = True
    refusals = 0

    def refuses(self, request):
        return False

    def send(self, request, messages):
        if not request.aside and self.refuses(request):
            self.refusals += 1
            raise ProviderFailure(400, f"Nope, for the {self.refusals}. time.")
        return super().send(request, messages)


def under_way(**options):
    agent = Picky(**options)
    agent.say(page("brief", 2_000))
    agent.work(3, 50)
    assert agent.requests[-1].breakpoints and agent.requests[-1].offer_recall
    return agent


def has(request):
    return {"cache": bool(request.breakpoints), "tools": request.offer_recall}


@pytest.mark.parametrize("culprits", [["cache"], ["tools"], ["cache", "tools"]], ids=" and ".join)
def test_the_culprit_is_found_and_the_rest_comes_back(culprits):
    agent = under_way()
    agent.refuses = lambda request: any(has(request)[culprit] for culprit in culprits)
    agent.work(20, 50)
    assert has(agent.requests[-1]) == {extra: extra not in culprits for extra in ("cache", "tools")}
    assert agent.refusals <= 1 + len(culprits)


def test_a_passing_fault_costs_nothing_for_long():
    agent = under_way()
    agent.script = [ProviderFailure(400, "Hiccup.")]
    agent.work(3, 50)
    assert all(has(agent.requests[-1]).values())


@pytest.mark.parametrize(
    "slip",
    [
        ProviderFailure(400, {"message": "Failed to call a function.", "code": "tool_use_failed"}),
        ProviderFailure(424, "Model produced invalid sequence as part of ToolUse."),
    ],
    ids=["groq", "bedrock"],
)
def test_a_slip_of_the_model_on_a_first_call_costs_no_conversation_its_tools(slip):
    first, second = Picky(), Picky()
    first.script, second.manager = [slip], first.manager
    for agent in first, second:
        agent.say("Count the sheep.")
        agent.work(2, 10)
        assert agent.requests[-1].offer_recall


def test_what_was_refused_is_tried_again_after_many_calls():
    agent = Picky()
    agent.refuses = lambda request: request.offer_recall and not agent.refusals
    agent.say("Count the sheep.")
    agent.work(50, 10)
    assert not agent.requests[-1].offer_recall
    agent.work(55, 10)
    assert agent.requests[-1].offer_recall


def test_without_recall_nothing_is_hidden_for_money():
    agent = Picky()
    agent.refuses = lambda request: request.offer_recall
    agent.say("Look at the logs.")
    agent.get_busy()
    agent.work(8, 10_000)
    agent.come_back()
    assert agent.sent == agent.messages


def test_the_caller_gets_the_error_of_the_request_without_our_changes():
    agent = under_way()
    agent.refuses = lambda request: True
    with pytest.raises(ProviderFailure, match=r"2\. time"):
        agent.work(1, 50)


def test_a_refusal_of_the_shorter_layout_brings_back_the_json():
    agent, rows = Picky(), str([{"number": n, "state": "open", "owner": "ann"} for n in range(90)]).replace("'", '"')
    agent.refuses = lambda request: request.messages[-1].role == "tool" and request.messages[-1].text != rows
    agent.say("List the tickets.")
    for _ in range(5):
        agent.use("tickets", rows)
    assert 1 <= agent.refusals <= 2
    assert agent.sent == agent.messages


def test_reasoning_that_was_wrongly_thought_bound_comes_back():
    agent = Picky(10_000, compact=False)
    agent.target, agent.thinking = Target("claude-opus-5-5"), 20
    agent.refuses = lambda request: any(message.calls and not message.thinking for message in request.messages)
    agent.say("Look at the logs.")
    agent.work(25)
    assert agent.refusals == 1
    assert agent.requests[-1].offer_recall


@pytest.mark.parametrize(("flag", "extra"), [("refuses_tools", "tools"), ("refuses_breakpoints", "cache")])
def test_what_the_first_release_learned_still_counts(flag, extra):
    agent = Picky(10_000, compact=False)
    agent.tools, agent.stored = (), plan_format.dump(plan.EMPTY) | {"lessons": {"test-model": {flag: True}}}
    agent.say(page("contract", 15_000))
    agent.answer()
    agent.say("And now?")
    assert has(agent.requests[-1]) == {each: each != extra for each in ("cache", "tools")}
