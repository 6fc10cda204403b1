"""Run one framework's bot through the task, without ctxmw and then with it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from openai import DefaultHttpxClient

from ctxmw.cli.demo.agents import BOTS
from ctxmw.cli.demo.scripted import ScriptedModel
from ctxmw.cli.demo.task import Task
from ctxmw.cli.demo.watching import Watcher
from ctxmw.cli.errors import BadInput
from ctxmw.cli.models import look_up
from ctxmw.cli.record import Record
from ctxmw.cli.terminal import one_line, progress
from ctxmw.engine.model import Prices
from ctxmw.engine.provider_errors.classify import classify
from ctxmw.testing import FakeProvider

SCRIPTED = "a scripted model"


class Setup(NamedTuple):
    task: Task
    window: int
    model: str | None
    """None for the scripted one."""
    base_url: str | None


class Run(NamedTuple):
    calls: int
    error: str
    answer: str
    record: Record | None
    """Of a managed run that finished."""


def run_bot(framework: str, setup: Setup, managed: bool) -> Run:
    task, label = setup.task, f"{framework}, {'with' if managed else 'without'} ctxmw"
    with progress(label, len(task.files) + 3) as advance, _endpoint(setup) as endpoint:
        watcher = Watcher(setup.window, advance)
        # Summaries are written in line, so that every run of the demo is the same.
        options = {"context_limit": setup.window, "on_event": watcher.on_event, "background": False}
        with DefaultHttpxClient(event_hooks={"response": [watcher.on_response]}, trust_env=bool(setup.model)) as http:
            client = {**endpoint, "http_client": http, "max_retries": 0}
            bot = BOTS[framework](task, setup.model or "scripted", client, options if managed else None)
            try:
                bot.ask(task.request)
                answer = bot.ask(task.question)
            except Exception as error:
                cause = one_line(_own_words(error), 300)
                if not watcher.overflow and classify(error).kind != "overflow":
                    raise BadInput(f"{label}: the call to {setup.model or SCRIPTED} failed: {cause}") from error
                return Run(len(watcher.steps) + 1, watcher.overflow or cause, "", None)
    model = look_up(setup.model or "", setup.window)._replace(name=setup.model or SCRIPTED)
    if not setup.model:
        model = model._replace(prices=Prices(cache_write=1.0))  # like OpenAI's, its cache is free to write
    name = f"{framework} agent reading {len(task.files)} files of {task.source}"
    return Run(len(watcher.steps), "", answer, watcher.record(name, model, bot.history()) if managed else None)


@contextmanager
def _endpoint(setup: Setup) -> Iterator[dict[str, Any]]:
    if not setup.model:
        with FakeProvider(ScriptedModel(setup.task), window=setup.window) as provider:
            yield {"base_url": provider.openai_url, "api_key": "unused"}
    elif (key := os.environ.get("OPENAI_API_KEY")) or setup.base_url:
        yield {"base_url": setup.base_url, "api_key": key or "unused"}
    else:
        raise BadInput("--model needs a key in OPENAI_API_KEY, or the --base-url of a server that takes none")


def _own_words(error: Exception) -> str:
    body = getattr(error, "body", None)
    return str((isinstance(body, dict) and body.get("message")) or error)
