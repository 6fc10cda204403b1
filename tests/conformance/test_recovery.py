"""After a refusal the model call alone is repeated, each time smaller."""

from itertools import pairwise

import pytest

from ctxmw import ContextOverflowError, classify
from ctxmw.testing import Failure, Message
from tests.conformance.world import (
    WINDOW,
    answered,
    chat,
    is_summary,
    kinds,
    last,
    png,
    prose,
    said_by,
    summaries,
    work,
)
from tests.hosts.bot import APIS, MODES

TOO_LONG = Failure(400, "The input is longer than the context window of this model.", code="context_length_exceeded")


def in_a_gateways_words(request):
    return Failure(400, body={"detail": "Your conversation has more tokens than this deployment's context can hold."})


def overflows_and_recovers(make_bot, provider, model, events):
    bot = make_bot(context_limit=None)
    model.page_tokens = 700
    assert bot.ask("read doc x9") == "Done."
    assert model.ran == [f"doc{number}" for number in range(9)]
    assert "recovery" in kinds(events)
    assert len([r for r in provider.requests if r.refusal or r.truncated_tokens]) <= 2
    assert "read doc x9" in said_by("user", last(provider))
    assert len(bot.history()) == 20


@pytest.mark.matrix(api=APIS)
@pytest.mark.parametrize("overflow", ["numbers", "plain", "stop", in_a_gateways_words])
def test_an_overflow_in_mid_run_is_survived_and_no_tool_runs_twice(make_bot, provider, model, events, overflow):
    provider.overflow = overflow
    overflows_and_recovers(make_bot, provider, model, events)


@pytest.mark.matrix(api=APIS, mode=["stream", "astream"])
def test_an_overflow_inside_a_stream_is_survived(make_bot, provider, model, events):
    provider.overflow = "stream"
    overflows_and_recovers(make_bot, provider, model, events)


@pytest.mark.matrix(api=["chat"], mode=MODES)
def test_a_server_that_cuts_silently_is_noticed(make_bot, provider, model, events):
    provider.overflow = "truncate"
    overflows_and_recovers(make_bot, provider, model, events)


@pytest.mark.parametrize("overflow", ["numbers", "plain", "stop", "truncate"])
def test_a_first_call_far_over_an_unknown_limit_is_survived(make_bot, provider, overflow):
    provider.overflow = overflow
    bot = make_bot(context_limit=None)
    bot.add(chat(120))
    assert bot.ask("Hello again.").endswith("Done.")
    sent = len(provider.requests)
    bot.ask("And again.")
    assert not any(r.refusal or r.truncated_tokens for r in provider.requests[sent:] if not is_summary(r))
    assert "These are notes" in last(provider).text


@pytest.mark.parametrize("filler", ["=" * 70, " " * 70 + "x"], ids=["rules", "spaces"])
def test_a_count_far_below_the_estimate_is_not_taken_for_truncation(make_bot, provider, model, events, filler):
    provider.window, provider.count = 50_000, lambda text: len(text.replace(filler, "x")) // 4
    model.pages = {f"doc{number}": f"{filler}\n" * 200 for number in (1, 3)}
    model.page_tokens = 1_200
    make_bot().ask("read doc x5")
    assert len(provider.requests) == 6
    assert not events


def test_a_stated_limit_overrides_a_wrong_context_limit_and_is_remembered(make_bot, provider):
    bot = make_bot(context_limit=100_000)
    bot.add(chat(28))
    bot.ask("Hello again.")
    if bot.keeps_plan:
        bot.restart()
    bot.ask("read doc x14")
    assert len(provider.refused) == 1


def test_the_lower_of_context_limit_and_the_real_one_holds(make_bot, provider):
    provider.window = 100_000
    make_bot(context_limit={"test-model": WINDOW, "another": 100_000}).ask("read doc x16")
    assert max(request.tokens for request in provider.requests) <= WINDOW


@pytest.mark.parametrize(
    "failure",
    [
        Failure(429, "Too many tokens per minute for this key. Try again in 20s.", code="rate_limit_exceeded"),
        Failure(400, "Unsupported parameter: 'max_tokens' is not supported with this model."),
        Failure(401, "The key is not valid."),
        Failure(500),
    ],
    ids=lambda failure: str(failure.status),
)
def test_an_error_that_is_not_about_context_reaches_the_caller_unchanged(make_bot, provider, events, failure):
    met, provider.model = [], lambda request: failure
    for bot in (make_bot(options=None, conversation_id="plain"), make_bot()):
        bot.add(work(4))
        with pytest.raises(Exception, match=failure.message[:12]) as caught:
            bot.ask("Hello again.")
        met.append((type(caught.value), str(caught.value)))
    assert met[0] == met[1]
    assert len(provider.requests) <= (3 if failure.status == 400 else 2)  # a 400 may be due to what we added
    assert not events


@pytest.mark.matrix(api=APIS, mode=["stream", "astream"])
def test_a_stream_that_has_reached_the_caller_is_not_repeated(make_bot, provider):
    outcomes = []
    for bot in (make_bot(options=None, conversation_id="plain"), make_bot()):
        bot.add(chat(10))
        provider.fail_next(Failure(400, TOO_LONG.message, code=TOO_LONG.code, after_text="So far so good"))
        try:
            outcomes.append(bot.ask("Hello again."))
        except Exception as error:
            outcomes.append(type(error))
    assert outcomes[0] == outcomes[1]
    assert len(provider.requests) == 2


def test_endless_refusals_end_in_one_error_and_leave_no_scars(make_bot, provider, model):
    bot = make_bot()
    bot.add(earlier := [*chat(8), *work(3)])
    model.script = [TOO_LONG] * 50
    with pytest.raises(ContextOverflowError) as caught:
        bot.ask("Hello again.")
    sizes = [request.tokens for request in answered(provider)]
    assert 1 < len(sizes) <= 10 and len(summaries(provider)) <= 10
    assert all(later < earlier for earlier, later in pairwise(sizes))
    assert classify(caught.value.__cause__).kind == "overflow"
    assert bot.history()[: len(earlier)] == earlier

    model.script = []
    bot.ask("Better now?")
    assert all(message.text in last(provider).text for message in earlier)


@pytest.mark.matrix(api=APIS)
def test_an_output_allowance_that_is_the_real_cause_is_lowered(make_bot, provider):
    provider.reserve_output = True
    bot = make_bot(max_tokens=WINDOW)
    bot.add(earlier := chat(4))
    bot.ask("Hello again.")
    bot.ask("And again.")
    assert len(provider.refused) == 1
    assert not summaries(provider)
    assert last(provider).max_output > WINDOW // 2
    assert all(message.text in last(provider).text for message in earlier)


def test_an_allowance_is_lowered_though_the_refusal_gives_no_numbers(make_bot, provider, model):
    def picky(request):
        too_much = request.tokens + request.max_output > WINDOW
        return (
            Failure(400, "The prompt plus max_tokens exceeds the context limit. Lower max_tokens.")
            if too_much
            else "Done."
        )

    bot = make_bot(max_tokens=WINDOW, context_limit=None)
    bot.add(earlier := chat(4))
    model.script = [picky] * 9
    assert bot.ask("Hello again.") == "Done."
    assert all(message.text in last(provider).text for message in earlier)


def test_summaries_are_written_under_an_allowance_that_fills_the_window(compacted, provider):
    provider.reserve_output = True
    compacted(max_tokens=WINDOW)
    assert "These are notes" in last(provider).text


@pytest.mark.matrix(api=APIS)
def test_too_many_bytes_cost_the_oldest_media_for_good(make_bot, provider):
    provider.window, provider.max_bytes = 50_000, 400_000
    bot = make_bot()
    for number in range(3):
        bot.ask(f"Picture {number}.", images=[png(number, 200)])
    bot.ask("Which was best?")
    pictures = [message for message in last(provider).messages if "Picture" in message.text]
    assert len(provider.refused) == 1
    assert [message.media for message in pictures][-1] == 1
    assert any("left out" in message.text and not message.media for message in pictures)
    assert not summaries(provider)


def test_an_image_that_can_never_be_sent_does_not_wedge_the_conversation(make_bot, provider):
    provider.window, provider.max_bytes = 50_000, 50_000
    bot = make_bot()
    assert bot.ask("Look.", images=[png(1, 200)]) == bot.ask("Well?") == "Done."
    assert len(provider.refused) == 1


@pytest.mark.parametrize("context_limit", [WINDOW, None], ids=["foreseen", "refused"])
class TestAStageThatIsOff:
    def test_prune_leaves_no_stubs(self, make_bot, provider, context_limit):
        make_bot(prune=False, context_limit=context_limit).ask("read doc x16")
        assert summaries(provider)
        assert not any("[cleared" in request.text for request in provider.requests)

    def test_compact_leaves_no_checkpoint(self, make_bot, provider, context_limit):
        bot = make_bot(compact=False, context_limit=context_limit)
        bot.ask("read doc x16")
        bot.add([Message("user", "More."), Message("assistant", "Yes.")] * 400)
        with pytest.raises(ContextOverflowError, match="Turn compact back on"):
            bot.ask("Hello again.")
        assert not any("heckpoint" in request.text for request in provider.requests)

    def test_cap_cuts_nothing(self, make_bot, provider, model, context_limit):
        model.page_tokens = WINDOW * 2
        with pytest.raises(ContextOverflowError, match="Turn cap back on"):
            make_bot(cap=False, context_limit=context_limit).ask("read doc x1")
        assert not any("characters cut" in request.text for request in provider.requests)
        assert model.ran == ["doc0"]

    def test_all_three_send_the_history_as_it_is(self, make_bot, provider, context_limit):
        bot = make_bot(cap=False, prune=False, compact=False, context_limit=context_limit)
        bot.add(work(16))
        with pytest.raises(ContextOverflowError, match="cap and prune and compact"):
            bot.ask(prose(1, 100))
        assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "words",
    [
        "Too many images in the request.",
        "At most 3 image(s) may be provided in one prompt.",
        "An image is wider than is allowed in many-image requests.",
    ],
)
def test_a_limit_on_the_number_of_images_drops_those_already_seen(make_bot, provider, model, words):
    def counts_images(request):
        return Failure(400, words) if sum(message.media for message in request.messages) > 3 else "Seen."

    provider.window, model.script = 32_000, [counts_images] * 12
    bot = make_bot()
    assert [bot.ask(f"Look at number {n}.", images=[png(n, 20)]) for n in range(6)] == ["Seen."] * 6
    assert last(provider).messages[-1].media == 1
