"""Every promise holds after every model call, whatever has happened to the conversation."""

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.stress.conftest import LONG, cases
from tests.stress.machine import MOVES, SETUP, World
from tests.stress.scripts import fault_in, script_of, shrunk
from tests.stress.wires import WIRES

pytestmark = pytest.mark.timeout(0 if LONG else 300)


def one_of_each(choices):
    return {name: st.sampled_from(values) for name, values in choices.items()}


def rule_for(name, choices):
    """Hypothesis picks rules evenly, so any of them may be followed by a call."""

    def play(self, then_call, **arguments):
        getattr(self.world, name)(**arguments)
        if then_call:
            self.world.call()

    play.__name__ = name
    return rule(then_call=st.booleans(), **one_of_each(choices))(play)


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


@pytest.mark.parametrize("seed", range(500 if LONG else 10))
def test_the_promises_hold_when_there_is_money_to_save(seed):
    """Nothing is hidden for thrift below 32,000 tokens, which conversations in small windows seldom reach."""
    setup, moves = script_of(seed, window=32_000, claimed=1, economy="thrifty")
    opening = [("say", {}), ("work", {"steps": 12, "size": 0.1, "arguments": "body"}), ("call", {})]
    assert_sound(setup, opening + moves)


def assert_sound(setup, moves):
    if fault := fault_in(setup, moves):
        pytest.fail(f"{fault}\n{shrunk(setup, moves)}")
