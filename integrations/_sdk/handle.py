"""A `Conversation` for a request of a managed client."""

import inspect
from collections.abc import Callable, Coroutine, Mapping
from contextlib import closing
from typing import Any, NoReturn

from ctxmw.integrations._sdk.api import Api
from ctxmw.integrations._sdk.host import SdkHost
from ctxmw.integrations._sdk.outgoing import PROBE_HEADER
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.snapshot import freeze

_NEEDS_A_LOOP = "The client is async, so use the method that begins with an a, such as acompact()."


class SdkConversation(Conversation):
    """It has the SDK prepare a request, which is stopped at our hook."""

    def __init__(self, client: Any, api: Api, create: Callable[..., Any], request: Mapping[str, Any]) -> None:
        if not hasattr(client, "_ctxmw"):
            raise TypeError("This client is not managed. Pass the one that manage() returned.")
        super().__init__(self._open)
        self._client, self._api, self._create, self._request = client, api, create, request

    def view(self) -> list[Any]:
        return self._copy(super().view())

    async def aview(self) -> list[Any]:
        return self._copy(await super().aview())

    def _copy(self, units: list[Any]) -> list[Any]:
        return list(freeze(self._api.join(units)))  # the caller may edit it, and these are the mirror's own

    def _open(self, is_async: bool) -> Steps[tuple[Manager, SdkHost]]:
        headers = {**(self._request.get("extra_headers") or {}), PROBE_HEADER: "1"}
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
        host.outgoing.request = refuse
        return host
    raise TypeError(_NEEDS_A_LOOP)
