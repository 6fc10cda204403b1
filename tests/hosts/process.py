"""The process that the bots live in: its event loop, its background work and its caches."""

import asyncio
import functools
import threading
import time

from ctxmw.runtime import awaiting, background, cache, reporting


class _Loop(asyncio.SelectorEventLoop):
    """Keeps its connections from the garbage collector, since the tests drop SDK clients without closing them.

    A collected client has its sockets closed at once, and unregisters them later, from a task. By then their numbers
    may belong to new connections, which the loop stops watching, and whose requests wait until they time out.
    """

    def __init__(self):
        super().__init__()
        self.connections = []

    async def create_connection(self, *args, **keywords):
        transport, protocol = await super().create_connection(*args, **keywords)
        self.connections.append(transport)
        return transport, protocol

    async def close_connections(self):
        while self.connections:
            self.connections.pop().close()
        await asyncio.sleep(0)


@functools.cache
def _loop():
    loop = _Loop()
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
    awaiting.clear()
    background._jobs.clear()  # the state machine leaves jobs that it never runs
    reporting._said.clear()
    if _loop.cache_info().currsize and _loop().connections:
        on_the_loop(_loop().close_connections())
