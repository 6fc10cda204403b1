"""The process that the bots live in: its event loop, its background work and its caches."""

import asyncio
import functools
import threading
import time

from ctxmw.runtime import background, cache, reporting


@functools.cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="bots", daemon=True).start()
    return loop


def on_the_loop(coroutine):
    """Run a coroutine on a loop that goes on running between requests, as a server's does."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result()


def finish_background_work():
    deadline = time.monotonic() + 60
    while background.pending():
        assert time.monotonic() < deadline, "a background summary never ended"
        time.sleep(0.002)


def forget_everything():
    cache.clear()
    background._jobs.clear()  # the state machine leaves jobs that it never runs
    reporting._said.clear()
