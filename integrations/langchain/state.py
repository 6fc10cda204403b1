"""Our key in an agent's state, in the two ways in which LangGraph can store it.

Beside the plan it names the model call whose tools are running, since a hook may replace the reply itself.
"""

import secrets
from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, Any, NotRequired, get_args, get_type_hints

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.tools import ToolRuntime
from langgraph.channels import DeltaChannel, LastValue

from ctxmw.integrations import _merge_patch as merge_patch
from ctxmw.integrations._langchain_host import ids_of
from ctxmw.runtime import awaiting, pointers
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.host import PLAN_KEY

_CALL = "call"
_SNAPSHOT_EVERY = 50
"""Model calls. To open a thread LangGraph reads back to the last snapshot, as deepagents does for its messages."""


class _Concealed(dict[str, Any]):
    """A pointer to whatever prints or serialises it, and so to every stream. Only we read `whole`."""

    whole: dict[str, Any]


class _PlanChannel(LastValue[Any]):
    """Gives the checkpointer the plan, and everyone else a pointer."""

    __slots__ = ()

    def get(self) -> Any:
        return _concealed(super().get())

    def update(self, values: Sequence[Any]) -> bool:
        return super().update([self._whole(value) for value in values])

    def _whole(self, value: Any) -> Any:
        if isinstance(value, _Concealed) or pointers.place_of(value) != "checkpoint":
            return unwrapped(value)
        # A write that was read back from storage has lost its plan, so the one before it goes on.
        before = self.checkpoint()
        return {**before, _CALL: value.get(_CALL)} if isinstance(before, dict) else None


DELTA_CHANNEL: DeltaChannel[Any] = DeltaChannel(merge_patch.apply, dict, snapshot_frequency=_SNAPSHOT_EVERY)


class ContextState(AgentState[Any]):
    ctxmw: NotRequired[Annotated[dict[str, Any], _PlanChannel, PrivateStateAttr]]


class DeltaContextState(AgentState[Any]):
    """Where messages are stored as changes, a plan in every checkpoint would outweigh them.

    LangGraph stores and streams the same changes, so this form can't be concealed.
    """

    ctxmw: NotRequired[Annotated[dict[str, Any], DELTA_CHANNEL, PrivateStateAttr]]


def schema_beside(base: type | None) -> type:
    """Ours is stored as the messages are, so it asks nothing new of the checkpointer."""
    messages = get_type_hints(base, include_extras=True).get("messages") if base else None
    return DeltaContextState if _is_delta(messages) else ContextState


def unwrapped(value: Any) -> Any:
    return value.whole if isinstance(value, _Concealed) else value


def read(state: Mapping[str, Any]) -> Any:
    """The stored plan, or its pointer."""
    value = unwrapped(state.get(PLAN_KEY))
    if not isinstance(value, dict):
        return value
    plan = dict(value)
    plan.pop(_CALL, None)
    return plan or None  # a delta channel starts as {}


def update(state: Mapping[str, Any], plan: dict[str, Any] | None, call: list[Any] | None = None) -> dict[str, Any]:
    """What to write so that the state holds this plan, and names this call."""
    old, new = state.get(PLAN_KEY), {**(plan or {}), **({_CALL: call} if call else {})}
    if type(old) is not dict:  # only the delta channel gives a plain one
        return {} if unwrapped(old) == new else {PLAN_KEY: _concealed(new)}
    # Even an empty change is written, since only writes lead to a snapshot.
    return {PLAN_KEY: merge_patch.between(old, new)}


def new_call(recall_budget: int, answers: Mapping[str, str]) -> list[Any]:
    """`recall_budget` is 0 unless recall may read the state's own messages. `answers` are ready ones, by call id."""
    return [secrets.token_urlsafe(9), recall_budget, *([answers] if answers else ())]


def ready_answer(runtime: ToolRuntime[Any, Any]) -> str:
    value = runtime.state.get(PLAN_KEY)
    match value.get(_CALL) if isinstance(value, dict) else None:
        case [_, _, dict(answers)]:
            return str(answers.get(runtime.tool_call_id, ""))
    return ""


def call_in(state: Mapping[str, Any]) -> tuple[str, int]:
    value = state.get(PLAN_KEY)
    match value.get(_CALL) if isinstance(value, dict) else None:
        case [str(token), int(recall_budget), *_]:
            return token, recall_budget
    return "", 0


def call_key(token: str, ids: tuple[str, str]) -> Hashable:
    """For `awaiting`. It has the ids too, since state can be copied to another thread or resumed by another user."""
    return token, ids


def find_call(runtime: ToolRuntime[Any, Any]) -> ManagedCall[Any] | None:
    """The model call that a running tool came from, if this process made it."""
    return awaiting.find(call_key(call_in(runtime.state)[0], ids_of(runtime.config, runtime)))


def _concealed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    result = _Concealed(value if pointers.place_of(value) else pointers.pointer(value, "checkpoint"))
    result.update({_CALL: value[_CALL]} if _CALL in value else {})
    result.whole = value
    return result


def _is_delta(hint: object) -> bool:
    return isinstance(hint, DeltaChannel) or any(map(_is_delta, get_args(hint)))
