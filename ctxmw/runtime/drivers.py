"""The two drivers. Everything else is written once, as steps that either of them can run.

A step calls the host and yields what that returned. In a sync host that is the result, which is handed straight
back. In an async host it is an awaitable, which is awaited first.
"""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
Steps: TypeAlias = Generator[Any, Any, T]


class Blocking(NamedTuple):
    """Work that must stay off an event loop."""

    work: Callable[[], Any]


class Background(NamedTuple):
    """Steps to run while the caller goes on. The answer is a function that tells whether they still are running."""

    steps: Steps[None]


_tasks: set["asyncio.Task[None]"] = set()  # a loop holds its tasks only weakly


def run(steps: Steps[T]) -> T:
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            value = resume(value)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        resume = steps.send
        try:
            if isinstance(value, Blocking):
                value = value.work()
            elif isinstance(value, Background):
                value = _in_thread(value.steps)
        except BaseException as error:
            resume, value = steps.throw, error


async def arun(steps: Steps[T]) -> T:
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            value = resume(value)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        resume = steps.send
        try:
            if isinstance(value, Blocking):
                value = await asyncio.to_thread(value.work)
            elif isinstance(value, Background):
                value = _in_task(value.steps)
            elif inspect.isawaitable(value):
                value = await value
        except BaseException as error:
            resume, value = steps.throw, error


def answering(asking: Generator[Any, Any, T], answer: Callable[[Any], Steps[Any]], *, slow: bool = False) -> Steps[T]:
    """Run a generator that yields what it wants done. It is sent each answer, or thrown the error.

    With `slow`, its own work between two questions is kept off an event loop.
    """
    resume: Callable[[Any], Any] = asking.send
    value: Any = None
    while True:
        has_ended, value = (yield Blocking(partial(_advance, resume, value))) if slow else _advance(resume, value)
        if has_ended:
            return value  # type: ignore[no-any-return]
        try:
            resume, value = asking.send, (yield from answer(value))
        except Exception as error:
            resume, value = asking.throw, error


def _advance(resume: Callable[[Any], Any], value: Any) -> tuple[bool, Any]:
    try:
        return False, resume(value)
    except StopIteration as stop:
        return True, stop.value


def _in_thread(steps: Steps[None]) -> Callable[[], bool]:
    # A daemon, not a pool's thread: the interpreter must not wait for a summary that nobody will use.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(run, steps), name="ctxmw", daemon=True)
    thread.start()
    return thread.is_alive


def _in_task(steps: Steps[None]) -> Callable[[], bool]:
    loop = asyncio.get_running_loop()
    _tasks.difference_update([task for task in list(_tasks) if task.get_loop().is_closed()])
    task = loop.create_task(arun(steps), name="ctxmw")
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return lambda: not task.done() and loop.is_running()
