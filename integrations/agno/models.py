"""A managed copy of an Agno model.

The hooks are the four methods through which Agno's tool loop reaches `invoke`. They are private, but a bot that
patches `invoke` on the instance, before or after `manage`, would bypass a hook there.
"""

import copy
import functools
from collections.abc import AsyncIterator, Iterator
from typing import Any

from agno.models.base import Model
from agno.models.utils import get_model
from agno.tools.function import Function

from ctxmw.engine.effects import Reply
from ctxmw.engine.events import Event
from ctxmw.integrations._probe import Probe
from ctxmw.integrations.agno import replies, stamps
from ctxmw.integrations.agno.binding import Binding
from ctxmw.integrations.agno.host import AgnoHost
from ctxmw.integrations.agno.memory_tools import with_memory_tools
from ctxmw.runtime import awaiting, recall_tool
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Steps, arun, run

_LOOPS = ("response", "aresponse", "response_stream", "aresponse_stream")
_HOOKS = ("_invoke_with_retry", "_ainvoke_with_retry", "_invoke_stream_with_retry", "_ainvoke_stream_with_retry")
_PARSERS = ("_parse_provider_response", "_parse_provider_response_delta")


def managed(given: Model | str | None, binding: Binding) -> Model | None:
    model: Any = get_model(given) if isinstance(given, str) else given
    if model is None or getattr(model, "_ctxmw", None) == binding:
        return model  # type: ignore[no-any-return]
    plain: Any = getattr(type(model), "_ctxmw_plain", type(model))
    if plain is type(model) and (patched := next((name for name in (*_LOOPS, *_HOOKS) if name in vars(model)), "")):
        raise ValueError(
            f"{patched} is patched on this {plain.__name__}, which would run the unmanaged model. "
            f"Call manage() first, then patch agent.model.{patched}."
        )
    result = copy.copy(model)
    result.__class__, result._ctxmw = _managed_class(plain), binding
    # A patched `invoke` still calls the original object.
    for each in (result, model) if any("invoke" in name for name in vars(model)) else (result,):
        _unchain(each)
    return result  # type: ignore[no-any-return]


def _unchain(model: Any) -> None:
    """Make a Responses model resend the history. With the server's copy in use, no edit would have any effect."""
    if hasattr(model, "use_previous_response_id"):
        model.use_previous_response_id = False
    elif hasattr(model, "_using_reasoning_model") and model._using_reasoning_model():
        model.store = False  # the only switch that older versions have


@functools.cache
def _managed_class(plain: Any) -> type:
    def _invoke_with_retry(self: Any, **keywords: Any) -> Any:
        if not _is_managed(self, keywords):
            return plain._invoke_with_retry(self, **keywords)
        return run(_Call(self, plain._invoke_with_retry, keywords, "invoke").whole()).result

    async def _ainvoke_with_retry(self: Any, **keywords: Any) -> Any:
        if not _is_managed(self, keywords):
            return await plain._ainvoke_with_retry(self, **keywords)
        return (await arun(_Call(self, plain._ainvoke_with_retry, keywords, "ainvoke").whole())).result

    def _invoke_stream_with_retry(self: Any, **keywords: Any) -> Iterator[Any]:
        if not _is_managed(self, keywords):
            return plain._invoke_stream_with_retry(self, **keywords)  # type: ignore[no-any-return]
        return _Call(self, plain._invoke_stream_with_retry, keywords, "invoke_stream").stream()

    def _ainvoke_stream_with_retry(self: Any, **keywords: Any) -> AsyncIterator[Any]:
        if not _is_managed(self, keywords):
            return plain._ainvoke_stream_with_retry(self, **keywords)  # type: ignore[no-any-return]
        return _Call(self, plain._ainvoke_stream_with_retry, keywords, "ainvoke_stream").astream()

    hooks = (_invoke_with_retry, _ainvoke_with_retry, _invoke_stream_with_retry, _ainvoke_stream_with_retry)
    members: dict[str, Any] = dict(zip(_HOOKS, hooks, strict=True))
    members |= {name: _preparing(getattr(plain, name)) for name in _LOOPS}
    members |= {name: _annotating(getattr(plain, name)) for name in _PARSERS}
    # Agno tells models apart by their class's name and module.
    return type(plain.__name__, (plain,), {**members, "__module__": plain.__module__, "_ctxmw_plain": plain})


class _Call(ManagedCall[Any]):
    def __init__(self, model: Any, method: Any, keywords: dict[str, Any], mode: str) -> None:
        self._binding: Binding = model._ctxmw
        self._host = AgnoHost(model, self._binding, method, keywords, mode)
        if self._host.is_probe:
            raise Probe(self._binding.setup.manager, self._host)
        super().__init__(self._binding.setup.manager, self._host)
        self._assistant_message = keywords["assistant_message"]
        awaiting.release(_last_reply(keywords["messages"]))

    def finish(self, reply: Reply) -> Steps[None]:
        yield from super().finish(reply)
        binding, run = self._binding, self._host.run
        if run is None or binding.writes_output:
            return
        if reply.calls:
            awaiting.file(self._assistant_message, self)
            binding.setup.calls[run.session_id] = self
        if binding.db and (session := binding.setup.sessions.pop(run.run_id, None)):
            try:
                yield from stamps.blank_older(binding.db, session, run.run_id, not self._host.history_changed)
            except Exception as error:
                self.publish(Event("warning", f"old copies of the plan were not cleared ({type(error).__name__})"))


def _is_managed(model: Any, keywords: dict[str, Any]) -> bool:
    """Agno's own side calls, for memories, session summaries and parsing, come without the run."""
    if keywords.get("retry_with_guidance"):
        return False  # Agno is repeating a call of ours, whose messages are the view already
    return keywords.get("run_response") is not None or bool(model._ctxmw.writes_output)


def _preparing(loop: Any) -> Any:
    @functools.wraps(loop)
    def prepare_and_loop(self: Any, *args: Any, **keywords: Any) -> Any:
        messages, tools = keywords.get("messages"), keywords.get("tools") or []
        if messages and keywords.get("run_response") and not self._ctxmw.writes_output:
            if (position := stamps.carrier(messages)) is not None:  # it may be the caller's own object
                messages[position] = messages[position].model_copy()
            name = recall_tool.free_name([getattr(tool, "name", "") for tool in tools])
            if name and self._ctxmw.setup.manager.options.recall:
                keywords["tools"] = [*tools, _recall_function(name, messages)]
            if memory := self._ctxmw.setup.manager.memory:
                keywords["tools"] = with_memory_tools(memory, keywords, lambda: _last_reply(messages))
        return loop(self, *args, **keywords)

    return prepare_and_loop


def _recall_function(name: str, messages: list[Any]) -> Function:
    def recall(**arguments: Any) -> str:
        return awaiting.recall(_last_reply(messages), arguments)

    return Function(
        name=name,
        description=recall_tool.DESCRIPTION,
        parameters=copy.deepcopy(recall_tool.PARAMETERS),
        entrypoint=recall,
        skip_entrypoint_processing=True,
    )


def _annotating(parse: Any) -> Any:
    @functools.wraps(parse)
    def parse_and_annotate(self: Any, *args: Any, **keywords: Any) -> Any:
        parsed = parse(self, *args, **keywords)
        replies.annotate(parsed, args[0] if args else next(iter(keywords.values()), None))
        return parsed

    return parse_and_annotate


def _last_reply(messages: list[Any]) -> Any:
    return next((message for message in reversed(messages) if message.role in ("assistant", "model")), None)
