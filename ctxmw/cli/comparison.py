"""What `ctxmw replay` prints: the run with ctxmw beside the run without."""

from collections import Counter
from pathlib import Path

from ctxmw.cli.record import Record
from ctxmw.cli.terminal import counted, one_line, say, table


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
    for note in dict.fromkeys([*(record.pricing for record in records), records[0].note]):
        say(note, "dim")
    if page:
        say(f"\nWrote {page}.")


def change(saving: float) -> str:
    return "about the same" if abs(saving) < 0.005 else f"{abs(saving):.0%} {'less' if saving > 0 else 'more'}"


def edit_counts(record: Record) -> str:
    # Notes change nothing until the prune that they are for, which is counted.
    counts = Counter(edit.event.kind for edit in record.edits if edit.event.kind != "notes")
    return ", ".join(counted(count, kind) for kind, count in counts.most_common()) or "none"


def _show_one(record: Record) -> None:
    say(record.name, "bold")
    say(f"{counted(len(record.points), 'model call')} to {record.model}")
    rows = [
        ("bill", record.money(record.last.unmanaged_bill), record.money(record.last.bill)),
        ("peak context", record.unmanaged_peak, record.peak),
        ("outcome", record.fate, "stops" if record.failure else "finishes"),
    ]
    table("", ["", ">without ctxmw", ">with ctxmw"], rows)
    say(f"\nWith ctxmw it costs {change(record.saving)}. Edits: {edit_counts(record)}.", "bold")
    if (death := record.dies_at) and death > 1:
        saving = record.points[death - 2].saving
        say(f"Over the {counted(death - 1, 'call')} that both runs survive, it costs {change(saving)}.")


def _show_many(records: list[Record]) -> None:
    columns = [
        "conversation",
        ">calls",
        ">bill without",
        ">with",
        ">change",
        ">peak without",
        ">with",
        ">without ctxmw",
    ]
    rows = (
        (
            one_line(record.name, 40),
            len(record.points),
            record.money(record.last.unmanaged_bill),
            record.money(record.last.bill),
            f"{-record.saving:+z.0%}",
            record.unmanaged_peak,
            record.peak,
            record.fate,
        )
        for record in records
    )
    table("", columns, rows)
    # Bills in one model's input tokens can be added to another's only in dollars.
    priced = all(record.model.prices.usd_per_million for record in records)
    weighted = [((r.model.prices.usd_per_million or 1) if priced else 1, r.last) for r in records]
    without = sum(weight * last.unmanaged_bill for weight, last in weighted)
    saving = 1 - sum(weight * last.bill for weight, last in weighted) / without if without else 0
    deaths = sum(record.dies_at is not None for record in records)
    say(f"\nWith ctxmw they cost {change(saving)} in all. Without it, {deaths} of {len(records)} die.", "bold")
