"""The parameters of ctxmw's own requests, in every host: the agent's, less those that would spoil a summary.

The rest stay as they are, tools included, so that the request is read from the agent's prompt cache.
"""

from collections.abc import Collection, Mapping
from typing import Any

_SCHEMAS = ("response_format", "output_format", "format", "response_schema", "response_json_schema")
_SHAPE_THE_ANSWER = (
    *(*_SCHEMAS, "response_mime_type", "function_call", "stop", "stop_sequences"),
    *("n", "prediction", "audio", "modalities", "logit_bias"),
)
_HOLD_A_SCHEMA = ("output_config", "text")
"""Their `format` is an output schema. Their other settings must stay, as part of the prompt cache's key."""
_ABOUT_TOOLS = (
    *("tools", "functions", "tool_choice", "parallel_tool_calls", "max_tool_calls", "strict"),
    *("toolConfig", "tool_config", "mcp_servers", "container", "prompt"),
)


def for_summary(parameters: Mapping[str, Any], *, bare: bool, without: Collection[str] = ()) -> dict[str, Any]:
    """With `bare`, the request has no tools. `without` names what else the host leaves out."""
    dropped = {*_SHAPE_THE_ANSWER, *(_ABOUT_TOOLS if bare else ()), *without}
    if not _allows_text(parameters.get("tool_choice")):
        dropped.add("tool_choice")
    result = {key: value for key, value in parameters.items() if key not in dropped}
    for holder in _HOLD_A_SCHEMA:
        if rest := {key: value for key, value in (result.pop(holder, None) or {}).items() if key != "format"}:
            result[holder] = rest
    return result


def constrains_answer(parameters: Mapping[str, Any]) -> bool:
    """Whether the call has a schema or a forced tool. Providers cache those with the prompt, and a summary has none."""
    choice = parameters.get("tool_choice")
    held = [holder.get("format") for holder in map(parameters.get, _HOLD_A_SCHEMA) if isinstance(holder, Mapping)]
    return any(map(parameters.get, _SCHEMAS)) or any(held) or bool(choice and not _allows_text(choice))


def _allows_text(tool_choice: object) -> bool:
    return (tool_choice.get("type") if isinstance(tool_choice, Mapping) else tool_choice) in ("auto", "none")
