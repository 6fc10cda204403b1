"""Finds the parts of a query that should be matched exactly: quotations, paths, ids and identifiers."""

import re

from ctxmw.runtime.search.index import MAX_QUERY_CHARS

_MAX_LITERALS = 6
"""Each costs a pass over the whole conversation."""
_SHORTEST_NAME = 4
"""Characters. A shorter one matches too much to be worth an exact search."""
_QUOTED = re.compile(r'"([^"]{3,})"|`([^`]{3,})`')
_TOKEN = re.compile(r"[\w/@~][\w./:@~\\-]*", re.ASCII)
_NAME_LIKE = re.compile(r"[_/\\@]|\w\.\w|[a-z][A-Z]|\d-?[A-Za-z]{3}|[A-Za-z]-?\d|\d{5}")


def is_name(text: str) -> bool:
    """Whether the text is one path, id or identifier."""
    return _SHORTEST_NAME <= len(text) <= MAX_QUERY_CHARS and bool(_TOKEN.fullmatch(text) and _NAME_LIKE.search(text))


def literals_in(query: str) -> list[str]:
    """The query itself, then its quotations, then its names, the longest first."""
    start = query[:MAX_QUERY_CHARS]
    quoted = [double or back for double, back in _QUOTED.findall(start)]
    tokens = (token.rstrip(".:-") for token in _TOKEN.findall(start))
    names = filter(is_name, tokens)
    return list(dict.fromkeys([start, *quoted, *sorted(names, key=len, reverse=True)]))[:_MAX_LITERALS]
