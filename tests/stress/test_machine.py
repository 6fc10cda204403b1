"""Every promise holds after every model call, whatever has happened to the conversation."""

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from ctxmw.engine.policy import standing
from tests.stress.conftest import LONG, cases
from tests.stress.machine import MOVES, SETUP, World
from tests.stress.scripts import LONG_EVERY, fault_in, play, script_of, shrunk
from tests.stress.wires import WIRES

pytestmark = pytest.mark.timeout(0 if LONG else 300)


def one_of_each(choices):
    return {name: st.sampled_from(values) for name, values in choices.items()}


def rule_for(name, choices):
    """Hypothesis picks rules evenly, so any of them may be followed by a call."""

    def step(self, then_call, **arguments):
        getattr(self.world, name)(**arguments)
        if then_call:
            self.world.call()

    step.__name__ = name
    return rule(then_call=st.booleans(), **one_of_each(choices))(step)


@pytest.mark.parametrize("wire", WIRES)
def test_the_promises_hold_whatever_hypothesis_does(wire):
    class Machine(RuleBasedStateMachine):
        @initialize(**one_of_each(SETUP | {"wire": (wire,)}))
        def start(self, **setup):
            self.world = World(**setup)

    rules = {name: rule_for(name, choices) for name, (_, choices) in MOVES.items()}
    run_state_machine_as_test(type("Conversation", (Machine,), rules), settings=cases(25, stateful_step_count=30))


@pytest.mark.parametrize("batch", range(250 if LONG else 1))
def test_the_promises_hold_in_seeded_conversations(batch):
    for seed in range(batch * 400, batch * 400 + 400):
        assert_sound(*script_of(seed))


def test_the_seeded_conversations_reach_the_edits_that_save_money():
    unseen = {"[My notes on", "A later result has all", "[JSON. objects"}
    for seed in range(0, 400, LONG_EVERY):
        requests = play(*script_of(seed)).provider.requests
        if not (unseen := {mark for mark in unseen if not any(mark in request.text for request in requests)}):
            return
    pytest.fail(f"never sent: {unseen}")


@pytest.mark.parametrize("kind", MOVES["stand"][1]["kind"])
def test_the_machine_notices_standing_text_that_is_gone(monkeypatch, kind):
    moves = [("say", {}), ("stand", {"kind": kind}), ("chat", {"turns": 12, "size": 0.1}), ("call", {})]
    assert_sound({}, moves)
    monkeypatch.setattr(standing, "current", lambda context: [])
    assert "standing text is gone" in fault_in({}, moves)


def assert_sound(setup, moves):
    if fault := fault_in(setup, moves):
        pytest.fail(f"{fault}\n{shrunk(setup, moves)}")
