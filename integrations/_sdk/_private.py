"""All that ctxmw uses of the SDKs beyond their documented API. One generator makes both, so the names are the same."""

import sys
from typing import Any

from ctxmw.runtime.extras import require_names

RAW_HEADER = "X-Stainless-Raw-Response"
"""With this header, `request` returns the response unparsed."""
HTTP_CLIENT = "_client"
DEFAULT_HEADERS = "_custom_headers"
# Only some clients have these, so they can't be checked.
KEY_PROVIDER = "_api_key_provider"
AZURE_TOKEN = "_azure_ad_token"

_REQUEST_FIELDS = {"method", "url", "headers", "json_data", "extra_json"}


def is_client(client: object, sdk: str) -> bool:
    return any(base.__module__.partition(".")[0] == sdk and hasattr(base, "post") for base in type(client).__mro__)


def check(client: Any, sdk: str, lowest: str, newest: str) -> None:
    package, versions = sys.modules[sdk], (sdk, lowest, newest)
    require_names(client, ("request", "copy", HTTP_CLIENT, DEFAULT_HEADERS), *versions)
    require_names(package, ("_constants", "_models"), *versions)
    require_names(package._constants, ("RAW_RESPONSE_HEADER",), *versions)
    require_names(package._models, ("FinalRequestOptions",), *versions)
    options = package._models.FinalRequestOptions.construct(method="post", url="")
    require_names(options, sorted(_REQUEST_FIELDS), *versions)
