"""`ctxmw inspect`: where a conversation's tokens are, and what a provider would refuse."""

import heapq
from collections import Counter
from typing import Any

from msgspec import Struct

from ctxmw.cli.calibration import calibrate
from ctxmw.cli.faults import faults_in
from ctxmw.cli.models import look_up
from ctxmw.cli.terminal import counted, one_line, say, table
from ctxmw.cli.transcript import Transcript, checkpoint_text, label, preview
from ctxmw.engine import plan_format
from ctxmw.engine.history import History, call_tokens
from ctxmw.engine.message import OURS
from ctxmw.engine.rebase import rebase
from ctxmw.engine.view import View
from ctxmw.runtime.own_tools import RECALL

_LISTED = 8
_FAULTS_SHOWN = 20
_SAME_SIZE = 0.02
"""Two sizes within this share differ only by the error of the estimate."""


class Largest(Struct):
    ref: int
    what: str
    tokens: int
    start: str


class Refusal(Struct):
    ref: int | None
    kind: str
    problem: str


class Stored(Struct, kw_only=True):
    """What ctxmw left with the conversation."""

    state: str
    view_tokens: int = 0
    folded: int = 0
    """Messages that the checkpoint has replaced. The name is a key of `--json`."""
    shortened: int = 0
    deferred_tools: int = 0
    deferred_tokens: int = 0
    checkpoint: str = ""
    plan: Any = None


class Inspection(Struct, kw_only=True):
    name: str
    format: str
    model: str
    limit: int | None
    messages: int
    prompts: int
    calls: int
    tokens: int
    sent_tokens: int
    """Less than `tokens` where the host has itself summarised the start."""
    scale: float | None
    """The provider's tokens for each estimated one, if the file records usage. All sizes then follow it."""
    parts: dict[str, int]
    by_tool: dict[str, int]
    largest: list[Largest]
    refusals: list[Refusal]
    stored: Stored | None


def inspect(transcript: Transcript, model_name: str | None = None, limit: int | None = None) -> Inspection:
    history, model = transcript.history(), look_up(model_name or transcript.model, limit)
    calibration = calibrate(transcript, history)
    scale, sent = calibration.scale, calibration.sent
    if not (limit or model_name):  # the provider took what the file records, whatever the catalog says
        taken = max((spent.usage.input for spent in calibration.spent.values()), default=0)
        model = look_up(model.name, transcript.limit)
        model = model._replace(limit_is_assumed=model.limit_is_assumed or taken > model.limit)
    parts, by_tool = _split(history)
    system, tools = transcript.preamble_tokens
    parts = Counter({"system prompt": system, "tool definitions": tools}) + parts
    parts, by_tool = (Counter({name: round(scale * n) for name, n in sizes.items()}) for sizes in (parts, by_tool))
    parts += {"not in the file": calibration.unlogged}
    end = len(history) - transcript.awaits_results
    refusals = [Refusal(f.ref, f.kind, f.problem) for f in faults_in(history, transcript.sent_from) if f.ref < end]
    if sent > model.limit and not model.limit_is_assumed:
        refusals.insert(0, Refusal(None, "overflow", f"about {sent:,} tokens is over the limit of {model.limit:,}"))
    largest = heapq.nlargest(_LISTED, range(len(history)), key=history.tokens.__getitem__)
    return Inspection(
        name=transcript.name,
        format=transcript.kind,
        model=model.name,
        limit=None if model.limit_is_assumed else model.limit,
        messages=len(history),
        prompts=len(history.requests),
        calls=len(transcript.replies),
        tokens=parts.total(),
        sent_tokens=sent,
        scale=round(scale, 3) if calibration.is_measured else None,
        parts=dict(parts.most_common()),
        by_tool=dict(by_tool.most_common()),
        largest=[
            Largest(ref, label(history, ref), round(scale * history.tokens[ref]), preview(history, ref))
            for ref in largest
        ],
        refusals=refusals,
        stored=None if transcript.plan is None else _stored(transcript.plan, history, system + tools),
    )


def show(found: Inspection) -> None:
    say(found.name, "bold")
    counts = [counted(found.messages, "message"), counted(found.prompts, "prompt"), counted(found.calls, "model call")]
    say(f"{found.format}: {', '.join(counts)}, about {counted(found.tokens, 'token')}")
    if found.scale:
        say(f"Sizes follow the usage that the file records: {found.scale:.2f} tokens for each that ctxmw estimates.")
    if abs(found.sent_tokens - found.tokens) > _SAME_SIZE * found.tokens:
        does = "does not send it all" if found.sent_tokens < found.tokens else "sends more than that"
        say(f"The host {does}: its next request has about {counted(found.sent_tokens, 'token')}.")
    table("Where the tokens are", ["part", ">tokens", ">share", ""], _shares(found.parts, found.tokens))
    if found.by_tool:
        rows = _shares(found.by_tool, found.tokens)[:_LISTED]
        table("Calls and results, by tool", ["tool", ">tokens", ">share", ""], rows)
    largest = [(item.ref, one_line(item.what, 30), item.tokens, item.start) for item in found.largest]
    table("Largest messages", [">ref", "what", ">tokens", "begins"], largest)
    _show_refusals(found)
    if stored := found.stored:
        say("\nStored plan", "bold")
        say(f"It {stored.state}.")
        if stored.view_tokens:
            hidden = f"{counted(stored.folded, 'message')} compacted, {stored.shortened:,} cleared or shortened"
            say(f"The model is sent about {stored.view_tokens:,} tokens: {hidden}.")
        if stored.deferred_tools:
            saved = counted(stored.deferred_tokens, "token")
            say(f"It defers {counted(stored.deferred_tools, 'tool')}, which saves about {saved} a call.")
        if stored.checkpoint:
            say("\nCheckpoint", "bold")
            say(stored.checkpoint)


def show_list(found: dict[str, Inspection]) -> None:
    columns = ["conversation", ">messages", ">calls", ">tokens", ">refusals", "plan"]
    rows = (
        (one_line(name), item.messages, item.calls, item.tokens, len(item.refusals), "yes" if item.stored else "")
        for name, item in found.items()
    )
    table(counted(len(found), "conversation"), columns, rows)
    say("\nLook at one with --conversation NAME.", "dim")


def _show_refusals(found: Inspection) -> None:
    say("\nWhat a provider would refuse", "bold")
    for refusal in found.refusals[:_FAULTS_SHOWN]:
        say(f"{'' if refusal.ref is None else f'ref {refusal.ref}: '}{refusal.problem}", "red")
    if len(found.refusals) > _FAULTS_SHOWN:
        say(f"and {len(found.refusals) - _FAULTS_SHOWN:,} more, which --json lists")
    if not found.refusals:
        say("Nothing.", "green")
    if not found.limit:
        say("The size was not checked: give --model or --context-limit.", "dim")


def _shares(sizes: dict[str, int], total: int) -> list[tuple[str, int, str, str]]:
    return [
        (one_line(name, 40), size, f"{size / total:.0%}", "█" * round(30 * size / total))
        for name, size in sizes.items()
    ]


def _split(history: History) -> tuple[Counter[str], Counter[str]]:
    parts, by_tool = Counter[str](), Counter[str]()
    for ref, (message, tokens) in enumerate(zip(history.messages, history.tokens, strict=True)):
        for call in message.calls:
            size = call_tokens(call)
            by_tool[call.name] += size
            parts["tool calls"] += size
            tokens -= size
        if ref in history.pairs.callers:
            by_tool[history.call_of(ref).name] += tokens
        media = message.media_tokens
        parts["media"] += media
        parts["thinking"] += message.thinking
        role = "framework text" if message.injected else "tool results" if message.role == "tool" else message.role
        parts[role] += tokens - media - message.thinking
    return parts, by_tool


def _stored(stored: object, history: History, preamble: int) -> Stored:
    try:
        plan = plan_format.load(stored)
    except (ValueError, TypeError, OverflowError):
        return Stored(state="is damaged or from a newer version, and would be rebuilt")
    edits = rebase(plan, history).edits
    view = View(history, edits, RECALL.name)
    shown = list(zip(view.refs, view.messages, strict=True))
    return Stored(
        state="matches the history" if edits == plan.edits else "predates a change to the history, and holds in part",
        view_tokens=preamble + view.tokens,
        folded=view.cut,
        shortened=sum(ref != OURS and message is not history.messages[ref] for ref, message in shown),
        deferred_tools=plan.sent.deferred_tools,
        deferred_tokens=plan.sent.deferred_tokens,
        checkpoint=checkpoint_text(view),
        plan=stored,
    )
