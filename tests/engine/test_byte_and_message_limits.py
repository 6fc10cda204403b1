"""Providers also limit a request's bytes, and its number of messages."""

import pytest
from msgspec.structs import replace

from ctxmw.engine.effects import Usage
from ctxmw.engine.message import Call, Media, Message
from ctxmw.formats.media import measure
from tests.engine.agent import Agent

_MEGABYTE = 2**20


class Gateway(Agent):
    """It takes ten megabytes."""

    def send(self, request, messages):
        if sum(item.bytes for message in messages for item in message.media) > 10 * _MEGABYTE:
            raise ValueError("Error code: 413 - Request Entity Too Large")
        return (yield from super().send(request, messages))


def test_one_step_with_many_screenshots_keeps_as_many_as_halving_allows():
    agent, shot = Gateway(), (Media("image", 100, _MEGABYTE),)
    calls = tuple(Call(f"call_{n}", "screenshot", {}, n) for n in range(60))
    agent.say("Look at every page.")
    agent.messages += [Message("assistant", calls=calls), *(Message("tool", call_id=c.id, media=shot) for c in calls)]
    agent.call_model()
    assert 5 <= sum(len(message.media) for message in agent.sent) <= 10


class Fetching(Agent):
    """It fetches files by their address, and finds each too large."""

    def send(self, request, messages):
        if any(message.media for message in messages):
            raise ValueError("Error code: 400 - The file is too large. The maximum size is 20MB.")
        return (yield from super().send(request, messages))


def test_a_file_that_is_too_large_at_its_address_costs_no_history():
    agent = Fetching()
    agent.say("Go through the logs.")
    agent.work(20, 500)
    agent.messages.append(Message("user", "What is this?", media=(measure("image", "https://example.com/a.png"),)))
    agent.call_model()
    assert not agent.summaries and [m.text for m in agent.sent[:41]] == [m.text for m in agent.messages[:41]]


class Counting(Agent):
    """It takes a hundred messages."""

    refusals = 0

    def send(self, request, messages):
        if len(messages) > 100:
            self.refusals += 1
            raise ValueError("Error code: 400 - Too many messages: the maximum is 100.")
        return (yield from super().send(request, messages))


@pytest.mark.parametrize("stored", [0, 400])
def test_a_cap_on_messages_is_learned_once_and_costs_no_recent_result(stored):
    agent = Counting(economy="off")
    agent.say("Go through the logs.")
    with agent.earlier():
        agent.work(stored, 300)
    agent.work(100, 300)
    refusals, summaries = agent.refusals, len(agent.summaries)
    agent.work(100, 300)
    assert 0 < agent.refusals == refusals <= 4
    assert len(agent.summaries) - summaries < 12
    assert "[cleared" not in agent.text


class CountingWhatIsNew(Agent):
    """Its gateway leaves out of the count what was read from the cache."""

    def send(self, request, messages):
        cached = self.size if self.requests else 0
        reply = yield from super().send(request, messages)
        return replace(reply, usage=Usage(max(1, reply.usage.input - cached), output=10))


def test_a_count_of_the_uncached_part_alone_is_not_taken_for_a_silent_cut():
    agent = CountingWhatIsNew(128_000, economy="off")
    agent.say("Look at the logs.")
    for tokens in 3_900, 3_700, 2_900, 3_800, 2_500:
        agent.work(1, tokens)
    assert not agent.events and not agent.edits
