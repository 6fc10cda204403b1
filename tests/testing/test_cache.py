import pytest

from tests.testing.clients import Messages, assistant, user

MARK = {"cache_control": {"type": "ephemeral"}}
OPENING = [user("word " * 1500)]
LONGER = [*OPENING, assistant("OK"), user("More")]


@pytest.fixture
def ask(client):
    """Ask with caching on, and return the answer."""
    options = {"tools": [client.tool("read")], **(MARK if isinstance(client, Messages) else {})}
    return lambda history, **changes: client.ask(history, **(options | changes))


def test_a_request_that_extends_the_last_reads_it_from_the_cache(provider, ask, stream):
    first, second = ask(OPENING, stream=stream), ask(LONGER, stream=stream)
    assert (first.cached_tokens, second.cached_tokens) == (0, first.prompt_tokens)
    assert second.prompt_tokens == provider.requests[1].tokens


@pytest.mark.parametrize("change", ["edit", "tools", "tool_choice", "model", "expiry"])
def test_a_change_misses_the_cache(provider, client, ask, change):
    ask(OPENING)
    changes = {
        "tools": {"tools": [client.tool("write")]},
        "tool_choice": {"tool_choice": {"type": "none"} if isinstance(client, Messages) else "none"},
        "model": {"model": "other"},
    }
    if change == "expiry":
        provider.expire_cache()
    history = [user("Word " * 1500), *LONGER[1:]] if change == "edit" else LONGER
    assert ask(history, **changes.get(change, {})).cached_tokens == 0


def test_a_short_prompt_is_not_cached(ask):
    assert [ask([user("Hi")]).cached_tokens for _ in range(2)] == [0, 0]


def test_anthropic_caches_nothing_without_a_breakpoint(provider):
    assert [Messages(provider).ask(OPENING).cached_tokens for _ in range(2)] == [0, 0]


def test_a_moved_breakpoint_is_not_an_edit(provider):
    client = Messages(provider)
    first = client.ask([user([{"type": "text", "text": OPENING[0]["content"], **MARK}])])
    second = client.ask([*LONGER[:-1], user([{"type": "text", "text": "More", **MARK}])])
    assert provider.requests[1].extends(provider.requests[0])
    assert second.raw.usage.cache_creation_input_tokens == second.prompt_tokens - first.prompt_tokens
    assert second.raw.usage.input_tokens == 0


@pytest.mark.parametrize(("added", "hit"), [(19, True), (20, False)])
def test_a_breakpoint_looks_back_twenty_blocks(provider, added, hit):
    client = Messages(provider)
    client.ask(OPENING, **MARK)
    assert bool(client.ask(OPENING + [user("More")] * added, **MARK).cached_tokens) == hit


def test_anthropic_keeps_the_system_prompt_cached_across_a_change_of_settings(provider):
    client, system = Messages(provider), [{"type": "text", "text": "rule " * 2000, **MARK}]
    client.ask(OPENING, system=system, **MARK)
    assert 2000 < client.ask(OPENING, system=system, thinking={"type": "adaptive"}, **MARK).cached_tokens < 2010


def test_a_fifth_breakpoint_is_refused(provider, refusal):
    history = [user([{"type": "text", "text": "Hi", **MARK}] * 4), assistant("OK"), user("More")]
    assert Messages(provider).ask(history).text == "OK"
    assert refusal(Messages(provider), history, **MARK) == "parameter"
