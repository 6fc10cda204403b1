"""Tells file paths from other text, by their shape alone."""

import re
from typing import Literal

LONGEST_PATH = 320
"""Characters. Anything longer is a body of text or encoded data."""

_EXTENSION = r"\.[A-Za-z]\w{0,7}"
_COMMON_EXTENSIONS = (
    "py|pyi|ipynb|js|jsx|mjs|cjs|ts|tsx|vue|go|rs|java|kt|swift|rb|php|cs|cpp|cc|hpp|sh|sql|html|css|scss|md|mdx|rst|txt|"
    "json|jsonl|yaml|yml|toml|ini|cfg|conf|xml|csv|tsv|lock|log|pdf|docx|xlsx|pptx|png|jpg|jpeg|svg|zip|gz|proto|tf"
)
_ROOT = r"(?:~|\.\.?|[A-Za-z]:)[/\\][\w.]|/[\w.-]+/[\w.]|(?:src|lib|pkg|packages|cmd)/[\w.-]+/"
_PRODUCT = r"(?:[A-Z][\w.]*/)*(?:[A-Z]\w*|node|next|vue|react|express|three|d3|chart)\.js"
_SHAPES = {
    "loose": re.compile(rf"[^\s/\\]*+[/\\]\S*|[\w.-]*{_EXTENSION}"),
    "file": re.compile(rf"(?:[A-Za-z]:)?[\w./\\~@+\[\]()-]*[\w\])]{_EXTENSION}"),
    "prose": re.compile(rf"(?:{_ROOT}).*|(?!{_PRODUCT}\Z)(?:.*[/\\])?(?!\.)[\w.-]*\w\.(?:{_COMMON_EXTENSIONS})"),
}

FILE_NAME = re.compile(rf"(?<![\w.-])[\w.-]{{1,80}}{_EXTENSION}\b(?![/.(]\w)")
"""Finds a file's name, without its directory, inside a command or a sentence."""


def is_path(text: str, shape: Literal["loose", "file", "prose"] = "file") -> bool:
    """Whether the whole text is one path. `shape` says how much evidence that takes:

    - "loose": a slash or an extension, so directories and URLs count. For where a wrong yes does no harm.
    - "file": an extension.
    - "prose": a root or a well-known extension, since sentences are full of "and/or", "e.g" and "Node.js".
    """
    return len(text) < LONGEST_PATH and _SHAPES[shape].fullmatch(text) is not None
