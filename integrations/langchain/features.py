"""What an agent's model call uses that some providers don't combine with function tools."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import ProviderStrategy

from ctxmw.engine.model import Feature
from ctxmw.integrations._langchain_models import ModelReading


def features_of(request: ModelRequest[Any], reading: ModelReading) -> Iterator[Feature]:
    """Where this can't tell, the provider's refusal will."""
    fields = reading.fields
    asks_for_json = fields.get("response_format") or fields.get("response_mime_type") == "application/json"
    if asks_for_json or isinstance(request.response_format, ProviderStrategy):
        yield "json_mode"
    if "use_responses_api" in fields and fields.get("reasoning_effort") != "none":
        with suppress(AttributeError, TypeError, LookupError):  # ChatOpenAI has no public way to say which API it uses
            if not reading.model._use_responses_api({**reading.settings, "tools": [{"type": "function"}]}):
                yield "chat_completions"
