"""Claude Code's session log: entries that form a tree by `parentUuid`, with one entry for each block of a reply."""

import functools
from collections.abc import Callable

from msgspec.structs import replace

from ctxmw.cli.errors import WRONG_SHAPE, at
from ctxmw.cli.readers.fields import Json, find
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.readers.units import last_text, transcript_of
from ctxmw.cli.transcript import NEUTRAL, Transcript
from ctxmw.engine.message import Message
from ctxmw.engine.repair import is_empty
from ctxmw.formats.anthropic_messages import MESSAGES, split

_MADE_UP = "<synthetic>"
"""The model of a reply that Claude Code wrote itself, such as an API error."""


def is_log(file: JsonFile) -> bool:
    has_envelope = any(_is_message(entry) and entry.get("type") == entry["message"]["role"] for entry in file.values)
    return has_envelope and not any(find(entry, "message.toolCalls") for entry in file.values)  # those are OpenAI's


def conversations(file: JsonFile) -> dict[str, Callable[[], Transcript]]:
    return {"1": functools.partial(_read, file)}


def _read(file: JsonFile) -> Transcript:
    # A subagent's entries are in a file of their own, or in older versions among those of the main agent.
    is_subagent = _is_subagents(next(filter(_is_message, file.values)))
    entries = {
        position: entry
        for position, entry in enumerate(file.values)
        if isinstance(entry, dict) and (_is_message(entry) or "uuid" in entry) and _is_subagents(entry) == is_subagent
    }
    with at("an entry", *WRONG_SHAPE):
        branch, replies = _active_branch(entries), _replies(entries)
    said: list[tuple[Message, Json]] = []
    results: dict[str, Message] = {}
    summary, compacted = "", 0
    for position, entry in entries.items():
        if not _is_message(entry) or entry["message"].get("model") == _MADE_UP:
            continue
        with at(f"line {file.lines[position]}", *WRONG_SHAPE):
            if entry["message"]["role"] == "assistant":
                if position in branch and (reply := replies.pop(entry["message"].get("id") or position, None)):
                    message = MESSAGES.read(reply)
                    said += [] if is_empty(message) else [(message, reply)]  # stopped while thinking, and never sent
                continue
            for message in map(MESSAGES.read, split([entry["message"]])):
                if message.role == "tool":  # those of parallel calls are on branches of their own
                    results[message.call_id] = message
                elif position in branch and entry.get("isCompactSummary"):
                    summary, compacted = message.text, len(said)
                elif position in branch:
                    said.append((replace(message, injected=bool(entry.get("isMeta"))), {}))
    messages, fields, earlier = list[Message](), list[Json](), 0
    for number, (message, reply) in enumerate(said):
        answers = [results[call.id] for call in message.calls if isinstance(call.id, str) and call.id in results]
        messages += [message, *answers]
        fields += [reply] * (1 + len(answers))
        earlier = len(messages) if number < compacted else earlier
    transcript = transcript_of("Claude Code log", NEUTRAL, messages, fields)
    transcript.model = last_text([reply.get("model") for reply in fields])
    transcript.note_compaction(summary, kept=len(messages) - earlier, later=len(messages) - earlier)
    return transcript


def _active_branch(entries: dict[int, Json]) -> set[int]:
    """The positions from the last message back to the first. For a missing link, the entry before stands in."""
    positions: dict[object, int] = {}
    parents: dict[int, int | None] = {}
    previous = None
    for position, entry in entries.items():
        parents[position] = positions.get(entry.get("parentUuid") or entry.get("logicalParentUuid") or "", previous)
        positions.setdefault(entry.get("uuid"), position)
        previous = position
    branch = [max(position for position, entry in entries.items() if _is_message(entry))]
    while (parent := parents[branch[-1]]) is not None:
        branch.append(parent)
    return set(branch)


def _replies(entries: dict[int, Json]) -> dict[object, Json]:
    """Each reply with all its blocks, by its id. Its last entry has the final usage."""
    replies: dict[object, Json] = {}
    for position, entry in entries.items():
        if _is_message(entry) and entry["message"]["role"] == "assistant":
            message = entry["message"]
            earlier = replies.get(
                key := message.get("id") or position, {"content": [], "timestamp": entry.get("timestamp")}
            )
            blocks = message["content"] if isinstance(message["content"], list) else [message["content"]]
            content = earlier["content"] + [block for block in blocks if block not in earlier["content"]]
            replies[key] = {**earlier, **message, "content": content}
    return replies


def _is_message(entry: object) -> bool:
    return find(entry, "message.role") in ("user", "assistant")


def _is_subagents(entry: Json) -> bool:
    return bool(entry.get("isSidechain") or entry.get("parent_tool_use_id"))
