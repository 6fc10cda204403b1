"""The token counts that a refusal states, each told apart by the words around it."""

import re
from collections import defaultdict

from msgspec import Struct

_NUMBER = re.compile(r"(?<![\w.\-/#])\d{1,9}(?![\w\-/]|\.\d)")
_SMALLEST_LIMIT = 256
_CLAUSE_BREAK = re.compile(r"[,;.\n，。]\s|[\n，。]|\b(?:but|however|while|whereas|and)\b")
_OUTPUT_SETTING = r"max(?:imum)? ?(?:new |completion |output |gen )?tokens|(?:completion|output)(?: tokens| length)?"
_INPUT_NOUN = r"messages?|prompts?|inputs?|functions?|tools?|text|images?|files?"

# Sums and comparisons say by their shape which figure is which.
_FORMULAS = tuple(
    re.compile(rf"(?<!\d){formula}")
    for formula in (
        r"(?P<input>\d+) \+ (?P<output>\d+)(?: = \d+)?\)? > (?P<limit>\d+)",
        r"(?P<output>\d+) > (?P<limit>\d+) - (?P<input>\d+)",
        r"(?P<input>\d+)(?: tokens)?\)? >=? [a-z :(]{0,20}(?P<limit>\d+)",
        r"(?P<input>\d+)(?: ?/ ?| of )(?P<limit>\d+) tokens",
    )
)
# What a number is, by the first of these that matches beside it. A "part" is one addend of the input, a "total" is the
# input plus the output, and "counted" is a weaker sign of the input. An "other" is no count of tokens.
_ROLE_BY_WORDS_AFTER = {
    "other": re.compile(r" ?(?:tokens )?(?:char|byte|[kmg]i?b\b|sec|ms\b|draft|status|bad request|over\b|too many|%)"),
    "output": re.compile(
        r"(?: tokens)? (?:in|for|of) (?:the )?(?:completion|output|response|generation)"
        r"| (?:output|completion|max (?:new |output )?tokens|new tokens)"
    ),
    "part": re.compile(rf"(?: tokens)? (?:in|of|from) (?:the |your )?(?:{_INPUT_NOUN})"),
    "input": re.compile(r" (?:inputs?|prompt) tokens"),
    "limit": re.compile(r"(?: tokens?)? (?:max|limit|context)| exceeded\b(?! \w)"),
}
_ROLE_BY_WORDS_BEFORE = {
    "other": re.compile(r"\b(?:by|by at least|code|status|error|http|id|line|index|request id)[ :=(]*$"),
    "output": re.compile(
        rf"(?:^|\b(?:and|plus|with|requested|or)\b|[+(:=]) ?(?:the )?"
        rf"(?:{_OUTPUT_SETTING})(?: is too large| of)?[ :=(]*$"
    ),
    "total": re.compile(r"\b(?:total(?: of)?|requested(?: tokens)?)(?: at least| about)?[ :=(]*$"),
    "input": re.compile(r"(?:\b(?:got|given|received|actual|found|current|currently|used)|n prompt tokens)[ :=(]*$"),
    "limit": re.compile(
        r"\bmax|limit|context (?:length|window|size)|n ctx|allowed|<|\bthan\b|at most|up to|range of|supports?|exceed"
        r"|最大|上限|限制"
    ),
    "counted": re.compile(rf"\b(?:{_INPUT_NOUN}|request|tokens?|length|contains|keep|resulted)\b|输入"),
}


class Figures(Struct, frozen=True):
    """Token counts, each None if not stated."""

    limit: int | None = None
    input: int | None = None
    output: int | None = None


def read_figures(text: str) -> Figures:
    """Read the counts in `text`, which is lower case with spaces for underscores and no thousands separators."""
    for formula in _FORMULAS:
        if (match := formula.search(text)) and int(match["limit"]) >= _SMALLEST_LIMIT:
            return Figures(**{role: int(digits) for role, digits in match.groupdict().items()})
    found = _by_role(text)
    limits = [limit for limit in found["limit"] if limit >= _SMALLEST_LIMIT]
    output = next(iter(found["output"]), None)
    inputs = (
        sum(found["part"]),
        *found["input"],
        *(total - (output or 0) for total in found["total"]),
        *(count for count in found["counted"] if count >= _SMALLEST_LIMIT),
    )
    size = next((count for count in inputs if count > 0), None)
    if size is None and len(limits) == 2:
        # Both were called a limit, as in "limit exceeded: 9000, allowed 8192".
        return Figures(min(limits), max(limits), output)
    return Figures(next(iter(limits), None), size, output)


def _by_role(text: str) -> defaultdict[str, list[int]]:
    found: defaultdict[str, list[int]] = defaultdict(list)
    previous_end = 0
    for number in _NUMBER.finditer(text):
        before = _CLAUSE_BREAK.split(text[previous_end : number.start()])[-1]
        previous_end = number.end()
        roles = (
            *(role for role, words in _ROLE_BY_WORDS_AFTER.items() if words.match(text, number.end())),
            *(role for role, words in _ROLE_BY_WORDS_BEFORE.items() if words.search(before)),
        )
        # A body often repeats its message, which must not double a sum of parts.
        if roles and int(number[0]) not in found[roles[0]]:
            found[roles[0]].append(int(number[0]))
    return found
