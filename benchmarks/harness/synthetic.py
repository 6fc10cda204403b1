"""Made-up coding sessions over Python's standard library, the same on every run of one Python version.

They exercise everything, but their habits are this file's and not a model's: quote figures from real transcripts.
"""

import random
import re
import sysconfig
from pathlib import Path

from benchmarks.harness.transcripts import Transcript, exchange

_TURNS = {"asyncio": 30, "email": 24, "logging": 16, "unittest": 20, "json": 2, "http": 3}
_DEFINITION = re.compile(r"^ *def (\w{6,})\(")
_READ_LINES = 250
_GOES_BACK = 0.15
"""How often an edit is to something read at any time before, rather than just now."""


def sessions(quick: bool) -> list[Transcript]:
    return [session(package, turns) for package, turns in ({"email": 6} if quick else _TURNS).items()]


def session(package: str, turns: int) -> Transcript:
    coder = _Coder(package)
    for _ in range(turns):
        coder.turn()
    return Transcript(package, coder.messages, f"synthetic/{package}", "You are a careful coding agent.")


class _Coder:
    def __init__(self, package: str) -> None:
        paths = sorted(Path(sysconfig.get_path("stdlib"), package).glob("*.py"))
        self.files = {f"{package}/{path.name}": path.read_text("utf-8").splitlines() for path in paths}
        self.functions = [
            (path, number, found[1])
            for path, lines in self.files.items()
            for number, line in enumerate(lines)
            if (found := _DEFINITION.match(line))
        ]
        self.random = random.Random(package)
        self.messages: list[dict] = []
        self.seen: list[tuple[str, int, str]] = []
        self.pause = 0

    def turn(self) -> None:
        places = self.random.sample(self.functions, self.random.randint(2, 4))
        name = places[0][2]
        self.messages.append({"role": "user", "content": f"Something is wrong near {name}. Find it and fix it."})
        self.pause = self.random.choice([30, 60, 90, 120, 900])
        self._search(name)
        for place in places:
            self._read(place)
        for _ in range(self.random.randint(1, 3)):
            self._edit(self.random.choice(self.seen if self.random.random() < _GOES_BACK else places))
        self._test()
        self.messages.append({"role": "assistant", "content": f"I corrected {name}, and the tests pass.", "pause": 8})

    def _search(self, name: str) -> None:
        lines = ((path, *line) for path, text in self.files.items() for line in enumerate(text, 1))
        hits = [f"{path}:{number}:{line}" for path, number, line in lines if name in line]
        self._call("shell", {"command": f"grep -rn {name} ."}, "\n".join(hits[:60]))

    def _read(self, place: tuple[str, int, str]) -> None:
        path, start = place[0], max(0, place[1] - 20)
        lines = enumerate(self.files[path][start : start + _READ_LINES], start + 1)
        self._call("view", {"path": path, "line": start + 1}, "\n".join(f"{n}\t{line}" for n, line in lines))
        self.seen.append(place)

    def _edit(self, place: tuple[str, int, str]) -> None:
        path, number, _ = place
        old = "\n".join(self.files[path][number : number + 8])
        self._call("replace", {"path": path, "old": old, "new": f"{old}\n        # Checked."}, f"Changed {path}.")

    def _test(self) -> None:
        passed = (f"tests/{path}::test_{name} PASSED" for path, _, name in self.random.choices(self.functions, k=60))
        self._call("shell", {"command": "pytest -v"}, "\n".join([*passed, "60 passed"]))

    def _call(self, tool: str, arguments: dict, result: str) -> None:
        self.messages += exchange(f"call_{len(self.messages)}", tool, arguments, result, pause=self.pause)
        self.pause = self.random.randint(3, 30)


def errand(label: str, calls: int = 1) -> list[dict]:
    """A small turn, whose results are about 250 tokens each. No two labels give the same text."""
    messages = [{"role": "user", "content": f"Check the totals of order {label}."}]
    for number in range(calls):
        name = f"{label}_{number}"
        source = "".join(
            f"def total_{name}_{n}(items):\n    return sum(item.price for item in items)\n" for n in range(12)
        )
        messages += exchange(f"call_{name}", "view", {"path": f"orders/{name}.py"}, source)
    return [*messages, {"role": "assistant", "content": f"The totals of order {label} are right."}]
