"""The time that each adapter adds to a model call, the time to import ctxmw, and the memory of an idle conversation.

The bots and their models are real. The clock runs from where a call enters the adapter to where it is handed on.
"""

import gc
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import anthropic
import openai
from agno.models.base import Model
from deepagents.backends import StateBackend
from deepagents.middleware.summarization import create_summarization_middleware
from langchain.agents.middleware import AgentMiddleware
from langchain_openai import ChatOpenAI

from benchmarks.harness import bots
from benchmarks.harness.footprint import held_bytes
from benchmarks.harness.replay import UNLIMITED, Ask, Replay
from benchmarks.harness.settings import Settings
from benchmarks.harness.stopwatch import Stopwatch
from benchmarks.harness.synthetic import errand
from benchmarks.harness.tables import table
from benchmarks.harness.transcripts import Transcript
from ctxmw.integrations import agno, langchain_core
from ctxmw.integrations import anthropic as managed_anthropic
from ctxmw.integrations import openai as managed_openai
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.runtime import cache

REPEATS = {20: 7, 200: 5, 2_000: 3, 20_000: 1}
"""By the number of messages. The fastest repeat counts."""
_LATER_CALLS = 8
_labels = count()

TimedBot = Callable[[Stopwatch, Replay], Ask]


class Times(NamedTuple):
    first: float
    later: float


class _DoNothing(AgentMiddleware):
    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return handler(request)


def _middleware(make: Callable[[ChatOpenAI], AgentMiddleware], watch: Stopwatch, replay: Replay) -> Ask:
    def timed(model: ChatOpenAI) -> list[AgentMiddleware]:
        middleware = make(model)
        wrap = watch.including(middleware.wrap_model_call)
        middleware.wrap_model_call = lambda request, handler: wrap(request, watch.excluding(handler))
        return [middleware]

    return bots.langchain_agent(replay, timed)


def _subclass(bot: Callable, manage: Callable, plain: type, method: str, watch: Stopwatch, replay: Replay) -> Ask:
    """These adapters override one method of the host's class, and hand the call on to the original."""

    def wrap(kind: type, wrapper: Callable) -> None:
        replay.resources.enter_context(patch.object(kind, method, wrapper(getattr(kind, method))))

    def timed(target: Any) -> Any:
        managed = manage(target, context_limit=replay.window)
        wrap(type(managed if isinstance(managed, plain) else managed.model), watch.including)
        wrap(plain, watch.excluding)
        return managed

    return bot(replay, timed)


timed_chat_model = partial(_subclass, bots.chat_model_loop, langchain_core.manage, ChatOpenAI, "_generate")
RIVAL = "deepagents' summariser"
ADAPTERS: dict[str, TimedBot] = {
    "LangChain": partial(_middleware, lambda _: ContextMiddleware(context_limit=UNLIMITED)),
    'LangChain, `economy="off"`': partial(
        _middleware, lambda _: ContextMiddleware(context_limit=UNLIMITED, economy="off")
    ),
    "Agno": partial(_subclass, bots.agno_agent, partial(agno.manage, full_history=True), Model, "_invoke_with_retry"),
    "chat model": timed_chat_model,
    "`openai`": partial(_subclass, bots.openai_loop, managed_openai.manage, openai.OpenAI, "request"),
    "`anthropic`": partial(_subclass, bots.anthropic_loop, managed_anthropic.manage, anthropic.Anthropic, "request"),
}
BASELINES: dict[str, TimedBot] = {
    "a middleware that does nothing": partial(_middleware, lambda _: _DoNothing()),
    RIVAL: partial(_middleware, lambda model: create_summarization_middleware(model, StateBackend())),
}


def run(settings: Settings) -> bool:
    repeats = {20: 1} if settings.quick else REPEATS
    header = ["messages:", *repeats]
    times = {name: _times(bot, repeats) for name, bot in (BASELINES | ADAPTERS).items()}
    for field, title in (("later", "A later call"), ("first", "The first call on an unseen history")):
        columns = {name: [getattr(each, field) for each in row] for name, row in times.items()}
        rows = ([name, *map(_beside, row, columns[RIVAL])] for name, row in columns.items())
        table(f"{title}: ms, and as a multiple of deepagents'", header, rows)
    rows = ([name, *(f"{_idle_bytes(bot, size) / 1e6:.2f}" for size in repeats)] for name, bot in _idle_bots().items())
    table("Kept alive by an idle conversation (MB)", header, rows)
    imports = {
        "import ctxmw": "pass",
        "from ctxmw.integrations.langchain import ContextMiddleware": "import langchain.agents",
    }
    rows = ([f"`{line}`", f"{_import_ms(line, before, max(repeats.values())):.1f}"] for line, before in imports.items())
    table("Import, with any framework already loaded", ["", "ms"], rows)
    return True


def _times(bot: TimedBot, repeats: dict[int, int]) -> list[Times]:
    _measure(bot, 4)  # lazy imports, and whatever else is done once in a process
    return [Times(*map(min, zip(*(_measure(bot, size) for _ in range(n)), strict=True))) for size, n in repeats.items()]


def _measure(bot: TimedBot, size: int, later_calls: int = _LATER_CALLS) -> Times:
    history = [message for _ in range(size // 4) for message in errand(str(next(_labels)))]
    transcript = Transcript("overhead", history + errand(str(next(_labels)), later_calls))
    watch = Stopwatch()
    cache.clear()
    gc.collect()
    replay = Replay(transcript, UNLIMITED, count=lambda text: len(text) // 4)
    if failure := replay.play(partial(bot, watch), preloaded=size).failure:
        raise RuntimeError(failure)
    first, *later = watch.milliseconds
    return Times(first, median(later))


def _beside(ours: float, theirs: float) -> str:
    return f"{ours:,.{2 if ours < 10 else 0}f} ({ours / theirs:.2f}×)"


def _idle_bots() -> dict[str, TimedBot]:
    return {name: ADAPTERS[name] for name in ("LangChain", "Agno", "`openai`")}


def _idle_bytes(bot: TimedBot, size: int) -> int:
    """What clearing the caches lets go. That includes the host's messages, which the caches point at."""
    _measure(bot, size, later_calls=1)
    held = held_bytes()
    cache.clear()
    return held - held_bytes()


def _import_ms(line: str, before: str, repeats: int) -> float:
    script = f"import time; {before}; start = time.process_time(); {line}; print(time.process_time() - start)"
    return 1000 * min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(repeats))
