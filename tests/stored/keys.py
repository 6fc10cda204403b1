"""One conversation under each kind of key that `store=` has had.

`keys-0.1.0.json` holds the rows that version wrote. It was made by running this file in a checkout of that version:
PYTHONPATH=. python -P path/to/keys.py > keys-0.1.0.json
"""

import json
import sqlite3
import tempfile
from contextlib import closing

from ctxmw.engine.message import Message
from ctxmw.runtime.host import Scope
from tests.engine.agent import Agent

PLAIN, DATED, PINS = "You sell shoes.", "You sell shoes. Today is 2026-03-01.", ["The tenant is Acme."]
NO_ID, ID, SUB_AGENT = Scope(credentials="key"), Scope("c1", "ann"), Scope("c1", "ann", "coder", "key", by_content=True)
KINDS = {
    "no id": (NO_ID, PLAIN, []),
    "no id, pins": (NO_ID, PLAIN, PINS),
    "no id, date": (NO_ID, DATED, []),
    "id, pins, date": (ID, DATED, PINS),
    "sub-agent": (SUB_AGENT, PLAIN, []),
    "sub-agent, pins, date": (SUB_AGENT, DATED, PINS),
}


def overlong(path, scope, system, pinned):
    agent = Agent(4_000, store=f"sqlite:///{path}", pinned=pinned, background=False)
    agent.scope, agent.system, agent.persistent, agent.keep = scope, system, False, lambda plan: None
    for turn in range(12):
        agent.messages += [Message("user", f"Size {turn}?"), Message("assistant", "We have it in brown. " * 60)]
    return agent


def written(kind):
    with tempfile.TemporaryDirectory() as folder:
        overlong(f"{folder}/plans.db", *KINDS[kind]).say("Hello again.")
        with closing(sqlite3.connect(f"{folder}/plans.db")) as store:
            return store.execute("SELECT scope, anchor, conversation, owner, plan FROM ctxmw_plans").fetchone()


if __name__ == "__main__":
    print(json.dumps({kind: written(kind) for kind in KINDS}, indent=1))
