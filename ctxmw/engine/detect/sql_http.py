"""Tells SQL statements and HTTP requests that write from those that read."""

import re

_COMMENTS = r"(?:\s|--[^\n]*+|/\*.{0,500}?\*/)*+"
_NAME = r"""(?:"[^"\n]{1,200}"|[\w.`\[\]])++"""
# Each form goes on past the table's name, since "Create table of contents" and "Delete from the list" are English.
_SQL_WRITE = re.compile(
    rf"""(?:\A|[;)]){_COMMENTS}(?:
        (?:insert(?:\s+(?:or\s+)?(?:ignore|replace))?|replace|merge)\s+into\s+{_NAME}\s*(?:\(|(?:values|select|using|as|set|with)\b)
        |update\s+{_NAME}(?:\s+(?:as\s+)?\w+)?\s+set\s+{_NAME}\s*=
        |delete\s+from\s+{_NAME}(?:\s+(?:as\s+)?\w+)??\s*(?:;|\Z|(?:where|using)\b)
        |(?:drop\s+(?:table|index|view|schema|database)(?:\s+if\s+exists)?|truncate(?:\s+table)?)
            \s+{_NAME}\s*(?:[;,]|\Z|cascade\b)
        |create\s+(?:or\s+replace\s+|unique\s+)?(?:table|index|view|schema|database)(?:\s+if\s+not\s+exists)?
            \s+{_NAME}\s*(?:[(;]|\Z|(?:as|on)\b)
        |alter\s+table\s+{_NAME}\s+(?:add|drop|alter|rename|modify)\b)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_SQL_READ = re.compile(rf"{_COMMENTS}\(?(?:select|with|show|explain|describe|pragma)\b", re.IGNORECASE | re.DOTALL)
_MUTATION = re.compile(r"mutation\b")
_LITERAL = re.compile(r"'[^']*+'")
_SCANNED = 4_000
"""Characters of a statement that are read. One that writes says so near its start."""

HTTP_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"})


def is_sql_write(text: str) -> bool:
    return _SQL_WRITE.search(_LITERAL.sub("_", text[:_SCANNED])) is not None


def is_sql(text: str) -> bool:
    return _SQL_READ.match(text, 0, _SCANNED) is not None or is_sql_write(text)


def is_http_write(method: str, request: str) -> bool:
    """`request` is the URL and the body. Many APIs take reads by POST, so a POST counts only as a GraphQL mutation."""
    if method == "POST":
        return _MUTATION.search(request) is not None
    return method in ("PUT", "PATCH", "DELETE")
