"""The ways of managing context that are compared. Sizes that a peer leaves to its user are shares of the window."""

from typing import Any
from unittest.mock import patch

from agno.compaction import Compaction
from deepagents.backends import StateBackend
from deepagents.middleware import summarization
from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware

from benchmarks.harness.bots import agno_agent, langchain_agent
from benchmarks.harness.replay import Ask, Replay
from benchmarks.harness.tokens import read_vocabulary
from ctxmw.integrations.agno import manage
from ctxmw.integrations.langchain import ContextMiddleware


def in_langchain(replay: Replay, **options: Any) -> Ask:
    return langchain_agent(replay, lambda _: [ContextMiddleware(context_limit=replay.window, **options)])


def in_agno(replay: Replay, **options: Any) -> Ask:
    return agno_agent(replay, lambda agent: manage(agent, context_limit=replay.window, full_history=True, **options))


def unmanaged(replay: Replay) -> Ask:
    return langchain_agent(replay, lambda _: [])


def deepagents(replay: Replay, early: bool = False) -> Ask:
    """Its offloading and its summariser. The prompts and tools that are not about context are left out."""
    files, window = StateBackend(), replay.window
    offloader = FilesystemMiddleware(
        backend=files,
        tools=["grep", "read_file"],
        # Its defaults, unless the window is too small for them.
        human_message_token_limit_before_evict=min(window // 4, 50_000),
        tool_token_limit_before_evict=min(window // 8, 20_000),
    )

    def summariser(model: Any) -> Any:
        if not early:
            return summarization.create_summarization_middleware(model, files)
        return summarization.SummarizationMiddleware(
            model, backend=files, trigger=("fraction", 1 / 4), keep=("fraction", 1 / 16), trim_tokens_to_summarize=None
        )

    return langchain_agent(replay, lambda model: [offloader, summariser(model)])


def langchain_summaries(replay: Replay) -> Ask:
    return langchain_agent(
        replay, lambda model: [SummarizationMiddleware(model, trigger=("fraction", 0.8), keep=("fraction", 0.1))]
    )


def langchain_editing(replay: Replay) -> Ask:
    clearing = ClearToolUsesEdit(trigger=replay.window // 2)
    return langchain_agent(replay, lambda _: [ContextEditingMiddleware(edits=[clearing])])


def agno_compaction(replay: Replay) -> Ask:
    replay.resources.enter_context(patch("tiktoken.load.read_file", read_vocabulary))
    settings = Compaction(on_context_overflow=True, compact_at_tokens=int(replay.window * 0.75))
    return agno_agent(replay, offload_tool_results=True, compaction=settings)
