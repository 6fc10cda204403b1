"""The session log of the pi coding agent: a header, then entries that form a tree by `parentId`."""

import functools
import hashlib
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

from ctxmw.cli.errors import WRONG_SHAPE, BadInput, at
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.readers.spending import spent_on
from ctxmw.cli.readers.units import last_text, transcript_of
from ctxmw.cli.transcript import Transcript
from ctxmw.engine.message import Call, Message
from ctxmw.formats.blocks import parse_arguments, read_content, rewrite_content

Entry = dict[str, Any]

_NO_TOKENS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = {**_NO_TOKENS, "totalTokens": 0, "cost": {**_NO_TOKENS, "total": 0}}
_SETTINGS = ("model_change", "thinking_level_change", "session_info", "custom")


class PiFormat:
    watched = ()

    def read(self, entry: Entry) -> Message:
        message = _message_in(entry)
        role, content = message.get("role"), _respelled(message.get("content"), "toolCall", "tool_call")
        if role == "assistant":
            uses = [block for block in content or () if isinstance(block, dict) and block.get("type") == "tool_call"]
            calls = (Call(u["id"], u["name"], parse_arguments(u.get("arguments")), slot) for slot, u in enumerate(uses))
            return read_content("assistant", content, calls=tuple(calls))
        if role == "toolResult":
            return read_content("tool", content, call_id=message["toolCallId"], failed=bool(message.get("isError")))
        if role == "system":
            return read_content("system", content)
        return read_content("user", message.get(_text_key(message)), injected=role != "user")

    def create(self, message: Message) -> Entry:
        fields: Entry = {"role": message.role, "content": [{"type": "text", "text": message.text}]}
        if message.role == "tool":
            fields |= {"role": "toolResult", "toolCallId": message.call_id, "isError": message.failed}
        elif message.role == "assistant":
            fields |= {"usage": _NO_USAGE, "stopReason": "stop"}
        return {"type": "message", "message": fields}

    def rewrite(self, original: Entry, was: Message, wanted: Message) -> Entry:
        message = dict(_message_in(original))
        key = _text_key(message)
        content = rewrite_content(_respelled(message.get(key, []), "toolCall", "tool_call"), was, wanted)
        message[key] = _respelled(content, "tool_call", "toolCall")
        if wanted.call_id != was.call_id:
            message["toolCallId"] = wanted.call_id
        return {**original, "message": message} if original["type"] == "message" else message


def is_log(file: JsonFile) -> bool:
    return bool(file.values) and isinstance(file.values[0], dict) and file.values[0].get("type") == "session"


def conversations(file: JsonFile) -> dict[str, Callable[[], Transcript]]:
    return {"1": functools.partial(_read, file)}


def _read(file: JsonFile) -> Transcript:
    entries, sent = file.values, set()
    for position, entry in enumerate(entries):
        with at(f"line {file.lines[position]}", *WRONG_SHAPE):
            if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
                raise BadInput('it is not an entry of a pi log: it has no "type"')
            if not all(isinstance(entry.get(key), str | None) for key in ("id", "parentId", "firstKeptEntryId")):
                raise BadInput("its ids must be strings")
            if isinstance(entry.get("message"), dict) and entry["type"] != "message":
                raise BadInput(f'it holds a message, but its type is {entry["type"]!r:.40} and not "message"')
            if _is_sent(entry):
                sent.add(position)
    branch = _active_branch(file)
    positions = [position for position in branch if position in sent]
    units = [entries[position] for position in positions]
    transcript = transcript_of(
        "pi log",
        PiFormat(),
        units,
        units,
        place=lambda ref: f"line {file.lines[positions[ref]]}",
        replace=functools.partial(_replace, entries, branch, positions),
    )
    transcript.model = last_text([entries[p].get("modelId") or _message_in(entries[p]).get("model") for p in branch])
    leading, paid = len(positions) - len(transcript.messages), sorted(transcript.spent)
    for position in (p for p in branch if p not in sent and paid):  # a reply that was stopped was paid for too
        if wasted := spent_on(entries[position]):
            ref = paid[min(bisect_left(paid, bisect_left(positions, position) - leading), len(paid) - 1)]
            transcript.spent[ref] = transcript.spent[ref].plus(wasted)
    if compactions := [position for position in branch if entries[position]["type"] == "compaction"]:
        compaction = entries[compactions[-1]]
        first = next((p for p in branch if _is_first_kept(compaction, entries[p], p)), compactions[-1])
        kept, later = (sum(position >= start for position in positions) for start in (first, compactions[-1]))
        transcript.note_compaction(str(compaction.get("summary") or ""), kept=kept, later=later)
    return transcript


def _active_branch(file: JsonFile) -> list[int]:
    """The positions of the entries from the root to the last one. The first version of the format has no tree."""
    entries = file.values
    if "parentId" not in entries[-1]:
        return list(range(1, len(entries)))
    by_id = {entry["id"]: position for position, entry in enumerate(entries) if position and entry.get("id")}
    branch = [len(entries) - 1]
    while (parent := by_id.get(entries[branch[-1]].get("parentId"))) is not None:
        if parent >= branch[-1]:
            raise BadInput(f"line {file.lines[branch[-1]]}: its parentId names an entry that does not come before it")
        branch.append(parent)
    return branch[::-1]


def _replace(
    entries: list[Entry], branch: list[int], positions: list[int], refs: Sequence[int], new: list[Entry], was_cut: bool
) -> None:
    """Put new messages on the active branch, and link up what stays. A cut keeps only them and the settings."""
    placed, last = list[tuple[int, Entry]](), 0
    for ref, entry in zip(refs, new, strict=True):
        last = max(last, positions[ref]) if ref >= 0 else last
        placed.append((last, entry))
    others = sorted(set(branch).difference(positions))
    placed += [(p, entries[p]) for p in others if not was_cut or entries[p]["type"] in _SETTINGS]
    placed.sort(key=lambda item: item[0])
    _complete([entry for _, entry in placed], entries)
    if placed:  # pi resumes from the file's last entry
        placed[-1] = len(entries), placed[-1][1]
    aside = [] if was_cut else [(p, entries[p]) for p in sorted(set(range(1, len(entries))).difference(branch))]
    kept = [entry for _, entry in sorted(placed + aside, key=lambda item: item[0])]
    _relink(kept, entries, branch)
    entries[1:] = kept


def _complete(chain: list[Entry], entries: list[Entry]) -> None:
    """Chain the entries, and give the new ones the fields that pi expects, from the entries before them."""
    is_tree, previous = "parentId" in entries[-1], {"timestamp": entries[0].get("timestamp")}
    models = (_message_in(entry) for entry in entries if _message_in(entry).get("role") == "assistant")
    model = {key: value for key, value in next(models, {}).items() if key in ("api", "provider", "model")}
    names: dict[str, str] = {}
    for entry in chain:
        message = _message_in(entry)
        if _is_sent(entry):
            names |= {call.id: call.name for call in PiFormat().read(entry).calls}
        if entry.keys() == {"type", "message"}:
            entry["timestamp"] = previous.get("timestamp")
            message |= model if message["role"] == "assistant" else {}
            message.setdefault("timestamp", _message_in(previous).get("timestamp", 0) if "message" in previous else 0)
            if "toolCallId" in message:
                message.setdefault("toolName", names.get(message["toolCallId"], ""))
        if is_tree:
            entry.setdefault("id", hashlib.sha256(ascii((previous.get("id"), len(entries))).encode()).hexdigest()[:8])
            entry["parentId"] = previous.get("id")
        previous = entry


def _relink(kept: list[Entry], entries: list[Entry], branch: list[int]) -> None:
    """Point whatever named a dropped entry at its nearest neighbour on the branch."""
    alive = {entry.get("id") for entry in kept}
    for key, order in (("parentId", branch), ("firstKeptEntryId", branch[::-1])):
        nearest, moved = None, {}
        for name in (entries[position].get("id") for position in order):
            nearest = name if name in alive else nearest
            moved[name] = nearest
        for entry in kept:
            if entry.get(key) and entry[key] not in alive:
                entry[key] = moved.get(entry[key])
    indexes = {id(entry): index for index, entry in enumerate(kept, 1)}
    for entry in kept:
        if isinstance(first := entry.get("firstKeptEntryIndex"), int):
            entry["firstKeptEntryIndex"] = next((indexes[id(e)] for e in entries[first:] if id(e) in indexes), 1)


def _is_sent(entry: Entry) -> bool:
    """pi leaves out replies that failed, so a result that answers one has no call."""
    if entry["type"] != "message":
        return entry["type"] in ("custom_message", "branch_summary")
    message = entry["message"]
    return message.get("stopReason") not in ("error", "aborted") and not message.get("excludeFromContext")


def _is_first_kept(compaction: Entry, entry: Entry, position: int) -> bool:
    if name := compaction.get("firstKeptEntryId"):
        return bool(entry.get("id") == name)
    return bool(position == compaction.get("firstKeptEntryIndex"))


def _message_in(entry: Entry) -> Entry:
    return entry["message"] if entry.get("type") == "message" else entry


def _text_key(message: Entry) -> str:
    return next((key for key in ("content", "output", "summary") if key in message), "content")


def _respelled(content: Any, old: str, new: str) -> Any:
    """The shared block reader knows a call by another name."""
    if not isinstance(content, list):
        return content
    return [{**b, "type": new} if isinstance(b, dict) and b.get("type") == old else b for b in content]
