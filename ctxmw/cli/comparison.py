"""What `ctxmw replay` prints: the run with ctxmw beside the run without."""

from collections import Counter
from pathlib import Path

from ctxmw.cli.record import Record
from ctxmw.cli.terminal import counted, one_line, say, table

BLIND_STEPS = (
    "A step used something hidden if its recorded reply repeats a name, figure or quotation that was out of view. "
    "A real summary would keep some of these, and the model can recall the rest."
)


def show(records: list[Record], page: Path | None) -> None:
    if len(records) == 1:
        _show_one(records[0])
    else:
        _show_many(records)
    for record in records:
        if record.failure:
            say(f"\n{record.name} stops after {counted(len(record.points), 'call')}. {record.failure}", "red")
    say()
    if any(record.model.limit_is_assumed for record in records):
        say("The model's limit is not known, so one was assumed. Give --model or --context-limit.", "yellow")
    if any(record.last.blind_steps for record in records):
        say(BLIND_STEPS, "dim")
    for note in dict.fromkeys([*(record.pricing for record in records), *(record.note for record in records)]):
        say(note, "dim")
    if page:
        say(f"\nWrote {page}.")


def change(saving: float) -> str:
    return "about the same" if abs(saving) < 0.005 else f"{abs(saving):.0%} {'less' if saving > 0 else 'more'}"


def edit_counts(record: Record) -> str:
    # Notes change nothing until the prune that they are for, which is counted.
    counts = Counter(edit.event.kind for edit in record.edits if edit.event.kind != "notes")
    return ", ".join(counted(count, kind) for kind, count in counts.most_common()) or "none"


def basis(record: Record) -> str:
    """What the saving is measured against."""
    if record.outgrows_at:
        return f"over the {counted(record.compared_calls, 'call')} up to the limit"
    return "against the recorded spending" if record.is_recorded else "against sending everything"


def blindness(records: list[Record]) -> str:
    blind, steps = sum(r.last.blind_steps for r in records), sum(len(r.points) for r in records)
    return f"{blind:,} of {counted(steps, 'step')} used something hidden"


def _show_one(record: Record) -> None:
    say(record.name, "bold")
    say(f"{counted(len(record.points), 'model call')} to {record.model}")
    bill = f"bill up to call {record.compared_calls:,}" if record.outgrows_at else "bill"
    rows = [
        (bill, record.money(record.compared.unmanaged_bill), record.money(record.compared.bill)),
        *([("bill to the end", "", record.money(record.last.bill))] if record.outgrows_at else []),
        ("peak context", record.unmanaged_peak, record.peak),
        ("outcome", record.fate, "stops" if record.failure else "finishes"),
    ]
    table("", ["", ">as recorded" if record.is_recorded else ">without ctxmw", ">with ctxmw"], rows)
    say(f"\nWith ctxmw it costs {change(record.saving)}, {basis(record)}. {blindness([record])}.", "bold")
    say(f"Edits: {edit_counts(record)}.")


def _show_many(records: list[Record]) -> None:
    columns = [
        "conversation",
        ">calls",
        ">bill without",
        ">with",
        ">change",
        ">blind",
        ">peak without",
        ">with",
        ">without ctxmw",
    ]
    rows = (
        (
            one_line(record.name, 40),
            len(record.points),
            record.money(record.compared.unmanaged_bill),
            record.money(record.compared.bill),
            f"{-record.saving:+z.0%}",
            record.last.blind_steps,
            record.unmanaged_peak,
            record.peak,
            record.fate,
        )
        for record in records
    )
    table("", columns, rows)
    # Bills in one model's input tokens can be added to another's only in dollars.
    priced = all(record.model.prices.usd_per_million for record in records)
    weighted = [((r.model.prices.usd_per_million or 1) if priced else 1, r.compared) for r in records]
    without = sum(weight * last.unmanaged_bill for weight, last in weighted)
    saving = 1 - sum(weight * last.bill for weight, last in weighted) / without if without else 0
    say(f"\nWith ctxmw they cost {change(saving)} in all. {blindness(records)} (blind).", "bold")
    if over := sum(record.outgrows_at is not None for record in records):
        say(f"Without it, {over} of {len(records)} outgrow the limit. Their bills are compared up to that call.")
