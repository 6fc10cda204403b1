"""The answers of the `recall` tool: search one conversation, or read one of its messages back."""

import threading
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from ctxmw.engine.message import Message
from ctxmw.engine.recalled_media import whole_number
from ctxmw.engine.records import page_end
from ctxmw.engine.stages.truncate import WHOLE_UP_TO
from ctxmw.engine.tokens import estimate
from ctxmw.runtime.search.archive import Archive
from ctxmw.runtime.search.embedding import Embedder
from ctxmw.runtime.search.exact import is_name
from ctxmw.runtime.search.excerpts import MARK_CHARS, Excerpts, heading, mark_for
from ctxmw.runtime.search.passages import Passage, body, split

_SEARCH_CHARS = 8_000
"""A search is a guess, so its answer stays small however large the budget."""
_CHARS_A_TOKEN = 3
"""A page of denser text, such as figures or Chinese, is shortened so as to take no more of the window."""
_SHRINK_PERCENT = 98
"""Such a page is cut a little shorter than its average density suggests, since its start may be denser."""
_MARK_SLACK = 3
"""Characters beside a page's two marks: a space, a line break, and a letter more if the mark has to be longer."""
_EXACT_MATCHES = 40
"""More than an answer can show, so that there are others where some are repeats."""
_MARGIN_CHARS, _MARGIN_DIVISOR = 250, 16
"""The context on each side of an exact match: a few lines, but at most this fraction of the answer."""
_RESULTS_LISTED = 8
"""For a query that is a file's name: how many results that show the file are offered."""
_USER_MATCHES_DIVISOR = 4
"""The user's mentions of that file come before those results, in up to this fraction of the answer."""
_USAGE = "Pass query (words, a name or an exact line) to search, or ref and optionally offset to read one message."


class Recall:
    """One conversation's index, built at the first search and extended by later ones. Safe to share among threads."""

    def __init__(self, embedder: Embedder | None = None) -> None:
        self._embedder = embedder
        self._archive: Archive | None = None
        self._lock = threading.Lock()

    def answer(
        self,
        messages: Sequence[Message],
        arguments: Mapping[str, Any],
        *,
        budget: int = _SEARCH_CHARS,
        tool: str = "recall",
    ) -> str:
        """At most `budget` characters for the model, whatever it put in `arguments`. A ref indexes `messages`."""
        with self._lock:
            if not (self._archive and self._archive.tool == tool and self._archive.is_start_of(messages)):
                self._archive = Archive(tool, self._embedder)
            self._archive.extend(messages)
            return _answer(self._archive, arguments if isinstance(arguments, Mapping) else {}, budget)[:budget]


def _answer(archive: Archive, arguments: Mapping[str, Any], budget: int) -> str:
    query, ref = _query(arguments.get("query")), whole_number(arguments.get("ref"))
    offset = whole_number(arguments.get("offset")) or 0
    readable = ref is not None and 0 <= ref < len(archive.messages) and archive.messages[ref].role != "system"
    if ref is not None and readable and (offset or not query):
        return _read(archive, ref, offset, budget)
    if query:
        budget = min(budget, _SEARCH_CHARS)
        # Some models fill in every parameter, so a ref of 0 beside a query is taken for "none".
        within = _search(archive, query, ref, budget) if ref and readable else ""
        found = within or _search(archive, query, None, budget)
        return found or "Nothing in this conversation matches. Try other words, or a shorter part of the name."
    if ref is not None:
        return f"No message can be read at ref {ref}. Refs go up to {len(archive.messages) - 1}. {_USAGE}"
    return _USAGE


def _search(archive: Archive, query: str, ref: int | None, budget: int) -> str:
    """Exact matches and ranked passages, in the conversation or in the message at `ref`. "" if nothing matches."""
    refs = range(len(archive.messages)) if ref is None else [ref]
    exact = list(
        islice(archive.exact(query, refs, margin=min(_MARGIN_CHARS, budget // _MARGIN_DIVISOR)), _EXACT_MATCHES)
    )
    results = archive.results_on(query)[:_RESULTS_LISTED] if ref is None else []
    title = "No exact match; the nearest:" if is_name(query) and not exact else "Found."
    if results:
        title += f" To read its results whole, pass a ref (newest first): {', '.join(map(str, results))}."
    excerpts = Excerpts(archive, title)
    excerpts.fill(exact[:1], budget)
    if results:  # a file's text seldom holds its own name, while every listing and edit does
        excerpts.fill(
            (span for span in exact if archive.messages[span.ref].role == "user"), budget // _USER_MATCHES_DIVISOR
        )
        for result in results:
            text = archive.texts[result]
            excerpts.fill((Passage(result, *part) for part in split(text, 0, min(len(text), budget))), budget)
    excerpts.fill(exact[1:], budget // 2)  # a name that occurs everywhere must leave room for the best passages
    excerpts.fill(archive.ranked(query, ref), budget)
    excerpts.fill(exact, budget)
    return excerpts.render() if excerpts else ""


def _read(archive: Archive, ref: int, offset: int, budget: int) -> str:
    """One page of a message, between a heading and a line that says how to go on."""
    message = archive.messages[ref]
    # The tool's own calls go last, so that offsets agree with those of a search, which leaves them out.
    text = body(message, sorted(message.calls, key=lambda call: call.name == archive.tool))
    if offset and offset >= len(text):
        return f"The message at ref {ref} has only {len(text)} characters. Pass a smaller offset."
    start = max(len(text) + offset, 0) if offset < 0 else offset

    def frame(end: int) -> tuple[str, str]:
        more = f"continue with {archive.tool}(ref={ref}, offset={end})" if end < len(text) else "end of message"
        return heading(archive, Passage(ref, start, end), len(text), shows_media=not offset), more

    length = budget - sum(map(len, frame(max(len(text) - 1, 0)))) - 2 * (MARK_CHARS + _MARK_SLACK) - 1
    tokens = min(budget // _CHARS_A_TOKEN, WHOLE_UP_TO)
    while length > 1 and (size := estimate(page := text[start : start + length])) > tokens:
        length = len(page) * tokens // size * _SHRINK_PERCENT // 100
    end = page_end(text, start, start + max(length, 1))
    head, foot = frame(end)
    mark = mark_for([head, text[start:end]])
    return f"{mark} {head}\n{text[start:end]}\n{mark} {foot}"


def _query(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    return " ".join(str(part) for part in parts if isinstance(part, str | int | float)).strip()
