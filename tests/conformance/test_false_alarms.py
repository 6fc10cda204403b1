"""What only looks like a lack of room leaves a request as it was."""

import pytest

from ctxmw.testing import Message, Reply, count_tokens
from tests.conformance.world import answered, chat, kinds, last, prose, said_by, summaries, work


@pytest.mark.matrix(api=["chat"])
def test_an_allowance_spent_on_thinking_is_not_a_full_window(make_bot, provider, model, events):
    def thinks_too_long(request):
        return Reply(stop="length", usage={"completion_tokens": 0, "total_tokens": request.tokens + 200})

    provider.window, model.script = 32_000, [thinks_too_long]
    make_bot(max_tokens=200).ask(prose(0, 6_000))
    assert len(provider.requests) == 1 and "recovery" not in kinds(events)


@pytest.mark.matrix(api=["chat"])
def test_an_empty_reply_to_a_tiny_prompt_is_not_a_full_window(make_bot, provider, model, events):
    model.script = [lambda request: Reply(stop="length", usage={"completion_tokens": 0, "total_tokens": 0})]
    make_bot(max_tokens=20).ask("Hello.")
    assert len(provider.requests) == 1 and "recovery" not in kinds(events)


@pytest.mark.matrix(api=["chat"], mode=["sync"])
@pytest.mark.parametrize("count", [1_000, 2_000, 5_000])
def test_a_gateway_that_always_reports_one_count_teaches_nothing(make_bot, provider, model, events, count):
    provider.window = 16_000
    model.script = [Reply("Done.", usage={"prompt_tokens": count, "total_tokens": count + 2})] * 24
    bot = make_bot()
    for turn in range(24):
        bot.ask(prose(turn, 100 if turn == 0 else 800))
    assert not provider.refused and "recovery" not in kinds(events)
    assert 1 <= len(summaries(provider)) <= 4


def test_a_document_that_leaves_only_the_reserve_short_is_sent_whole(make_bot, provider):
    provider.window, document = 32_000, prose(0, 23_000)
    make_bot(max_tokens=8_000).ask(document)
    assert document in said_by("user", last(provider)) and not provider.refused


@pytest.mark.parametrize(("window", "is_whole"), [(400_000, True), (32_000, False)])
def test_a_document_is_not_cut_to_a_limit_that_is_only_assumed(make_bot, provider, window, is_whole):
    provider.window, document = window, prose(0, 140_000)
    bot = make_bot(context_limit=None)
    assert bot.ask(document) == bot.ask("And the third part?") == "Done."
    assert (document in said_by("user", last(provider))) == is_whole
    assert len(provider.refused) == (not is_whole)


def test_a_request_in_the_applications_own_tags_is_still_the_users(make_bot, provider):
    request = f"<user_instructions>Translate all of it into French.\n{prose(0, 60)}</user_instructions>"
    bot = make_bot()
    bot.add(work(20, request=request))
    bot.ask("Go on.")
    assert "Translate all of it into French." in said_by("user", last(provider))


def test_a_full_summary_is_not_cut_off_by_a_usual_allowance(make_bot, provider, model, events):
    provider.window = 32_000
    model.summary = "## Files\n" + "\n".join(f"`billing/part_{number}` fertig" for number in range(200))
    assert count_tokens(model.summary) > 1_024
    bot = make_bot(max_tokens=1_024)
    bot.add(chat(40, tokens=1_000))
    bot.ask("Hello again.")
    assert "compaction_failed" not in kinds(events) and "part_199" in last(provider).text


@pytest.mark.parametrize("opening", ["<think>\n", ""])
def test_thinking_in_a_summarys_text_is_left_out(compacted, provider, model, opening):
    model.summary = f"{opening}Hmm, they want notes.\n</think>\n## Goal\nHelp with the topics."
    compacted(Message("user", "Hello."), Message("assistant", "Hello."))
    assert "Help with the topics." in last(provider).text
    assert not any("Hmm" in request.text for request in answered(provider))


@pytest.mark.matrix(api=["chat"], mode=["sync"])
def test_a_constant_count_that_looks_like_a_window_misleads_only_once(make_bot, provider, model, events):
    provider.window = 16_000
    model.script = [Reply("Done.", usage={"prompt_tokens": 2_000, "total_tokens": 2_002})] * 30
    bot = make_bot()
    for turn in range(16):
        bot.ask(prose(turn, 1_500 if turn == 0 else 500))
    assert not provider.refused and sum("cut the prompt" in event.reason for event in events) <= 1
    assert len(summaries(provider)) <= 2
