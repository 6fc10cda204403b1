"""A request as the SDK was about to make it, and the headers through which the application speaks to ctxmw."""

import copy
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Unpack
from urllib.parse import quote, unquote

from ctxmw.engine.options import Options, RunOptions, with_run_options
from ctxmw.formats.blocks import Json
from ctxmw.integrations._sdk._private import AZURE_TOKEN, DEFAULT_HEADERS, KEY_PROVIDER, RAW_HEADER
from ctxmw.integrations._sdk.api import Api, plain
from ctxmw.runtime.host import Scope, digest

PROBE_HEADER = "ctxmw-probe"

_CONVERSATION, _USER = "ctxmw-conversation", "ctxmw-user"
_OPTION_HEADERS = {name: "ctxmw-" + name.replace("_", "-") for name in RunOptions.__annotations__}
_SECRETS = ("auth_token", "organization", "project", "project_id", "aws_access_key", "aws_profile", AZURE_TOKEN)
_digest = functools.lru_cache(maxsize=256)(digest)


class Sdk(NamedTuple):
    name: str
    apis: Sequence[Api]
    omit: type
    not_given: type
    lowest: str
    newest_tested: str


def ids(conversation: str = "", *, user: str = "") -> dict[str, str]:
    """Headers that name a conversation and its user, for `extra_headers` or `default_headers`. They are not sent."""
    named = {_CONVERSATION: conversation, _USER: user}
    return {name: quote(str(value)) for name, value in named.items() if value not in ("", None)}


def run_options(**options: Unpack[RunOptions]) -> dict[str, str]:
    """Headers that set the options of one request or tenant, for `extra_headers` or `default_headers`."""
    with_run_options(Options(), options)  # so that a wrong one fails here
    return {
        _OPTION_HEADERS[name]: quote(json.dumps(value, default=_as_json))
        for name, value in options.items()
        if value is not None
    }


class Outgoing:
    def __init__(self, sdk: Sdk, client: Any, options: Any, request: Callable[[Any], Any], is_async: bool) -> None:
        """`request` is the unmanaged method, which lacks only the options."""
        self.client, self.request, self.is_async, self._sdk, self._options = client, request, is_async, sdk, options
        own = options.headers or {}
        given = {**getattr(client, DEFAULT_HEADERS), **own}
        self.given_headers = {name.lower(): value for name, value in given.items() if isinstance(value, str)}
        self.headers = {**own, **{name: sdk.omit() for name in given if name.lower().startswith("ctxmw-")}}
        self.is_probe = PROBE_HEADER in self.given_headers
        path = options.url.partition("?")[0] if options.method.lower() == "post" else ""
        self.api = next((api for api in sdk.apis if api.path == path), None)

    def body(self) -> Json:
        """Its JSON, with `extra_body` merged in, and lists for whatever can be read only once."""
        options, absent = self._options, (self._sdk.omit, self._sdk.not_given)
        if not isinstance(options.json_data, dict):
            return {}
        merged = {**options.json_data, **(options.extra_json or {})}
        return {
            key: list(map(plain, value)) if _needs_listing(key, value) else value
            for key, value in merged.items()
            if not isinstance(value, absent)
        }

    def scope(self, base_url: str) -> Scope:
        given, fields = self.given_headers, vars(self.client)
        # A key that a function supplies is replaced every so often, and stands for the same account.
        key = fields.get(KEY_PROVIDER) or getattr(self.client, "api_key", None)
        signed = sorted(item for item in given.items() if item[0].endswith(("authorization", "api-key")))
        accounts = [value for value in map(fields.get, _SECRETS) if isinstance(value, str)]
        credentials = _digest(base_url, str(key), str(signed), str(accounts))
        return Scope(unquote(given.get(_CONVERSATION, "")), unquote(given.get(_USER, "")), "", credentials)

    def run_options(self) -> dict[str, Any]:
        given = self.given_headers
        return {name: json.loads(unquote(given[key])) for name, key in _OPTION_HEADERS.items() if key in given}

    def send_as_it_is(self) -> Any:
        return self._send(headers=self.headers)

    def send_raw(self, body: Json, added: Mapping[str, str], *, is_the_callers: bool) -> Any:
        """Send another body and more headers. The response is unparsed, so no parser's complaint precedes a retry."""
        headers = self.headers if is_the_callers else self._for_a_request_of_ours()
        raw = {RAW_HEADER: self.headers.get(RAW_HEADER) or "raw"}
        return self._send(headers={**headers, **added, **raw}, json_data=body, extra_json=None)

    def get(self, path: str, query: Json) -> Any:
        """Read some JSON with the same credentials."""
        return self.client.get(
            path, cast_to=object, options={"params": query, "headers": self._for_a_request_of_ours()}
        )

    def _for_a_request_of_ours(self) -> dict[str, Any]:
        return {k: v for k, v in self.headers.items() if k != RAW_HEADER and k.lower() != "idempotency-key"}

    def _send(self, **changes: Any) -> Any:
        options = copy.copy(self._options)
        for name, value in changes.items():
            setattr(options, name, value)
        return self.request(options)


def _as_json(collection: Any) -> object:
    return dict(collection) if isinstance(collection, Mapping) else list(collection)


def _needs_listing(key: str, value: object) -> bool:
    if type(value) is list:
        return key in ("system", "tools")
    return type(value) not in (str, int, bool, dict) and isinstance(value, Iterator | tuple)
