"""A run that is cancelled, or whose process is killed, at any stage leaves a conversation that goes on."""

import asyncio
import multiprocessing
import threading
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import pytest

from ctxmw.testing import Failure
from tests.conformance.world import calling, chat, is_summary, last, prose, said_by
from tests.hosts.agno_agent import AgnoBot
from tests.hosts.langchain_agent import LangChainBot
from tests.hosts.process import on_the_loop

STAGES = ("refused call", "summary", "retry", "after a tool", "background summary")


class DurableLangChainBot(LangChainBot):
    _durability = "sync"  # so that a run which is stopped has stored a part of itself


def read(name: str) -> str:
    """Read a page."""
    return prose(name, 50)


def make_bot(host, provider, mode, database=None, **options):
    return host(provider, "chat", mode, tools=[read], options={"context_limit": 5_000, **options}, database=database)


class Stages:
    """A model that leads one run through every stage, and holds its answer back at one of them."""

    def __init__(self, provider, stop_at):
        self.stop_at, self.reached, self.released = stop_at, threading.Event(), threading.Event()
        self.answers = {"retry": calling("read", name="page"), "after a tool": prose(0, 1_050), "next turn": "Done."}
        provider.model, provider.overflow = self.answer, self.refuse

    def refuse(self, request):
        return self._at("refused call", Failure(400, f"Prompt is too long: {request.tokens} tokens > 2000."))

    def answer(self, request):
        if is_summary(request):
            return self._at("summary" if self.answers else "background summary", "## Goal\nThese are the notes.")
        if self.reached.is_set():
            return "Done."
        stage = next(iter(self.answers))
        return self._at(stage, self.answers.pop(stage))

    def _at(self, stage, answer):
        if stage == self.stop_at and not self.reached.is_set():
            self.reached.set()
            self.released.wait(200)
        return answer


def goes_on(bot, provider):
    assert bot.ask("Are you there?") == "Done."
    assert "Tell me about topic-0." in said_by("user", last(provider))
    assert "These are the notes." in last(provider).text
    assert all(request.refusal.startswith("overflow") for request in provider.refused)
    assert bot.history()[:24] == chat(12, 200)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("host", [DurableLangChainBot, AgnoBot])
def test_a_conversation_goes_on_after_cancellation(provider, host, stage):
    stages, events = Stages(provider, stage), []
    bot = make_bot(host, provider, "async", on_event=events.append)
    bot.add(chat(12, 200))

    async def two_turns():
        await bot.aturn("Read the page.", ())
        await bot.aturn("Thank you.", ())

    async def cancel_on_cue():
        running = asyncio.create_task(two_turns())
        assert await asyncio.to_thread(stages.reached.wait, 30), f"the run never came to the {stage}"
        for task in [running, *(task for task in asyncio.all_tasks() if task.get_name() == "ctxmw")]:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    on_the_loop(cancel_on_cue())
    stages.released.set()
    goes_on(bot, provider)
    kinds = Counter(event.kind for event in events)
    assert kinds["compaction_start"] == kinds["compaction_end"] + kinds["compaction_failed"]


def run_until_killed(host, url, database):
    bot = make_bot(host, SimpleNamespace(openai_url=url), "sync", database)
    bot.ask("Read the page.")
    bot.ask("Thank you.")


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("host", [DurableLangChainBot, AgnoBot])
def test_a_conversation_goes_on_after_its_process_is_killed(provider, tmp_path, host, stage):
    stages = Stages(provider, stage)
    bot = make_bot(host, provider, "sync", tmp_path / "bot.db")
    bot.add(chat(12, 200))
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "genai_prices.data", "openai.resources"])  # to import them only once
    child = processes.Process(target=run_until_killed, args=(host, provider.openai_url, bot.database))
    child.start()
    reached = stages.reached.wait(100)
    child.kill()
    child.join()
    stages.released.set()
    assert reached, f"the run never came to the {stage}"
    bot.restart()
    goes_on(bot, provider)
