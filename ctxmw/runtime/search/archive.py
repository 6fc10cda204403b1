"""One conversation's searchable text: which passages answer a query, best first."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, product
from operator import is_

from ctxmw.engine.message import Call, Message, strings_in
from ctxmw.engine.paths import LONGEST_PATH, is_path
from ctxmw.engine.repair import Pairs
from ctxmw.engine.text import cut_before
from ctxmw.runtime.search.embedding import Embedder, Vector
from ctxmw.runtime.search.exact import Literal, depth_of, indexable, literals_in, unescaped
from ctxmw.runtime.search.index import MAX_QUERY_CHARS, Index, Term, best, scaled
from ctxmw.runtime.search.passages import PASSAGE_CHARS, Passage, argument_lines, body, split, widened

RANKED_CHARS = 8_000_000
"""Of a longer message only the two ends are ranked. Exact matches are found anywhere."""
EMBEDDED_PASSAGES = {"user": 32, "assistant": 8, "tool": 1}
"""Meaning matters most in dialogue, and embedding every log, listing and written file would take minutes."""
NEIGHBOURS = {-3: 0.1, -2: 0.25, -1: 0.3, 0: 1.0, 1: 0.45, 2: 0.3, 3: 0.1}
"""The share of a passage's score that those around it get: an answer seldom repeats the question's words."""
TOPIC_WEIGHT = 0.3
"""For the query's words in the surrounding blocks, which show that the conversation was on the subject."""
COVERAGE_WEIGHT = 0.75
"""The bonus for a passage that has all of the query's words."""

_LENGTH_EXPONENT = 0.25
"""Offsets BM25's liking for the shortest texts: "Great, thanks!" says little."""
_BLOCK = 4
"""Passages in a block, the unit in which a topic is scored."""
_NEARBY_BLOCKS = {-2: 0.5, -1: 0.75, 0: 1.0, 1: 0.75, 2: 0.5}
"""The share of a word's score that the blocks around it get."""
_CANDIDATES = 300
"""Passages that are ranked in full: many times what an answer holds."""
_EMBEDDING_BATCH = 64
"""Passages in one call of the embedder. If a call fails, the earlier batches are kept."""
_CALL_CHARS, _CALL_ARGUMENTS = 120, 8
"""How much of a call is given in the heading of its result."""
_ACKNOWLEDGEMENT_CHARS = 300
"""A result this short, such as "File saved", shows nothing of the file."""


class Archive:
    """Grows with the conversation, and indexes new messages at the next search. `tool` is recall's name."""

    def __init__(self, tool: str, embedder: Embedder | None) -> None:
        self.tool = tool
        self.messages: list[Message] = []
        self.texts: list[str] = []
        """By ref: what may be searched of each message."""
        self.origins: dict[int, str] = {}
        """By ref: the call that each result answers, in brief."""
        self._embedder = embedder
        self._depths: dict[int, int] = {}
        self._pairs = Pairs()
        self._answered: dict[int, Call] = {}
        self._index = Index()
        self._indexed = 0
        self._request = -1
        self._passages: list[Passage] = []
        self._unembedded: list[int] = []

    def is_start_of(self, messages: Sequence[Message]) -> bool:
        return len(messages) >= len(self.messages) and all(map(is_, self.messages, messages))

    def extend(self, messages: Sequence[Message]) -> None:
        start = len(self.messages)
        self.messages += messages[start:]
        self._pairs.extend(self.messages[start:], start)
        for ref, message in enumerate(self.messages[start:], start):
            if caller := self._pairs.callers.get(ref):
                call = self._answered[ref] = self.messages[caller[0]].calls[caller[1]]
                self.origins[ref] = _call_label(call)
            elif message.is_request:
                self._request = ref
            self.texts.append(self._searchable(message, self._answered.get(ref)))

    def readable(self, span: Passage) -> str:
        """The span's text, with JSON's escapes undone."""
        return unescaped(self.texts[span.ref][span.start : span.end], self._depth(span.ref))

    def exact(self, query: str, refs: Sequence[int], margin: int) -> Iterator[Passage]:
        """Places that hold the query, or its quotations and names, as written: whole words first, newest first."""
        literals = literals_in(query)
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
            and any(len(text) <= LONGEST_PATH and name.search(text) for text in strings_in(call.arguments))
        ]

    def ranked(self, query: str, ref: int | None = None) -> list[Passage]:
        """Passages by relevance, from the whole conversation or from the message at `ref`."""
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
                held = sum(key in term for term in terms) / (len(terms) or 1)
                score = (share + TOPIC_WEIGHT * topics.get(key // _BLOCK, 0.0)) * (1 + held * COVERAGE_WEIGHT)
                scores[key] = score * self._passages[key].size ** _LENGTH_EXPONENT
        return [self._passages[key] for key in best(scores, _CANDIDATES)]

    def _wanted(self, only: int | None, found: list[int]) -> Callable[[int], bool]:
        """Which refs to rank. The current request is always in view, and always matches the query that it prompted."""
        if only is not None:
            return lambda ref: ref == only
        is_redundant = any(ref != self._request for ref in found) and len(self.texts[self._request]) <= PASSAGE_CHARS
        return lambda ref: not (is_redundant and ref == self._request)

    def _searchable(self, message: Message, answered: Call | None) -> str:
        """A message's text for searches. Recall's own calls and answers are left out, since they only repeat."""
        if message.role == "system" or (answered and answered.name == self.tool):
            return ""
        return body(message, (call for call in message.calls if call.name != self.tool))

    def _depth(self, ref: int) -> int:
        if ref not in self._depths:
            self._depths[ref] = depth_of(self.messages[ref].text)
        return self._depths[ref]

    def _occurrences(self, literal: Literal, refs: Sequence[int], margin: int) -> Iterator[Passage]:
        for ref in reversed(refs):
            if pattern := literal.pattern_for(text := self.texts[ref]):
                for match in islice(pattern.finditer(text), 1 if len(refs) > 1 else None):
                    yield Passage(ref, *widened(text, *match.span(), margin))

    def _index_new_messages(self) -> None:
        first = len(self._passages)
        for ref in range(self._indexed, len(self.messages)):
            start, message = len(self._passages), self.messages[ref]
            self._passages += (Passage(ref, *bounds) for bounds in _ranked_parts(self.texts[ref]))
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
        """The query's embedding, once all new passages have theirs. None if there is no working embedder."""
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
        for key in best(term, _CANDIDATES):
            for step, share in _NEARBY_BLOCKS.items():
                block = key // _BLOCK + step
                nearby[block] = max(nearby.get(block, 0.0), term[key] * share)
        for block, score in nearby.items():
            totals[block] += score
    return scaled(totals)


def _ranked_parts(text: str) -> Iterator[tuple[int, int]]:
    """The ranges of a message's passages."""
    if len(text) <= RANKED_CHARS:
        return split(text, 0, len(text))
    tail = len(text) - RANKED_CHARS // 2
    tail = cut_before(text, tail, tail + PASSAGE_CHARS)
    return chain(split(text, 0, RANKED_CHARS // 2), split(text, tail, len(text)))


def _call_label(call: Call) -> str:
    arguments = ", ".join(line[: 2 * _CALL_CHARS] for line in islice(argument_lines(call.arguments), _CALL_ARGUMENTS))
    return f"{call.name} {arguments[: cut_before(arguments, 0, _CALL_CHARS)]}".rstrip(", ")
