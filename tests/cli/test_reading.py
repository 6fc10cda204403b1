import gzip
import json

import pytest

from ctxmw.cli.readers import json_file, open_source
from tests.cli.samples import FORMATS, answer, anthropic, call, lines, pi, responses, result, session, user

CLEAN = session()
LAYOUTS = {
    "under messages": json.dumps({"messages": CLEAN, "id": 7}),
    "lines": lines(CLEAN),
    "gzip": gzip.compress(lines(CLEAN).encode()),
    "byte-order mark": "\ufeff" + lines(CLEAN),
    "utf-16": lines(CLEAN).encode("utf-16"),
    "crlf": lines(CLEAN).replace("\n", "\r\n"),
    "blank lines": "\n" + lines(CLEAN).replace("\n", "\n \n"),
    "no last newline": lines(CLEAN).rstrip(),
    "pretty": json.dumps(CLEAN, indent=4),
    "pretty lines": "\n".join(json.dumps(message, indent=2) for message in CLEAN),
    "an envelope a line": lines({"at": 1, "message": m} for m in CLEAN),
    "envelopes like Claude Code's": lines({"type": m["role"], "message": m} for m in CLEAN),
    "beside people's roles": json.dumps({"role": "support", "team": [{"role": "admin"}], "chat": {"log": CLEAN}}),
    "unknown fields": lines({**m, "type": "message", "timestamp": "soon", "x": {"y": [1]}} for m in CLEAN),
}
BAD = {
    "empty": ("", "no conversation"),
    "no messages": ("[]", "no messages"),
    "prose": ("Dear diary", "line 1, column 1: it is not JSON"),
    "number": ("12", "line 1: it is neither"),
    "cut document": (json.dumps(CLEAN, indent=1)[:-2], "ends too soon"),
    "cut in the middle": (lines(CLEAN[:1]) + '{"role": "us\n' + lines(CLEAN[1:]), "line 2"),
    "malformed last line": (lines(CLEAN[:1]) + '{"role": "user", "content": "a",}', "line 2"),
    "pi type": (lines([*pi(CLEAN)[:2], {**pi(CLEAN)[2], "type": "Message"}]), "line 3: it holds a message"),
    "windows-1252": (
        json.dumps([user("café au lait")], ensure_ascii=False).encode("cp1252"),
        "line 1: it is not UTF-8",
    ),
    "cut gzip": (gzip.compress(lines(CLEAN).encode())[:-30], "can't be unpacked"),
    "other json": ({"name": "package"}, "no list of messages. ctxmw reads messages of OpenAI"),
    "not a message": ([user("a"), 5], "message 2: it is not a JSON object"),
    "role": (lines([user("a"), {"role": "robot", "content": "b"}]), "line 2: Invalid enum value 'robot'"),
    "no content": ([{"role": "user", "text": "a"}], 'message 1: it has no "content"'),
    "parts": ([user("a"), {"role": "model", "parts": ["a"]}], 'Gemini contents: it has no "parts"'),
    "content": ([user(5)], "message 1: Expected"),
    "calls": ([user("a"), {"role": "assistant", "tool_calls": [{"function": "f"}]}], "message 2"),
    "id": ([user("a"), call("x"), result(["x"])], "message 3: its ids and names must be strings"),
    "pause": ([user("a"), {**answer("b"), "pause": "long"}], "message 2: its pause is 'long'"),
    "mixed": ([*CLEAN, *anthropic(CLEAN)], "Anthropic messages, among OpenAI"),
    "deep": ("[" * 101 + "]" * 101, "more than 100 levels"),
    "very deep": ("[" * 100_000, "more than 100 levels"),
    "long number": ("[" + "9" * 5_000 + "]", "too many digits"),
    "other class": ([{"lc": 1, "type": "constructor", "id": ["io", "FileIO"], "kwargs": {}}], "FileIO, not a message"),
    "pi entry": (lines([*pi(CLEAN)[:2], {"type": "message"}]), "line 3: 'message' is missing"),
    "pi cycle": (lines([pi([])[0], {"type": "label", "id": "a", "parentId": "a"}]), "line 2: its parentId"),
    "database": (b"SQLite format 3\0" + b"x" * 200, "can't be read"),
}


def messages_of(path):
    return open_source(path).read("1").messages


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_as_the_same_conversation(write, name):
    messages = messages_of(write(FORMATS[name](CLEAN)))
    assert [(m.role, m.text) for m in messages] == [(m["role"], m["content"]) for m in CLEAN]
    assert messages[1].calls[0].arguments == {"path": "c0_0.txt"}
    assert messages[1].calls[0].id == messages[2].call_id == "c0_0"


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_makes_no_difference(write, name):
    assert messages_of(write(LAYOUTS[name], "other.txt")) == messages_of(write(CLEAN))


@pytest.mark.parametrize("name", FORMATS)
def test_unknown_fields_of_a_call_are_ignored(write, name):
    marked = FORMATS[name](CLEAN).replace('"name": "read"', '"name": "read", "remark": 1')
    assert "remark" in marked and messages_of(write(marked, "other.json")) == messages_of(write(CLEAN))


@pytest.mark.parametrize("cut", [3, 5, 20])
def test_a_last_line_cut_off_by_a_crash_is_left_out_with_a_warning(ctxmw, write, cut):
    run = ctxmw("inspect", write(lines([*CLEAN, user("☕☕")]).encode()[:-cut]), "--json")
    assert json.loads(run.stdout)["conversations"]["1"]["messages"] == len(CLEAN)
    assert f"line {len(CLEAN) + 1}: warning" in run.stderr


@pytest.mark.parametrize("command", ["inspect", "replay", "repair"])
@pytest.mark.parametrize("name", BAD)
def test_bad_input_gets_one_line_with_the_file_the_place_and_the_cause(ctxmw, write, command, name):
    content, cause = BAD[name]
    run = ctxmw(command, write(content).name)
    (line,) = run.stderr.splitlines()
    assert (run.exit_code, run.stdout) == (2, "")
    assert line.startswith("ctxmw: chat.json: ") and cause in line


@pytest.mark.parametrize(("path", "cause"), [("absent.json", "No such file"), (".", "directory")])
def test_a_path_that_is_no_file_is_named(ctxmw, path, cause):
    run = ctxmw("inspect", path)
    assert run.exit_code == 2 and cause in run.stderr


def test_the_size_limit_applies_to_the_unpacked_file(ctxmw, write, monkeypatch):
    monkeypatch.setattr(json_file, "MOST_BYTES", 2**20)
    assert "larger than the limit of 1 MiB" in ctxmw("inspect", write(gzip.compress(b" " * 2**21))).stderr


def test_a_request_body_gives_the_model_the_system_prompt_and_the_tools(write, inspected):
    tool = {"name": "read", "description": "Read a file. " * 50, "input_schema": {}}
    body = {"model": "claude-sonnet-4-5", "system": [{"type": "text", "text": "Be brief. " * 50}], "tools": [tool]}
    found = inspected(write({**body, "messages": anthropic(CLEAN)}))
    assert found["model"] == "claude-sonnet-4-5" and found["limit"] >= 200_000
    assert found["parts"]["system prompt"] > 100 and found["parts"]["tool definitions"] > 100


def test_a_conversation_on_each_line_is_listed_and_can_be_chosen(ctxmw, write, inspected):
    path = write(lines([{"messages": session(1)}, {"messages": session(3)}]))
    assert "2 conversations" in ctxmw("inspect", path).stdout
    assert inspected(path, "-c", "2")["prompts"] == 3
    assert "no conversation '9'" in ctxmw("inspect", path, "-c", "9").stderr


def test_a_pi_log_is_read_along_its_last_branch_without_failed_replies(write):
    entries = pi([user("one"), answer("left"), user("dead end")])
    failed = {"role": "assistant", "content": [], "stopReason": "error"}
    entries.append({"type": "message", "id": "f", "parentId": "e0", "message": failed})
    entries.append({"type": "message", "id": "r", "parentId": "f", "message": answer("right")})
    assert [m.text for m in messages_of(write(lines(entries)))] == ["one", "right"]


def test_a_pi_log_of_the_first_version_has_no_ids(write):
    entries = [{key: e[key] for key in e if key not in ("id", "parentId")} for e in pi(CLEAN)]
    assert messages_of(write(lines(entries))) == messages_of(write(CLEAN))


def test_what_pi_has_compacted_does_not_count_against_the_limit(write, inspected):
    entries = pi(session(10, tokens=500))
    compaction = {"type": "compaction", "id": "k", "parentId": "e59", "summary": "Notes.", "firstKeptEntryId": "e54"}
    assert inspected(write(lines(entries)), "--context-limit", 4_000)["refusals"][0]["kind"] == "overflow"
    found = inspected(write(lines([*entries, compaction])), "--context-limit", 4_000)
    assert not found["refusals"] and found["sent_tokens"] < 4_000 < found["tokens"]


@pytest.mark.parametrize(
    "times",
    [
        [{"pause": 0}, {"pause": 600}],
        [{"timestamp": 1_700_000_000}, {"timestamp": 1_700_000_600}],
        [{"created_at": 1_700_000_000_000}, {"created_at": 1_700_000_600_000}],
        [{"timestamp": "2025-01-01T10:00:00Z"}, {"timestamp": "2025-01-01T12:10:00+02:00"}],
    ],
)
def test_pauses_and_timestamps_give_the_same_clock(write, times):
    path = write([user("a"), answer("b") | times[0], user("c"), answer("d") | times[1]])
    clock = open_source(path).read("1").times
    assert clock[3] - clock[1] == 600


def test_a_log_of_a_graphs_updates_is_one_conversation_that_repair_leaves_alone(ctxmw, write):
    updates = lines({"node": {"messages": [message]}} for message in CLEAN)
    path = write(updates, "updates.jsonl")
    assert messages_of(path) == messages_of(write(CLEAN))
    assert ctxmw("repair", path, "--keep-turns", 1, "--in-place").exit_code == 2 and path.read_text() == updates


@pytest.mark.parametrize("wrap", [lambda state: state, lambda state: {"values": state}], ids=["values", "snapshots"])
def test_a_threads_history_is_read_despite_its_empty_first_state(ctxmw, write, wrap):
    path = write([wrap({"messages": messages}) for messages in (CLEAN, [user("a")], [])])
    assert ctxmw("inspect", path).exit_code == 0 and open_source(path).names() == ["1", "2"]


def test_langchains_names_for_the_roles_are_read_and_repaired(ctxmw, write):
    renamed = [{**m, "role": {"user": "human", "assistant": "ai"}.get(m["role"], m["role"])} for m in CLEAN]
    assert [m.text for m in messages_of(write(renamed))] == [m.text for m in messages_of(write(CLEAN))]
    path = write([*renamed, {**call("open"), "role": "ai"}])
    assert ctxmw("repair", path, "--in-place").exit_code == 0 == ctxmw("inspect", path).exit_code


def test_a_requests_output_is_read_after_its_input(write, inspected):
    items = responses(session())
    logged = {"model": "gpt-4o", "input": items[:-1], "output": items[-1:]}
    assert inspected(write(logged)) == inspected(write({"model": "gpt-4o", "input": items}))
    assert not inspected(write({"input": items[:1], "output": items[1:2]}))["refusals"]
