"""Tell a conversation that is broken from one that was misread.

Many hosts spell a message almost as OpenAI does. Read as OpenAI's, their results seem to answer no call, and a repair
would drop them. So a fault is believed only where all that it concerns was understood.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ctxmw.cli.errors import BadInput
from ctxmw.cli.readers.fields import find
from ctxmw.engine.message import Message, strings_in
from ctxmw.engine.repair import NO_RESULT, Pairs, is_empty

READS = (
    "ctxmw reads messages of OpenAI, Anthropic, LangChain, Gemini, Bedrock Converse, Ollama, the Vercel AI SDK and "
    "SWE-agent, bare or inside other JSON; logs of Claude Code, Codex and pi; LangSmith and Langfuse exports; and "
    "LangGraph's and Agno's SQLite or PostgreSQL stores."
)

_UNDERSTOOD = {
    *("content", "output", "tool_calls", "invalid_tool_calls", "function_call", "audio", "annotations"),
    *("summary", "reasoning", "reasoning_details", "id", "kwargs", "data"),
    # These are about a message, and no part of it.
    *("usage", "usage_metadata", "metadata", "response_metadata", "additional_kwargs", "artifact", "cache_control"),
}


def check(messages: Sequence[Message], stored: Sequence[Any], place: Callable[[int], str]) -> str:
    """Raises `BadInput` on proof of a misreading. Returns a doubt that is enough to stop a repair, or "".

    `stored` holds what each message was read from.
    """
    (pairs := Pairs()).extend(messages, 0)
    orphans = [ref for ref, message in enumerate(messages) if message.role == "tool" and ref not in pairs.callers]
    for ref, call_id in _unread_ids(messages, stored, set.union(*_unpaired(messages))):
        raise _misread(f"{place(ref)}: it names call {call_id!r:.80} in a way that ctxmw does not read")
    for ref in orphans:
        if not messages[ref].call_id:
            raise _misread(f'{place(ref)}: it is a result with no "tool_call_id", and matches no call')
    for ref, message in enumerate(messages):
        if message.role != "tool" and is_empty(message) and (field := _unread_field(stored[ref])):
            raise _misread(f"{place(ref)}: its only content is in {field}, which ctxmw does not read")
    return next(filter(None, _doubts(messages, stored, set(orphans), place)), "")


def check_parted(lists: Sequence[Sequence[Message]]) -> None:
    """Raises `BadInput` if a result that a repair would drop answers a call that it would take for interrupted."""
    unpaired = list(map(_unpaired, lists))
    if parted := {id for calls, _ in unpaired for id in calls} & {id for _, results in unpaired for id in results}:
        raise BadInput(
            f"the result for {min(parted)!r:.80} stands before its call, as in a list that is newest first, or in "
            "another list, which ctxmw does not read. Nothing was written."
        )


def _unpaired(messages: Sequence[Message]) -> tuple[set[str], set[str]]:
    """The ids of the calls with no result, and of the results with no call."""
    (pairs := Pairs()).extend(messages, 0)
    calls = {
        call.id
        for ref, results in pairs.results.items()
        for call, got in zip(messages[ref].calls, results, strict=True)
        if got == NO_RESULT
    }
    return calls - {""}, {m.call_id for ref, m in enumerate(messages) if ref not in pairs.callers} - {""}


def _doubts(
    messages: Sequence[Message], stored: Sequence[Any], orphans: set[int], place: Callable[[int], str]
) -> Iterator[str]:
    """A result's call would be in the last message before it that is no result."""
    if orphans and len(orphans) == len(messages):
        yield "it holds only results, so it must be part of a longer list"
    has_calls, before = any(message.calls for message in messages), None
    for ref, message in enumerate(messages):
        if message.role != "tool":
            before = ref
        elif ref in orphans:
            unread = _unread_field(stored[ref])
            if before is not None and messages[before].role == "assistant":
                unread = unread or _unread_field(stored[before]) or ("a block" if messages[before].opaque else "")
                unread = unread or ("" if has_calls else "the text before it")
            if unread:
                yield f"{place(ref)}: this result would be dropped for want of a call, which may be in {unread}"


def _unread_ids(messages: Sequence[Message], stored: Sequence[Any], ids: set[str]) -> Iterator[tuple[int, str]]:
    """Where one of the ids stands in a record, though nothing that was read from that record holds it."""
    if not ids:
        return
    read: dict[int, set[str]] = {}
    for message, record in zip(messages, stored, strict=True):
        known = read.setdefault(id(record), set())
        known.update([message.text, message.call_id, message.speaker, *message.text.splitlines()[:1]])
        for call in message.calls:
            known.update([call.id, call.name, *strings_in(call.arguments)])
    for ref, record in enumerate(stored):
        for call_id in sorted(ids.intersection(strings_in(record)) - read[id(record)] - {str(find(record, "id"))}):
            yield ref, call_id


def _unread_field(record: object) -> str:
    """The first field of an unknown name that holds an object, as a call or a part of a message would."""
    for key, value in record.items() if isinstance(record, dict) else ():
        items = value if isinstance(value, list) else [value]
        if key not in _UNDERSTOOD and any(isinstance(item, dict) and any(strings_in(item)) for item in items):
            return f"the field {key!r:.40}"
    return ""


def _misread(cause: str) -> BadInput:
    return BadInput(f"{cause}. {READS}")
