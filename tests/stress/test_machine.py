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
        if fault := fault_in(*script_of(seed)):
            pytest.fail(f"Seed {seed}: {fault}\n{shrunk(*script_of(seed))}")
