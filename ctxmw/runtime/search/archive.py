"""One conversation's searchable text: which passages answer a query, best first."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, product
from operator import is_

from ctxmw.engine.message import Call, Message, strings_in
from ctxmw.engine.paths import is_path
from ctxmw.engine.text import cut_before
from ctxmw.runtime.search.embedding import Embedder, Vector
from ctxmw.runtime.search.escapes import Literal, depth_of, indexable, unescaped
from ctxmw.runtime.search.index import MAX_QUERY_CHARS, Index, Term, best, scaled
from ctxmw.runtime.search.passages import PASSAGE_CHARS, Span, argument_lines, body, split, widened

RANKED_CHARS = 8_000_000
"""Of a longer message only the two ends are ranked. Exact matches are found anywhere."""
EMBEDDED_PASSAGES = {"user": 32, "assistant": 8, "tool": 1}
"""Meaning matters most in dialogue, and embedding every log, listing and written file would take minutes."""
NEIGHBOURS = {-3: 0.1, -2: 0.25, -1: 0.3, 0: 1.0, 1: 0.45, 2: 0.3, 3: 0.1}
"""The share of a passage's score that those around it get: an answer seldom repeats the question's words."""
TOPIC_WEIGHT = 0.3
COVERAGE_WEIGHT = 0.75

_BLOCK = 4
_CANDIDATES = 300
_EMBEDDING_BATCH = 64
_CALL_CHARS = 120
_MAX_LITERALS = 6
_NAMING_CHARS = 300  # a longer argument is a body, which only mentions a file
_ACKNOWLEDGEMENT_CHARS = 300
_QUOTED = re.compile(r'"([^"]{3,})"|`([^`]{3,})`')
_TOKEN = re.compile(r"[\w/@~][\w./:@~\\-]*", re.ASCII)
_NAME_LIKE = re.compile(r"[_/\\@]|\w\.\w|[a-z][A-Z]|\d-?[A-Za-z]{3}|[A-Za-z]-?\d|\d{5}")


class Archive:
    def __init__(self, tool: str, embedder: Embedder | None) -> None:
        self.tool = tool
        self.messages: list[Message] = []
        self.texts: list[str] = []
        """By ref: what may be searched of each message."""
        self.origins: dict[int, str] = {}
        """By ref: the call that each result answers, in brief."""
        self._embedder = embedder
        self._depths: dict[int, int] = {}
        self._calls: dict[str, list[Call]] = {}
        self._answered: dict[int, Call] = {}
        self._index = Index()
        self._indexed = 0
        self._request = -1
        self._passages: list[Span] = []
        self._unembedded: list[int] = []

    def is_start_of(self, messages: Sequence[Message]) -> bool:
        return len(messages) >= len(self.messages) and all(map(is_, self.messages, messages))

    def extend(self, messages: Sequence[Message]) -> None:
        for message in messages[len(self.messages) :]:
            self.texts.append(self._searchable(message))
            if message.role == "user" and not message.injected:
                self._request = len(self.messages)
            self.messages.append(message)

    def readable(self, span: Span) -> str:
        """The span's text, with JSON's escapes undone."""
        return unescaped(self.texts[span.ref][span.start : span.end], self._depth(span.ref))

    def exact(self, query: str, refs: Sequence[int], margin: int) -> Iterator[Span]:
        """Places that hold the query, or its quotations and names, as written: whole words first, newest first."""
        literals = _literals(query)
        for whole in (True, False):
            found = [self._occurrences(Literal(literal, whole=whole), refs, margin) for literal in literals]
            while turn := [span for spans in found for span in islice(spans, 1)]:
                yield from turn

    def results_on(self, query: str) -> list[int]:
        """If the query is a file's name: the refs of the results that show something of that file, newest first."""
        if not is_path(query, "loose"):
            return []
        name = re.compile(rf"(?<![\w.-]){re.escape(query)}(?![\w/\\-]|\.\w)")
        return [
            ref
            for ref, call in reversed(self._answered.items())
            if len(self.texts[ref]) > _ACKNOWLEDGEMENT_CHARS
            and any(len(text) <= _NAMING_CHARS and name.search(text) for text in strings_in(call.arguments))
        ]

    def ranked(self, query: str, ref: int | None = None) -> list[Span]:
        self._index_new_messages()
        limit = _CANDIDATES if ref is None else max(len(self._passages), 1)
        terms = self._index.terms(query)
        shares: defaultdict[int, float] = defaultdict(float)
        hits = self._index.search(terms, self._vector(query), limit=limit)
        wanted = self._wanted(ref, [self._passages[hit.key].ref for hit in hits])
        for hit, step in product((hit for hit in hits if wanted(self._passages[hit.key].ref)), NEIGHBOURS):
            if 0 <= hit.key + step < len(self._passages):
                shares[hit.key + step] += NEIGHBOURS[step] * hit.score
        topics = _topic_scores(terms)
        scores = {}
        for key, share in shares.items():
            if wanted(self._passages[key].ref):
                held = sum(key in term.scores for term in terms) / (len(terms) or 1)
                score = (share + TOPIC_WEIGHT * topics.get(key // _BLOCK, 0.0)) * (1 + held * COVERAGE_WEIGHT)
                # BM25 favours the shortest texts, and "Great, thanks!" says little.
                scores[key] = score * self._passages[key].size ** 0.25
        return [self._passages[key] for key in best(scores, _CANDIDATES)]

    def _wanted(self, only: int | None, found: list[int]) -> Callable[[int], bool]:
        """Which refs to rank. The current request is always in view, and always matches the query that it prompted."""
        if only is not None:
            return lambda ref: ref == only
        is_redundant = any(ref != self._request for ref in found) and len(self.texts[self._request]) <= PASSAGE_CHARS
        return lambda ref: not (is_redundant and ref == self._request)

    def _searchable(self, message: Message) -> str:
        if message.calls:
            self._calls.update({call.id: [] for call in message.calls})
            for call in message.calls:
                self._calls[call.id].append(call)
        if message.role == "tool" and (calls := self._calls.get(message.call_id)):
            call = calls.pop(0) if len(calls) > 1 else calls[0]  # repeated ids are answered in order
            self.origins[len(self.messages)], self._answered[len(self.messages)] = _brief(call), call
            if call.name == self.tool:
                return ""
        if message.role == "system":
            return ""
        return body(message, (call for call in message.calls if call.name != self.tool))

    def _depth(self, ref: int) -> int:
        if ref not in self._depths:
            self._depths[ref] = depth_of(self.messages[ref].text)
        return self._depths[ref]

    def _occurrences(self, literal: Literal, refs: Sequence[int], margin: int) -> Iterator[Span]:
        for ref in reversed(refs):
            if pattern := literal.pattern_for(text := self.texts[ref]):
                for match in islice(pattern.finditer(text), 1 if len(refs) > 1 else None):
                    yield Span(ref, *widened(text, *match.span(), margin))

    def _index_new_messages(self) -> None:
        first = len(self._passages)
        for ref in range(self._indexed, len(self.messages)):
            start, message = len(self._passages), self.messages[ref]
            self._passages += (Span(ref, *bounds) for bounds in _ranked_parts(self.texts[ref]))
            keys = range(start, len(self._passages))[: EMBEDDED_PASSAGES.get(message.role, 0)]
            self._unembedded += (key for key in keys if self._passages[key].start < len(message.text))
        self._indexed = len(self.messages)
        self._index.add((key, self._document(key)) for key in range(first, len(self._passages)))

    def _document(self, key: int) -> str:
        ref, start, end = self._passages[key]
        # A file's text seldom holds its own name, nor a message its speaker's.
        name = self.origins.get(ref, self.messages[ref].speaker)
        return f"{name} {indexable(self.texts[ref][start:end], self._depth(ref))}"

    def _vector(self, query: str) -> "Vector | None":
        if self._embedder is None:
            return None
        while keys := self._unembedded[-_EMBEDDING_BATCH:]:
            vectors = self._embedder.documents([self._document(key) for key in keys])
            if vectors is None:
                return None
            self._index.add_vectors(keys, vectors)
            del self._unembedded[-_EMBEDDING_BATCH:]
        return self._embedder.query(query[:MAX_QUERY_CHARS])


def _topic_scores(terms: Sequence[Term]) -> dict[int, float]:
    """By block of passages: how much of the query occurs nearby, each word counted once."""
    totals: defaultdict[int, float] = defaultdict(float)
    for term in terms:
        nearby: dict[int, float] = {}
        for key in best(term.scores, _CANDIDATES):
            for step in range(-2, 3):
                block = key // _BLOCK + step
                nearby[block] = max(nearby.get(block, 0.0), term.scores[key] * (1 - abs(step) / 4))
        for block, score in nearby.items():
            totals[block] += score
    return scaled(totals)


def _ranked_parts(text: str) -> Iterator[tuple[int, int]]:
    if len(text) <= RANKED_CHARS:
        return split(text, 0, len(text))
    tail = len(text) - RANKED_CHARS // 2
    tail = cut_before(text, tail, tail + PASSAGE_CHARS)
    return chain(split(text, 0, RANKED_CHARS // 2), split(text, tail, len(text)))


def is_name(text: str) -> bool:
    """Whether the text is one path, id or identifier."""
    return 4 <= len(text) <= MAX_QUERY_CHARS and bool(_TOKEN.fullmatch(text) and _NAME_LIKE.search(text))


def _literals(query: str) -> list[str]:
    start = query[:MAX_QUERY_CHARS]
    quoted = [double or back for double, back in _QUOTED.findall(start)]
    tokens = (token.rstrip(".:-") for token in _TOKEN.findall(start))
    names = filter(is_name, tokens)
    return list(dict.fromkeys([start, *quoted, *sorted(names, key=len, reverse=True)]))[:_MAX_LITERALS]


def _brief(call: Call) -> str:
    arguments = ", ".join(line[: 2 * _CALL_CHARS] for line in islice(argument_lines(call.arguments), 8))
    return f"{call.name} {arguments[: cut_before(arguments, 0, _CALL_CHARS)]}".rstrip(", ")
