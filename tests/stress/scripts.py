"""Random scripts for the machine, far quicker than Hypothesis: `python -m tests.stress.scripts COUNT [FIRST_SEED]`."""

import logging
import random
import re
import sys
import traceback
from collections import Counter

from tests.stress.machine import MOVES, SETUP, World

LONG_EVERY = 20
"""Seeds that are a multiple of this open with enough work for there to be money to save."""
_NAMES, _WEIGHTS = list(MOVES), [weight for weight, _ in MOVES.values()]


def script_of(seed, **setup):
    """A setup, and a list of (move, arguments)."""
    rng = random.Random(seed)

    def pick(choices):
        return {name: rng.choice(values) for name, values in choices.items()}

    names = rng.choices(_NAMES, _WEIGHTS, k=rng.choice((3, 4, 4, 5, 6, 6, 8, 8, 12, 30)))
    chosen, moves = pick(SETUP), [(name, pick(MOVES[name][1])) for name in [*names, "call"]]
    if seed % LONG_EVERY:
        return chosen | setup, moves
    # Nothing is hidden for money below 32,000 tokens, which conversations in small windows seldom reach.
    opening = [
        ("say", {}),
        *(("stand", pick(MOVES["stand"][1]) | {"size": 0.01}) for _ in range(2)),
        ("work", {"steps": 8, "size": 0.04, "arguments": rng.choice(("none", "none", "body"))}),
        ("query", {"times": 3, "size": 0.03, "is_json": rng.random() < 0.5}),
        ("go_on", {"turns": 4, "pause": rng.choice((0, 400, 400))}),
    ]
    return chosen | {"window": 100_000, "claimed": 1, "economy": "thrifty"} | setup, opening + moves


def play(setup, moves):
    world = World(**setup)
    try:
        for name, arguments in moves:
            getattr(world, name)(**arguments)
    finally:
        world.close()
    return world


def fault_in(setup, moves):
    """How a script fails, without the particulars, or "" if it doesn't."""
    try:
        play(setup, moves)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1].name
        return re.sub(r"\d[\d,.]*", "#", f"{place}: {error!r}")[:110]
    return ""


def shrunk(setup, moves):
    """The script less every move and choice that its fault can do without, as code."""
    fault = fault_in(setup, moves)
    for _ in range(2):
        for position in reversed(range(len(moves))):
            if fault_in(setup, fewer := moves[:position] + moves[position + 1 :]) == fault:
                moves = fewer
        for chosen in (setup, *(arguments for _, arguments in moves)):
            for name in list(chosen):
                value = chosen.pop(name)
                if fault_in(setup, moves) != fault:
                    chosen[name] = value
    lines = [("world = World", setup), *((f"world.{name}", arguments) for name, arguments in moves)]
    return "\n".join(f"{name}({', '.join(f'{k}={v!r}' for k, v in chosen.items())})" for name, chosen in lines)


def main(conversations, first=0):
    logging.disable()
    faults = Counter()
    for seed in range(first, first + conversations):
        if fault := fault_in(*script_of(seed)):
            faults[fault] += 1
            script = shrunk(*script_of(seed)) if faults[fault] == 1 else ""
            print(f"# seed {seed}: {fault}\n{script}\n", flush=True)
        if (seed - first + 1) % 1_000 == 0:
            print(f"{seed - first + 1:,} played, {faults.total()} failed", flush=True)
    print(f"{conversations:,} conversations, {faults.total()} failed", *faults.most_common(), sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
