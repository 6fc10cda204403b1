"""A `Conversation` for an agent's thread."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

from langchain.tools import ToolRuntime
from langchain_core.runnables import RunnableConfig

from ctxmw.integrations._langchain_messages import last_reply
from ctxmw.integrations._probe import Probe
from ctxmw.integrations.langchain.config import PROBE_KEY, configured
from ctxmw.integrations.langchain.host import AgentHost
from ctxmw.runtime import awaiting
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY, Host
from ctxmw.runtime.manager import Manager

T = TypeVar("T")


def conversation(
    agent: Any, config: RunnableConfig | None = None, *, messages: Sequence[Any] | None = None, context: Any = None
) -> Conversation:
    """A handle on one conversation of an agent that has `ContextMiddleware`.

    Give the agent and the thread's `config`, or `messages` if it has no checkpointer, and the `context` that its
    runs get. Inside a tool, give the tool's `ToolRuntime` alone.
    """
    if isinstance(agent, ToolRuntime):
        return Conversation(lambda is_async: _calling(agent, is_async))
    if PLAN_KEY not in getattr(agent, "channels", ()):
        raise TypeError("conversation() takes an agent that has a ContextMiddleware, or a tool's ToolRuntime.")
    if messages is None and not agent.checkpointer:
        raise ValueError("This agent has no checkpointer, so pass its history as messages=[...].")
    given = (config or {}).get("configurable", {}) if isinstance(config, Mapping | None) else None
    if given is None or (messages is None and given.get("thread_id") is None):
        raise ValueError('Give the thread as config={"configurable": {"thread_id": ...}}.')
    # A tool's config also names its own task, which is no part of the thread.
    inside_run = any(key.startswith("__pregel") for key in given)
    own = {k: v for k, v in given.items() if not (inside_run and k.startswith(("__", "checkpoint")))}
    thread = _Thread(agent, {"configurable": own}, messages, context)
    return Conversation(lambda is_async: _apart(thread.open(is_async)), thread.save)


def _apart(steps: Steps[T]) -> Steps[T]:
    """Called from a tool, these steps must not become a part of its run."""
    with configured(None):
        return (yield from steps)


def _calling(runtime: ToolRuntime[Any, Any], is_async: bool) -> Steps[tuple[Manager, Host[Any]]]:
    yield from ()
    if not (call := awaiting.find(last_reply(runtime.state["messages"]))):
        raise LookupError(
            "This run was resumed from storage, or has no ContextMiddleware. Use conversation(agent, config)."
        )
    return call.manager, cast(AgentHost, call.host).for_tool(is_async)


class _Thread:
    def __init__(self, agent: Any, config: RunnableConfig, messages: Sequence[Any] | None, context: Any) -> None:
        self.agent, self.config, self.messages, self.context = agent, config, messages, context
        self.state: Any = None

    def open(self, is_async: bool) -> Steps[tuple[Manager, Host[Any]]]:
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
            cast(AgentHost, probe.host).load(values.get(PLAN_KEY))
            return probe.manager, probe.host
        except Exception as error:
            if self.context is None:
                error.add_note("conversation() runs your middleware. If that reads the run's context, pass context=.")
            raise
        raise LookupError("The agent's model call was never reached: another middleware ended or paused the run first.")

    def save(self, host: Host[Any], is_async: bool) -> Steps[None]:
        """A thread that is running or paused is left alone: its next call takes the plan from this process."""
        if self.state is None or self.state.next or not self.state.values:
            return
        agent = self.agent
        latest = yield (agent.aget_state if is_async else agent.get_state)(self.config)
        if latest.config == self.state.config:
            update = {PLAN_KEY: cast(AgentHost, host).plan}
            yield (agent.aupdate_state if is_async else agent.update_state)(self.config, update)
