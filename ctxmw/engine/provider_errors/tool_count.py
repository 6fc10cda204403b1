"""A refusal of a request for its number of tools."""

import re

from ctxmw.engine.provider_errors.failure import complaints
from ctxmw.engine.provider_errors.spelling import plain

_TOOLS = re.compile(r"\b(?:tools|functions|function declarations)\b(?![.\[]\w)")
"""A path such as tools[13].function.description points at one tool."""
_TOO_MANY = re.compile(r"too (?:many|long)|maximum|\bmax\b|at most|more than|exceed|allowed|limit")
_NUMBER = re.compile(r"(?<![\w.\[-])\d+\b(?![.\]-]\w| tokens)")
_FEWEST = 10
"""A smaller number is more likely a version or an index."""
_USUAL_CAP = 128


def stated_cap(error: BaseException, count: int) -> int:
    """The most tools that the provider takes, if it says that `count` are too many. Otherwise 0."""
    for complaint in complaints(error):
        text = plain(complaint.text)
        if complaint.status != 429 and _TOOLS.search(text) and _TOO_MANY.search(text) and "token" not in text:
            if numbers := [n for n in map(int, _NUMBER.findall(text)) if n >= _FEWEST and n != complaint.status]:
                return min(numbers) if min(numbers) < count else 0
            return _USUAL_CAP if count > _USUAL_CAP else 0
    return 0
