"""A managed copy of an Agno model.

The hooks are the four methods through which Agno's tool loop reaches `invoke`. They are private, but a bot that
patches `invoke` on the instance, before or after `manage`, would bypass a hook there.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

from agno.models.base import Model
from agno.models.utils import get_model

from ctxmw.integrations._subclass import Wrap, overriding, picklable
from ctxmw.integrations.agno import _private, deferral, message_storage, parameters, replies
from ctxmw.integrations.agno.binding import Binding, Setup, run_options
from ctxmw.integrations.agno.call import AgnoCall
from ctxmw.integrations.agno.host import AgnoHost
from ctxmw.integrations.agno.loop import Loop
from ctxmw.integrations.agno.tools import with_our_tools, without_placeholders
from ctxmw.runtime.drivers import arun, run
from ctxmw.runtime.host import digest

_HOOKS: dict[str, Callable[[AgnoCall], Any]] = {
    _private.INVOKE: lambda call: run(call.response()),
    _private.AINVOKE: lambda call: arun(call.response()),
    _private.STREAM: AgnoCall.stream,
    _private.ASTREAM: AgnoCall.astream,
}
_CLIENT_GETTERS = ("get_client", "get_async_client")


def managed(given: Model | str | None, binding: Binding) -> Model | None:
    model: Any = get_model(given) if isinstance(given, str) else given
    if model is None or getattr(model, "_ctxmw", None) == binding:
        return model  # type: ignore[no-any-return]
    plain: Any = getattr(type(model), "_ctxmw_plain", type(model))
    patched = next((name for name in (*_private.LOOPS, *_HOOKS) if name in vars(model)), "")
    if patched and plain is type(model):
        raise ValueError(
            f"{patched} is patched on this {plain.__name__}, which would run the unmanaged model. "
            f"Call manage() first, then patch agent.model.{patched}."
        )
    result = copy.copy(model)
    result.__class__, result._ctxmw = _managed_class(plain), binding
    vars(result).setdefault("_ctxmw_original", model)
    parameters.disable_server_history(result)
    if any("invoke" in name for name in vars(model)):  # a patched `invoke` still calls the original object
        parameters.disable_server_history(model)
    return result  # type: ignore[no-any-return]


@functools.cache
def _managed_class(plain: Any) -> type:
    methods: dict[str, Wrap] = {
        **dict.fromkeys(_HOOKS, _managing),
        **dict.fromkeys(_private.LOOPS, _adding_tools),
        **dict.fromkeys(_private.PARSERS, _annotating),
        **dict.fromkeys(_CLIENT_GETTERS, _sharing_client),
        _private.CACHE_KEY: _extending_cache_key,
        _private.CALLS_TO_RUN: _guarding,
    }
    return picklable(overriding(plain, methods, _ctxmw_plain=plain, _ctxmw_user=None), _managed_class, plain)


def _managing(method: Any) -> Any:
    name = method.__name__
    drive, is_async = _HOOKS[name], name in (_private.AINVOKE, _private.ASTREAM)
    streams = name in (_private.STREAM, _private.ASTREAM)

    def manage_or_pass(self: Any, **keywords: Any) -> Any:
        # Agno's own side calls, for memories, session summaries and parsing, come without the run.
        is_side_call = keywords.get("run_response") is None and not self._ctxmw.is_output_model
        # With `retry_with_guidance`, Agno is repeating a call of ours, whose messages are the view already.
        if is_side_call or keywords.get("retry_with_guidance"):
            return method(self, **keywords)
        return drive(AgnoCall(AgnoHost(self, method, keywords, is_async, streams)))

    return manage_or_pass


def _adding_tools(loop: Any) -> Any:
    def add_tools_and_loop(self: Any, *args: Any, **keywords: Any) -> Any:
        if (messages := keywords.get("messages")) and keywords.get("run_response") and not self._ctxmw.is_output_model:
            context = _context_of(keywords["run_response"], self._ctxmw.setup)
            if (position := message_storage.carrier(messages)) is not None:  # it may be the caller's own object
                messages[position] = messages[position].model_copy()
                if context:
                    self._ctxmw.setup.contexts[id(messages[position])] = context
            self._ctxmw.setup.built_in_tools.update(deferral.built_in(keywords.get("tools") or ()))
            keywords["tools"] = with_our_tools(self._ctxmw, keywords)
            if self.cache_response and self._ctxmw.setup.manager.memory:
                self = copy.copy(self)  # Agno's cache key can't see the run, and other users share this model
                self._ctxmw_user = keywords["run_response"].user_id
        return loop(self, *args, **keywords)

    return add_tools_and_loop


def _context_of(run: Any, setup: Setup) -> Any:
    """The run's `RunContext`. A continued run, or its team's, is registered here if the agent's hooks missed it.

    They may not have run at all, or have seen only the id of the run that this one forks.
    """
    is_unseen, innermost = False, None
    for target, context, session in _private.runs_on_stack():
        if not (innermost := getattr(target, "_ctxmw", None)):
            continue
        if is_unseen := is_unseen or innermost.contexts.get(context.run_id) is not context:
            target._ctxmw_begin(context, session)
    if innermost is setup:  # that run may be another agent's, which only borrows the model
        setup.contexts[run.run_id] = context
    return setup.contexts.get(run.run_id)


def _guarding(get_calls: Any) -> Any:
    """Every loop passes here before it runs a call, pauses for a person, or hands the call to the application."""

    def get_sound_calls(self: Any, assistant_message: Any, messages: Any, *args: Any, **keywords: Any) -> Any:
        calls = get_calls(self, assistant_message, messages, *args, **keywords)
        return without_placeholders(self._ctxmw, calls, messages, self.tool_message_role)

    return get_sound_calls


def _extending_cache_key(cache_key: Any) -> Any:
    """Agno caches an answer by the stored messages, but the model is also shown pins and the user's notes."""

    def with_what_we_add(self: Any, messages: Any, *args: Any, **keywords: Any) -> str:
        key: str = cache_key(self, messages, *args, **keywords)
        loop = Loop(self._ctxmw, messages)
        plan = loop.stored_plan()
        added = self._ctxmw_user, plan.get("pins") if isinstance(plan, dict) else None
        pinned = self._ctxmw.setup.manager.options_for(run_options(loop.context)).pinned
        return digest(key, *added, *pinned) if any(added) or pinned else key

    return with_what_we_add


def _annotating(parse: Any) -> Any:
    def parse_and_annotate(self: Any, *args: Any, **keywords: Any) -> Any:
        parsed = parse(self, *args, **keywords)
        replies.annotate(parsed, args[0] if args else next(iter(keywords.values()), None))
        return parsed

    return parse_and_annotate


def _sharing_client(getter: Any) -> Any:
    """A model makes its client on first use. Left to itself, each agent's copy would open connections of its own."""

    def get_shared_client(self: Any, *args: Any, **keywords: Any) -> Any:
        if parameters.can_share_client(self, self._ctxmw_original):
            return getattr(self._ctxmw_original, getter.__name__)(*args, **keywords)
        return getter(self, *args, **keywords)

    return get_shared_client
