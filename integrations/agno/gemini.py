"""Gemini's tool results. Agno 2 holds all those of a step in one message, and Agno 3 still replays such sessions."""

from itertools import compress, groupby
from operator import attrgetter

from agno.models.base import Model
from agno.models.message import Message

_CALLS, _ROLE = attrgetter("tool_calls"), attrgetter("role")


def one_result_each(messages: list[Message]) -> list[Message]:
    if "tool" not in map(_ROLE, compress(messages, map(_CALLS, messages))):
        return messages
    return [piece for message in messages for piece in _pieces(message)]


def for_model(model: Model, messages: list[Message]) -> list[Message]:
    """The view, with results as the installed Agno would store them. Gemini matches them to calls by tool name."""
    written: list[Message] = []
    for are_results, run in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            calls = written[-1].tool_calls if written else None
            names = {call.get("id"): call.get("function", {}).get("name") for call in calls or ()}
            named = [m if m.tool_name else m.model_copy(update={"tool_name": names.get(m.tool_call_id)}) for m in run]
            model.format_function_call_results(written, named)
        else:
            written += run
    return written


def _pieces(message: Message) -> list[Message]:
    if message.role != "tool" or message.tool_call_id or not message.tool_calls:
        return [message]
    contents = dict(enumerate(message.content)) if isinstance(message.content, list) else {}
    return [
        message.model_copy(
            update={
                "content": contents.get(position, result.get("content")),
                "tool_call_id": result.get("tool_call_id"),
                "tool_name": result.get("tool_name"),
                "tool_calls": None,
            }
        )
        for position, result in enumerate(message.tool_calls)
    ]
