"""One request of an SDK client."""

import copy
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from ctxmw.engine.effects import Reply, Request
from ctxmw.formats.blocks import Json, cache_seconds, cache_setting, plain, read_content
from ctxmw.integrations._sdk import chains
from ctxmw.integrations._sdk.api import Api
from ctxmw.integrations._sdk.replies import Exchange
from ctxmw.runtime import recall_tool
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import Host, Scope, Target

RAW_HEADER = "X-Stainless-Raw-Response"

_TOOL_KEYS = ("tools", "functions", "parallel_tool_calls", "max_tool_calls", "mcp_servers", "container", "prompt")
_SERVER_EDITS = ("context_management", "compaction")
_FOR_ANY_MODEL = ("stream", "stream_options", "store")


class Outgoing(NamedTuple):
    """A request as the SDK was about to make it."""

    client: Any
    is_async: bool
    options: Any
    body: Json
    send: Callable[[Any], Any]
    """Makes it, given other options."""


class SdkHost(Host[Any]):
    exchange: Exchange | None = None
    """The response to the last attempt at the agent's own request."""

    def __init__(
        self, api: Api, outgoing: Outgoing, scope: Scope, past: chains.Past | None, summary_model: str | None
    ) -> None:
        self.api, self.outgoing, self.scope, self._past = api, outgoing, scope, past
        self.format, self.opt_in_cache = api.format, api.opt_in_cache
        self._body = body = {**past.inherited, **outgoing.body} if past else outgoing.body
        self._added = api.split(body[api.history_key])
        units = api.split([*past.history, *api.join(self._added)]) if past else self._added
        self._prompts = list(takewhile(_is_prompt, units))
        self.messages = units[len(self._prompts) :] if self._prompts else units
        prompts = [body.get(api.system_key), *(prompt.get("content") for prompt in self._prompts)]
        self.system = "\n".join(read_content("system", prompt).text for prompt in prompts if prompt)
        schemas = [*(body.get("tools") or ()), *(body.get("functions") or ())]
        self.tools, self.recall_tool = recall_tool.among(schemas, body.get("tool_choice"))
        self.server_edits = any(map(body.get, _SERVER_EDITS)) or body.get("truncation") == "auto"

        around = {"cache_control": body.get("cache_control")}, prompts, schemas, units[:2], units[-4:]
        caching = cache_setting(*around) if api.opt_in_cache else None
        self.arranged_cache = bool(caching)
        self.target = Target(
            model=str(body.get("model") or ""),
            provider=type(outgoing.client).__name__,
            base_url=str(outgoing.client.base_url),
            max_output=next((body[key] for key in api.allowance_keys if isinstance(body.get(key), int)), None),
            cache_seconds=cache_seconds(caching),
        )
        self.summary_target = self.target._replace(model=summary_model) if summary_model else None

    def send(self, request: Request, messages: list[Any]) -> Steps[Reply]:
        options = copy.copy(self.outgoing.options)
        options.json_data, options.extra_json = self._body_for(request, messages), None
        if request.aside:
            options.headers = {k: v for k, v in options.headers.items() if k.lower() != "idempotency-key"}
        else:
            self.exchange = None
        # The SDK then returns the response unparsed, so that a parser's complaint can't come before a retry.
        options.headers = {**options.headers, RAW_HEADER: options.headers.get(RAW_HEADER) or "raw"}
        exchange = Exchange(self.api, (yield self.outgoing.send(options)), self.outgoing.is_async)
        if not request.aside:
            self.exchange = exchange
        return (yield from exchange.open(whole=request.aside) if self._body.get("stream") else exchange.read())

    def remember_chain(self, response: Json) -> None:
        api, body = self.api, self._body
        if api.is_held(body) and response.get("id") and (output := api.output(response)) is not None:
            inherited = {key: body[key] for key in api.inherited_keys if key in body}
            key = self.scope.credentials + response["id"]
            chains.record(key, self._past, inherited, api.join(self._added), self._sent, output)

    def _body_for(self, request: Request, units: list[Any]) -> Json:
        api, held = self.api, None
        prompts = [] if request.bare else self._prompts
        items = api.join([*prompts, *units])
        if request.aside:
            body = self._aside(api.unchained(self._body, aside=True), request.bare)
        else:
            self._sent, held = items, self._past.shared_with(items) if self._past else None
            body = api.unchained(self._body, aside=False) if held is None else self.outgoing.body
        if request.max_output:
            body = api.with_allowance(body, request.max_output)
        if request.breakpoints:
            body = api.with_breakpoints(body, units, request.breakpoints)
            items = api.join([*prompts, *units])
        items = items[held:]
        asked = body.get(api.history_key)
        is_as_asked = isinstance(asked, str) and items == api.join(self._added)
        return {**body, api.history_key: asked if is_as_asked else items}

    def _aside(self, body: Json, bare: bool) -> Json:
        api = self.api
        if bare and self.summary_target:  # the agent's settings may be refused by another model
            kept = {key: body[key] for key in (*_FOR_ANY_MODEL, *api.allowance_keys) if key in body}
            return {**kept, "model": self.summary_target.model}
        dropped = {*api.answer_keys, *((*_TOOL_KEYS, api.system_key, "tool_choice") if bare else ())}
        if body.get("tool_choice") not in ("auto", "none") and not _is_unforced(body.get("tool_choice")):
            dropped.add("tool_choice")
        body = {key: value for key, value in body.items() if key not in dropped}
        holder = body.pop(api.format_holder, None) or {}
        if rest := {key: value for key, value in holder.items() if key != "format"}:
            body[api.format_holder] = rest
        return body


def body_of(options: Any, absent: tuple[type, ...]) -> Json:
    """A request's JSON, with `extra_body` merged in, and lists for whatever can be read only once."""
    merged = {**options.json_data, **(options.extra_json or {})}
    body = {key: value for key, value in merged.items() if not isinstance(value, absent)}
    for key, value in body.items():
        if isinstance(value, Iterator | tuple) or (isinstance(value, list) and key in ("system", "tools")):
            body[key] = list(map(plain, value))
    return body


def _is_prompt(unit: object) -> bool:
    return isinstance(unit, dict) and unit.get("role") in ("system", "developer")


def _is_unforced(choice: object) -> bool:
    return isinstance(choice, Mapping) and choice.get("type") in ("auto", "none")
