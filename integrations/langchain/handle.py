"""A `Conversation` for an agent's thread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from langchain.tools import ToolRuntime
from langchain_core.runnables import RunnableConfig

from ctxmw.integrations._langchain_host import configured
from ctxmw.integrations.langchain import _private, state
from ctxmw.integrations.langchain.config import PROBE_KEY
from ctxmw.integrations.langchain.host import AgentHost
from ctxmw.runtime.conversation import Conversation, Probe
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY, Host
from ctxmw.runtime.manager import Manager


def conversation(
    agent: Any, config: RunnableConfig | None = None, *, messages: Sequence[Any] | None = None, context: Any = None
) -> Conversation:
    """A handle on one conversation of an agent that has `ContextMiddleware`.

    Give the agent and the thread's `config`, or `messages` if it has no checkpointer, and the `context` that its
    runs get. Inside a tool, give the tool's `ToolRuntime` alone.
    """
    if isinstance(agent, ToolRuntime):
        return Conversation(lambda is_async: _calling(agent, is_async), _report_usage)
    if PLAN_KEY not in getattr(agent, "channels", ()):
        raise TypeError("conversation() takes an agent that has a ContextMiddleware, or a tool's ToolRuntime.")
    if messages is None and not agent.checkpointer:
        raise ValueError("This agent has no checkpointer, so pass its history as messages=[...].")
    given = (config or {}).get("configurable", {}) if isinstance(config, Mapping | None) else None
    if given is None or (messages is None and given.get("thread_id") is None):
        raise ValueError('Give the thread as config={"configurable": {"thread_id": ...}}.')
    # A tool's config also names its own task, which is no part of the thread.
    inside_run = _private.is_inside_run(given)
    own = {k: v for k, v in given.items() if not (inside_run and k.startswith(("__", "checkpoint")))}
    callbacks = (config or {}).get("callbacks")
    thread = _Thread(agent, {"configurable": own}, messages, context, callbacks)
    return Conversation(thread.open, thread.save)


def _calling(runtime: ToolRuntime[Any, Any], is_async: bool) -> Steps[tuple[Manager, Host[Any]]]:
    yield from ()
    if not (call := state.find_call(runtime)):
        raise LookupError(
            "This run was resumed in another process, or has no ContextMiddleware. Use conversation(agent, config)."
        )
    return call.manager, cast(AgentHost, call.host).for_tool(is_async)


def _report_usage(host: Host[Any], is_async: bool) -> Steps[None]:
    return cast(AgentHost, host).report_usage()


@dataclass
class _Thread:
    agent: Any
    config: RunnableConfig
    messages: Sequence[Any] | None
    context: Any
    callbacks: Any
    state: Any = None

    def open(self, is_async: bool) -> Steps[tuple[Manager, Host[Any]]]:
        with configured(None):  # if a tool is calling, this must not become a part of its run
            return (yield from self._probe(is_async))

    def _probe(self, is_async: bool) -> Steps[tuple[Manager, Host[Any]]]:
        """Run a copy of the agent that stores nothing, as far as our middleware.

        That is the only way to get the request as the other middleware shapes it, redactions included.
        """
        agent, values = self.agent, {"messages": self.messages}
        if self.messages is None:
            self.state = yield (agent.aget_state if is_async else agent.get_state)(self.config)
            values = {"messages": [], **self.state.values}
        configurable = {k: v for k, v in self.config["configurable"].items() if not k.startswith("checkpoint")}
        config = {"configurable": {**configurable, PROBE_KEY: self.messages is None}, "callbacks": []}
        copy = agent.copy({"checkpointer": False})
        try:
            yield (copy.ainvoke if is_async else copy.invoke)(values, config, context=self.context)
        except Probe as probe:
            host = cast(AgentHost, probe.host)
            host.load(state.read(values))
            host.config = {**host.config, "callbacks": self.callbacks}
            return probe.manager, host
        except Exception as error:
            if self.context is None:
                error.add_note("conversation() runs your middleware. If that reads the run's context, pass context=.")
            raise
        raise LookupError("The agent's model call was never reached: another middleware ended or paused the run first.")

    def save(self, host: Host[Any], is_async: bool) -> Steps[None]:
        """A thread that is running or paused is left alone: its next call takes the plan from this process."""
        yield from _report_usage(host, is_async)
        if self.state is None or self.state.next or not self.state.values:
            return
        agent = self.agent
        latest = yield (agent.aget_state if is_async else agent.get_state)(self.config)
        update = state.update(latest.values, cast(AgentHost, host).plan)
        if update and latest.config == self.state.config:
            yield (agent.aupdate_state if is_async else agent.update_state)(self.config, update)
