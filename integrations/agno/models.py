"""A managed copy of an Agno model.

The hooks are the four methods through which Agno's tool loop reaches `invoke`. They are private, but a bot that
patches `invoke` on the instance, before or after `manage`, would bypass a hook there.
"""

import copy
import functools
from collections.abc import AsyncIterator, Iterator
from typing import Any

from agno.models.base import Model
from agno.tools.function import Function

from ctxmw.engine.effects import Reply
from ctxmw.integrations.agno import replies
from ctxmw.integrations.agno.host import AgnoHost, Binding
from ctxmw.runtime import awaiting, recall_tool
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Steps, arun, run

_LOOPS = ("response", "aresponse", "response_stream", "aresponse_stream")
_PARSERS = ("_parse_provider_response", "_parse_provider_response_delta")


def managed(model: Model, binding: Binding) -> Model:
    plain = getattr(type(model), "_ctxmw_plain", type(model))
    result: Any = copy.copy(model)
    result.__class__ = _managed_class(plain)
    result._ctxmw = binding
    for name in _LOOPS:
        if name in vars(result):
            raise ValueError(
                f"{name} is patched on this {plain.__name__}, which would run the unmanaged model. "
                f"Call manage() first, then patch agent.model.{name}."
            )
    if hasattr(model, "use_previous_response_id"):
        # With the server's copy of the history in use, no edit would have any effect.
        # A patched `invoke` still calls the original object, so that one must resend it too.
        for each in (result, model) if any("invoke" in name for name in vars(model)) else (result,):
            each.use_previous_response_id = False
    return result  # type: ignore[no-any-return]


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
    members: dict[str, Any] = {hook.__name__: hook for hook in hooks}
    members |= {name: _offering_recall(getattr(plain, name)) for name in _LOOPS}
    members |= {name: _annotating(getattr(plain, name)) for name in _PARSERS}
    # Agno tells models apart by their class's name and module.
    return type(plain.__name__, (plain,), {**members, "__module__": plain.__module__, "_ctxmw_plain": plain})


class _Call(ManagedCall[Any]):
    def __init__(self, model: Any, method: Any, keywords: dict[str, Any], mode: str) -> None:
        super().__init__(model._ctxmw.manager, AgnoHost(model, model._ctxmw, method, keywords, mode))
        self._assistant_message = keywords["assistant_message"]
        awaiting.release(_last_reply(keywords["messages"]))

    def finish(self, reply: Reply) -> Steps[None]:
        if reply.calls_tools:
            awaiting.file(self._assistant_message, self)
        return super().finish(reply)


def _is_managed(model: Any, keywords: dict[str, Any]) -> bool:
    """Agno's own side calls, for memories, session summaries and parsing, come without the run."""
    return keywords.get("run_response") is not None or bool(model._ctxmw.writes_output)


def _offering_recall(loop: Any) -> Any:
    @functools.wraps(loop)
    def with_recall(self: Any, *args: Any, **keywords: Any) -> Any:
        messages, tools = keywords.get("messages"), list(keywords.get("tools") or ())
        name = recall_tool.free_name([getattr(tool, "name", "") for tool in tools])
        if keywords.get("run_response") and self._ctxmw.manager.options.recall and not self._ctxmw.writes_output:
            keywords["tools"] = [*tools, _recall_function(name, messages)] if name and messages is not None else tools
        return loop(self, *args, **keywords)

    return with_recall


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
