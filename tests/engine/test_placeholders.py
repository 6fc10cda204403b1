"""Which replies are discarded for a placeholder in a call, and what the model is shown then."""

import json

import pytest

from ctxmw import PlaceholderError
from ctxmw.engine import stubs
from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.message import Call, Media, Message
from ctxmw.engine.truncation import shorten, shorten_arguments
from tests.engine.agent import Agent, busy, page

LONG = page("long", 500)
PICTURE = Message("tool", LONG, media=(Media("image", 800, 9_000),))
SHORTENED = "…[sent whole, hidden here; recall ref=1]"


def shortened(tool):
    return shorten_arguments(Call("1", "put", {"text": LONG}), 7, tool).arguments["text"]


def hiding():
    """An agent whose last result was cut."""
    agent = Agent(20_000, economy="off")
    agent.say("Tidy the files.")
    agent.read("large", 60_000)
    assert "characters cut" in agent.sent[-1].text
    return agent


def writing():
    """An agent whose earlier calls are shown shortened."""
    agent = Agent(20_000, economy="off")
    agent.window = 20_000
    with agent.earlier():
        agent.say("Write the chapters.")
        for number in range(16):
            agent.write(f"chapter{number}", page(f"chapter{number}", 2_000))
    agent.use("shell", "Fine.")
    return agent


def is_discarded(agent, arguments, tool="put"):
    asked = len(agent.requests)
    agent.script = [Reply(calls=[{"name": tool, "args": arguments}])]
    agent.call_model()
    return len(agent.requests) > asked + 1


@pytest.mark.parametrize(
    "text",
    [
        shortened("recall"),
        shortened(""),
        shorten(LONG, 200, 7, "recall_history"),
        shorten(LONG, 200, 7, ""),
        stubs.stub(PICTURE, 7, "recall").text,
        stubs.stub(PICTURE, 7, "").text,
        stubs.superseded(PICTURE, PICTURE, 7, "").text,
        stubs.stub(Message("user", LONG), 7, "").text,
        stubs.without_media(PICTURE).text,
        "[failed, 300 tokens cleared]",
        "[… rows 5 to 90, 4,100 characters cut; recall ref=9 offset=70]",
    ],
    ids=lambda text: text[-30:],
)
def test_every_kind_of_placeholder_is_caught_however_it_is_wrapped(text):
    escaped = json.dumps({"body": text}).replace("[", "\\u005b").replace(";", "\\u003b")
    for arguments in {"text": text}, {"edits": [{"new": ["a", f"{text}\nMore."]}]}, {"json": escaped}, {text: 1}:
        assert is_discarded(hiding(), arguments)


@pytest.mark.parametrize(
    "text",
    ["[cache cleared]", "[3 jobs cleared]", 'f"[{count} characters cut]"', "cleared; recall ref=N", "hidden here"],
)
def test_words_that_only_resemble_a_placeholder_pass(text):
    assert not is_discarded(hiding(), {"text": text})


def test_a_mark_is_text_while_nothing_is_hidden():
    agent = Agent()
    agent.say("Write the manual.")
    assert not is_discarded(agent, {"text": f"It looks like {SHORTENED}."})


@pytest.mark.parametrize("source", ["user", "result", "error", "call", "system"])
def test_a_mark_that_the_conversation_really_holds_is_text(source):
    agent, line = hiding(), f"The manual shows {SHORTENED} as an example."
    if source == "user":
        agent.say(line)
    elif source == "call":
        agent.use("put", "Saved.", text=line)
    elif source == "system":
        agent.system = line
    else:
        agent.use("shell", line, failed=source == "error", command="cat manual")

    assert not is_discarded(agent, {"text": f"Reworded: {SHORTENED}"})
    assert is_discarded(agent, {"text": SHORTENED.replace("1", "3")})


def test_the_models_own_echo_of_a_mark_proves_nothing():
    agent = hiding()
    agent.answer(f"It reads {SHORTENED}.")
    agent.say("Go on.")
    agent.use("put", f"Invalid arguments: {SHORTENED}", failed=True, text=SHORTENED)
    agent.use("recall", f"Found: {SHORTENED}", query=SHORTENED)
    assert is_discarded(agent, {"text": SHORTENED})


def test_a_shortened_argument_is_caught_although_a_manual_shows_the_same_mark():
    agent = writing()
    copy = agent.sent[1].calls[0].arguments
    agent.use("shell", f"For example {SHORTENED}", command="cat manual")
    assert SHORTENED in copy["text"] and is_discarded(agent, copy)


def test_recall_may_be_searched_for_a_mark():
    assert not is_discarded(hiding(), {"query": SHORTENED}, tool="recall")


def test_a_model_that_keeps_copying_ends_in_an_error_and_a_retry_starts_afresh():
    agent = hiding()
    copy, asked = Reply(calls=[{"text": agent.sent[-1].text}]), len(agent.requests)
    agent.script = [copy] * 5

    with pytest.raises(PlaceholderError):
        agent.call_model()
    assert len(agent.requests) == asked + 4 and agent.sent[-1].text.count("A call was not run") == 1

    agent.stored = None  # as a host that lost the failed call's update
    agent.call_model()
    assert len(agent.requests) == asked + 6


def test_a_result_that_is_copied_twice_is_shown_whole_if_it_fits():
    agent = busy(context_limit=400_000)
    agent.read("large", 90_000)
    agent.script = [Reply(calls=[{"text": agent.sent[-1].text}])] * 2

    agent.call_model()

    assert "characters cut" in agent.requests[-2].messages[-1].text
    assert page("large", 90_000) in agent.sent[-1].text


def test_a_reply_that_filled_the_window_is_checked_although_nothing_can_shrink(monkeypatch):
    agent = hiding()
    monkeypatch.setattr("ctxmw.engine.attempts._MOST_RETRIES", 0)
    agent.script = [Reply(calls=[{"text": agent.sent[-1].text}], window_full=True)]
    agent.call_model()
    assert "A call was not run" in agent.sent[-1].text


def test_calls_that_are_shown_whole_again_do_not_make_the_request_too_large():
    agent = writing()
    agent.script = [Reply(calls=[agent.sent[1].calls[0].arguments], usage=Usage(agent.size))]
    agent.use("shell", "Fine.")
    assert len(agent.tried) == 3 and max(agent.tried) < 20_000
    assert "hidden here" not in str(agent.sent)
