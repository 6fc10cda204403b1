"""A cut falls between rows or records, keeps the header, and says how many are missing."""

import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxmw.engine import records
from ctxmw.engine.truncation import shorten

MARK = re.compile(r"\n\[… (?:([a-z ]*)([\d,]+) (rows?|lines?), )?([\d,]+) characters cut; recall ref=7 offset=(\d+)]\n")
NOTES = ["plain", 'a "quote", then }, {"id": 1', "smile :) and ] too", "it's two\nlines", "C:\\dir\\", "привет"]
PARTS = [{"id": 1, "size": [2, 3]}, {"id": 2, "size": []}]


def rows(count=600, notes=NOTES):
    """Each has a cell that opens it and one that closes it, so that a split row shows."""
    return [{"id": f"open{n}x", "note": notes[n % len(notes)], "parts": PARTS, "z": f"shut{n}x"} for n in range(count)]


def table(notes, **dialect):
    writer = csv.DictWriter(file := io.StringIO(), ["id", "note", "z"], extrasaction="ignore", **dialect)
    writer.writeheader()
    writer.writerows(rows(notes=notes))
    return file.getvalue()


def envelope(text):
    return json.dumps({"content": [{"type": "text", "text": text}], "isError": False})


FORMATS = {
    "csv": table(["plain"], lineterminator="\n"),
    "csv with CRLF and cells of several lines": table(NOTES),
    "tsv": table(NOTES, delimiter="\t"),
    "csv with long rows": table(["word " * 120]),
    "markdown": "Found (all):\n\n| id | z |\n|--|--|\n" + "\n".join(f"| {r['id']} | {r['z']} |" for r in rows()),
    "json lines": "\n".join(map(json.dumps, rows())),
    "a stream of indented objects": "\n".join(json.dumps(row, indent=2) for row in rows()),
    "one line": json.dumps(rows()),
    "compact": json.dumps(rows(), separators=(",", ":")),
    "indented": json.dumps(rows(), indent=2),
    "indented with CRLF": json.dumps(rows(), indent=2).replace("\n", "\r\n"),
    "wrapped": json.dumps({"columns": [{"name": "id"}, {"name": "z"}], "data": {"rows": rows()}, "next": None}),
    "after a label": f"Query ran (it's cached).\nResult: {json.dumps(rows())}",
    "by id": json.dumps({str(n): row for n, row in enumerate(rows())}),
    "strings": json.dumps([f"{row['id']}, {row['note']}, {row['z']}" for row in rows()]),
    "lists": json.dumps([list(row.values()) for row in rows()]),
    "json in an envelope": envelope(json.dumps(rows())),
    "indented json in an envelope": envelope(json.dumps({"rows": rows()}, indent=2)),
    "csv in an envelope": envelope(table(["plain"])),
    "repr of dicts": repr(rows()),
    "repr of tuples": repr([tuple(row.values()) for row in rows()]),
    "repr of objects": "[" + ", ".join(f"Row(id={r['id']!r}, note={r['note']!r}, z={r['z']!r})" for r in rows()) + "]",
}


def whole_rows(piece):
    opened, shut = (re.findall(rf"{word}(\d+)x", piece) for word in ("open", "shut"))
    assert opened == shut
    return len(opened)


@pytest.mark.parametrize("name", FORMATS)
def test_no_row_is_split_and_the_missing_ones_are_counted(name):
    text = FORMATS[name]
    for size in range(3_000, 13_000, 371):
        head, qualifier, missing, noun, characters, offset, tail = MARK.split(shorten(text, size, 7, "recall"))
        assert text.startswith(head) and text.endswith(tail) and size // 2 < len(head + tail) <= size
        assert (int(offset), int(characters.replace(",", ""))) == (len(head), len(text) - len(head + tail))
        assert (qualifier, int(missing), noun) == ("", 600 - whole_rows(head) - whole_rows(tail), "rows")


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"by id", "strings"}))
def test_pages_end_between_rows(name):
    text, start = FORMATS[name], 0
    while start < len(text):
        end = records.page_end(text, start, start + 5_000)
        assert whole_rows(text[start:end]) or end == len(text)
        start = end


@pytest.mark.parametrize("name", ["one line", "indented", "json in an envelope", "repr of tuples"])
def test_rows_too_many_to_count_are_estimated(name, monkeypatch):
    monkeypatch.setattr(records, "_COUNTED_CHARS", 20_000)
    head, qualifier, missing, *_, tail = MARK.split(shorten(FORMATS[name], 6_000, 7, "recall"))
    assert qualifier == "about " and whole_rows(tail)
    assert int(missing) == pytest.approx(600 - whole_rows(head) - whole_rows(tail), rel=0.05)


def test_of_two_lists_the_one_at_the_cut_is_counted():
    text = json.dumps({"few": rows(20), "many": rows(300), "more": rows(300)})
    head, qualifier, missing, *_, tail = MARK.split(shorten(text, 6_000, 7, "recall"))
    assert (qualifier, int(missing)) == ("at least ", 320 - whole_rows(head)) and whole_rows(tail)


def test_code_is_cut_between_lines_and_not_between_arguments():
    text = "".join(f'def f{n}():\n    """Say\n    it."""\n    return g(one, [2, 3], "four", five)\n' for n in range(99))
    for size in range(1_000, 1_200):
        head, _, missing, noun, *_, tail = MARK.split(shorten(text, size, 7, "recall"))
        assert text.startswith(f"{head}\n") and text.endswith(f"\n{tail}")
        assert (int(missing), noun) == (len(text.splitlines()) - len(f"{head}\n{tail}".splitlines()), "lines")


def test_an_escape_is_never_split():
    text = json.dumps("漢😀" * 2_000)
    for size in range(600, 660):
        head, *_, tail = MARK.split(shorten(text, size, 7, "recall"))
        assert set(json.loads(head + tail)) == {"漢", "😀"}


@settings(deadline=None)
@given(st.text("[]{}(),:\"'\\n\n a1", min_size=1, max_size=30), st.integers(0, 400))
def test_any_text_keeps_its_own_head_and_tail_within_the_size(piece, size):
    text = piece * (500 // len(piece) + 1)
    head, *_, offset, tail = MARK.split(shorten(text, size, 7, "recall"))
    assert text.startswith(head) and text.endswith(tail) and len(head + tail) <= size and int(offset) == len(head)
    assert 5 < records.page_end(text, 5, 6 + size) <= 6 + size
