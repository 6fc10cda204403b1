import json
import re
import subprocess
import sys
from pathlib import Path

import openai
import pytest
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware

from benchmarks import toolathlon
from benchmarks.__main__ import NAMES
from benchmarks.bots import BOTS, MOST_EXTRA, Game
from benchmarks.harness import contenders, scores, summarisers, transcripts
from benchmarks.harness.blindness import borrowed, without_index
from benchmarks.harness.bots import langchain_agent
from benchmarks.harness.replay import UNLIMITED, Replay
from benchmarks.harness.synthetic import errand, session
from benchmarks.harness.tokens import o200k
from benchmarks.harness.transcripts import Transcript, exchange
from ctxmw.cli import transcript as stored
from ctxmw.cli.blindness import missing
from ctxmw.cli.models import look_up
from ctxmw.cli.simulation import RecordedHost
from ctxmw.engine.effects import Request
from ctxmw.engine.message import Message
from ctxmw.runtime.drivers import run

SENTENCE = "Le café 🙂 is under C:\\Program Files/shared, second shelf"


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)


def reusing(result, arguments, errands=0):
    """A result is read, other work goes by, and then a call is made with these arguments."""
    messages = [{"role": "user", "content": "Look it up."}, *exchange("look", "view", {}, result)]
    messages.append({"role": "assistant", "content": "Seen."})
    messages += [message for number in range(errands) for message in errand(str(number), 3)]
    messages += [{"role": "user", "content": "File it."}, *exchange("file", "post", arguments, "Filed.")]
    return Transcript("reusing", [*messages, {"role": "assistant", "content": "Done."}])


def needed_by_the_call(transcript):
    return borrowed(transcript)[len(transcript.messages) - 3]


def forgetful(replay):
    return langchain_agent(replay, lambda _: [ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=0, keep=0)])])


def summarising(replay):
    settings = {"trigger": ("messages", 20), "keep": ("messages", 2), "trim_tokens_to_summarize": None}
    return langchain_agent(replay, lambda model: [SummarizationMiddleware(model, **settings)])


def test_every_benchmark_runs_and_prints_a_table(tmp_path):
    done = benchmarks("--quick", "--output", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    sections = re.split(r"^## ", done.stdout, flags=re.MULTILINE)[1:]
    assert [section.split()[0] for section in sections if "|---|" in section] == list(NAMES)
    assert "deepagents" in (tmp_path / "bill.svg").read_text()


def test_a_bot_with_a_clock_and_no_id_buys_no_notes_that_its_next_call_would_lose():
    bot = BOTS["clock in the prompt"]._replace(conversations=1)
    plain, managed = (Game(bot, "none", 8_000).play(managed=managed, recall=True) for managed in (False, True))
    assert managed <= plain * (1 + MOST_EXTRA)


def test_a_bot_is_blind_only_if_it_hides_what_an_edit_quotes():
    transcript = session("json", 2)
    assert scores.blind([Replay(transcript, UNLIMITED).play(contenders.unmanaged)], counting_index=False) == 0
    assert scores.blind([Replay(transcript, UNLIMITED).play(forgetful)]) > 0


@pytest.mark.parametrize(
    ("result", "value", "needed"),
    [
        ("Total: $12,480.75.", 12480.75, {"12480.75"}),
        ('{"id":4817}', [{"ticket": 4817}], {"4817"}),
        ("rate 0.004172", "at 0.004172", {"0.004172"}),
        ("481 rows of 250,000 in 2019, at 0.0025", "481 250000 2019 0.0025", set()),
        (json.dumps({"text": "first\nparse_header"}), "parse_header", {"parse_header"}),
        (f"  41\t{SENTENCE}", f"+ {SENTENCE}", {SENTENCE}),
    ],
)
def test_a_reply_needs_what_it_could_not_have_guessed(result, value, needed):
    assert needed_by_the_call(reusing(result, {"value": value})) == needed


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_a_json_value_counts_and_is_shown_however_it_is_escaped(levels):
    result = SENTENCE
    for _ in range(levels):
        result = json.dumps({"id": 1, "text": result})
    needed = needed_by_the_call(reusing(result, {"note": SENTENCE}))
    assert needed == {SENTENCE}
    assert not missing(needed, [result]) and not missing(needed, [SENTENCE])
    assert missing(needed, [SENTENCE[:-6]])


@pytest.mark.parametrize(("figures", "trips"), [(10, 1), (11, 2), (300, 10)])
def test_a_blind_step_pays_a_trip_for_every_ten_things_up_to_ten(figures, trips):
    ids = [10_001 + 10 * n for n in range(figures)]
    played = Replay(reusing(json.dumps(ids), {"ids": ids}), UNLIMITED).play(forgetful)
    [step] = [call for call in played.calls if call.missing]
    assert scores.itemised([played])["blind trips"] == pytest.approx(trips * (0.1 * step.input + 500 + 1_875))


@pytest.mark.parametrize(("words", "tokens"), [(200, 333), (600, 1_000)])
def test_notes_and_summaries_have_the_size_asked_for_and_count_as_summaries(words, tokens):
    replay = Replay(reusing("Found.", {}), UNLIMITED)
    instruction = f"[Context checkpoint] The user said: at most 5 words. Write at most {words} words."
    tools = [{"type": "function", "function": {"name": "view"}}]
    with replay.provider, openai.OpenAI(base_url=replay.provider.openai_url, api_key="unused") as client:
        reply = client.chat.completions.create(
            model="any", messages=[{"role": "user", "content": instruction}], tools=tools
        )
    assert o200k(reply.choices[0].message.content) == pytest.approx(tokens, rel=0.05)
    assert (len(scores.summaries([replay.run])), len(scores.steps([replay.run]))) == (1, 0)


@pytest.mark.parametrize(("words", "tokens"), [(200, 333), (600, 1_000)])
def test_the_commands_stand_in_has_a_heading_and_the_size_asked_for(words, tokens):
    asked = [Message("user", f"[Context checkpoint] Write at most {words} words.")]
    host = RecordedHost(stored.Transcript(name="any", messages=asked), look_up("", 100_000))
    host.begin(0, is_cold=True)
    reply = run(host.send(Request([0], asked, aside=True), asked))
    assert reply.text.startswith("## ") and reply.usage.output == pytest.approx(tokens, rel=0.05)


def test_a_knowing_summariser_saves_the_step_that_a_fact_free_one_leaves_blind():
    transcript = reusing(f"Invoice 48213\n{SENTENCE}", {"invoice": 48213, "note": SENTENCE}, errands=6)
    worst = Replay(transcript, UNLIMITED).play(summarising)
    best = Replay(transcript, UNLIMITED, summariser=summarisers.knowing).play(summarising)
    assert len(scores.summaries([best])) > 1
    assert (scores.blind([worst]), scores.blind([best])) == (1, 0)


def test_a_knowing_summariser_keeps_only_what_it_is_shown_and_will_be_needed():
    transcript = reusing(f"48213, 59324, 60435\n{SENTENCE}", {"ids": [48213, 59324], "note": SENTENCE})
    summary = summarisers.knowing(300, [f"48213, 60435\n| {SENTENCE}"], transcript, 4)
    assert summary.splitlines()[2:] == ["48213", SENTENCE]


def test_a_knowing_summariser_has_no_more_room_than_the_other():
    ids = [10_001 + 10 * n for n in range(500)]
    summary = summarisers.knowing(333, [json.dumps(ids)], reusing(json.dumps(ids), {"ids": ids}), 4)
    assert "10001" in summary and o200k(summary) == pytest.approx(333, rel=0.05)


def test_a_name_that_only_the_index_shows_is_blind_by_the_stricter_count():
    result = "settle_ledger_totals is the one to call.\n" + "Nothing else here matters at all.\n" * 60
    transcript = reusing(result, {"function": "settle_ledger_totals"}, errands=12)
    played = Replay(transcript, 8_000).play(contenders.in_langchain)
    assert (scores.blind([played]), scores.blind([played], counting_index=False)) == (0, 1)


@pytest.mark.parametrize("label", ["Names seen: ", "[cleared] Names in the cleared steps: "])
def test_the_stricter_count_leaves_out_the_index_and_no_more(label):
    text = f"kept_before\n\n{label}bare_name other_name\nsrc/bare_path.py\n\nkept_after"
    names = frozenset(["kept_before", "bare_name", "bare_path", "kept_after"])
    assert missing(names, [without_index(text)]) == {"bare_name", "bare_path"}


def test_sets_stand_side_by_side_each_from_its_own_least_size(tmp_path):
    for name, calls in {"small": 1, "large": 8}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(errand(name, calls)))
    done = benchmarks("headline", f"--set=all={tmp_path}", f"--set=big={tmp_path},1000", "--output", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "| all | 2 | 11 |\n| big | 1 | 9 |" in done.stdout
    assert "| all: bill (M) | all: blind | big: bill (M) | big: blind |" in done.stdout
    assert re.search(r"\| ctxmw \| 1\.\d\d \(small\) \| 1\.\d\d \(large\) \|", done.stdout)


@pytest.mark.parametrize("option", ["{}", "a={},999999", "a={}/absent"])
def test_a_set_without_a_name_or_a_transcript_is_refused(tmp_path, option):
    (tmp_path / "one.json").write_text(json.dumps(errand("one")))
    done = benchmarks("headline", "--quick", "--set", option.format(tmp_path))
    assert done.returncode == 2 and str(tmp_path) in done.stderr.splitlines()[-1]


def test_a_toolathlon_log_with_broken_calls_can_be_replayed(tmp_path):
    malformed, result = exchange("first", "sheets.read", {}, "Bad arguments.")
    malformed["tool_calls"][0]["function"]["arguments"] = '{"range": "A1'
    unanswered, _ = exchange("second", "claim_done", {}, "")
    log = [{"role": "user", "content": "Sum the sheet."}, malformed, result, unanswered]
    (tmp_path / "task.json").write_text(json.dumps(toolathlon.replayable(log)))
    [transcript] = transcripts.load(tmp_path)
    played = Replay(transcript, UNLIMITED).play(contenders.unmanaged)
    assert (played.failure, len(played.calls), transcript.tools) == ("", 2, ["sheets_read"])
