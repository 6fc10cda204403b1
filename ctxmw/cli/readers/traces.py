"""Put conversations together from a tracer's model calls, each of which holds its whole request."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ctxmw.cli.errors import WRONG_SHAPE, BadInput, at
from ctxmw.cli.faults import faults_in
from ctxmw.cli.readers import message_list, wrapped
from ctxmw.cli.readers.fields import Json, decoded, find
from ctxmw.cli.readers.spending import spent_on
from ctxmw.cli.readers.units import last_text, time_of
from ctxmw.cli.transcript import Spent, Transcript
from ctxmw.engine.history import History
from ctxmw.engine.message import Message

_REPLY_KEYS = ("generations", "choices", "candidates", "output", "message", "messages", "content")
"""The way from a provider's response down to its message."""


class TracedCall(NamedTuple):
    id: str
    trace: str
    started: object
    input: Any
    output: Any
    settings: Json
    """Its model and tools, where the tracer keeps them apart from the input."""
    spent: Spent | None = None


def objects_in(value: object, children: tuple[str, ...]) -> Iterator[Json]:
    """Each object of an export, followed by those that it nests under the keys `children`."""
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item, children)
    elif isinstance(value, dict):
        yield value
        yield from objects_in([value[key] for key in children if key in value], children)


def conversations(kind: str, calls: Iterable[TracedCall]) -> dict[str, Callable[[], Transcript]]:
    """A call goes on with an earlier one if its messages begin with that one's. Each is named for its first trace."""
    found: dict[str, Transcript | BadInput] = {}
    open_ends: dict[int, list[str]] = {}
    names = Counter[str]()
    for call in sorted(calls, key=lambda call: time_of({"timestamp": call.started}) or 0.0):
        try:
            with at(f"call {call.id:.40}", *WRONG_SHAPE):
                transcript, asked = _read(call)
        except BadInput as error:
            found.setdefault(f"{call.trace}/unread", error)
            continue
        prefixes = _prefixes(transcript.messages[:asked])
        if known := next((key for key in reversed(prefixes[:-1]) if open_ends.get(key)), None):
            earlier = found[name := open_ends[known].pop()]
            assert isinstance(earlier, Transcript)
            replies = set(transcript.replies)
            transcript.spent |= {ref: spent for ref, spent in earlier.spent.items() if ref in replies}
            transcript.times |= earlier.times
        else:
            names[call.trace] += 1
            name = f"{call.trace}/{names[call.trace]}" if names[call.trace] > 1 else call.trace
        transcript.kind, found[name] = kind, transcript
        open_ends.setdefault(prefixes[-1], []).append(name)
    return {name: functools.partial(_loaded, each) for name, each in found.items()}


def _loaded(found: Transcript | BadInput) -> Transcript:
    if isinstance(found, BadInput):
        raise found
    return found


def _read(call: TracedCall) -> tuple[Transcript, int]:
    """The request with its reply, and how many of those messages are the request's."""
    request = decoded(call.input)
    if isinstance(prompt := find(request, "contents", "input", "prompt"), str):
        request = {**request, "messages": [{"role": "user", "content": prompt}]}
    if not (found := next(wrapped.lists_in(request), None)):
        raise BadInput("its input was not traced as a list of messages")
    _, records, body = found
    # Langfuse's LangChain handler lists the tools' definitions as if they were results.
    tools = [record["content"] for record in records if _is_definition(record)]
    body = {**({"tools": tools} if tools else {}), **call.settings, **body}
    transcript = message_list.read([record for record in records if not _is_definition(record)], body)
    transcript.original, asked = None, len(transcript.messages)
    if not asked or any(fault.kind == "orphan_result" for fault in faults_in(History(transcript.messages))):
        raise BadInput("only a part of its input was traced")
    if (output := decoded(call.output)) is not None:
        reply, spent = _reply(output)
        transcript.messages.append(reply)
        transcript.awaits_results = True
        if spent := call.spent or spent:
            transcript.spent[asked] = spent
        if started := time_of({"timestamp": call.started}):
            transcript.times[asked] = started
        transcript.model = last_text([transcript.model, find(output, "model")])
    return transcript, asked


def _reply(output: Any) -> tuple[Message, Spent | None]:
    """An output of no known shape is the reply's text, as when a tracer keeps only the parsed answer."""
    whole, spent = output, spent_on(output)
    while isinstance(output, list | dict) and output and not wrapped.is_message(output):
        if isinstance(output, list) and wrapped.is_message(output[0]):
            said = message_list.read(output, {}).messages
            if replies := [message for message in said if message.role == "assistant"]:
                return replies[-1], spent or spent_on(output[0])
            break
        output = output[0] if isinstance(output, list) else find(output, *_REPLY_KEYS)
    if wrapped.is_message(output):
        reply, own = _reply([output])
        return reply, spent or own
    return Message("assistant", str(whole)), spent


def _is_definition(record: Any) -> bool:
    is_unanswered = find(record, "role") == "tool" and "tool_call_id" not in record
    return is_unanswered and find(record, "content.function.name", "content.inputSchema") is not None


def _prefixes(messages: list[Message]) -> list[int]:
    """A hash of the first message, of the first two, and so on."""
    hashes = [0]
    for message in messages:
        hashes.append(hash((hashes[-1], message.role, message.text, *(call.name for call in message.calls))))
    return hashes[1:]
