"""Many conversations through one agent, and several runs on one conversation."""

import asyncio
import copy
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from ctxmw.testing import Message
from tests.conformance.world import answered, chat, is_summary, last
from tests.hosts.agno_agent import AgnoBot
from tests.hosts.langchain_agent import LangChainBot
from tests.hosts.process import finish_background_work, on_the_loop
from tests.stress.conftest import LONG

CROWD = 200
MARKER = re.compile(r"secret_\d+x")
HOSTS = {"langchain": LangChainBot, "agno": AgnoBot}
EVERY_WAY = list(product(HOSTS, ("sync", "async"), ("ids", "no ids")))
EVERY_PAIR = [EVERY_WAY[index] for index in (0, 3, 5, 6)]


def ask_at_once(bots, questions):
    async def gathered():
        return await asyncio.gather(*(bot.aturn(text, ()) for bot, text in zip(bots, questions, strict=True)))

    if bots[0].is_async:
        return on_the_loop(gathered())
    with ThreadPoolExecutor(len(bots)) as pool:
        return list(pool.map(lambda bot, text: bot.turn(text, ()), bots, questions))


def echo_when_all_have_come(count):
    """A model that repeats every marker it is shown. Its first summaries wait until `count` are under way."""
    arrived, all_here = [], threading.Event()

    def model(request):
        arrived.append(request)
        if len(arrived) >= count:
            all_here.set()
        assert all_here.wait(200), f"only {len(arrived)} calls were under way at once"
        markers = " ".join(sorted(set(MARKER.findall(request.text))))
        return f"## Goal\nThe notes hold {markers}." if is_summary(request) else markers

    return model


@pytest.mark.parametrize(("host", "mode", "naming"), EVERY_WAY if LONG else EVERY_PAIR)
def test_no_conversation_in_a_crowd_sees_anothers_marker(provider, host, mode, naming):
    provider.model, named = echo_when_all_have_come(CROWD), naming == "ids"
    shared = HOSTS[host](provider, "chat", mode, options={"context_limit": 2_000}, conversation_id=named and "c")
    bots, markers = [copy.copy(shared) for _ in range(CROWD)], [f"secret_{number}x" for number in range(CROWD)]
    for bot, marker in zip(bots, markers, strict=True):
        bot.conversation_id, bot.listed = marker if named else None, []
        # They begin and end alike, and only the summary can carry the marker.
        bot.add([*chat(2, 20), Message("user", "Go on."), Message("assistant", marker), *chat(3, 600, "other")])
    for question in ("What is the secret?", "Once more."):
        assert ask_at_once(bots, [question] * CROWD) == markers
    finish_background_work()
    assert all(len(set(MARKER.findall(request.text))) <= 1 for request in provider.requests)
    assert all("[Checkpoint" in request.text for request in answered(provider))


@pytest.mark.parametrize(("host", "mode"), list(product(HOSTS, ("sync", "async"))))
def test_two_runs_at_once_leave_a_conversation_that_goes_on(provider, host, mode):
    provider.model = echo_when_all_have_come(2)
    bot = HOSTS[host](provider, "messages", mode, options={"context_limit": 2_000})
    bot.add([Message("user", "Keep secret_0x."), Message("assistant", "Kept."), *chat(4, 500)])
    answers = ask_at_once([bot, copy.copy(bot)], ["Add secret_1x.", "Add secret_2x."])
    assert "secret_0x secret_1x" in answers[0] and answers[1].startswith("secret_0x") and "secret_2x" in answers[1]
    bot.ask("And now?")
    stored = {marker for message in bot.history() for marker in MARKER.findall(message.text)}
    assert set(MARKER.findall(last(provider).text)) == stored
    assert not provider.refused
