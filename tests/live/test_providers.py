import re

import pytest

from ctxmw.testing import Message
from tests.conformance.world import chat, kinds, prose, work
from tests.live.rows import ROWS

TRAIL = ["amber", "birch", "cedar", "delta", "ember", "flint", "grove", "heron"]
EDITS = {"prune", "checkpoint"}


def read(name: str) -> str:
    """Read a page."""
    if name not in TRAIL:
        return "There is no such page."
    following = TRAIL[TRAIL.index(name) + 1 :]
    ending = f"Read the page {following[0]} next." if following else "The code word is marmalade."
    return f"{prose(name, 1_800)}\n{ending}"


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.overflows])
def test_a_real_overflow_is_recovered_from(make_bot, events):
    # A refused request is free, and what is sent next is mostly stubs.
    bot = make_bot(tools=[read], context_limit=5_000_000, economy="off")
    bot.add(work(100, tokens=4_500, request="The code word is marmalade. Go through the archive."))

    answer = bot.ask("What is the code word? Use no tool.")

    assert "recovery" in kinds(events), "the history fitted: choose a model with a window under 400,000 tokens"
    assert "marmalade" in answer.lower()
    assert 10_000 < bot.conversation().status().limit < 450_000


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.caches])
def test_the_prompt_cache_hits_after_a_compaction(make_bot, events):
    bot = make_bot(context_limit=16_000)
    # The system prompt alone is longer than the shortest prefix that a provider caches.
    bot.system += f"\nBackground, which needs no comment:\n{prose('background', 6_000)}"
    bot.add([*chat(14, tokens=900), Message("user", "Thanks."), Message("assistant", "You're welcome.")])

    for _ in range(8):
        bot.ask("Say OK.")

    status = bot.conversation().status()
    assert status.compactions == 1 and not {"recovery", "compaction_failed", "fallback"} & set(kinds(events))
    assert status.cache_hit_rate > 0.4


@pytest.mark.parametrize("name", ROWS)
def test_a_turn_and_its_thinking_stay_valid_when_it_is_edited(make_bot, events, name):
    thinks = ROWS[name].thinking is not None
    bot = make_bot(tools=[read], thinks=thinks, context_limit=12_000)

    answer = bot.ask(f"Read the page {TRAIL[0]}, then each page that it leads to. Tell me the code word at the end.")

    received = [block for _, items in bot.stored for item in items for block in _blocks(item)]
    assert not thinks or any(re.search("thinking|reasoning|thought_signature", repr(block)) for block in received)
    assert EDITS & set(kinds(events)) and "recovery" not in kinds(events)
    assert "marmalade" in answer.lower()


def _blocks(item):
    content = item.get("content") if isinstance(item, dict) else None
    return content if isinstance(content, list) else [item]
