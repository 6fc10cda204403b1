"""Finds the notes that are worth a second look: likely duplicates, and those that may be out of date."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from ctxmw.engine.detect.rules.score import stems
from ctxmw.memory.note import FLOOR, Note
from ctxmw.runtime.search.terms import words as all_words

if TYPE_CHECKING:
    from ctxmw.memory.embedding_model import Model

STALE_SECONDS = 180 * 24 * 3600
"""Half a year, in which a prediction's confidence halves too."""
NEAR_IN_MEANING = 0.7
"""Well above the closeness that earns a hint: the same statement, and not just the same subject."""

_SHARED_STEMS = 0.5
"""Of the content words in two notes. It finds a rewording: "allergic to peanuts" and "has a peanut allergy"."""
_SHARED_WORDS = 0.6
"""Of all their words. It finds a changed value: "I live in Lisbon" and "I live in Porto" just reach it."""
_MOST_PER_WORD = 50
"""Notes that are compared for one word, or a thousand notes from one template would be compared in all pairs."""
_MOST_PER_NOTE = 3
"""Pairs that are reported for one note, so that the report grows no faster than the notes."""
_ROWS = 512
"""Vectors that are compared with all the others at once."""

Pairs = Iterator[tuple[float, int, int]]
"""How alike two notes are, and their positions."""


class Review(NamedTuple):
    duplicates: list[tuple[Note, Note]]
    """Pairs that may say the same or contradict each other: the most alike first, and in each the newer note first."""
    stale: list[Note]
    """Faded predictions, and notes that were neither said again nor checked for 180 days. The oldest come first."""


def is_stale(note: Note, now: float) -> bool:
    has_faded = bool(note.situation) and note.strength(now) < FLOOR
    return now - note.checked > STALE_SECONDS and (has_faded or now - note.updated > STALE_SECONDS)


def likely_duplicates(
    newest_first: Sequence[Note], model: "Model | None", vectors: Mapping[str, bytes]
) -> list[tuple[str, str]]:
    """Pairs of ids, the most alike first."""
    found = chain(
        _overlapping([stems(note.wording) for note in newest_first], _SHARED_STEMS),
        _overlapping([frozenset(all_words(note.wording)) for note in newest_first], _SHARED_WORDS),
        _by_meaning(newest_first, model, vectors) if model and vectors else (),
    )
    ranked = sorted(found, key=lambda pair: -pair[0])
    return list(dict.fromkeys((newest_first[min(both)].id, newest_first[max(both)].id) for _, *both in ranked))


def _overlapping(sets: Sequence[frozenset[str]], threshold: float) -> Pairs:
    """Jaccard similarity with prefix filtering: two sets that are alike enough share one of their rarer words."""
    counts = Counter(chain.from_iterable(sets))
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for position, words in enumerate(sets):
        rarest = sorted(words, key=lambda word: (counts[word], word))[: int(len(words) * (1 - threshold)) + 1]
        alike = []
        for other in {other for word in rarest for other in holders[word][-_MOST_PER_WORD:]}:
            shared = len(words & sets[other])
            if (share := shared / (len(words) + len(sets[other]) - shared)) >= threshold:
                alike.append((share, other, position))
        yield from sorted(alike)[-_MOST_PER_NOTE:]
        for word in rarest:
            holders[word].append(position)


def _by_meaning(notes: Sequence[Note], model: "Model", vectors: Mapping[str, bytes]) -> Pairs:
    """Each note and its nearest newer one. A prediction is left out, since its vector is only of its situation."""
    import numpy as np

    positions = [position for position, note in enumerate(notes) if note.id in vectors and not note.situation]
    if not positions:
        return
    matrix = model.unpack([vectors[notes[position].id] for position in positions])
    for start in range(0, len(matrix), _ROWS):
        cosines = np.tril(matrix[start : start + _ROWS] @ matrix[: start + _ROWS].T, start - 1)
        for row, nearest in enumerate(cosines.argmax(axis=1)):
            if (closeness := model.closeness(float(cosines[row, nearest]))) >= NEAR_IN_MEANING:
                yield closeness, positions[nearest], positions[start + row]
