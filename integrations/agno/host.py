"""One call of an Agno model."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agno.exceptions import ModelProviderError
from agno.metrics import accumulate_model_metrics
from agno.models.base import Model
from agno.models.message import Message as AgnoMessage
from agno.models.response import ModelResponse

from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.formats.blocks import CACHE_CONTROL, add_breakpoints, cache_seconds, cache_setting
from ctxmw.integrations.agno.messages import FORMAT, mark_for_cache
from ctxmw.integrations.agno.replies import ResponseTap
from ctxmw.runtime import recall_tool
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY, Host, Scope, Target, Tool, digest
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.streams import Opened

_ALLOWANCES = ("max_completion_tokens", "max_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Binding:
    """What a managed model knows of its agent. Copies of the agent share it, so it holds no conversation."""

    manager: Manager
    summary_model: Model | None = None
    has_db: bool = False
    replays_history: bool = False
    stores_tool_messages: bool = True
    writes_output: bool = False
    """It is an `output_model`, which is called without the run and must leave the main model's plan alone."""

    def __deepcopy__(self, memo: object) -> "Binding":
        return self


class AgnoHost(Host[AgnoMessage]):
    format = FORMAT

    def __init__(
        self, model: Model, binding: Binding, method: Callable[..., Any], keywords: dict[str, Any], mode: str
    ) -> None:
        """`method` is the unmanaged one that Agno meant to call, and `mode` the name of its plain counterpart."""
        self._model, self._binding, self._method, self._keywords, self._mode = model, binding, method, keywords, mode
        run: Any = keywords.get("run_response")
        self._run = run
        messages: list[AgnoMessage] = keywords["messages"]
        leading = next((i for i, m in enumerate(messages) if m.role not in ("system", "developer")), len(messages))
        self._prompts, self.messages = messages[:leading], messages[leading:]
        self.system = "\n".join([message.get_content_string() for message in self._prompts])

        tools = keywords.get("tools") or []
        self._own_tools = [tool for tool in tools if not _is_recall(tool)]
        self.tools = [_measure(repr(tool), _name(tool)) for tool in self._own_tools]
        if keywords.get("tool_choice") in (None, "auto"):
            self.recall_tool = next((_name(tool) for tool in tools if _is_recall(tool)), "")

        self.target = target_of(model)
        self.summary_target = target_of(binding.summary_model) if binding.summary_model else None
        credentials = digest(self.target.base_url, getattr(model, "api_key", None))
        # With nowhere to keep it, Agno makes up a session for each agent object.
        named = run and not binding.writes_output and (binding.has_db or binding.manager.store)
        agent = getattr(run, "agent_id", None) or getattr(run, "team_id", None) if named else ""
        self.scope = Scope((named and run.session_id) or "", (run and run.user_id) or "", agent or "", credentials)
        if not binding.writes_output:
            stamps = ((message.provider_data or {}).get(PLAN_KEY) for message in reversed(self.messages))
            self.stored = next(filter(None, stamps), None)
            self.persistent = binding.has_db and binding.replays_history
        if not binding.stores_tool_messages:
            self.storable = next((i for i, m in enumerate(self.messages) if m.tool_calls), None)

        parameters = getattr(model, "request_params", None) or {}
        self.server_edits = bool(getattr(model, "context_management", None) or parameters.get("context_management"))
        self.opt_in_cache = hasattr(model, "cache_system_prompt")
        if self.opt_in_cache:
            # Only Anthropic's own API takes the top-level setting that marks the end of the request.
            own = cache_setting(parameters, [message.content for message in self.messages[-4:]])
            self.arranged_cache = bool(own) or model.provider != "Anthropic"

    def send(self, request: Request, messages: list[AgnoMessage]) -> Steps[Reply]:
        model = self._adjusted(request)
        add_breakpoints(messages, request.breakpoints, mark_for_cache)
        tools = self._keywords.get("tools") if request.offer_recall else self._own_tools
        keywords = {**self._keywords, "messages": [*self._prompts, *messages], "tools": tools or None}
        if request.aside:
            return (yield from self._send_aside(model, request, keywords, messages))
        tap = ResponseTap(model)
        if self._mode.endswith("stream"):
            return (yield from Opened(self._method(model, **keywords), tap).open())
        tap.reply.result = response = yield self._method(model, **keywords)
        tap.see(response)
        return tap.reply

    def keep(self, plan: dict[str, Any]) -> None:
        """Stamp the run's own user message, which Agno stores with the run and never sends the stamp of."""
        own = []
        for message in reversed(self.messages):
            if message.from_history:
                break
            own += [message] if message.role == "user" and not message.temporary else []
        if own and not self._binding.writes_output:
            carrier = next((message for message in own if PLAN_KEY in (message.provider_data or ())), own[0])
            carrier.provider_data = {**(carrier.provider_data or {}), PLAN_KEY: plan}

    def account(self, reply: Reply) -> None:
        if self._run and self._run.metrics and reply.result:
            model, usage = reply.result
            accumulate_model_metrics(ModelResponse(response_usage=usage), model, "ctxmw_model", self._run.metrics)

    def overflow(self, error: ContextOverflowError) -> ContextOverflowError:
        return AgnoOverflowError(error, self._model)

    def _send_aside(
        self, model: Model, request: Request, keywords: dict[str, Any], messages: list[AgnoMessage]
    ) -> Steps[Reply]:
        keywords |= {"assistant_message": AgnoMessage(role="assistant"), "response_format": None, "run_response": None}
        if keywords.get("tool_choice") != "auto":
            keywords["tool_choice"] = None
        if request.bare:
            model = self._binding.summary_model or model
            keywords |= {"messages": messages, "tools": None, "tool_choice": None}
        tap, prefix = ResponseTap(model), "a" if self._mode.startswith("a") else ""
        if hasattr(model, "cache_system_prompt"):  # with a large allowance, Claude's SDK refuses not to stream
            stream: Opened[ModelResponse] = Opened(getattr(model, f"{prefix}invoke_stream")(**keywords), tap)
            yield from stream.drain()
        else:
            tap.see((yield getattr(model, f"{prefix}invoke")(**keywords)))
        tap.reply.result = tap.metrics and (model, tap.metrics)
        return tap.reply

    def _adjusted(self, request: Request) -> Model:
        if not (request.max_output or request.breakpoints):
            return self._model
        model: Any = copy.copy(self._model)
        if request.max_output:
            parameters = getattr(model, "request_params", None) or {}
            for name in _ALLOWANCES:
                if parameters.get(name):
                    model.request_params = {**parameters, name: request.max_output}
                if getattr(model, name, None):
                    setattr(model, name, request.max_output)
        if request.breakpoints:
            parameters = model.request_params or {}
            extra = {**(parameters.get("extra_body") or {}), "cache_control": CACHE_CONTROL}
            model.request_params, model.cache_system_prompt = {**parameters, "extra_body": extra}, True
        return model  # type: ignore[no-any-return]


class AgnoOverflowError(ContextOverflowError, ModelProviderError):
    """Also Agno's own kind of error, so that `on_context_overflow` fallbacks take over."""

    def __init__(self, error: ContextOverflowError, model: Model) -> None:
        ModelProviderError.__init__(self, f"Context window exceeded. {error}", 400, model.name, model.id)
        self.limit, self.size, self.fixed = error.limit, error.size, error.fixed


def target_of(model: Model) -> Target:
    parameters = getattr(model, "request_params", None) or {}
    client = getattr(model, "client_params", None) or {}
    options = getattr(model, "options", None)
    options = options if isinstance(options, dict) else {}
    allowances = (parameters.get(name) or getattr(model, name, None) for name in _ALLOWANCES)
    url = getattr(model, "base_url", None) or client.get("base_url") or getattr(model, "host", None)
    return Target(
        model=model.id,
        provider=type(model).__name__ if model.provider in (None, "OpenAI") else model.provider or "",
        base_url=str(url or getattr(model, "azure_endpoint", None) or ""),
        loaded_limit=options.get("num_ctx"),
        max_output=next(filter(None, allowances), None),
        cache_seconds=cache_seconds(cache_setting(parameters)),
    )


def _name(tool: dict[str, Any]) -> str:
    return str(tool.get("function", tool).get("name") or "")


def _is_recall(tool: dict[str, Any]) -> bool:
    return bool(tool.get("function", tool).get("description") == recall_tool.DESCRIPTION)


@functools.lru_cache(maxsize=2_048)
def _measure(schema: str, name: str) -> Tool:
    return Tool.of(name, schema)
