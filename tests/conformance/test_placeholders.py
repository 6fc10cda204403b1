"""No placeholder reaches a tool, streamed or repeated."""

import json

import pytest

from ctxmw import PlaceholderError
from ctxmw.testing import Failure, Message, Reply, ToolCall
from tests.conformance.world import answered, calling, kinds, last, page
from tests.hosts.bot import APIS, MODES

STREAMS = ("stream", "astream")


def runs_tools(host):
    return host.is_agent


def leaves_tools(host):
    return not host.is_agent


def cut_mark(request):
    return next(line for line in request.text.splitlines() if "characters cut" in line)


def copying(text="", *others, thinking=""):
    """A reply that saves a page as it was shown, mark and all."""

    def reply(request):
        copy = ToolCall("save", {"text": f"A new first line.\n{cut_mark(request)}"})
        return Reply(text, [*others, copy], thinking=thinking)

    return reply


@pytest.fixture
def saved():
    return []


@pytest.fixture
def play(make_bot, model, saved):
    """Runs a turn that reads a page too long for the window, and then gives these replies. Returns its text."""

    def save(text: str) -> str:
        """Overwrite the page."""
        saved.append(text)
        return "Saved."

    def turn(*replies, earlier=(), **keywords):
        turn.bot = make_bot(tools=[*model.tools, save], compact=False, **keywords)
        if earlier:
            turn.bot.add(earlier)
        model.pages["huge"] = page("huge", 9_000)
        model.script = [calling("read", name="huge"), *replies]
        return turn.bot.ask("Change the first line.")

    return turn


@pytest.mark.matrix(api=APIS, mode=MODES)
def test_a_copied_mark_never_reaches_a_tool_even_when_repeated(play, provider, saved, events):
    answer = play(copying(), copying(), calling("save", text="Sound."))

    assert saved == ["Sound."] and answer == "Done." and not provider.refused
    assert "not run" in answered(provider)[2].messages[-1].text and "recovery" in kinds(events)


@pytest.mark.matrix(mode=["sync", "astream"])
def test_a_model_that_never_stops_copying_ends_in_a_typed_error(play, saved):
    with pytest.raises(PlaceholderError):
        play(*[copying("Saving.")] * 9)
    assert not saved


@pytest.mark.matrix(api=APIS, mode=["async", "stream"], where=runs_tools)
def test_the_host_runs_the_sound_calls_of_the_reply_once_and_says_how_to_get_the_text(play, provider, saved):
    play(copying("", ToolCall("save", {"text": "Sound."})))

    results = [message.text for message in last(provider).messages[-2:]]
    assert saved == ["Sound."] and len(provider.requests) == 3 and not provider.refused
    assert "Saved." in results and any("recall(ref=2)" in text for text in results)


@pytest.mark.matrix(api=APIS, mode=STREAMS, where=leaves_tools)
@pytest.mark.parametrize("thinking", ["", "Let me see."])
def test_a_stream_whose_text_has_gone_out_goes_on_with_the_next_replys_calls(play, provider, saved, events, thinking):
    calls = [ToolCall("save", {"text": "One."}), ToolCall("save", {"text": "Two."})]
    first = copying("Saving. ", calls[0], thinking=thinking)

    answer = play(first, copying("Again. "), Reply("At last. ", calls, thinking=thinking), model="claude-opus-5-5")

    assert saved == ["One.", "Two."] and answer == "Saving. Done." and not provider.refused
    assert "characters cut" not in str(play.bot.history()) and "recovery" in kinds(events)
    assert [list(m.calls) for m in last(provider).messages if m.calls][-1] == calls


@pytest.mark.matrix(api=["chat"], mode=STREAMS, where=lambda host: host.name == "openai_chat")
def test_a_stream_that_goes_on_with_other_calls_has_their_signature(play, provider, saved):
    provider.reasoning_details = True
    assert play(copying("Saving. "), calling("save", text="Sound.")) == "Saving. Done."
    assert saved == ["Sound."] and not provider.refused


@pytest.mark.matrix(api=APIS, mode=["stream"], where=leaves_tools)
def test_a_stream_goes_on_in_words_if_the_model_gives_up_the_call(play, provider, saved):
    assert play(copying("Saving. "), Reply("I can't.")) == "Saving. I can't."
    assert play.bot.ask("Never mind.") == "Done."
    assert not saved and not provider.refused


@pytest.mark.matrix(api=["responses"], mode=["sync", "stream"], where=leaves_tools)
def test_a_chain_never_goes_on_from_a_discarded_reply(play, provider, saved):
    play(copying("Saving. "), calling("save", text="Sound."), chained=True, model="claude-3-5-haiku")
    assert saved == ["Sound."] and not provider.refused
    assert [call.arguments for m in last(provider).messages[3:] for call in m.calls] == [{"text": "Sound."}]


@pytest.mark.matrix(api=APIS, mode=["stream"], where=leaves_tools)
@pytest.mark.parametrize("in_stream", [False, True])
def test_an_error_in_asking_again_reaches_the_caller_and_the_call_does_not(play, saved, in_stream):
    with pytest.raises(Exception, match="Out of order") as raised:
        play(copying("Saving. "), Failure(500, "Out of order.", in_stream=in_stream))
    assert not saved and not type(raised.value).__module__.startswith("ctxmw")


@pytest.mark.matrix(mode=["sync", "stream"], where=lambda host: host.keeps_plan)
def test_discarded_replies_are_billed(play, provider):
    play(copying("Saving. "), copying(), calling("save", text="Sound."))
    assert play.bot.stored_plan()["totals"]["input"] == sum(request.tokens for request in provider.requests)


@pytest.mark.matrix(mode=["sync", "astream"])
def test_a_mark_that_the_user_wrote_is_saved_as_text(play, saved):
    example = "[… 1,234 characters cut; recall ref=40 offset=9]"
    earlier = [Message("user", f"Our manual should quote {example}"), Message("assistant", "I see.")]
    play(calling("save", text=f"For example: {example}"), earlier=earlier)
    assert saved == [f"For example: {example}"]


@pytest.mark.matrix(mode=["async", "stream"])
def test_a_mark_is_saved_as_text_while_nothing_is_hidden(make_bot, model):
    model.script = [calling("read", name="[sent whole, hidden here]")]
    make_bot().ask("Go on.")
    assert model.ran == ["[sent whole, hidden here]"]


@pytest.mark.matrix(api=APIS, mode=["stream"])
def test_recall_may_be_searched_for_a_mark(play, provider):
    play(lambda request: calling("recall", query=cut_mark(request)))
    assert last(provider).messages[-2].calls[0].name == "recall" and "not run" not in last(provider).text


@pytest.mark.matrix(mode=["sync", "stream"])
def test_after_copying_a_shortened_call_the_model_is_shown_no_more_of_them(make_bot, model, provider, saved):
    def save(text: str) -> str:
        """Write a chapter."""
        saved.append(text)
        return "Saved."

    def copy(request):
        return Reply(calls=[ToolCall("save", next(m.calls[0].arguments for m in request.messages if m.calls))])

    bot, stored = make_bot(tools=[save]), [Message("user", "Write the chapters.")]
    for number in range(8):
        call = ToolCall("save", {"text": page(f"chapter{number}", 600)}, f"call_{number}")
        stored += [Message("assistant", calls=(call,)), Message("tool", "Saved.", call_id=call.id)]
    bot.add([*stored, Message("assistant", "They are written.")])
    model.script = [copy]

    bot.ask("Save the first again.")

    assert not saved and "sent whole, hidden here" in str(answered(provider)[0].body)
    assert "hidden here" not in str([message.calls for message in last(provider).messages[:-2]])


@pytest.mark.matrix(mode=["sync", "stream"])
@pytest.mark.parametrize("shared", [{}, {"country": "DE"}], ids=["columns", "shared fields"])
def test_a_tool_gets_a_copied_list_as_json_and_never_as_our_table(make_bot, model, provider, saved, shared):
    def save(text: str) -> str:
        """Upload the records."""
        saved.append(text)
        return "Saved."

    def copy(request):
        return calling("save", text=next(m.text for m in request.messages if m.role == "tool").split("\n\n")[0])

    records = [{"id": n, "customer": f"Kunde {n}", "turnover": n * 3.5, **shared} for n in range(60)]
    model.pages["export"] = json.dumps(records)
    model.script = [calling("read", name="export"), copy, copy]

    make_bot(tools=[*model.tools, save]).ask("Upload the export.")

    assert "objects(" in answered(provider)[1].text
    assert list(map(json.loads, saved)) == [records] and not provider.refused


@pytest.mark.matrix(mode=["sync"])
def test_code_that_calls_a_method_named_objects_is_saved(play, saved):
    code = 'first = Order.objects(columns=["id", "total"])[0]'
    play(calling("save", text=code))
    assert saved == [code]
