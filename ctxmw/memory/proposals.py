"""Reads the notes that a model proposes. Each is read alone, so that a malformed one costs no other."""

import json
import re
from typing import NamedTuple

from ctxmw.engine.effects import Reply
from ctxmw.memory.note import ids_in

_OBJECT_START = re.compile(r'\{\s*"')
_EMPTY_LIST = re.compile(r"\[\s*\]")
_MOST_OBJECTS = 500
"""A model that loops could otherwise make us parse its reply once for every brace."""
_decode = json.JSONDecoder(strict=False).raw_decode


class ExtractionError(Exception):
    """Not all of a conversation could be read into memory. What was left is read at the next attempt."""


class CutOff(ExtractionError):
    pass


class Proposal(NamedTuple):
    quote: str
    note: str
    situation: str
    replaces: str
    important: bool


def read_proposals(reply: Reply) -> list[Proposal]:
    if reply.cut_off or reply.window_full:
        raise CutOff("the model's list of notes was cut off")
    text = "" if reply.calls else reply.text.rpartition("</think>")[2]
    proposals, position, has_objects = [], 0, False
    for _ in range(_MOST_OBJECTS):
        if not (start := _OBJECT_START.search(text, position)):
            break
        try:
            fields, end = _decode(text, start.start())
        except (ValueError, RecursionError):
            if "}" not in text[start.end() :]:
                raise CutOff("the model's list of notes breaks off") from None
            fields, end = {"quote": None}, start.end()
        has_objects |= "quote" in fields or "note" in fields
        proposal = _proposal(fields)
        outdated = ids_in(fields.get("replaces")) or [""]
        proposals += [proposal._replace(replaces=id) for id in outdated if proposal.quote]
        position = end if proposal.quote else start.end()  # it may be a wrapper around the list
    if not proposals and (has_objects or not _EMPTY_LIST.search(text)):
        raise ExtractionError("the model did not answer with a list of notes")
    return proposals


def _proposal(fields: dict[str, object]) -> Proposal:
    def text(name: str) -> str:
        value = fields.get(name)
        value = value[0] if isinstance(value, list) and value else value
        return value.strip() if isinstance(value, str) else ""

    # With no quote, the note itself has to be found among the user's words.
    quote = text("quote") or text("note")
    return Proposal(quote, text("note"), text("situation"), "", fields.get("important") in (True, "true"))
