"""Any worker can take any turn: all that a conversation needs is in PostgreSQL."""

import json
import subprocess
import sys
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import pytest

from ctxmw.testing import FakeProvider
from tests.adapters.playing import NOTES, chatter, reader

TURNS = [*map(chatter, range(4)), "read 8", *map(chatter, range(4, 9)), "recall Page 7", "read 3", "Thanks"]


def requests_of(conversation, workers, provider):
    provider.requests.clear()
    history = []
    for text, worker in zip(TURNS, cycle(workers)):
        print(json.dumps([conversation, text, history]), file=worker.stdin, flush=True)
        history = json.loads(worker.stdout.readline())
    assert not provider.refused
    # The provider makes up new call ids each time.
    return [(r.tools, [(m.role, m.text, m.calls) for m in r.messages]) for r in provider.requests]


@pytest.mark.parametrize("storage", ["checkpointer", "agno", "store"])
def test_two_workers_send_what_one_would(postgres_url, storage):
    with FakeProvider(reader, window=4_000) as provider, ExitStack() as stack:
        command = [sys.executable, "-m", "tests.real.worker", storage, postgres_url, provider.openai_url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}
        workers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(2)]
        shared = requests_of(f"{storage} shared", workers, provider)
        alone = requests_of(f"{storage} alone", workers[:1], provider)
    assert shared == alone
    assert NOTES in repr(alone) and "cleared; recall" in repr(alone)
