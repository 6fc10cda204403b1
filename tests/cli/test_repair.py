import gzip
import json

import pytest
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

from ctxmw.cli.readers import open_source
from ctxmw.testing import FakeProvider
from tests.cli.samples import FORMATS, PATHS, answer, anthropic, call, lines, pi, responses, result, session, user
from tests.conformance.world import prose

BROKEN = [
    user("First request."),
    call("a", "b"),
    result("a"),
    user("Stop that."),
    result("ghost", "stray"),
    answer("Stopped."),
    user("Again."),
    call("a"),
    user("Hurry."),
    result("a", "late"),
    answer("Done."),
    user("Thanks."),
]


def refusal(api, path, window=10**6):
    """What the strict provider says to the file's messages."""
    provider, key = FakeProvider("ok", window=window), "input" if api == "responses" else "messages"
    provider.allow_prefill = True
    provider.handle(PATHS[api], {"model": "any", "max_tokens": 1, key: json.loads(path.read_text())})
    return provider.requests[0].refusal


def texts(path):
    return [message.text for message in open_source(path).read("1").messages]


@pytest.mark.parametrize("name", FORMATS)
def test_pairs_are_mended_in_the_files_own_format(ctxmw, write, inspected, tmp_path, name):
    path, mended = write(FORMATS[name](BROKEN)), tmp_path / "chat.repaired.json"
    before, kinds = path.read_bytes(), {"unanswered_call", "orphan_result", "repeated_id", "misplaced_result"}
    assert {found["kind"] for found in inspected(path)["refusals"]} == kinds
    assert ctxmw("inspect", path).exit_code == 1

    report = json.loads(ctxmw("repair", path, "--json").stdout)["conversations"][0]

    assert {item["kind"] for item in report["mended"]} == kinds and report["dropped"] == [4]
    assert ctxmw("inspect", mended).exit_code == 0 and inspected(mended)["format"] == inspected(path)["format"]
    assert set(texts(path)) - set(texts(mended)) == {"stray"} and path.read_bytes() == before
    if name in PATHS:
        assert refusal(name, path) and not refusal(name, mended)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=60)
@given(
    st.lists(st.sampled_from([user("u"), answer("a"), answer(""), call("x"), call("x", "y"), *map(result, "xyz")])),
    st.sampled_from([*PATHS, "pi"]),
    st.sampled_from([[], ["--keep-turns", 1], ["--fit", 200]]),
)
@example([answer("a"), answer("")], "responses", [])
def test_any_history_is_sound_after_one_repair(ctxmw, write, messages, name, options):
    path = write(FORMATS[name]([user("First."), call("0"), result("0"), *messages, user("Last.")]))
    run = ctxmw("repair", path, "--in-place", *options)
    assume("before its call" not in run.stderr)
    assert run.exit_code == 0
    assert name == "pi" or not refusal(name, path)
    assert "left alone" in ctxmw("repair", path, "--in-place", *options).stdout


@pytest.mark.parametrize("options", [[], ["--in-place"], ["--keep-turns", 8], ["--fit", 10_000, "--in-place"]])
def test_a_sound_file_is_left_alone(ctxmw, write, tmp_path, options):
    before = (path := write(json.dumps(session(), indent=3))).read_bytes()
    assert "left alone" in ctxmw("repair", path, *options).stdout
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


@pytest.mark.parametrize("name", FORMATS)
def test_keep_turns_keeps_those_and_the_first_request(ctxmw, write, name):
    run = ctxmw("repair", path := write(FORMATS[name](session(10))), "--keep-turns", 3, "--in-place")
    assert [text[:9] for text in texts(path) if text.startswith("Request")] == [f"Request {n}" for n in (0, 7, 8, 9)]
    assert "dropped 41 messages: refs 1-41" in run.stdout


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize(
    ("messages", "kept"),
    [
        (session(20), "Request 19"),
        (session(1, steps=40), "page c0_39"),
        (session(3, steps=40), "Request 2"),
        (session(2, steps=1, tokens=20_000)[:-1], "page c1_0"),
        ([*session(1), user(prose(1, 20_000))], "characters cut"),
    ],
    ids=["many turns", "one long turn", "long last turn", "huge result", "huge request"],
)
def test_a_cut_really_fits(ctxmw, write, api, messages, kept):
    path = write(FORMATS[api](messages))
    assert refusal(api, path, 3_000).startswith("overflow")
    ctxmw("repair", path, "--fit", 3_000, "--in-place")
    assert not refusal(api, path, 3_000) and refusal(api, path, 1_000)
    assert texts(path)[0].startswith("Request 0") and kept in "".join(texts(path))


def test_a_size_that_cannot_be_met_is_an_error_and_writes_nothing(ctxmw, write, tmp_path):
    path = write([{"role": "system", "content": prose(0, 2_000)}, *session()])
    run = ctxmw("repair", path, "--fit", 1_000, "--in-place")
    assert run.exit_code == 2 and "no room for the system prompt" in run.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_in_place_keeps_the_true_original_once(ctxmw, write, tmp_path):
    original = ("\ufeff" + lines(session(10)).replace("\n", "\r\n") + '{"role": "us').encode()
    (path := write(original)).chmod(0o600)
    ctxmw("repair", path, "--in-place", "--keep-turns", 5)
    ctxmw("repair", path, "--in-place", "--keep-turns", 2)
    assert (backup := tmp_path / "chat.json.bak").read_bytes() == original
    assert sorted(tmp_path.iterdir()) == [path, backup] and len(texts(path)) == 14
    assert {file.stat().st_mode & 0o777 for file in (path, backup)} == {0o600}


def test_in_place_backs_up_again_what_was_written_since_the_last_backup(ctxmw, write, tmp_path):
    ctxmw("repair", path := write(lines(session(10))), "--in-place", "--keep-turns", 5)
    first = (tmp_path / "chat.json.bak").read_bytes()
    grown = write(path.read_text() + lines([user("Written later."), answer("Yes."), user("And?")])).read_bytes()
    assert "chat.json.bak.2" in ctxmw("repair", path, "--in-place", "--keep-turns", 1).stdout
    assert "Written later." not in texts(path)
    assert [(tmp_path / f"chat.json.bak{end}").read_bytes() for end in ("", ".2")] == [first, grown]


def test_an_existing_file_is_never_replaced_by_the_output(ctxmw, write):
    other = write("mine", "other.json")
    assert ctxmw("repair", write(BROKEN), "-o", other).exit_code == 2 and other.read_text() == "mine"


def test_packing_the_system_prompt_and_unknown_fields_survive(ctxmw, write, tmp_path):
    opening = [{"role": "system", "content": "Be brief."}, user("NUL \0") | {"mine": "half \ud83d"}]
    body = {"temperature": 0, "messages": [*opening, call("a")]}
    ctxmw("repair", write(gzip.compress(json.dumps(body).encode()), "log.json.gz"))
    mended = json.loads(gzip.decompress((tmp_path / "log.repaired.json.gz").read_bytes()))
    assert "interrupted" in mended["messages"].pop()["content"] and mended == body


def test_half_a_character_is_replaced_and_reported(ctxmw, write):
    run = ctxmw("repair", path := write([user("cut \ud83d")]), "--in-place")
    assert "lone surrogate" in run.stdout and texts(path) == ["cut \ufffd"]


def test_thinking_that_a_cut_spoils_is_dropped(ctxmw, write):
    turns = anthropic(session(4))
    for turn in (turn for turn in turns if turn["role"] == "assistant" and isinstance(turn["content"], list)):
        turn["content"].insert(0, {"type": "thinking", "thinking": "Hmm.", "signature": "abc"})
    run = ctxmw("repair", path := write(turns), "--keep-turns", 1, "--in-place")
    assert "thinking of 2 messages" in run.stdout and "Hmm." not in path.read_text()


@pytest.mark.parametrize("options", [[], ["--keep-turns", 1]])
def test_a_pi_log_stays_one_tree_under_its_header(ctxmw, write, options):
    entries = pi(BROKEN)
    entries.insert(7, {"type": "message", "id": "side", "parentId": "e4", "message": answer("Another branch.")})
    ctxmw("repair", path := write(lines(entries)), "--in-place", *options)
    header, *mended = map(json.loads, path.read_text().splitlines())
    ids = [entry["id"] for entry in mended]
    assert header == entries[0] and mended[0] == entries[1] and ids[-1] == entries[-1]["id"]
    assert len(set(ids)) == len(ids) and all(e["parentId"] in ids[:n] for n, e in enumerate(mended) if n)
    assert ("side" in ids) == (not options)
    assert all(e["message"]["toolName"] == "read" for e in mended[1:] if e["message"]["role"] == "toolResult")


def test_reasoning_that_is_not_signed_stays_since_its_provider_may_demand_it_back(ctxmw, write):
    messages = [m | {"reasoning_content": "Hmm."} if m["role"] == "assistant" else m for m in session(3)]
    ctxmw("repair", path := write([*messages, user("Go on."), call("z") | {"reasoning_content": "Hmm."}]), "--in-place")
    ctxmw("repair", path, "--keep-turns", 2, "--in-place")
    calls = [message for message in json.loads(path.read_text()) if message.get("tool_calls")]
    assert len(calls) == 3 and all(message.get("reasoning_content") for message in calls)


OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "42"}
PARTS = {
    "previous response": {"previous_response_id": "resp_1", "input": [OUTPUT, user("And?")]},
    "conversation": {"conversation": {"id": "conv_1"}, "input": [OUTPUT, user("And?")]},
    "langgraph updates": [{"model": {"messages": [call("a")]}}, {"tools": {"messages": [result("a")]}}],
    "a result before its call": [user("Go."), call("a"), result("a"), result("b"), call("b"), answer("Done.")],
    "a call in a sibling list": {"earlier": [user("Go."), call("a")], "later": [user("Hurry."), result("a")]},
    "a call beside the messages": {"history": [user("Go."), call("a")], "messages": [user("Hurry."), result("a")]},
    "agents sdk for javascript": [
        user("Go."),
        {"type": "function_call", "callId": "a", "name": "read", "arguments": "{}"},
        {"type": "function_call_result", "callId": "a", "output": {"type": "text", "text": "42"}},
        {"role": "assistant", "content": [{"type": "output_text", "text": "It is 42."}]},
    ],
}


@pytest.mark.parametrize("name", PARTS)
def test_pairs_that_only_seem_broken_are_left_alone(ctxmw, write, name):
    run = ctxmw("repair", path := write(PARTS[name]), "--in-place")
    assert run.exit_code == 2 and "ctxmw does not read" in run.stderr
    assert json.loads(path.read_text()) == PARTS[name]


def test_a_list_that_is_newest_first_loses_no_result(ctxmw, write):
    path = write({"object": "list", "data": responses(session())[::-1]})
    before, refused = path.read_bytes(), ctxmw("repair", path, "--in-place")
    assert refused.exit_code == 2 and "newest first" in refused.stderr and path.read_bytes() == before
