"""A request's tools as a catalog that `find_tools` searches, by name and with the index that recall uses."""

import functools
import math
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any, cast

from ctxmw.engine.deferral import answers
from ctxmw.engine.deferral.catalog import ToolCatalog, server_of
from ctxmw.engine.deferral.toolset import ToolChoices, Toolset
from ctxmw.engine.detect.declarations import ToolKind
from ctxmw.engine.message import strings_in
from ctxmw.runtime.host import Tool
from ctxmw.runtime.own_tools import FIND_TOOLS
from ctxmw.runtime.reporting import say_once
from ctxmw.runtime.search.embedding import Embedder
from ctxmw.runtime.search.index import MAX_QUERY_CHARS, Index
from ctxmw.runtime.search.terms import keywords

OTHER_SEARCH = ToolKind.DEFERRED | ToolKind.SEARCHES_TOOLS

_ALWAYS_SENT = ToolKind.INSTRUCTIONS | ToolKind.TODO_LIST | ToolKind.TODO_ITEM | ToolKind.QUESTION
"""The system prompt tells the model when to use these."""
_BATCH = 5
"""Tools that a need in words loads. The best match is often not the one wanted, and each further load costs a step."""
_ALSO_NAMED, _MOST_BY_NAME, _MOST_LISTED = 10, 20, 100
"""In one answer: further matches that are only named, tools loaded by name, and names listed for a pattern."""
_CLEAR_MATCH = 0.8
"""The share of the best match's score that a tool must have to be loaded unasked."""
_SERVER_WEIGHT = 0.6
"""A task's tools tend to share a server, so this share of the score of a server's best match is added to each."""
_CANDIDATES = 30
_CATALOGS_KEPT = 128
_TOKEN = re.compile(r"[\w*-]+(?:[./:][\w*-]+)*", re.ASCII)


class SearchableCatalog(ToolCatalog):
    """Safe to share among threads. Its indexes are built at the first search."""

    def __init__(self, tools: Sequence[Tool], always_sent: frozenset[str], embedder_name: str = "") -> None:
        """It keeps the named embedder's vectors, but not the embedder, whose credentials may be one tenant's."""
        super().__init__()
        self.tools, self._always_sent, self._embedder_name = tools, always_sent, embedder_name
        self.find_position: int | None = None
        """Where `find_tools` is, if the application has bound it."""
        self.positions: dict[str, int] = {}
        """Of the definitions that may be deferred. Of two with one name the later counts, as in a dict of functions."""
        kept, self._duplicate = [], ""
        for position, tool in enumerate(tools):
            if is_find_tools(tool):
                self.find_position = position
            elif tool.text is None or tool.name in always_sent or tool.kind & _ALWAYS_SENT:
                kept.append(position)
            else:
                self._duplicate = tool.name if tool.name in self.positions else self._duplicate
                self.positions[tool.name] = position
        self.kept, self.kept_tokens = kept, sum(tools[position].tokens for position in kept)
        self.sizes = {name: tools[position].tokens for name, position in self.positions.items()}
        self.deferrable_tokens = sum(tool.tokens for tool in tools) - self.kept_tokens
        self.has_other_search = any(tool.kind & OTHER_SEARCH for tool in tools)
        self._names = list(self.positions)
        self._lock, self._embedding, self._dimensions = threading.Lock(), threading.Lock(), 0

    def among(self, names: Mapping[str, object]) -> "SearchableCatalog":
        """The catalog of a request from which the other tools have been filtered out."""
        tools = tuple(tool for tool in self.tools if tool.name in names)
        return self if len(tools) == len(self.tools) else catalog_of(tools, self._always_sent, self._embedder_name)

    def answer(self, arguments: Mapping[str, Any], embedder: Embedder | None = None) -> str:
        """The result of `find_tools`, whatever the model put in `arguments`."""
        if not (query := " ".join(strings_in(dict(arguments))).strip()[:MAX_QUERY_CHARS]):
            return answers.USAGE
        tokens = _TOKEN.findall(query)
        named = [query] if query in self.sizes else self._named(tokens)
        prefixes = tuple(token[:-1] for token in tokens if token.endswith("*"))
        group = [name for name in self._names if name.startswith(prefixes) and name not in named]
        words = _TOKEN.sub(lambda token: "" if token[0] in named else token[0], query)
        if len(group) > _BATCH:
            found, others = [], group[:_MOST_LISTED]
        elif group or named == [query] or (named and not keywords(words)):
            found, others = group, []
        else:
            ranked = [name for name in self._ranked(words, embedder) if name not in named]
            found, others = ranked[:_BATCH], ranked[_BATCH:]
        return answers.answer(named[:_MOST_BY_NAME] + found, named[_MOST_BY_NAME:] + others)

    def clearly_needed(self, request: str) -> list[str]:
        """By words alone: an embedder may be slow or down, and a restart must give the same tools."""
        named = self._named(_TOKEN.findall(request[:MAX_QUERY_CHARS]))
        with self._lock:
            terms = self._index.terms(request)
            hits = self._index.search(terms, limit=_BATCH)
        # A match must weigh at least as much as a word that no other tool has.
        least = math.log(len(self._names) + 1)
        clear = [h.key for h in hits if h.score >= _CLEAR_MATCH and sum(t.get(h.key, 0) for t in terms) >= least]
        return list(dict.fromkeys([*named[:_MOST_BY_NAME], *map(self._names.__getitem__, clear)]))

    def _named(self, tokens: Sequence[str]) -> list[str]:
        """A name that is a plain word, such as "search", counts only in a text that is mostly names."""
        named = list(dict.fromkeys(filter(self.sizes.get, tokens)))
        return named if 2 * len(named) > len(tokens) else [name for name in named if not name.isalpha()]

    def _ranked(self, query: str, embedder: Embedder | None) -> list[str]:
        vector = embedder.query(query) if embedder and self._names else None
        if embedder and vector is not None and len(vector) != self._embed_once(embedder):
            vector = None
        with self._lock:
            hits = self._index.search(self._index.terms(query), vector, limit=_CANDIDATES)
        scores = {self._names[hit.key]: hit.score for hit in hits}
        best = {server_of(name): score for name, score in reversed(scores.items())}
        ranked = sorted(scores, key=lambda name: -scores[name] - _SERVER_WEIGHT * best[server_of(name)])
        return ranked[: _BATCH + _ALSO_NAMED]

    def _embed_once(self, embedder: Embedder) -> int:
        """The dimensions of the tools' vectors, or 0. It is slow, so searches by words go on meanwhile."""
        with self._embedding:
            if not self._dimensions and (vectors := embedder.documents(self._texts())) is not None:
                with self._lock:
                    self._index.add_vectors(range(len(vectors)), vectors)
                self._dimensions = vectors.shape[1]
        return self._dimensions

    @functools.cached_property
    def _index(self) -> Index:
        if self._duplicate:
            say_once(f"Two tools are named {self._duplicate!r}, so the model gets only the later. Rename one.")
        index = Index()
        index.add(enumerate(self._texts()))
        return index

    def _texts(self) -> list[str]:
        return [f"{name.replace('_', ' ')}: {self.tools[at].text}" for name, at in self.positions.items()]


catalog_of = functools.lru_cache(maxsize=_CATALOGS_KEPT)(SearchableCatalog)
"""Cached for the whole process, since many applications build their bot anew for each request."""


def is_find_tools(tool: Tool) -> bool:
    """By its description too, since the application may have a tool of the same name."""
    return tool.name in FIND_TOOLS.names and FIND_TOOLS.description in (tool.text or "")


def catalog_in(holder: Toolset | ToolChoices) -> SearchableCatalog:
    """The engine knows a catalog only by its base class, but hands back the one that it was given."""
    return cast(SearchableCatalog, holder.catalog)
