import json
import threading

import pytest

from ctxmw import Options
from ctxmw.cli.readers import open_source
from ctxmw.cli.replay import replay
from ctxmw.testing import FakeProvider
from tests.cli.samples import FORMATS, answer, session, user
from tests.conformance.world import Model, prose
from tests.hosts import ChatBot


def test_it_finds_the_call_at_which_the_run_would_die(write, replayed):
    found = replayed(write(session(6, 10, 1_000)), "--context-limit", 16_000)
    assert found["calls"] == 66 and found["with_ctxmw"]["failure"] is None
    assert found["with_ctxmw"]["peak"] <= 16_000 < found["without_ctxmw"]["peak"]
    messages, death = session(6, 10, 1_000), found["without_ctxmw"]["dies_at_call"]
    ends = [ref + 1 for ref, message in enumerate(messages) if message["role"] == "assistant"]
    assert replayed(write(messages[: ends[death - 2]]))["without_ctxmw"]["peak"] <= 16_000
    assert replayed(write(messages[: ends[death - 1]]))["without_ctxmw"]["peak"] > 16_000


def test_a_short_conversation_costs_a_little_more_and_it_says_so(ctxmw, write, replayed):
    found = replayed(path := write(session(2, 3, 1_000)))
    assert not found["edits"] and -0.05 < found["saving"] < 0
    assert "% more" in ctxmw("replay", path).stdout


def test_a_long_pause_empties_the_cache_on_both_sides(write, replayed):
    warm = replayed(write(session(2, 3, 1_000)))
    cold = replayed(write([{**message, "pause": 3_600} for message in session(2, 3, 1_000)]))
    assert all(cold[side]["bill"] > 2 * warm[side]["bill"] for side in ("with_ctxmw", "without_ctxmw"))


def test_recorded_pauses_are_the_runtimes_clock(write, replayed):
    messages = [{**message, "pause": 3_600} for message in session(8, 6, 1_500)]
    assert any("cold" in edit["reason"] for edit in replayed(write(messages))["edits"])


def test_notes_are_listed_ahead_of_the_prune_that_they_are_for(write, replayed, tmp_path):
    edits = replayed(write(session(20, 3, 3_000)), "--context-limit", 400_000, "--html", "page.html")["edits"]
    assert [edit["kind"] for edit in edits[:2]] == ["notes", "prune"]
    page = (tmp_path / "page.html").read_text("utf-8")
    assert '<span class="kind notes">' in page and ">0 → 0<" not in page


def test_a_known_model_gives_the_limit_and_dollars(write, replayed):
    found = replayed(write(session()), "--model", "gpt-4o")
    assert (found["limit"], found["limit_is_assumed"]) == (128_000, False)
    price = found["prices"]["usd_per_million"]
    assert found["with_ctxmw"]["usd"] == pytest.approx(found["with_ctxmw"]["bill"] * price / 1e6, rel=0.01)


def test_every_format_gives_the_same_bill(write, replayed):
    paths = (write(spell(session(4, 6, 800))) for spell in FORMATS.values())
    assert len({replayed(path, "--context-limit", 8_000)["with_ctxmw"]["bill"] for path in paths}) == 1


def test_the_observer_sees_each_call_and_summaries_need_no_thread(write, monkeypatch):
    talk = [message for n in range(60) for message in (user(f"Topic {n}?"), answer(prose(n, 400)))]
    transcript, steps = open_source(write(talk)).read("1"), []
    monkeypatch.setattr(threading.Thread, "start", lambda thread: pytest.fail("a thread was started"))
    record = replay(transcript, Options(context_limit=8_000), observe=steps.append)
    assert [step.sent[-1].text for step in steps] == [f"Topic {n}?" for n in range(60)]
    assert record.summaries == sum(len(step.summaries) for step in steps) > 1
    assert any("Topic 0?" in step.checkpoint for step in steps)
    assert replay(transcript, Options(context_limit=8_000)).points == record.points


def test_its_bill_is_close_to_that_of_the_live_run(write, replayed):
    model = Model()
    model.page_tokens = 1_000
    with FakeProvider(model, window=16_000) as provider:
        bot = ChatBot(provider, tools=model.tools, options={"context_limit": 16_000})
        bot.ask("Please read doc x40")
    live = sum(r.cached_tokens * 0.1 + (r.tokens - r.cached_tokens) * 1.25 for r in provider.requests)
    with FakeProvider(model := Model(), window=10**6) as provider:
        model.page_tokens = 1_000
        ChatBot(provider, tools=model.tools, options=None).ask("Please read doc x40")
    body = provider.requests[-1].body
    found = replayed(write({**body, "messages": [*body["messages"], answer("Done.")]}), "--context-limit", 16_000)
    assert found["with_ctxmw"]["bill"] == pytest.approx(live, rel=0.15)


def test_a_run_that_cannot_fit_is_reported(ctxmw, write):
    path = write([{"role": "system", "content": prose(0, 3_000)}, *session()])
    run = ctxmw("replay", path, "--context-limit", 1_000, "--html", "page.html")
    assert run.exit_code == 1 and "Shorten the system prompt" in run.stdout


def test_several_files_are_compared_in_one_table(ctxmw, write):
    paths = write(session(), "a.json"), write(session(6, 10, 1_000), "b.json"), write([user("hi")], "c.json")
    assert "1 of 3 outgrow" in ctxmw("replay", *paths, "--context-limit", 16_000, "--html", "all.html").stdout
    assert len(json.loads(ctxmw("replay", *paths, "--json").stdout)["conversations"]) == 3


def test_the_page_never_replaces_the_conversation(ctxmw, write):
    assert ctxmw("replay", path := write(session()), "--html", path).exit_code == 2
    assert json.loads(path.read_text()) == session()
