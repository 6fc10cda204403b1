"""One call of an Agno model."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from agno.exceptions import ModelProviderError
from agno.metrics import accumulate_model_metrics
from agno.models.base import Model
from agno.models.message import Message as AgnoMessage
from agno.models.response import ModelResponse

from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.formats.blocks import CACHE_CONTROL, add_breakpoints, cache_seconds, cache_setting
from ctxmw.integrations.agno import stamps
from ctxmw.integrations.agno.binding import Binding
from ctxmw.integrations.agno.messages import FORMAT, has_media, mark_for_cache
from ctxmw.integrations.agno.replies import ResponseTap
from ctxmw.runtime import recall_tool
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import Host, Scope, Target, Tool, digest
from ctxmw.runtime.streams import Opened

PROBE = "ctxmw-probe-"
"""How the id begins of a run that is to stop at its model call."""
_ALLOWANCES = ("max_completion_tokens", "max_tokens", "max_output_tokens")


class AgnoHost(Host[AgnoMessage]):
    format = FORMAT

    def __init__(
        self, model: Model, binding: Binding, method: Callable[..., Any], keywords: dict[str, Any], mode: str
    ) -> None:
        """`method` is the unmanaged one that Agno meant to call, and `mode` the name of its plain counterpart."""
        self._model, self._binding, self._method, self._keywords, self._mode = model, binding, method, keywords, mode
        run: Any = keywords.get("run_response")
        self.run = run
        self.is_probe = bool(run and str(run.run_id).startswith(PROBE))
        self.plan: dict[str, Any] | None = None
        messages: list[AgnoMessage] = keywords["messages"][:-1] if self.is_probe else keywords["messages"]
        leading = _prompt_length(messages, binding)
        self._prompts, self.messages = messages[:leading], messages[leading:]
        if binding.examples:
            self.messages = _without_copies(self._prompts[-binding.examples :], self.messages)
        self.system = "\n".join([message.get_content_string() for message in self._prompts])

        tools = keywords.get("tools") or []
        self._own_tools = [tool for tool in tools if not _is_recall(tool)]
        self.tools = [_measure(repr(tool), _name(tool)) for tool in self._own_tools]
        if keywords.get("tool_choice") in (None, "auto"):
            self.recall_tool = next((_name(tool) for tool in tools if _is_recall(tool)), "")

        self.target = target_of(model)
        self._summary_model = binding.setup.summary_model
        self.summary_target = target_of(self._summary_model) if self._summary_model else None
        self.scope = _scope(run, binding, digest(self.target.base_url, getattr(model, "api_key", None)))
        if not binding.writes_output:
            self.stored = next(filter(None, map(stamps.read, reversed(self.messages))), None)
            self.persistent = binding.replays_history and not binding.is_member
        if not (binding.stores_tool_messages and binding.stores_media):
            self.storable = next((i for i, m in enumerate(self.messages) if _is_dropped(m, binding)), None)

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
        self.plan = plan
        if self.is_probe or self._binding.writes_output or (position := stamps.carrier(self.messages)) is None:
            return
        if not stamps.read(self.messages[position]):
            # These are the run's own copies of its history, which some settings store with it.
            for message in self.messages[:position]:
                if message.provider_data and message.from_history:
                    stamps.blank(message)
        stamps.write(self.messages[position], plan)

    def for_tool(self, is_async: bool) -> "AgnoHost":
        """This host as a tool can use it: an async run may have sync tools."""
        host = copy.copy(self)
        host._mode = "ainvoke" if is_async else "invoke"
        return host

    @property
    def history_changed(self) -> bool:
        """Whether the history is not what the stored plan was made from."""
        before, now = (_rewrites(plan) for plan in (self.stored, self.plan))
        return before != now

    def account(self, reply: Reply) -> None:
        if self.run and self.run.metrics and reply.result:
            model, usage = reply.result
            accumulate_model_metrics(ModelResponse(response_usage=usage), model, "ctxmw_model", self.run.metrics)

    def overflow(self, error: ContextOverflowError) -> ContextOverflowError:
        return AgnoOverflowError(error, self._model)

    def _send_aside(
        self, model: Model, request: Request, keywords: dict[str, Any], messages: list[AgnoMessage]
    ) -> Steps[Reply]:
        keywords |= {"assistant_message": AgnoMessage(role="assistant"), "response_format": None, "run_response": None}
        if keywords.get("tool_choice") != "auto":
            keywords["tool_choice"] = None
        if request.bare:
            model = self._summary_model or model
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
        if request.breakpoints:  # made here, Claude's client would be thrown away with the copy
            getattr(self._model, "get_async_client" if self._mode.startswith("a") else "get_client")()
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


def _prompt_length(messages: list[AgnoMessage], binding: Binding) -> int:
    """Few-shot examples belong to the prompt: they are not the user's words, and must never be folded."""
    system = next((i for i, m in enumerate(messages) if m.role not in ("system", "developer")), len(messages))
    examples = messages[system : min(system + binding.examples, len(messages) - 1)]
    return system + sum(not message.from_history for message in examples)


def _without_copies(examples: list[AgnoMessage], messages: list[AgnoMessage]) -> list[AgnoMessage]:
    """Agno stores the examples with every run, ahead of its request. The prompt has them once already."""
    wanted, copies = [(message.role, message.content) for message in examples], set[int]()
    for start in range(len(messages) - len(wanted)):
        *run, request = messages[start : start + len(wanted) + 1]
        is_copy = all(m.from_history for m in (*run, request)) and [(m.role, m.content) for m in run] == wanted
        if is_copy and request.role == "user" and start not in copies:
            copies.update(range(start, start + len(wanted)))
    return [message for position, message in enumerate(messages) if position not in copies]


def _scope(run: Any, binding: Binding, credentials: str) -> Scope:
    if run is None or binding.writes_output:
        return Scope(credentials=credentials)
    setup, db = binding.setup, binding.db
    session = "" if db is None and run.session_id == setup.made_up_session else run.session_id
    # A team and its members share one session id, and two dbs may each have a session of one id.
    agent = setup.name or (binding.is_member and (getattr(run, "agent_id", None) or run.team_id)) or ""
    agent += "@" + digest(db.id, getattr(db, "db_url", ""), getattr(db, "db_file", "")) if db else ""
    brings_history = not binding.is_member and isinstance(run.input and run.input.input_content, list)
    starts_afresh = not (binding.replays_history or brings_history)
    return Scope(session, run.user_id or "", agent, credentials, starts_afresh, binding.is_member)


def _is_dropped(message: AgnoMessage, binding: Binding) -> bool:
    """Whether Agno will store less of this message than the model sees."""
    return bool(message.tool_calls and not binding.stores_tool_messages) or (
        not binding.stores_media and has_media(message)
    )


def _rewrites(plan: object) -> object:
    sent = plan.get("sent") if isinstance(plan, dict) else None
    return sent.get("rewrites", 0) if isinstance(sent, dict) else None


def _name(tool: dict[str, Any]) -> str:
    return str(tool.get("function", tool).get("name") or "")


def _is_recall(tool: dict[str, Any]) -> bool:
    return bool(tool.get("function", tool).get("description") == recall_tool.DESCRIPTION)


@functools.lru_cache(maxsize=2_048)
def _measure(schema: str, name: str) -> Tool:
    return Tool.of(name, schema)
