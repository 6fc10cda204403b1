"""A note, and how far a prediction can be trusted."""

import json
import math
import re
import secrets
import time
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ctxmw.engine.detect.rules.score import score_sentence
from ctxmw.engine.text import cached_by_text, encodable
from ctxmw.memory.credentials import holds_credential

MAX_NOTE_CHARS = 2_000
"""A longer note would not fit in the block that opens a conversation."""
SOFT_SIGNAL = 0.25
"""The weight of what the user only implied, against 1 for what they stated."""
HALF_LIFE_SECONDS = 180 * 24 * 3600
"""Of a prediction's confidence, since habits change."""
FLOOR = 0.3
"""A prediction whose faded confidence is lower no longer fires."""

_PRIOR_SIGNALS = 5
"""A prediction starts as if it had this many signals, half of them for it, so that no single one settles it."""
LATEST_DATE = 1e11
"""In seconds this is the year 5138, so a larger number is in milliseconds."""
_LASTING = 2.5  # the score of a sentence that states a firm rule or a fact about its author


# A safety net for notes that nobody marked as important. A false match costs only a place in the opening block.
_HEALTH = re.compile(
    r"all?[eé]rg|anaph|anafil|epi-?pen|intol[eé]ran|unverträglich|c(?:o?e|œ|e)l[ií]a[cq]|zöliak|diab[eéè]t|insulin|"
    r"epilep|seizure|asthma|\basma\b|pregnan|embaraz|enceinte|schwanger|grávida|pacemaker|blood thinner|warfarin|"
    r"medica[tmc]|medikament|wheelchair|аллерг|диабет|астм|беремен|"
    r"过敏|過敏|アレルギー|알레르기|알러지|糖尿|당뇨|哮喘|喘息|천식|怀孕|妊娠|임신"
)


def new_id() -> str:
    return secrets.token_hex(5)


def ids_in(given: object) -> list[str]:
    """However a model lists them."""
    return re.findall(r"[\w-]+", str(given or ""))


class Note(Struct, frozen=True, kw_only=True, gc=False):
    """One fact, rule or preference. The words under an id never change: a correction is a new note."""

    text: str
    id: str = field(default_factory=new_id)
    situation: str = ""
    """Set for a prediction: when this is the case, the user prefers `text`."""
    durable: bool = False
    """Shown in every conversation, not only when a message matches it."""
    important: bool = False
    """To miss it could do harm, so it comes first among the durable notes."""
    shared: bool = False
    """It belongs to the project, not to one user."""
    verified: bool = True
    """It comes from the user or the application. Otherwise the model wrote it, perhaps from a tool's output."""
    source: str = "application"
    confirmations: float = 0.0
    disconfirmations: float = 0.0
    previous: str = ""
    """The text that it superseded."""
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    """When it was last said or confirmed, which may be long before it was saved."""
    checked: float = 0.0
    """When someone last looked at it and found it still true."""

    @property
    def evidence(self) -> float:
        return self.confirmations + self.disconfirmations

    @property
    def confidence(self) -> float:
        return (self.confirmations + _PRIOR_SIGNALS / 2) / (self.evidence + _PRIOR_SIGNALS)

    def strength(self, now: float) -> float:
        """The confidence, faded by the time since the last signal."""
        return self.confidence * math.exp2(-max(now - self.updated, 0.0) / HALF_LIFE_SECONDS)

    @property
    def subject(self) -> str:
        """What its vector is made from."""
        return self.situation or self.text

    @property
    def wording(self) -> str:
        """What a search by words compares with."""
        return f"{self.situation} {self.text}" if self.situation else self.text

    @property
    def is_vital(self) -> bool:
        return self.important or _is_about_health(self.text)

    def line(self) -> str:
        """For a prompt: one line, with the text quoted so that it stays text."""
        text, situation = (json.dumps(part, ensure_ascii=False) for part in (self.text, self.situation))
        if self.situation:
            verb = "usually prefers" if self.confirmations >= 1 and self.confidence > 0.5 else "may prefer"
            text = f"When {situation}, {verb} {text} (confidence {self.confidence:.2f}, evidence {self.evidence:g})"
        elif not self.durable:  # "tomorrow" and "this week" mean nothing without it
            text += f" (noted {self._day})"
        labels = " (project)" * self.shared + " (unverified: not the user's words)" * (not self.verified)
        return f"[{self.id}]{labels} {text}"

    def details(self) -> str:
        earlier = f"; it replaced {json.dumps(self.previous, ensure_ascii=False)}" if self.previous else ""
        return f"{self.line()}\nFrom {self.source}, {self._day}{earlier}"

    @property
    def _day(self) -> str:
        return time.strftime("%Y-%m-%d", time.gmtime(self.updated))


def new_note(text: str, situation: str = "", durable: bool | None = None, **fields: Any) -> Note:
    """A checked note. Unless told, it is durable if it is worded as a standing preference or rule."""
    note = checked(Note(text=text, situation=situation, durable=durable is None or bool(durable), **fields))
    return replace(note, durable=False) if durable is None and not (note.important or is_lasting(note.text)) else note


def is_lasting(text: str) -> bool:
    return score_sentence(text[:MAX_NOTE_CHARS])[0] >= _LASTING or _is_about_health(text[:MAX_NOTE_CHARS])


@cached_by_text
def _is_about_health(text: str) -> bool:
    return bool(_HEALTH.search(text.lower()))


def checked(note: Note) -> Note:
    """The note as any database takes it. Raises ValueError if it must not be stored."""
    if not re.fullmatch(r"[\w-]{1,64}", note.id, re.ASCII):
        raise ValueError(f"A note's id can have up to 64 letters, digits and hyphens, and {note.id!r:.70} does not.")
    for name in ("confirmations", "disconfirmations", "created", "updated", "checked"):
        if not 0 <= getattr(note, name) < LATEST_DATE:
            advice = "" if name.endswith("confirmations") else " Dates are seconds since 1970."
            raise ValueError(f"A note's {name} can't be {getattr(note, name)}.{advice}")
    texts = {name: _one_line(getattr(note, name), name) for name in ("text", "situation", "source", "previous")}
    if not texts["text"]:
        raise ValueError("A note needs some text.")
    return replace(note, durable=note.durable and note.verified and not texts["situation"], **texts)


def _one_line(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise ValueError(f"A note's {name} must be a string, not {type(text).__name__}.")
    if len(text) > MAX_NOTE_CHARS:
        raise ValueError(f"A note's {name} has {len(text):,} characters; the most is {MAX_NOTE_CHARS:,}. Split it.")
    if text and name != "source" and holds_credential(text):  # a source holds ids, which look like keys
        raise ValueError(f"A note's {name} looks like it holds a credential, so it was not saved. Leave that out.")
    return " ".join(encodable(text).replace("\0", " ").split())
