"""`ctxmw repair`: mend a history's tool pairs, and cut it to a tail that fits."""

import os
import shutil
import tempfile
import time
from bisect import bisect_left
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.cli.calibration import GAP, calibrate
from ctxmw.cli.errors import BadInput, at
from ctxmw.cli.faults import faults_in
from ctxmw.cli.models import look_up
from ctxmw.cli.terminal import counted, say
from ctxmw.cli.transcript import Transcript
from ctxmw.engine import stubs
from ctxmw.engine.effects import Request
from ctxmw.engine.history import tokens_of
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.plan import Edits
from ctxmw.engine.repair import USER_FILLER
from ctxmw.engine.truncation import shorten, shorten_arguments
from ctxmw.engine.view import View
from ctxmw.runtime.reader import Writer

MARGIN = 1.15
"""A provider may count this much more than the estimate."""

_RESUME = Message("user", "Carry on with my request above.")
_SHORTEST = 200
_WRITES = "repair writes OpenAI, Anthropic and LangChain messages, and pi logs."


class Shown(NamedTuple):
    ref: int
    message: Message


class Mended(Struct):
    ref: int
    kind: str
    call_id: str
    problem: str
    remedy: str


class Report(Struct, kw_only=True):
    name: str
    changed: bool = False
    messages_before: int
    messages_after: int
    tokens_before: int
    tokens_after: int
    mended: list[Mended] = []
    dropped: list[int] = []
    shortened: list[int] = []
    thinking_dropped: int = 0


def repair(transcript: Transcript, fit: int | None = None, keep_turns: int | None = None) -> Report:
    """Change the conversation in its file's parsed values, if it needs it. Nothing is written."""
    history, original = transcript.history(), transcript.original
    if not original:
        raise BadInput(f"{transcript.kind}: this format is read by inspect and replay, but not written. {_WRITES}")
    if original.doubt:
        raise BadInput(f"{original.doubt}, which ctxmw does not read. Nothing was written.")
    preamble, start = sum(transcript.preamble_tokens), transcript.sent_from
    calibration = calibrate(transcript, history)
    size = calibration.sent
    total = len(history)
    report = Report(
        name=transcript.name, messages_before=total, messages_after=total, tokens_before=size, tokens_after=size
    )
    view = View(history, Edits(), "")
    mended = list(map(Shown, view.refs, view.messages))
    size += round(calibration.scale * (view.tokens - history.total))
    estimated = preamble + view.tokens
    if size > calibration.counted(estimated):  # the newest count shows more than the others did
        calibration = calibration._replace(scale=(size - calibration.unlogged) / estimated)
    room = int((fit / MARGIN - calibration.unlogged) / calibration.scale) - preamble if fit else None
    # What an earlier repair wrote in the user's role is no turn.
    requests = [ref for ref in history.requests if history.messages[ref].text not in (USER_FILLER.text, _RESUME.text)]
    too_long = keep_turns and sum(ref >= start for ref in requests[1:]) > keep_turns
    was_cut = bool(too_long or (fit and size > (fit if calibration.is_measured else fit / MARGIN)))
    faults = list(faults_in(history, start))
    if not (was_cut or faults):
        return report
    if was_cut and (unread := [ref for ref, m in mended if m.role == "user" and m.opaque]):
        raise BadInput(f"ref {unread[0]} has a block that ctxmw does not read, so a cut might part it from its call")
    with at(f"--fit {fit}"):
        shown = _cut(mended, set(requests), keep_turns, room) if was_cut else mended
    # A repaired file gets no second try. But reasoning without a signature is bound to nothing, and may be required.
    reasoning = look_up(transcript.model).reasoning
    if reasoning == "bound" or (reasoning == "unknown" and any(message.signed for message in history.messages)):
        shown, report.thinking_dropped = _without_spoiled_thinking(shown, history.messages)
    refs = [ref for ref, _ in shown]
    request = Request(refs, [message for _, message in shown])
    original.replace(refs, Writer(original.format, original.units, history.messages).write(request), was_cut)

    kept, whole = set(refs), dict(mended)
    faults = [fault for fault in faults_in(history) if fault.ref in kept or fault.kind == "orphan_result"]
    report.changed, report.messages_after = True, len(shown)
    report.tokens_after = calibration.counted(preamble + _size(shown)) if was_cut else size
    report.mended = [Mended(*fault, fault.problem, fault.remedy) for fault in faults]
    report.dropped = [ref for ref in range(total) if ref not in kept]
    report.shortened = [r for r, m in shown if r != OURS and replace(m, thinking=0) != replace(whole[r], thinking=0)]
    return report


def save(data: bytes, source: Path, target: Path | None) -> tuple[Path, Path | None]:
    """Write a new file, or with no target replace the source. Returns the paths of the result and the backup."""
    if target:
        with at(target, OSError):
            if target.exists():
                raise BadInput("it exists already. Remove it, or name another file with --output.")
            _write_atomically(data, target, source)
        return target, None
    real = source.resolve()
    names = (real.with_name(f"{real.name}.bak{f'.{number}' if number > 1 else ''}") for number in count(1))
    with at(source, OSError):
        # A repair gives the file and its backup one time. While they share it, nothing new has been written.
        modified = real.stat().st_mtime_ns
        backup = next(name for name in names if not name.exists() or name.stat().st_mtime_ns == modified)
        if not backup.exists():
            _write_atomically(real.read_bytes(), backup, real)
        _write_atomically(data, real, real)
        now = time.time_ns()
        for path in (real, backup):
            os.utime(path, ns=(now, now))
    return source, backup


def default_target(source: Path) -> Path:
    suffixes = "".join(source.suffixes[-2:] if source.suffix == ".gz" else source.suffixes[-1:])
    return source.with_name(f"{source.name.removesuffix(suffixes)}.repaired{suffixes}")


def show(report: Report) -> None:
    if not report.changed:
        return
    say(report.name, "bold")
    for item in report.mended:
        say(f"  ref {item.ref}: {item.problem}; {item.remedy}")
    for verb, refs in (("dropped", report.dropped), ("shortened", report.shortened)):
        if refs:
            say(f"  {verb} {counted(len(refs), 'message')}: refs {_ranges(refs)}")
    if report.thinking_dropped:
        say(f"  dropped the thinking of {counted(report.thinking_dropped, 'message')}, which the change made invalid")
    say(
        f"  {counted(report.messages_before, 'message')} and about {report.tokens_before:,} tokens "
        f"became {report.messages_after:,} and about {report.tokens_after:,}"
    )


def _cut(shown: list[Shown], requests: set[int], keep_turns: int | None, room: int | None) -> list[Shown]:
    """The first request and the longest tail that fits: whole turns, or else the last turn's newest steps."""
    turns = [position for position, (ref, _) in enumerate(shown) if ref in requests]
    if not turns:
        raise BadInput("there is no message of the user's to open with")
    sizes = list(accumulate((tokens_of(message) for _, message in shown), initial=0))
    first, last = turns[0], turns[-1]
    opening = [shown[first], Shown(OURS, GAP)]
    for start in turns[-(keep_turns or 0) :]:
        head = opening if start > first else []
        if room is None or _size(head) + sizes[-1] - sizes[start] <= room:
            return head + shown[start:]
    head = [*opening, shown[last] if last > first else Shown(OURS, _RESUME)]
    steps = [position for position in range(last + 1, len(shown)) if shown[position].message.role == "assistant"]
    steps = steps or [last + 1]
    fitting = bisect_left(steps, _size(head) + sizes[-1] - (room or 0), key=sizes.__getitem__)
    start = steps[min(fitting, len(steps) - 1)]
    return _shortened((shown[first : first + 1] if start == first + 1 else head) + shown[start:], room or 0)


def _shortened(shown: list[Shown], room: int) -> list[Shown]:
    """Cut long texts until all fits, the user's only when that of the others is not enough."""
    for roles in (("tool",), ("tool", "assistant", "system"), ("tool", "assistant", "system", "user")):
        length = room * 8
        while length > _SHORTEST:
            length = max(length * 3 // 4, _SHORTEST)
            cut = [Shown(ref, _shorten(m, ref, length) if m.role in roles else m) for ref, m in shown]
            if _size(cut) <= room:
                return cut
    raise BadInput("that leaves no room for the system prompt, the first request and the last step")


def _shorten(message: Message, ref: int, length: int) -> Message:
    calls = tuple(shorten_arguments(call, ref, "", length) for call in message.calls)
    cut = replace(message, text=shorten(message.text, length, ref, ""), calls=calls)
    cut = stubs.without_media(cut) if cut.media and length == _SHORTEST else cut
    return message if cut == message else cut


def _without_spoiled_thinking(shown: list[Shown], stored: list[Message]) -> tuple[list[Shown], int]:
    """Thinking is signed over all that came before it, so none after the first change is valid."""
    changes = (p for p, (ref, message) in enumerate(shown) if ref != p or message is not stored[ref])
    start = next(changes, len(shown))
    rest = [Shown(ref, replace(m, thinking=0) if m.thinking else m) for ref, m in shown[start:]]
    return shown[:start] + rest, sum(bool(message.thinking) for _, message in shown[start:])


def _size(shown: list[Shown]) -> int:
    return sum(tokens_of(message) for _, message in shown)


def _ranges(refs: list[int]) -> str:
    present = set(refs)
    starts, ends = (sorted(ref for ref in present if ref + step not in present) for step in (-1, 1))
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))


def _write_atomically(data: bytes, target: Path, like: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ctxmw-") as folder:
        with (draft := Path(folder, "draft")).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(like, draft)
        draft.replace(target)
