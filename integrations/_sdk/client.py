"""A managed copy of an SDK client.

The hook is `request`, which every call passes through. It is above the SDK's own retries, so they repeat no summary,
and above the rewriting that Azure, Bedrock and Vertex need.
"""

import copy
import functools
import inspect
from typing import Any, TypeVar

from ctxmw.engine.options import Options
from ctxmw.integrations._sdk.call import respond
from ctxmw.integrations._sdk.outgoing import Outgoing, Sdk
from ctxmw.integrations._subclass import overriding
from ctxmw.runtime.drivers import arun, run
from ctxmw.runtime.manager import Manager

C = TypeVar("C")


def managed(client: C, sdk: Sdk, options: Options) -> C:
    bases = {base.__module__ for base in type(client).__mro__}
    if f"{sdk.name}._base_client" not in bases:
        raise TypeError(f"manage() takes a client of the {sdk.name} package, not {type(client).__name__}.")
    if not isinstance(options.summary_model, str | None):
        raise ValueError(
            f"summary_model takes the id of a model, as a string, not {type(options.summary_model).__name__}."
        )
    # Some of the SDKs' own copies lose the HTTP client, and with it a proxy, or a setting such as the AWS profile.
    original: Any = client
    result = _copy(original, sdk, Manager(options), http_client=original._client)
    vars(result).update((name, value) for name, value in vars(original).items() if isinstance(value, str | int))
    return result  # type: ignore[no-any-return]


def _copy(client: Any, sdk: Sdk, manager: Manager, *args: Any, **changes: Any) -> Any:
    plain = copy.copy(client)  # the SDK copies a client of its own class more faithfully than one of a subclass
    plain.__class__ = getattr(client, "_ctxmw_plain", type(client))
    result = plain.copy(*args, **changes)
    result.__class__, result._ctxmw = _managed_class(result.__class__, sdk), manager
    return result


@functools.cache
def _managed_class(plain: Any, sdk: Sdk) -> type:
    is_async = inspect.iscoroutinefunction(plain.request)
    drive = arun if is_async else run

    def request(self: Any, cast_to: Any, options: Any, **keywords: Any) -> Any:
        unmanaged = functools.partial(plain.request, self, cast_to, **keywords)
        return drive(respond(self._ctxmw, Outgoing(sdk, self, options, unmanaged, is_async)))

    def with_options(self: Any, *args: Any, **changes: Any) -> Any:
        return _copy(self, sdk, self._ctxmw, *args, **changes)

    return overriding(plain, {}, request=request, copy=with_options, with_options=with_options, _ctxmw_plain=plain)
