"""The command's measure of blind steps, for the benchmarks' transcripts."""

import re
from functools import lru_cache

from benchmarks.harness.transcripts import Transcript
from ctxmw.cli import blindness
from ctxmw.formats.openai_chat import CHAT

_INDEX = re.compile(r"(?:Names seen|Names in the cleared steps): .*(?:\n.+)*")
"""ctxmw's index of hidden names, in a checkpoint and in a stub. It runs to the end of its paragraph."""


@lru_cache(maxsize=4)
def borrowed(transcript: Transcript) -> dict[int, frozenset[str]]:
    return blindness.borrowed(map(CHAT.read, transcript.messages))


def without_index(text: str) -> str:
    return _INDEX.sub("", text)


def clues_of(message: dict) -> frozenset[str]:
    return blindness.clues_of(CHAT.read(message))
