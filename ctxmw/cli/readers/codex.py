"""A Codex rollout: OpenAI's Responses items, each in an envelope, among events that the model never sees."""

import functools
from collections.abc import Callable

from ctxmw.cli.errors import WRONG_SHAPE, at
from ctxmw.cli.readers.fields import Json, find
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.readers.spending import spent_on
from ctxmw.cli.readers.units import last_text, transcript_of
from ctxmw.cli.transcript import Transcript
from ctxmw.formats.openai_responses import RESPONSES, split

_NEVER_SENT = ("ghost_snapshot",)


def is_log(file: JsonFile) -> bool:
    return any(find(entry, "type") == "response_item" and "payload" in entry for entry in file.values)


def conversations(file: JsonFile) -> dict[str, Callable[[], Transcript]]:
    return {"1": functools.partial(_read, file)}


def _read(file: JsonFile) -> Transcript:
    items: list[Json] = []
    events: list[tuple[int, Json]] = []
    for position, entry in enumerate(file.values):
        with at(f"line {file.lines[position]}", *WRONG_SHAPE):
            if entry["type"] != "response_item":
                events.append((position, entry))
            elif entry["payload"]["type"] not in _NEVER_SENT:
                items.append({**entry["payload"], "timestamp": entry.get("timestamp"), "position": position})
    with at("an item", *WRONG_SHAPE):
        units = split(items)
    fields = [unit[0] if isinstance(unit, list) else unit for unit in units]
    starts = [item.pop("position") for item in fields]
    transcript = transcript_of(
        "Codex rollout", RESPONSES, units, fields, place=lambda ref: f"line {file.lines[starts[ref]]}"
    )
    starts = starts[len(starts) - len(transcript.messages) :]
    _add_spending(transcript, starts, events)
    for position, entry in events:
        if entry["type"] == "session_meta":
            prompt = last_text([find(entry, "payload.baseInstructions.text", "payload.instructions")])
            transcript.system = transcript.system if prompt in transcript.system else f"{prompt}\n{transcript.system}"
        elif entry["type"] == "turn_context":
            transcript.model = last_text([transcript.model, find(entry, "payload.model")])
        elif entry["type"] == "compacted":
            with at(f"line {file.lines[position]}", *WRONG_SHAPE):
                kept = [RESPONSES.read(unit).text for unit in split(find(entry, "payload.replacementHistory") or ())]
                later = sum(start > position for start in starts)
                transcript.note_compaction("\n".join(kept or [entry["payload"]["message"]]), kept=later, later=later)
        elif type(window := find(entry, "payload.info.modelContextWindow")) is int and window > 0:
            transcript.limit = window
    return transcript


def _add_spending(transcript: Transcript, starts: list[int], events: list[tuple[int, Json]]) -> None:
    """A count follows its reply, and is repeated until the next. A reply that used a built-in tool can have several."""
    replies, total = transcript.replies[::-1], None
    reply = None
    for position, entry in events:
        while replies and starts[replies[-1]] < position:
            reply = replies.pop()
        if not (info := find(entry, "payload.info")) or total == (total := find(info, "totalTokenUsage") or position):
            continue
        if reply is not None and (spent := spent_on({"usage": find(info, "lastTokenUsage")})):
            transcript.spent[reply] = transcript.spent[reply].plus(spent) if reply in transcript.spent else spent
