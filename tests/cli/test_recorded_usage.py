"""What a file records of its calls outranks the estimate, and the report claims no more than it can."""

import json
from itertools import accumulate

import pytest

from ctxmw.cli.readers import open_source
from ctxmw.engine.effects import Usage
from ctxmw.engine.history import tokens_of
from ctxmw.formats.openai_chat import CHAT
from tests.cli import dialects
from tests.cli.samples import answer, call, lines, pi, result, session, user
from tests.conformance.world import prose

SCALE, UNLOGGED = 1.3, 2_000
SPELLINGS = {
    "chat": {"prompt_tokens": 900, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 800}},
    "responses": {"input_tokens": 900, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 800}},
    "anthropic": {"input_tokens": 100, "output_tokens": 7, "cache_read_input_tokens": 800},
    "langchain": {"input_tokens": 900, "output_tokens": 7, "input_token_details": {"cache_read": 800}},
    "pi": {"input": 100, "output": 7, "cacheRead": 800, "cacheWrite": 0},
    "converse": {"inputTokens": 100, "outputTokens": 7, "cacheReadInputTokens": 800},
    "gemini": {"promptTokenCount": 900, "candidatesTokenCount": 7, "cachedContentTokenCount": 800},
    "codex": {"input_tokens": 900, "output_tokens": 7, "cached_input_tokens": 800},
    "agno on claude": {"input_tokens": 100, "output_tokens": 7, "cache_read_tokens": 800},
}


def real_size(messages):
    return UNLOGGED + round(SCALE * sum(map(tokens_of, messages)))


def recorded(messages, *, compacts_at=10**9, hits=1.0):
    """A pi log from a provider that counts more than ctxmw does. Each call cost ten cents."""
    entries, start, last = pi(messages), 0, 0
    sizes = list(accumulate((tokens_of(CHAT.read(message)) for message in messages), initial=0))
    for ref, entry in enumerate(entries[2:]):
        if entry["message"]["role"] == "assistant":
            start, last = (ref, UNLOGGED) if last > compacts_at else (start, last)
            size, cached = UNLOGGED + round(SCALE * (sizes[ref] - sizes[start])), int(last * hits)
            usage = {"input": 0, "cacheRead": cached, "cacheWrite": size - cached, "output": 20, "cost": {"total": 0.1}}
            entry["message"] |= {"usage": usage, "model": "claude-sonnet-4-5"}
            last = size
    return entries


@pytest.mark.parametrize("name", SPELLINGS)
def test_usage_is_read_in_any_spelling(write, name):
    transcript = open_source(write([user("a"), answer("b") | {"usage": SPELLINGS[name]}])).read("1")
    assert transcript.spent[1].usage == Usage(900, 800, 7)


@pytest.mark.parametrize("usage", ["high", {"prompt_tokens": "many"}, {"input": -5}, {"input": 1e400}, {"input": [1]}])
def test_a_usage_that_is_no_count_is_just_an_unknown_field(write, inspected, usage):
    assert inspected(write([user("a"), answer("b") | {"usage": usage}]))["scale"] is None


def test_codex_counts_are_given_to_their_replies_once_with_its_own_window(write, replayed):
    def count(size):
        usage = {"input_tokens": size, "output_tokens": 5}
        info = {"last_token_usage": usage, "total_token_usage": usage, "model_context_window": 50_000}
        return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}

    first, second = dialects.codex([user("a"), call("x"), result("x")]), dialects.codex([answer("b")])[1:]
    path = write(lines([*first, count(900), count(900), *second, count(950)]))
    spent = open_source(path).read("1").spent
    assert {ref: each.usage for ref, each in spent.items()} == {1: Usage(900, 0, 5), 3: Usage(950, 0, 5)}
    assert replayed(path)["limit"] == 50_000


def test_inspect_gives_the_providers_size(write, inspected):
    path = write(lines(recorded(session(10, tokens=500))))
    size, found = real_size(open_source(path).read("1").messages), inspected(path)
    assert found["tokens"] == pytest.approx(size, abs=10) and found["sent_tokens"] == pytest.approx(size, abs=10)
    assert found["parts"]["not in the file"] == pytest.approx(UNLOGGED, abs=10)
    assert inspected(path, "--context-limit", size - 100)["refusals"][0]["kind"] == "overflow"


@pytest.mark.parametrize("share", [0.3, 0.7, 0.98])
def test_fit_cuts_to_the_providers_size_and_only_once(ctxmw, write, share):
    path = write(lines(recorded(session(10, tokens=500))))
    fit = int(share * real_size(open_source(path).read("1").messages))
    assert "Wrote" in ctxmw("repair", path, "--fit", fit, "--in-place").stdout
    assert 0.6 * fit < real_size(open_source(path).read("1").messages) <= fit
    assert "left alone" in ctxmw("repair", path, "--fit", fit, "--in-place").stdout


def test_fit_leaves_alone_what_the_provider_counted_as_fitting(ctxmw, write):
    path = write(lines(recorded(session(10, tokens=500))))
    fit = real_size(open_source(path).read("1").messages) + 100
    assert "left alone" in ctxmw("repair", path, "--fit", fit).stdout


@pytest.mark.parametrize("hits", [1.0, 0.92, 0.5, 0.0])
def test_no_saving_is_claimed_where_nothing_was_hidden(write, replayed, hits):
    found = replayed(write(lines(recorded(session(2, 3, 1_000), hits=hits))))
    assert not found["edits"] and -0.1 < found["saving"] <= 0


def test_a_session_that_its_host_kept_alive_is_compared_with_what_it_cost(ctxmw, write, replayed, tmp_path):
    entries = recorded(session(10, 5, 4_000), compacts_at=100_000)
    stopped = {"role": "assistant", "content": [], "stopReason": "aborted", "usage": entries[3]["message"]["usage"]}
    path = write(lines([*entries, {"type": "message", "id": "z", "parentId": entries[-1]["id"], "message": stopped}]))
    without = replayed(path, "--html", "page.html")["without_ctxmw"]
    assert without["usd"] == pytest.approx(6.1) and without["dies_at_call"] is None and without["peak"] < 110_000
    for report in (ctxmw("replay", path).stdout, (tmp_path / "page.html").read_text("utf-8")):
        assert "$6.10" in report and "against the recorded spending" in report and " die" not in report


def test_without_a_record_the_saving_ends_at_the_limit(ctxmw, write, replayed):
    messages = session(6, 10, 1_000)
    found = replayed(path := write(messages, "long.json"), "--context-limit", 16_000)
    calls = found["without_ctxmw"]["dies_at_call"] - 1
    assert f"over the {calls} calls up to the limit" in ctxmw("replay", path, "--context-limit", 16_000).stdout
    ends = [ref + 1 for ref, message in enumerate(messages) if message["role"] == "assistant"]
    assert found["saving"] == replayed(write(messages[: ends[calls - 1]]), "--context-limit", 16_000)["saving"]


def test_a_session_is_not_said_to_die_of_a_limit_that_it_outlived(ctxmw, write):
    run = ctxmw("replay", write({"model": "gpt-4", "messages": session(3, 5, 1_000)}))
    assert "outgrows the limit at call" in run.stdout and " die" not in run.stdout


@pytest.mark.parametrize(("invoice", "blind"), [("48213", 1), ("99999", 0)], ids=["quoted", "made up"])
def test_steps_that_used_something_hidden_are_counted_beside_the_saving(ctxmw, write, tmp_path, invoice, blind):
    looked_up = [
        user("Look."),
        call("i"),
        result("i", f"{prose('a', 400)} total 48213 {prose('b', 400)}"),
        answer("Ok"),
    ]
    path = write([*looked_up, *session(6, 5, 800), user("File it."), answer(f"Filed {invoice}.")])
    options = [path, "--context-limit", 6_000]
    (found,) = json.loads(ctxmw("replay", *options, "--json", "--html", "page.html").stdout)["conversations"]
    assert found["with_ctxmw"]["blind_steps"] == blind
    for report in (ctxmw("replay", *options).stdout, (tmp_path / "page.html").read_text("utf-8")):
        assert f"{blind} of 39 steps used something hidden" in report
