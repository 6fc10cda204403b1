"""Writes this version's fixtures: python -m tests.stored.write

Those of other versions stay as they are, since every later version must open them.
"""

import json
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import msgspec

from ctxmw.memory import Memory
from ctxmw.testing import FakeProvider
from tests.conformance.world import Model, chat, last, page
from tests.embedders import by_topic
from tests.hosts import HOSTS
from tests.stored.hosts import WINDOW, newest_plan, open_bot, save_history


def write_conversation(host, folder):
    model = Model()
    model.page_tokens, model.pages = 700, {"huge0": page("huge0", 9_000)}
    with FakeProvider(model, window=WINDOW) as provider:
        bot = open_bot(host, folder, provider, model, [])
        bot.add(chat(14, tokens=600))
        for request in ("Hello again.", "Now read doc x9.", "And read huge x1."):
            bot.ask(request)
    edits = newest_plan(bot, folder)["edits"]
    assert edits["summary"] and edits["cleared"] > edits["fold"]["cut"] and edits["caps"], edits
    save_history(bot, folder)
    sent = [message.text for message in last(provider).messages]
    _write_json(folder / "expected.json", {"written": time.time(), "messages": len(bot.history()), "sent": sent})


def write_memory(folder):
    memory = Memory(f"sqlite:///{folder / 'memory.sqlite'}", project="atlas", embedder=by_topic)
    for text in ("Has a dog.", "猫が好き", "Always answer in French.", "Likes olives.", "Never likes olives."):
        memory.remember(text, user="u1")
    memory.rate(memory.remember("fakes over mocks", situation="testing", user="u1").id, confirmed=True, user="u1")
    memory.remember("Plays the oboe.", user="u2")
    memory.remember("Deploys go out on Tuesdays.", shared=True)
    notes = {"u1": memory.notes(user="u1"), "u2": memory.notes(user="u2"), "shared": memory.notes(shared=True)}
    _write_json(folder / "expected.json", {"written": time.time(), "notes": msgspec.to_builtins(notes)})


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n", "utf-8")


def _keep(scratch, folder):
    """Copy the files, each database as one file with no journal beside it."""
    folder.mkdir(parents=True)
    for path in scratch.glob("*.json"):
        shutil.copy(path, folder)
    for path in scratch.glob("*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM INTO ?", [str(folder / path.name)])


def main():
    root = Path(__file__).parent / version("ctxmw")
    shutil.rmtree(root, ignore_errors=True)
    writers = {host.name: lambda folder, host=host: write_conversation(host, folder) for host in HOSTS}
    for name, write in {**writers, "memory": write_memory}.items():
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch))
            _keep(Path(scratch), root / name)


if __name__ == "__main__":
    main()
