"""What is asked of the prompt cache, and what is learned of it, against the fake provider's cache."""

import json
import uuid

import anthropic
import openai
import pytest

from ctxmw.integrations import openai as for_openai
from ctxmw.integrations.anthropic import conversation, manage
from ctxmw.testing import FakeProvider
from tests.conformance.world import is_summary, prose

TOOLS = [{"name": "find", "input_schema": {"type": "object"}}]


class Bot:
    """It builds its client anew for each call, as a web handler might."""

    def __init__(self, provider, monkeypatch):
        self.provider, self.now, self.events = provider, 1.8e9, []
        self.system, self.options = "Be brief.", {}
        self._client = anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused", max_retries=0)
        monkeypatch.setattr("time.time", lambda: self.now)

    def start(self):
        self.messages = [{"role": "user", "content": f"Question {uuid.uuid4()}: {prose(0, 1_500)}"}]
        return self.call()

    def step(self, pause=5):
        self.now += pause
        use = {"type": "tool_use", "id": f"t{len(self.messages)}", "name": "find", "input": {}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": prose(len(self.messages), 600)}
        self.messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        return self.call()

    def turn(self, pause=5):
        self.now += pause
        self.messages += [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": prose(self.now, 600)}]
        return self.call()

    def call(self):
        self.client = manage(self._client, on_event=self.events.append, background=False, **self.options)
        self.client.messages.create(**self.request())
        return self.provider.requests[-1]

    def request(self):
        return {"model": "m", "max_tokens": 300, "system": self.system, "tools": TOOLS, "messages": self.messages}


@pytest.fixture
def bot(monkeypatch):
    with FakeProvider("## Findings\nAll is well.", window=200_000, cache_lifetime=300) as provider:
        yield Bot(provider, monkeypatch)


def test_a_last_step_that_is_never_read_is_written_once_and_again_when_the_bot_goes_on_from_there(bot):
    def second_write(steps):
        bot.start()
        return next(iter([bot.step().cache_write_tokens for _ in range(steps)]))

    assert [bool(second_write(1)) for _ in range(5)] == [True, False, False, False, False]
    assert bot.provider.requests[-1].cached_tokens == bot.provider.requests[-2].tokens  # the first call's write is read
    assert [bool(second_write(2)) for _ in range(4)][-1]


def test_a_system_prompt_that_one_shot_calls_share_is_cached_alone(bot):
    bot.system = prose("system", 2_000)
    requests = [bot.start() for _ in range(4)]
    assert 1_700 < requests[-1].cached_tokens == sum(request.cache_write_tokens for request in requests) < 2_000


def test_a_system_prompt_is_not_written_for_calls_that_come_too_seldom(bot):
    bot.system = prose("system", 2_000)
    for _ in range(4):
        bot.now += 900
        assert not bot.start().cache_write_tokens


def test_a_slow_chat_writes_nothing_until_it_speeds_up(bot):
    bot.start()
    assert not any(bot.turn(900).cache_write_tokens for _ in range(4))
    assert [bot.turn() for _ in range(5)][-1].cached_tokens


def test_a_loop_with_a_clock_that_ticks_on_every_call_writes_nothing(bot):
    bot.start()
    for second in range(4):
        bot.system = f"It is 10:00:0{second}."
        assert not bot.step().cache_write_tokens


def test_writes_that_usage_shows_are_never_read_stop_and_are_tried_again(bot):
    bot.start()
    wrote = []
    for _ in range(12):
        bot.provider.expire_cache()
        wrote.append(bool(bot.step().cache_write_tokens))
    assert wrote[0] and sum(wrote) <= 3
    assert [bot.step() for _ in range(12)][-1].cached_tokens


def test_a_summary_reads_the_cache_and_writes_nothing(bot):
    bot.start()
    last = [bot.turn() for _ in range(12)][-1]
    bot.messages.append({"role": "assistant", "content": "Yes."})
    conversation(bot.client, **bot.request()).compact()
    summary = next(filter(is_summary, bot.provider.requests))
    assert (summary.cached_tokens, summary.cache_write_tokens) == (last.tokens, 0)


@pytest.mark.parametrize(("real", "pause"), [(3_600, 900), (100, 200)])
def test_the_lifetime_is_the_one_that_usage_shows(bot, real, pause):
    """Writes go on after pauses that the cache outlasts, and stop after those that it doesn't."""
    bot.provider.cache_lifetime = real
    bot.start()
    for _ in range(3):
        bot.turn()
    last = [bot.turn(pause) for _ in range(6)][-1]
    assert bool(last.cached_tokens) == bool(last.cache_write_tokens) == (real > pause)


def test_ours_never_precede_the_applications_long_lived_breakpoint_deep_in_the_history(bot):
    bot.provider.check_breakpoint_order = True
    bot.start()
    for _ in range(5):
        bot.step()
    result = bot.messages[4]["content"][0]
    result["content"] = [
        {"type": "text", "text": result["content"], "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    ]
    assert json.dumps(bot.step().body).count("cache_control") == 1 and not bot.provider.refused


def first_edit(monkeypatch, pause=5, settings=None, **rules):
    """The step of a long loop at which something is first hidden, and why."""
    now, events = [1.8e9], []
    monkeypatch.setattr("time.time", lambda: now[0])
    with FakeProvider("## Notes\nAll is well.", window=200_000, **rules) as provider:
        client = openai.OpenAI(base_url=provider.openai_url, api_key=uuid.uuid4().hex, max_retries=0)
        client = for_openai.manage(client, background=False, context_limit=200_000, on_event=events.append)
        tools = [{"type": "function", "function": {"name": "shell"}}, for_openai.recall_tool()]
        messages = [{"role": "user", "content": "Fix it."}]
        for step in range(30):
            client.chat.completions.create(model="m", messages=messages, tools=tools, extra_body=settings)
            if edits := [event.reason for event in events if event.kind in ("prune", "checkpoint")]:
                return step, edits[0]
            function = {"name": "shell", "arguments": json.dumps({"command": f"echo {step} > log && make"})}
            messages.append(
                {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]}
            )
            messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": prose(step, 9_000)})
            now[0] += pause
    raise AssertionError("nothing was hidden")


def test_spent_text_goes_sooner_where_usage_shows_no_cache(monkeypatch):
    assert first_edit(monkeypatch, cache="none")[0] < first_edit(monkeypatch)[0]


@pytest.mark.parametrize(("real", "pause"), [(3_600, 900), (100, 200)])
def test_an_automatic_cache_is_taken_for_cold_only_where_usage_shows_it(monkeypatch, real, pause):
    assert ("cold" in first_edit(monkeypatch, pause, cache_lifetime=real)[1]) == (pause > real)


@pytest.mark.parametrize("settings", [{"prompt_cache_retention": "24h"}, {"prompt_cache_options": {"ttl": "12h"}}])
def test_the_applications_lifetime_is_read(monkeypatch, settings):
    assert "cold" not in first_edit(monkeypatch, 4_000, settings, report_usage=False)[1]
    assert "cold" in first_edit(monkeypatch, 4_000, report_usage=False)[1]
