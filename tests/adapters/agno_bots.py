"""Agno agents that talk to the fake provider."""

import json

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.run.base import RunStatus

from ctxmw.integrations.agno import manage
from tests.adapters.playing import chatter, page
from tests.hosts.process import on_the_loop

WINDOW = 4_000
OPTIONS = {"context_limit": WINDOW, "background": False}


def model(provider, name="m", kind=OpenAIChat, **settings):
    return kind(id=name, api_key="unused", base_url=provider.openai_url, max_retries=0, **settings)


def plain(provider, **settings):
    return Agent(**{"model": model(provider), "tools": [page], "telemetry": False, **settings})


def database(folder):
    return SqliteDb(db_file=str(folder / "agno.db"))


def remembering(provider, folder, options=None, **settings):
    agent = plain(provider, db=database(folder), **settings)
    return manage(agent, full_history=True, **OPTIONS | (options or {}))


def run(target, text, mode="sync", **keywords):
    """One run that must complete."""

    async def collect():
        return [event async for event in target.arun(text, stream=True, yield_run_output=True, **keywords)]

    keywords.setdefault("session_id", "s")
    output = {
        "sync": lambda: target.run(text, **keywords),
        "async": lambda: on_the_loop(target.arun(text, **keywords)),
        "stream": lambda: list(target.run(text, stream=True, yield_run_output=True, **keywords))[-1],
        "astream": lambda: on_the_loop(collect())[-1],
    }[mode]()
    assert output.status == RunStatus.completed, output.content
    return output


def chat(target, turns, start=0, **keywords):
    return [run(target, chatter(turn), **keywords) for turn in range(start, start + turns)]


def stored(target):
    """All that the db holds of the session, as text."""
    return json.dumps(target.get_session("s").to_dict(), default=str)
