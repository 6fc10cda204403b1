"""Whatever reaches a parser of ours, nothing crashes and the run goes on."""

import functools
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from ctxmw import classify
from ctxmw.cli.app import app
from ctxmw.engine import plan_format
from ctxmw.engine.message import Call, Message
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.engine.summary.prompts import read_digest
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import run
from ctxmw.runtime.search.recall import Recall
from ctxmw.testing import Reply
from tests.conformance.world import is_summary
from tests.hosts.process import forget_everything
from tests.stress.conftest import cases
from tests.stress.machine import World, copied
from tests.stress.texts import IMITATIONS
from tests.stress.wires import WIRES

FRAGMENTS = (
    *IMITATIONS,
    *"\n\r\t \0\ud800\udfff\"'`\\{}[]()<>*#-.,:;/|&$%@^=?。ßİ²٣",
    *("\n\n", "```", "## Rules\n", "## Goal\n", "> ", "1. ", "NEAR(", " OR ", "src/a.py", "http://a.b/c", "<<EOF"),
    *(
        "<system-reminder>",
        "</system-reminder>",
        "Never use tabs. ",
        "but ",
        "forget that. ",
        "git ",
        "rm -rf ",
        "不要",
    ),
    *("maximum context length is ", " tokens", "prompt is too long: ", "max_tokens", "8,192", "1e999", "0", "9" * 30),
)
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=6), max_size=20).map("".join)
numbers = st.integers(-3, 60) | st.sampled_from([2**31, 2**61, 2**64, -(2**63), 10**400]) | st.floats()
keys = st.sampled_from(["error", "message", "code", "n_ctx", "command", "path", "name", "query", "ref", "offset"])
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys | texts, inner, max_size=4),
    max_leaves=6,
)
objects = st.dictionaries(keys | texts, values, max_size=4)
wires = st.sampled_from(list(WIRES))


def slots_in(value):
    """Every (container, key) at any depth."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots_in(value[key])


def damaged(value, data):
    """A copy with a few values replaced or removed. A number tends to become another, which is hardest to notice."""
    value = copied(value)
    for _ in range(data.draw(st.integers(1, 3))):
        slots = list(slots_in(value))
        holder, key = slots[data.draw(st.integers(0, len(slots) - 1))]
        if len(slots) > 20 and not data.draw(st.integers(0, 5)):
            del holder[key]
        else:
            holder[key] = data.draw(numbers if isinstance(holder[key], int | float) else values)
        if not value:
            break
    return value


def long_conversation(wire):
    world = World(wire=wire, window=3_000)
    world.say(rule=True)
    world.chat(8, 0.1)
    world.call(thinking=0.01)
    world.work(steps=6, size=0.1, images=1)
    world.call(width=3, size=0.7)
    world.call()
    return world


@cases(150)
@given(st.data())
def test_a_damaged_plan_never_stops_a_call(data):
    world = long_conversation_once()
    forget_everything()
    host = world.host()
    host.messages, host.stored = host.messages[:-1], damaged(host.stored, data)
    world.provider.requests.clear()
    run(ManagedCall(world.manager, host).whole())
    assert not world.provider.requests[-1].refusal
    assert plan_format.load(host.kept)


long_conversation_once = functools.cache(lambda: long_conversation("chat"))


@cases(200)
@given(st.none() | numbers | st.sampled_from([400, 413, 429]), values | texts.map(lambda text: {"message": text}))
def test_any_error_body_gets_a_verdict(status, body):
    for error in (ProviderFailure(status, body), RuntimeError(body), RuntimeError(f"Error code: 400 - {body}")):
        verdict = classify(error)
        assert all(size is None or 0 < size < 2**62 for size in (verdict.limit, verdict.actual))


@cases(60)
@given(texts, wires)
def test_any_summary_can_be_stored_and_sent(summary, wire):
    world = World(wire=wire)
    world.provider.model = lambda request: Reply(summary) if is_summary(request) else world.reply
    world.say(rule=True)
    world.chat(8, 0.1)
    world.call()
    assert world.branch.plans[-1][1]["edits"]["fold"]
    assert read_digest(summary).text == summary


@cases(200)
@given(objects, texts, st.integers(200, 8_000))
def test_recall_answers_anything_within_its_budget(arguments, text, budget):
    messages = [Message("user", text), Message("assistant", calls=(Call("1", text, arguments),))]
    messages.append(Message("tool", text * 9, call_id="1"))
    recall = Recall()
    for asked in (arguments, {"query": text}, {"ref": 2, "offset": len(text)}):
        assert 0 < len(recall.answer(messages, asked, budget=budget)) <= budget


@cases(60)
@given(st.lists(texts, min_size=1, max_size=4), st.lists(objects, min_size=1, max_size=3), texts, wires)
def test_any_words_and_arguments_can_be_pruned_and_compacted(words, arguments, name, wire):
    world = World(wire=wire)
    for text in words:
        world.store("u", "", world.wire.turn("user", text))
        world.store("a", "", world.wire.turn("assistant", f"Noted: {text}"))
    for number, given_arguments in enumerate(arguments):
        call = f"odd_{number}", name if number else "run_command", given_arguments
        world.store("", "", world.wire.step("", [call]) + world.wire.result(call[0], name * 5))
    world.work(steps=6, size=0.1)
    world.chat(8, 0.1)
    world.call()
    assert world.branch.plans[-1][1]["edits"]["fold"]


@functools.cache
def conversation_file(wire):
    world = World(wire=wire)
    world.say(images=1)
    world.call(width=3, thinking=0.01)
    world.call()
    return world.provider.requests[-1].body


@pytest.mark.parametrize("command", ["inspect", "replay", "repair"])
@cases(40)
@given(st.data(), wires, st.sampled_from([bytes, bytes, bytes, gzip.compress]), st.sampled_from([None] * 5 + [-9, 40]))
def test_the_command_explains_a_damaged_file_without_a_traceback(tmp_path_factory, command, data, wire, pack, end):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "in.json").write_bytes(pack(json.dumps(damaged(conversation_file(wire), data)).encode())[:end])
    output = ["--output", str(folder / "out.json")] * (command == "repair")
    result = CliRunner().invoke(app, [command, str(folder / "in.json"), *output], catch_exceptions=False)
    assert result.exit_code == 0 or "in.json" in result.output
