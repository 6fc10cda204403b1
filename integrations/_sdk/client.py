"""A managed copy of an SDK client.

The hook is `request`, which every call passes through. It is above the SDK's own retries, so they repeat no summary,
and above the rewriting that Azure, Bedrock and Vertex need.
"""

import copy
import functools
import inspect
from typing import Any, TypeVar

from ctxmw.engine.options import Options
from ctxmw.integrations._sdk import _private
from ctxmw.integrations._sdk.call import respond
from ctxmw.integrations._sdk.outgoing import Outgoing, Sdk
from ctxmw.integrations._subclass import overriding
from ctxmw.runtime.drivers import arun, run
from ctxmw.runtime.extras import require_version
from ctxmw.runtime.manager import Manager

C = TypeVar("C")


def managed(client: C, sdk: Sdk, options: Options) -> C:
    require_version(sdk.name, sdk.lowest, sdk.name)
    if not _private.is_client(client, sdk.name):
        raise TypeError(f"manage() takes a client of the {sdk.name} package, not {type(client).__name__}.")
    _private.check(client, sdk.name, sdk.lowest, sdk.newest_tested)
    if not isinstance(options.summary_model, str | None):
        raise ValueError(
            f"summary_model takes the id of a model, as a string, not {type(options.summary_model).__name__}."
        )
    # Some of the SDKs' own copies lose the HTTP client, and with it a proxy, or a setting such as the AWS profile.
    original: Any = client
    result = _copy(original, sdk, Manager(options), http_client=getattr(original, _private.HTTP_CLIENT))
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
