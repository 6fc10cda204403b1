"""A managed copy of an SDK client.

The hook is `request`, which every call passes through. It is above the SDK's own retries, so they repeat no summary,
and above the rewriting that Azure, Bedrock and Vertex need.
"""

import copy
import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple, NoReturn, TypeVar
from urllib.parse import quote, unquote

from ctxmw.engine.effects import Reply
from ctxmw.engine.options import Options
from ctxmw.integrations._sdk import chains
from ctxmw.integrations._sdk.api import Api
from ctxmw.integrations._sdk.host import RAW_HEADER, Outgoing, SdkHost, body_of
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.drivers import Steps, arun, run
from ctxmw.runtime.host import Scope, digest
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.reporting import SERVER_HISTORY, say_once

C = TypeVar("C")

_CONVERSATION, _USER, _PROBE = _OUR_HEADERS = "ctxmw-conversation", "ctxmw-user", "ctxmw-probe"
_NEEDS_A_LOOP = "The client is async, so use the method that begins with an a, such as acompact()."
_SECRETS = ("auth_token", "organization", "project", "project_id", "aws_access_key", "aws_profile", "_azure_ad_token")


class Sdk(NamedTuple):
    name: str
    apis: Sequence[Api]
    omit: type
    not_given: type


def ids(conversation: str = "", *, user: str = "") -> dict[str, str]:
    """Headers that name a conversation and its user, for `extra_headers` or `default_headers`. They are not sent."""
    return {name: quote(str(value)) for name, value in ((_CONVERSATION, conversation), (_USER, user)) if value}


def managed(client: C, sdk: Sdk, options: Options) -> C:
    bases = {base.__module__ for base in type(client).__mro__}
    if f"{sdk.name}._base_client" not in bases:
        raise TypeError(f"manage() takes a client of the {sdk.name} package, not {type(client).__name__}.")
    if not isinstance(options.summary_model, str | None):
        raise ValueError(f"summary_model={options.summary_model!r} is not valid: give the id of a model, as a string.")
    # Some of the SDKs' own copies lose the HTTP client, and with it a proxy, or a setting such as the AWS profile.
    original: Any = client
    result = _copy(original, sdk, Manager(options), http_client=original._client)
    vars(result).update((name, value) for name, value in vars(original).items() if isinstance(value, str | int))
    return result  # type: ignore[no-any-return]


class SdkConversation(Conversation):
    """It has the SDK prepare a request, which is stopped at our hook."""

    def __init__(self, client: Any, api: Api, create: Callable[..., Any], request: Mapping[str, Any]) -> None:
        if not hasattr(client, "_ctxmw"):
            raise TypeError("This client is not managed. Pass the one that manage() returned.")
        super().__init__(self._open)
        self._client, self._api, self._create, self._request = client, api, create, request

    def view(self) -> list[Any]:
        return self._api.join(super().view())

    async def aview(self) -> list[Any]:
        return self._api.join(await super().aview())

    def _open(self, is_async: bool) -> Steps[tuple[Manager, SdkHost]]:
        headers = {**(self._request.get("extra_headers") or {}), _PROBE: "1"}
        prepared = self._create(**{**self._request, "extra_headers": headers})
        host = (yield prepared) if is_async or not inspect.iscoroutine(prepared) else _without_a_loop(prepared)
        return self._client._ctxmw, host


def _without_a_loop(prepared: Coroutine[Any, Any, SdkHost]) -> SdkHost:
    """Preparing a request waits for nothing, so an async client's conversation can be looked at from sync code."""

    def refuse(options: object) -> NoReturn:
        raise TypeError(_NEEDS_A_LOOP)

    try:
        with closing(prepared):
            prepared.send(None)
    except StopIteration as stop:
        host: SdkHost = stop.value
        host.outgoing = host.outgoing._replace(send=refuse)
        return host
    raise TypeError(_NEEDS_A_LOOP)


def _copy(client: Any, sdk: Sdk, manager: Manager, *args: Any, **changes: Any) -> Any:
    plain = copy.copy(client)  # the SDK copies a client of its own class more faithfully than one of a subclass
    plain.__class__ = getattr(client, "_ctxmw_plain", type(client))
    result = plain.copy(*args, **changes)
    result.__class__, result._ctxmw = _managed_class(result.__class__, sdk), manager
    return result


@functools.cache
def _managed_class(plain: Any, sdk: Sdk) -> type:
    is_async = inspect.iscoroutinefunction(plain.request)

    def request(self: Any, cast_to: Any, options: Any, **keywords: Any) -> Any:
        send = functools.partial(plain.request, self, cast_to, **keywords)
        return (arun if is_async else run)(_request(sdk, Outgoing(self, is_async, copy.copy(options), {}, send)))

    def with_options(self: Any, *args: Any, **changes: Any) -> Any:
        return _copy(self, sdk, self._ctxmw, *args, **changes)

    hooks = {"request": request, "copy": with_options, "with_options": with_options}
    facts = {"__module__": plain.__module__, "_ctxmw_plain": plain}
    return type(plain.__name__, (plain,), hooks | facts)  # the SDK puts the class's name in its user agent


def _request(sdk: Sdk, outgoing: Outgoing) -> Steps[Any]:
    options, manager = outgoing.options, outgoing.client._ctxmw
    headers = _take_headers(sdk, outgoing)
    path = options.url.partition("?")[0] if options.method.lower() == "post" else ""
    api = next((api for api in sdk.apis if path == api.path), None)
    host = None
    if api and isinstance(options.json_data, dict):
        options.json_data, options.extra_json = body_of(options, (sdk.omit, sdk.not_given)), None
        host = _host(api, outgoing._replace(body=options.json_data), headers, manager.options.summary_model)
    if _PROBE in headers:
        if not host:
            raise LookupError("ctxmw can't see this conversation's history. Pass the whole of it in the request.")
        return host
    if not host:
        return (yield outgoing.send(options))
    wrapper = yield from _call(manager, host)
    return wrapper if options.headers.get(RAW_HEADER) else (yield wrapper.parse())


def _call(manager: Manager, host: SdkHost) -> Steps[Any]:
    call = ManagedCall(manager, host)

    def finish(reply: Reply) -> Steps[None]:
        host.remember_chain(reply.result.end())
        return call.finish(reply)

    try:
        reply = yield from call.start()
    except Exception as error:
        if not (host.exchange and error is host.exchange.error):
            raise
        host.exchange.replay()
        return host.exchange.wrapper
    if reply.result.stream:
        reply.result.relay(finish)
    else:
        yield from finish(reply)
    return reply.result.wrapper


def _host(api: Api, outgoing: Outgoing, headers: Mapping[str, str], summary_model: str | None) -> SdkHost | None:
    body = outgoing.body
    if not _is_history(body.get(api.history_key), api):
        return None  # the provider will say what is wrong with it
    credentials = _credentials(outgoing.client, headers)
    previous = api.previous(body)
    past = chains.find(credentials + previous) if previous else None
    if (previous and not past) or not api.is_manageable(body):
        say_once(SERVER_HISTORY)
        return None
    scope = Scope(unquote(headers.get(_CONVERSATION, "")), unquote(headers.get(_USER, "")), "", credentials)
    return SdkHost(api, outgoing, scope, past, summary_model)


def _is_history(value: Any, api: Api) -> bool:
    if isinstance(value, str):
        return api.history_key == "input"
    kinds = set(map(type, value)) if isinstance(value, Iterable) else set()
    return bool(kinds) and all(issubclass(kind, Mapping) or hasattr(kind, "model_dump") for kind in kinds)


def _take_headers(sdk: Sdk, outgoing: Outgoing) -> dict[str, str]:
    """All the headers that the application set, by lower-case name. Ours are taken off the request."""
    options = outgoing.options
    own = dict(options.headers or {})
    given = {**outgoing.client._custom_headers, **own}
    options.headers = own | {name: sdk.omit() for name in given if name.lower() in _OUR_HEADERS}
    return {name.lower(): value for name, value in given.items() if isinstance(value, str)}


def _credentials(client: Any, headers: Mapping[str, str]) -> str:
    # A key that a function supplies is replaced every so often, and stands for the same account.
    key = getattr(client, "_api_key_provider", None) or getattr(client, "api_key", None)
    signed = sorted(item for item in headers.items() if item[0].endswith(("authorization", "api-key")))
    accounts = [value for value in map(vars(client).get, _SECRETS) if isinstance(value, str)]
    return digest(client.base_url, key, signed, accounts)
