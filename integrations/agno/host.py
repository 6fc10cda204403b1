"""One call of an Agno model."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from agno.exceptions import ModelProviderError
from agno.models.base import Model
from agno.models.message import Message as AgnoMessage
from agno.models.response import ModelResponse

from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.integrations._plans import last_request
from ctxmw.integrations._summary_request import constrains_answer, for_summary
from ctxmw.integrations._tools import measure_schema
from ctxmw.integrations.agno import _private, caching, deferral, parameters, usage
from ctxmw.integrations.agno.binding import Binding, name_of_db, run_options
from ctxmw.integrations.agno.loop import Loop
from ctxmw.integrations.agno.messages import format_for
from ctxmw.integrations.agno.replies import ResponseTap
from ctxmw.integrations.agno.session_ids import is_made_up
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import Host, Scope, Tool, digest
from ctxmw.runtime.search.tools import is_find_tools
from ctxmw.runtime.streams import Opened

PROBE = "ctxmw-probe-"
"""The start of a run's id, if a handle started that run and wants it stopped at its model call."""
_digest = functools.lru_cache(maxsize=256)(digest)


class AgnoHost(Host[AgnoMessage]):
    tools: list[Tool]
    tap: ResponseTap | None = None
    """Reads the reply to the latest attempt at the agent's own request."""

    def __init__(
        self, model: Any, method: Callable[..., Any], keywords: dict[str, Any], is_async: bool, streams: bool
    ) -> None:
        """`method` is the unmanaged one that Agno meant to call on this managed model, with these keywords."""
        self._model, self._method, self.keywords = model, method, keywords
        self._is_async, self._streams = is_async, streams
        self.run: Any = keywords.get("run_response")
        self.is_probe = bool(self.run and str(self.run.run_id).startswith(PROBE))
        self.plan: dict[str, Any] | None = None
        self._read_messages(model._ctxmw, keywords["messages"][:-1] if self.is_probe else keywords["messages"])
        self._read_tools(keywords.get("tools") or [])
        self._read_model(model)

    def send(self, request: Request, messages: list[AgnoMessage]) -> Steps[Reply]:
        model = parameters.for_request(self._model, request)
        prompts = self.loop.prompts[:]
        caching.apply(model, request, prompts, messages)
        tools = self._tools_and_recall if request.offer_recall else self._own_tools
        if request.toolset:
            tools = (
                deferral.offered(request.toolset, self._own_tools, self._finder) + self._recall * request.offer_recall
            )
        if self.memory_tools and not request.offer_memory:
            tools = [schema for schema in tools or () if not self._is_for_memory(schema)]
        if tools and hasattr(model, _private.FORMAT_TOOLS):
            tools = list(map(_editable_copy, tools))
        keywords = {
            **self.keywords,
            "messages": prompts + self.loop.for_model(model, request.messages, messages),
            "tools": tools or None,
        }
        if request.aside:
            return (yield from self._send_aside(model, request, keywords, messages))
        if self.tap and self.tap.metrics:  # the last reply was thrown away, so Agno never hears of it
            usage.add(self.run, model, self.tap.metrics)
        self.tap = tap = ResponseTap(model)
        if self._streams:
            stream: Opened[ModelResponse] = Opened(self._method(model, **keywords), tap)
            tap.reply.result = stream  # even if it fails to open
            return (yield from stream.open())
        tap.reply.result = response = yield self._method(model, **keywords)
        tap.see(response)
        return tap.reply

    def takes_cache_key(self, name: str, is_header: bool) -> bool:
        return caching.takes_key(self._model, name)

    def keep(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        if not (self.is_probe or self.binding.is_output_model):
            self.loop.keep(plan, self.history_changed)

    def for_tool(self, is_async: bool) -> "AgnoHost":
        """A copy for a handle that is used inside a tool. An async run may have sync tools."""
        host = copy.copy(self)
        host._is_async = is_async
        return host

    @property
    def history_changed(self) -> bool:
        """Whether the history is not what the stored plan was made from."""
        before, now = (sent and sent.get("rewrites", 0) for sent in map(last_request, (self.stored, self.plan)))
        return before != now

    def account(self, reply: Reply) -> None:
        if reply.result:
            usage.pay(self.run, reply.result)

    @property
    def session(self) -> object:
        """The key for `usage`: the same for a team and its members, and different for one session id in two dbs."""
        db, setup = self.binding.db, self.binding.setup
        return self.run.session_id, self.run.user_id, name_of_db(db) if db else setup.team_db_name or setup.manager

    def overflow(self, error: ContextOverflowError) -> ContextOverflowError:
        return AgnoOverflowError(error, self._model)

    def _read_messages(self, binding: Binding, given: list[AgnoMessage]) -> None:
        last: Any = self.run and binding.setup.calls.get(self.run.session_id)
        goes_on = last and last.host.loop.try_extend(binding, given, self.run)
        self.loop: Loop = last.host.loop if goes_on else Loop(binding, given, self.run)
        self.binding, self.messages, self.storable = binding, self.loop.messages, self.loop.storable
        self.system = "\n".join([message.get_content_string() for message in self.loop.prompts])
        self.run_options = run_options(self.loop.context)
        if not binding.is_output_model:
            self.stored = self.loop.stored_plan()
            self.persistent = self.loop.replays_history and not binding.is_member

    def _read_tools(self, schemas: list[dict[str, Any]]) -> None:
        self._own_tools, self._tools_and_recall, self._recall, self.tools = [], [], [], []
        self.tool_choice, setup = self.keywords.get("tool_choice"), self.binding.setup
        self.constrains_answer = constrains_answer(self.keywords)
        may_add = not parameters.drops_functions(self._model)
        kinds = setup.tool_kinds.of_run(self.run.run_id, self.loop.context) if self.run else {}
        for schema in schemas:
            _, tool, recall_name = measure_schema(schema)
            if is_find_tools(tool):
                self._finder, self.find_tool = schema, tool.name if may_add else ""
                continue
            self._tools_and_recall.append(schema)
            if not recall_name:
                self._own_tools.append(schema)
                tool = tool._replace(text=None) if tool.name in setup.built_in_tools else tool
                self.tools.append(tool._replace(kind=tool.kind | kinds[tool.name]) if tool.name in kinds else tool)
            elif self.tool_choice in (None, "auto"):
                self._recall, self.recall_tool = [schema], recall_name if may_add else ""
        if setup.manager.memory:
            self.memory_tools = sum(map(self._is_for_memory, self._own_tools))
        if len(self.tools) == self.memory_tools:
            self.features = tuple(parameters.features_of(self._model, self.keywords))

    def _is_for_memory(self, schema: dict[str, Any]) -> bool:
        """By description, since a tool of the application's may have the same name."""
        memory, description = self.binding.setup.manager.memory, schema.get("function", schema).get("description")
        return bool(memory and any(spec.description == description for spec in memory.tools))

    def _read_model(self, model: Model) -> None:
        fields, extra, summary_model = vars(model), parameters.extra_of(model), self.binding.setup.summary_model
        self.format, self.target = format_for(model), parameters.target_of(model)
        self.summary_target = parameters.target_of(summary_model) if summary_model else None
        self.scope = _scope(self.run, self.loop, _digest(parameters.url_of(model), fields.get("api_key")))
        self.server_edits = bool(fields.get("context_management") or extra.get("context_management"))
        self.takes_references = deferral.takes_references(model)
        caching.describe(self, model)

    def _send_aside(
        self, model: Model, request: Request, keywords: dict[str, Any], messages: list[AgnoMessage]
    ) -> Steps[Reply]:
        # Every keyword is still passed, since a patched `invoke` may require it.
        keywords = dict.fromkeys(keywords) | for_summary(keywords, bare=request.bare, without=("run_response",))
        keywords["assistant_message"] = AgnoMessage(role="assistant")
        if request.bare:
            model, keywords["messages"] = self.binding.setup.summary_model or model, messages
        tap, prefix = ResponseTap(model), "a" if self._is_async else ""
        if parameters.is_claude(model):  # with a large allowance, Claude's SDK refuses not to stream
            stream: Opened[ModelResponse] = Opened(getattr(model, f"{prefix}invoke_stream")(**keywords), tap)
            yield from stream.drain()
        else:
            tap.see((yield getattr(model, f"{prefix}invoke")(**keywords)))
        tap.reply.result = tap.metrics and [(model, tap.metrics)]
        if tap.metrics and self.run:
            usage.owe(self.session, tap.reply.result)
        return tap.reply


class AgnoOverflowError(ContextOverflowError, ModelProviderError):
    """Also Agno's own kind of error, so that `on_context_overflow` fallbacks take over."""

    def __init__(self, error: ContextOverflowError, model: Model) -> None:
        ModelProviderError.__init__(self, f"Context window exceeded. {error}", 400, model.name, model.id)
        self.limit, self.size, self.fixed = error.limit, error.size, error.fixed


def _scope(run: Any, loop: Loop, credentials: str) -> Scope:
    binding = loop.binding
    if run is None or binding.is_output_model:
        return Scope(credentials=credentials)
    setup, db = binding.setup, binding.db
    session = "" if not loop.replays_history and is_made_up(run.session_id) else run.session_id
    # A team and its members share one session id, and two dbs may each have a session of one id.
    agent = setup.name or (binding.is_member and (getattr(run, "agent_id", None) or run.team_id)) or ""
    agent += "@" + name_of_db(db) if db else ""
    brings_history = not binding.is_member and isinstance(run.input and run.input.input_content, list)
    starts_afresh = not (loop.replays_history or brings_history)
    return Scope(session, run.user_id or "", agent, credentials, starts_afresh, binding.is_member)


def _editable_copy(schema: Any) -> Any:
    """Agno's Responses class edits schemas in place, and the next call would take the edited ones for new tools."""
    if not (isinstance(schema, dict) and isinstance(function := schema.get("function"), dict)):
        return schema
    function = dict(function)
    if properties := (function.get("parameters") or {}).get("properties"):
        copied = {name: copy.copy(value) for name, value in properties.items()}
        function["parameters"] = {**function["parameters"], "properties": copied}
    return {**schema, "function": function}
