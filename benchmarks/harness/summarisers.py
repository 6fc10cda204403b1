"""Two stand-ins for the model that writes summaries and notes. A real one lies somewhere between them."""

from collections.abc import Callable, Iterator

from benchmarks.harness.blindness import borrowed, clues_of
from benchmarks.harness.tokens import o200k
from benchmarks.harness.transcripts import Transcript
from ctxmw.cli.blindness import clues, unescaped

Summariser = Callable[[int, list[str], Transcript, int], str]
"""Takes the tokens to write, the texts that its request shows, the transcript, and the position of the next reply."""

_HEADING = "## Findings"
_FILLER = " The work went on as planned, and nothing stood out."
_FACTS_SHARE = 0.8
"""The rest is for the prose that any summary needs around its facts."""


def fact_free(tokens: int, *_: object) -> str:
    """The worst case: no bot is helped by its summary."""
    return f"{_HEADING}\n{_FILLER * ((tokens - o200k(_HEADING)) // o200k(_FILLER))}"


def knowing(tokens: int, shown: list[str], transcript: Transcript, position: int) -> str:
    """The best case: it has read the rest of the transcript, and keeps what will be needed soonest.

    So a step is still blind only if the text was hidden before a summariser saw it, or is more than a summary holds.
    """
    facts, spent, seen = [], 0, frozenset().union(*map(clues, shown))
    # A request may quote the conversation behind a prefix of its own, and then none of its lines is whole.
    quoted = unescaped("\n".join(shown))
    for clue in _needed_from(transcript, position):
        if clue in seen or (" " in clue and clue in quoted):
            if (cost := o200k(f"\n{clue}")) + spent > tokens * _FACTS_SHARE:
                break
            facts.append(clue)
            spent += cost
    return "\n".join([fact_free(tokens - spent), *facts])


def _needed_from(transcript: Transcript, start: int) -> Iterator[str]:
    """In the order of their use, the clues that later replies take from before `start` and from nowhere since."""
    since: set[str] = set()
    for position in range(start, len(transcript.messages)):
        yield from sorted(borrowed(transcript).get(position, frozenset()) - since)
        since |= clues_of(transcript.messages[position])
