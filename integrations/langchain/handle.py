"""A `Conversation` for an agent's thread."""

from collections.abc import Sequence
from typing import Any, cast

from langchain.tools import ToolRuntime
from langchain_core.runnables import RunnableConfig

from ctxmw.integrations._langchain_messages import last_reply
from ctxmw.integrations.langchain.host import PROBE_KEY, AgentHost, Probe
from ctxmw.runtime import awaiting
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY, Host
from ctxmw.runtime.manager import Manager


def conversation(
    agent: Any, config: RunnableConfig | None = None, *, messages: Sequence[Any] | None = None, context: Any = None
) -> Conversation:
    """A handle on one conversation of an agent that has `ContextMiddleware`.

    Give the agent and the thread's `config`, or `messages` if it has no checkpointer. Inside a tool, give the
    tool's `ToolRuntime` alone.
    """
    if isinstance(agent, ToolRuntime):
        return Conversation(lambda is_async: _calling(agent))
    if messages is None and not agent.checkpointer:
        raise ValueError("This agent has no checkpointer, so pass its history as messages=[...].")
    thread = _Thread(agent, config or {}, messages, context)
    return Conversation(thread.open, thread.save)


def _calling(runtime: ToolRuntime[Any, Any]) -> Steps[tuple[Manager, Host[Any]]]:
    yield from ()
    if not (call := awaiting.find(last_reply(runtime.state["messages"]))):
        raise LookupError(
            "This run was resumed from storage, or has no ContextMiddleware. Use conversation(agent, config)."
        )
    return call.manager, call.host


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
        configurable = {
            k: v for k, v in self.config.get("configurable", {}).items() if not k.startswith(("__", "checkpoint"))
        }
        config = {"configurable": {**configurable, PROBE_KEY: self.messages is None}, "callbacks": []}
        copy = agent.copy({"checkpointer": False})
        try:
            yield (copy.ainvoke if is_async else copy.invoke)(values, config, context=self.context)
        except Probe as probe:
            probe.host.stored = values.get(PLAN_KEY)
            return probe.manager, probe.host
        raise LookupError("The agent's model call never reached a ContextMiddleware. Add one to its middleware.")

    def save(self, host: Host[Any], is_async: bool) -> Steps[None]:
        """A thread that is running or paused is left alone: its next call takes the plan from this process."""
        if self.state is None or self.state.next or not self.state.values:
            return
        agent = self.agent
        latest = yield (agent.aget_state if is_async else agent.get_state)(self.config)
        if latest.config == self.state.config:
            update = {PLAN_KEY: cast(AgentHost, host).plan}
            yield (agent.aupdate_state if is_async else agent.update_state)(self.config, update)
