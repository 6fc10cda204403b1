"""Reads LoCoMo, which is used for measuring only and is not part of this project.

LoCoMo was built and labelled by Maharana, Lee, Tulyakov, Bansal, Barbieri and Fang (2024), "Evaluating Very Long-Term
Conversational Memory of LLM Agents". It is `data/locomo10.json` in snap-research/locomo, under CC BY-NC 4.0.
"""

import gzip
import json
from pathlib import Path
from typing import NamedTuple

UNANSWERABLE = 5


class Talk(NamedTuple):
    turns: dict[str, dict]
    """By id, in order, each with the `date` of its session."""
    questions: list[tuple[str, set[str]]]
    """Each with the ids of the turns that answer it."""
    observations: list[tuple[str, str]]
    """Each with the ids of the turns that it was drawn from, as one string."""


def read(path: Path) -> list[Talk]:
    raw = path.read_bytes()
    return [_talk(sample) for sample in json.loads(gzip.decompress(raw) if path.suffix == ".gz" else raw)]


def _talk(sample: dict) -> Talk:
    sessions, turns = sample["conversation"], {}
    for number in range(len(sessions)):
        for turn in sessions.get(f"session_{number}", []):
            turns[turn["dia_id"]] = {**turn, "date": sessions[f"session_{number}_date_time"]}
    answerable = (question for question in sample["qa"] if question["category"] != UNANSWERABLE)
    questions = [(q["question"], ids) for q in answerable if (ids := turns.keys() & set(q["evidence"]))]
    observed = (entry for session in sample["observation"].values() for own in session.values() for entry in own)
    return Talk(turns, questions, [(text, str(ids)) for text, ids in observed])
