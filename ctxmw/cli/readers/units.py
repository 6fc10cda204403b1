"""What every reader does with a host's messages: check them, read them, and find their times and usage."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from ctxmw.cli.errors import WRONG_SHAPE, BadInput, at
from ctxmw.cli.readers import misreading
from ctxmw.cli.readers.spending import spent_on
from ctxmw.cli.terminal import plain
from ctxmw.cli.transcript import Original, Spent, Transcript
from ctxmw.engine.message import Message
from ctxmw.runtime.host import Format

_TIME_KEYS = ("timestamp", "created_at", "created")
_MILLISECONDS_FROM = 1e11
_LONGEST_PAUSE = 1e9


def numbered(position: int) -> str:
    return f"message {position + 1}"


def transcript_of(
    kind: str,
    format: Format[Any],
    units: list[Any],
    fields: Sequence[Mapping[str, Any]],
    *,
    place: Callable[[int], str] = numbered,
    stored: Sequence[Any] = (),
    replace: Callable[[Sequence[int], list[Any], bool], None] | None = None,
) -> Transcript:
    """`fields` may hold each unit's time and usage. `replace` is given the system prompt back too.

    Where the dialect is a guess, pass what each unit was read from as `stored`, to have the guess checked.
    """
    messages, times, spent, now = list[Message](), dict[int, float](), dict[int, Spent](), 0.0
    for position, unit in enumerate(units):
        with at(place(position), *WRONG_SHAPE):
            messages.append(message := _checked(format.read(unit)))
            if message.role == "assistant" and (time := time_of(fields[position], now)) is not None:
                times[position] = now = time
            if message.role == "assistant" and (found := spent_on(fields[position])):
                spent[position] = found
    doubt = misreading.check(messages, stored, place) if stored else ""
    leading = next((ref for ref, message in enumerate(messages) if message.role != "system"), len(messages))

    def replace_history(refs: Sequence[int], new: list[Any], was_cut: bool) -> None:
        if replace:
            shifted = (ref if ref < 0 else ref + leading for ref in refs)
            replace([*range(leading), *shifted], [*units[:leading], *new], was_cut)

    return Transcript(
        name="",
        kind=kind,
        messages=messages[leading:],
        system="\n".join(message.text for message in messages[:leading]),
        times={ref - leading: time for ref, time in times.items()},
        spent={ref - leading: each for ref, each in spent.items()},
        original=Original(format, units[leading:], replace_history, doubt) if replace else None,
    )


def last_text(values: Sequence[object]) -> str:
    return plain(next((value for value in reversed(values) if isinstance(value, str) and value), ""))


def _checked(message: Message) -> Message:
    ids = [message.call_id, message.speaker, *(text for c in message.calls for text in (c.id, c.name, c.alias))]
    if not all(isinstance(text, str) for text in ids):
        raise BadInput("its ids and names must be strings")
    return message


def time_of(fields: Mapping[str, Any], last: float = 0.0) -> float | None:
    if (pause := fields.get("pause")) is not None:
        with suppress(TypeError, ValueError):
            if 0 <= float(pause) < _LONGEST_PAUSE:
                return last + float(pause)
        raise BadInput(f"its pause is {pause!r:.40}, not a number of seconds")
    # Logs use these names for all sorts of things, so a value that is no time is just an unknown field.
    for stamp in filter(None, map(fields.get, _TIME_KEYS)):
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(seconds := float(stamp)):
                return seconds / 1_000 if seconds > _MILLISECONDS_FROM else seconds
        with suppress(TypeError, ValueError, OverflowError):
            moment = datetime.fromisoformat(stamp)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
