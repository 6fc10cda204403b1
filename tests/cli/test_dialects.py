"""A file is read rightly or refused by name."""

import json

import pytest
from langchain_core.messages import convert_to_messages

from ctxmw.cli.readers import open_source
from tests.cli import dialects
from tests.cli.dialects import READ_ONLY
from tests.cli.samples import answer, call, lines, pi, result, session, user

CLEAN = [*session(), user("Both?"), call("x", "y"), result("x", "one"), result("y", "two"), answer("Both.")]
RESULT = "Rain, then sun."
MISREAD = {
    "another key for the id": ([call("c1"), {"role": "tool", "content": RESULT, "callId": "c1"}], "names call 'c1'"),
    "another key for the calls": (
        [answer("Looking.") | {"toolCalls": [{"id": "c1", "name": "read"}]}, result("c1", RESULT)],
        "message 2: it names call 'c1'",
    ),
    "another kind of block": (
        [answer([{"type": "invoke", "invocation": "c1"}]), result("c1", RESULT)],
        "message 2: it names call 'c1'",
    ),
    "no id": ([answer("<tool_call>read</tool_call>"), {"role": "tool", "content": RESULT}], 'no "tool_call_id"'),
    "content elsewhere": ([answer("") | {"steps": [{"output": RESULT}]}], "only content is in the field 'steps'"),
    "another part": ([answer([{"toolUseV2": {"name": "read"}}])], "Converse messages: it has a part of a kind"),
}
DOUBTFUL = {
    "a call in the text": ([answer('<call id="c1">'), result("c1", RESULT)], [], "the text before it"),
    "a call in a field": (
        [call("a"), result("a"), answer("And.") | {"action": {"tool": "read"}}, result("c1", RESULT)],
        [],
        "the field 'action'",
    ),
    "a cut beside an unknown block": (
        [answer("Go."), user([{"type": "observation", "of": "it", "value": RESULT}]), answer("So."), user("More.")],
        ["--keep-turns", 1],
        "has a block that ctxmw does not read",
    ),
}


def only(path):
    ((_, transcript),) = open_source(path).each()
    return transcript


def shape(transcript):
    history = transcript.history()
    return [
        (m.role, m.text, [(c.name, c.arguments) for c in m.calls], history.pairs.callers.get(ref))
        for ref, m in enumerate(history.messages)
    ]


@pytest.mark.parametrize("name", READ_ONLY)
def test_every_dialect_reads_as_the_same_conversation(ctxmw, write, replayed, name):
    path = write(READ_ONLY[name](CLEAN), "other.json")
    assert shape(only(path)) == shape(only(write(CLEAN)))
    assert ctxmw("inspect", path).exit_code == 0 and replayed(path)["calls"] == 8


@pytest.mark.parametrize("name", READ_ONLY)
def test_repair_names_a_dialect_that_it_does_not_write(ctxmw, write, tmp_path, name):
    before = (path := write(READ_ONLY[name](CLEAN))).read_bytes()
    run = ctxmw("repair", path, "--in-place", "--keep-turns", 1)
    assert run.exit_code == 2 and only(path).kind in run.stderr and "repair writes OpenAI" in run.stderr
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


@pytest.mark.parametrize("command", ["inspect", "replay", "repair"])
@pytest.mark.parametrize("name", MISREAD)
def test_an_unknown_dialect_is_refused_at_the_place_that_gives_it_away(ctxmw, write, tmp_path, command, name):
    messages, cause = MISREAD[name]
    run = ctxmw(command, path := write([user("Weather?"), *messages, answer("Done.")]))
    assert run.exit_code == 2 and cause in run.stderr and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", DOUBTFUL)
def test_repair_drops_nothing_beside_what_it_did_not_understand(ctxmw, write, name):
    messages, options, cause = DOUBTFUL[name]
    run = ctxmw("repair", path := write([user("Weather?"), *messages, answer("Done.")]), "--in-place", *options)
    assert run.exit_code == 2 and cause in run.stderr and RESULT in path.read_text()


@pytest.mark.parametrize("log", [dialects.claude_code, dialects.codex, pi])
@pytest.mark.parametrize("save", [json.dumps, lambda entries: lines(entries).replace("\n", "\r")], ids=["list", "cr"])
def test_a_log_reads_the_same_however_it_was_saved(write, log, save):
    assert shape(only(write(save(log(CLEAN)), "other.json"))) == shape(only(write(CLEAN)))


def test_results_without_ids_are_paired_by_their_tools_name(write):
    calls = [{"function": {"name": name, "arguments": {}}} for name in ("time", "weather")]
    results = [{"role": "tool", "content": name, "tool_name": name} for name in ("weather", "time")]
    history = only(write([user("Go."), answer("") | {"tool_calls": calls}, *results])).history()
    assert [history.call_of(ref).name for ref in (2, 3)] == ["weather", "time"]


def test_a_real_fault_is_still_found_in_a_converted_dialect(write, inspected):
    found = inspected(write(dialects.converse([user("Go."), call("x", "y"), result("x"), answer("Done.")])))
    assert [refusal["kind"] for refusal in found["refusals"]] == ["unanswered_call"]


def test_a_gemini_request_gives_its_system_prompt_tools_thoughts_and_pictures(write, inspected):
    picture = {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "QUJD" * 50_000}}]}
    thought = {"role": "model", "parts": [{"text": "Hmm. " * 50, "thought": True}, {"text": "A cat."}]}
    body = {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": [picture, thought]}
    path = write(body | {"tools": [{"functionDeclarations": [{"name": "read"}, {"name": "write"}]}]})
    transcript, parts = only(path), inspected(path)["parts"]
    assert "Be brief." in transcript.system and [tool.name for tool in transcript.tools] == ["read", "write"]
    assert transcript.messages[1].text == "A cat." and parts["thinking"] > 50 and 0 < parts["media"] < 5_000


def test_a_list_inside_other_json_is_read_and_mended_where_it_is(ctxmw, write):
    dumped = [message.model_dump() for message in convert_to_messages([user("Go."), call("x")])]
    ctxmw("repair", path := write({"values": {"messages": dumped, "title": "Mine"}, "next": []}), "--in-place")
    state = json.loads(path.read_text())
    assert "interrupted" in state["values"]["messages"][2]["content"] and state["values"]["title"] == "Mine"


def test_several_lists_in_one_value_are_named_by_their_paths(write):
    source = open_source(write({"runs": {"first": {"log": session(1)}, "second": {"log": session(2)}}}))
    assert source.names() == ["runs.first.log", "runs.second.log"]


def test_claude_code_is_read_without_abandoned_branches_subagents_and_its_own_errors(write):
    entries = dialects.claude_code([user("one"), answer("left"), user("dead end")])

    def entry(uuid, parent, message, **fields):
        return {"type": message["role"], "uuid": uuid, "parentUuid": parent, "message": message, **fields}

    entries += [
        entry("e", "u2", answer("API Error") | {"model": "<synthetic>"}),
        entry("s", None, user("A subagent's brief."), isSidechain=True),
        entry("m", "e", user("A skill's text."), isMeta=True),
        entry("r", "m", answer("right")),
    ]
    messages = only(write(lines(entries))).messages
    assert [m.text for m in messages] == ["one", "left", "A skill's text.", "right"] and messages[2].injected


@pytest.mark.parametrize("host", ["claude code", "codex"])
def test_what_a_host_has_compacted_is_replayed_but_not_sent(write, inspected, host):
    if host == "codex":
        entries = dialects.codex(session(10, tokens=500))
        entries += [{"type": "compacted", "payload": {"message": "Notes."}}, *dialects.codex([user("Go on.")])[1:]]
    else:
        entries = dialects.claude_code(session(10, tokens=500))
        entries += [
            {"type": "system", "uuid": "b", "parentUuid": None, "logicalParentUuid": entries[-1]["uuid"]},
            {"type": "user", "uuid": "s", "parentUuid": "b", "message": user("Notes."), "isCompactSummary": True},
            {"type": "user", "uuid": "n", "parentUuid": "s", "message": user("Go on.")},
        ]
    found = inspected(write(lines(entries)), "--context-limit", 4_000)
    assert found["messages"] == 61 and found["sent_tokens"] < 100 and not found["refusals"]


@pytest.mark.parametrize("export", [dialects.langsmith, dialects.langfuse])
def test_traced_calls_are_sorted_into_their_conversations_with_what_each_cost(write, replayed, export):
    path = write(export(session(2), "a") + export([user("Other."), answer("Yes."), user("More."), call("x")], "b"))
    found = dict(open_source(path).each())
    assert {name: len(each.messages) for name, each in found.items()} == {"a": 12, "b": 4}
    assert [found["b"].spent[ref].usage.input for ref in (1, 3)] == [600, 800]
    assert replayed(path, "-c", "a")["without_ctxmw"]["usd"] == pytest.approx(6 * 0.25)


def test_a_trace_that_ends_at_a_call_has_no_fault(ctxmw, write):
    assert ctxmw("inspect", write(dialects.langfuse([user("Go."), call("x")]))).exit_code == 0


def test_a_call_that_was_traced_as_text_is_named_and_hides_no_other(ctxmw, write):
    other = {"id": "g7", "type": "GENERATION", "input": "user: Hello", "output": "Hi"}
    run = ctxmw("inspect", write([*dialects.langfuse(session()), other]))
    assert run.exit_code == 2 and "call g7: its input was not traced as a list" in run.stderr
    assert "12 messages" in run.stdout


@pytest.mark.parametrize("kind", ["GENERATON", None, 7])
def test_a_model_call_of_a_garbled_type_is_still_counted(write, replayed, kind):
    calls = dialects.langfuse(session(2))
    calls[-1]["type"] = kind
    embedding = {"id": "e", "type": "EMBEDDING", "startTime": calls[0]["startTime"], "model": "small", "input": "Hi"}
    assert replayed(write([*calls, embedding]))["without_ctxmw"]["usd"] == pytest.approx(6 * 0.25)
