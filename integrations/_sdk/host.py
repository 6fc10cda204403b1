"""One request of an SDK client, as the engine sees it."""

from itertools import takewhile
from typing import Any

from ctxmw.engine.effects import Reply, Request
from ctxmw.formats.blocks import Json, read_content
from ctxmw.formats.caching import has_own_key, lifetime, own_breakpoints
from ctxmw.integrations._deferral import HOW_TO_BIND, bound_schemas
from ctxmw.integrations._sdk import chains
from ctxmw.integrations._sdk.api import Api
from ctxmw.integrations._sdk.exchange import Exchange
from ctxmw.integrations._sdk.mirror import Mirror, is_prompt
from ctxmw.integrations._sdk.outgoing import Outgoing
from ctxmw.integrations._summary_request import constrains_answer, for_summary
from ctxmw.integrations._tools import bound_tools
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import Host, Target
from ctxmw.runtime.reader import Reader

_SERVER_EDITS = ("context_management", "compaction")
_FOR_ANY_MODEL = ("stream", "stream_options", "store")


class SdkHost(Host[Any]):
    exchange: Exchange | None = None
    """The last attempt at the caller's own request."""

    def __init__(self, api: Api, outgoing: Outgoing, summary_model: str | None) -> None:
        self.api, self.outgoing, self.body, self._summary_model = api, outgoing, outgoing.body(), summary_model
        self.format, self.opt_in_cache, self.cache_style = api.format, api.opt_in_cache, api.cache_style
        self._base_url = str(outgoing.client.base_url)
        self.scope, self.run_options = outgoing.scope(self._base_url), outgoing.run_options()
        self._given = api.items(self.body)
        """If the request goes on with a chain, these are only the end of the history."""
        previous = api.previous(self.body)
        past = chains.find(self.scope.credentials + previous) if previous else None
        self.read(past)
        self.sees_history = self.is_manageable and bool(past or not previous)

    def read(self, past: chains.Past | None) -> None:
        api, self._past = self.api, past
        self._whole = body = {**past.inherited, **self.body} if past else self.body
        given = past.history + self._given if past else self._given
        self.mirror = Mirror.of(api, self.scope, given)
        self._history, units, has_references = self.mirror.follow(given)
        # A handle on a chain needs no new turn.
        self.is_malformed = not (units and (self._given or self.outgoing.is_probe))
        self.is_manageable = not (self.is_malformed or has_references or body.get(api.conversation_key))
        self._prompts = list(takewhile(is_prompt, units))
        self.messages = units[len(self._prompts) :] if self._prompts else units
        prompts = [body.get(api.system_key), *[prompt.get("content") for prompt in self._prompts]]
        self.system = "\n".join([read_content("system", prompt).text for prompt in prompts if prompt])
        self._schemas = schemas = [*(body.get("tools") or ()), *(body.get("functions") or ())]
        self.tools, self.recall_tool = bound_tools(schemas, body.get("tool_choice"))
        self.how_to_offer_find_tools = "" if body.get("functions") else HOW_TO_BIND
        self.tool_choice, self.takes_references = body.get("tool_choice"), api.opt_in_cache
        self.constrains_answer = constrains_answer(body)
        self.server_edits = any(map(body.get, _SERVER_EDITS)) or body.get("truncation") == "auto"
        # These are the usual places. The whole history is searched only when we are about to add ours.
        marks = own_breakpoints(body, *prompts, *schemas, *units[:2], *units[-4:])
        self.arranged_cache, asked = bool(marks), lifetime(body, marks)
        self.target = Target(
            model=str(body.get("model") or ""),
            provider=type(self.outgoing.client).__name__,
            base_url=self._base_url,
            max_output=next((body[key] for key in api.allowance_keys if isinstance(body.get(key), int)), None),
            cache_seconds=asked.seconds,
            cache_write=asked.write_price,
        )
        self.summary_target = self.target._replace(model=self._summary_model) if self._summary_model else None

    def send(self, request: Request, messages: list[Any]) -> Steps[Reply]:
        key = request.cache_key
        exchange = Exchange(self.api, self.outgoing, is_the_callers=not request.aside)
        if not request.aside:
            self.exchange = exchange
        return exchange.send(self._body_for(request, messages), {key.name: key.value} if key and key.is_header else {})

    def takes_cache_key(self, name: str, is_header: bool) -> bool:
        return not has_own_key(name, self._whole, self.outgoing.given_headers)

    def pass_through(self, body: Json) -> Steps[Exchange]:
        """Send the caller's request unmanaged, but so that an overflow inside its stream is raised here."""
        self.exchange = exchange = Exchange(self.api, self.outgoing, is_the_callers=True)
        yield from exchange.send(body, {})
        return (yield from exchange.deliver())

    def remember_chain(self, response: Json, reader: Reader[Any]) -> None:
        api, body = self.api, self._whole
        if response.get("id") and (output := api.held_output(body, response)) is not None:
            inherited = {key: body[key] for key in api.inherited_keys if key in body}
            history, on_server = self._history + output, self.mirror.join(self._sent) + output
            size = reader.weight // 2  # the rest is its own readings
            chains.record(self.scope.credentials + response["id"], self._past, inherited, history, on_server, size)

    def _body_for(self, request: Request, units: list[Any]) -> Json:
        api, held = self.api, None
        prompts = [] if request.bare else self._prompts
        units = prompts + units
        if request.aside:
            body = self._aside(api.unchained(self._whole, aside=True), request.bare)
        else:
            self._sent = units
            # A chain that holds its tools can't be given others.
            goes_on = not (request.toolset and "tools" in api.inherited_keys)
            held = self._past.shared_with(self.mirror.join(units)) if self._past and goes_on else None
            body = api.unchained(self._whole, aside=False) if held is None else self.body
        if request.toolset and not request.bare:
            body = {**body, "tools": bound_schemas(request.toolset, self._schemas)}
        if request.max_output:
            body = api.with_allowance(body, request.max_output)
        if (key := request.cache_key) and not key.is_header:
            body = {**body, key.name: key.value}
        if request.breakpoints and not request.has_own_breakpoints:
            units = units[:]
            body = api.with_breakpoints(body, units, [len(prompts) + count for count in request.all_breakpoints])
        items, asked = self.mirror.join(units), body.get(api.history_key)
        del items[: held or 0]
        return {**body, api.history_key: asked if isinstance(asked, str) and items == self._given else items}

    def _aside(self, body: Json, bare: bool) -> Json:
        api = self.api
        if bare and self.summary_target:  # the agent's settings may be refused by another model
            kept = {key: body[key] for key in (*_FOR_ANY_MODEL, *api.allowance_keys) if key in body}
            return {**kept, "model": self.summary_target.model}
        return for_summary(body, bare=bare, without=(*api.not_for_summaries, api.system_key if bare else ""))
