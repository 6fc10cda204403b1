"""Nothing leaks: not between conversations, and not past another middleware's redaction."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxmw.testing import Message
from tests.conformance.world import calling, chat, exchange, last, page, prose, summaries

CARD = "4111-1111-1111-1111"


@pytest.mark.matrix(where=lambda host: host.redacts)
@pytest.mark.parametrize("side", ["before", "after"])
def test_no_stage_undoes_a_redaction(make_bot, provider, model, side):
    model.pages["huge"] = f"{prose(1, 6_000)}\nThe card is {CARD} here.\n{prose(2, 6_000)}"
    model.pages["small"] = f"The card is {CARD} there.\n{prose(3, 200)}"
    bot = make_bot(redact=(side, lambda text: text.replace(CARD, "[card]")))
    bot.add([Message("user", f"Always pay with {CARD} please."), Message("assistant", f"I will use {CARD} then.")])
    model.script = [calling("read", name="huge"), calling("read", name="small")]
    bot.ask("Check the records.")
    bot.ask("read doc x10")
    bot.add(chat(28))
    model.script = [calling("recall", query="card"), calling("recall", ref=0)]
    bot.ask("Which card was it?")
    assert summaries(provider)
    assert "Always pay with [card]" in last(provider).messages[-1].text
    assert "The card is [card]" in provider.requests[-2].text + last(provider).text
    assert not any(CARD[:9] in request.text for request in provider.requests)
    assert CARD in bot.history()[0].text


@pytest.mark.matrix(where=lambda host: "before" in host.redacts)
def test_a_redactor_added_later_also_covers_the_stored_summary(compacted, provider, model):
    model.summary = lambda request: f"## Goal\nThe card is {CARD if CARD in request.text else 'unknown'}."
    bot = compacted(Message("user", "Which card?"), Message("assistant", f"It is {CARD}."))
    sent = len(provider.requests)
    bot.redact = "before", lambda text: text.replace(CARD, "[card]")
    bot.build()
    bot.ask("Go on.")
    assert not any(CARD in request.text for request in provider.requests[sent:])


@pytest.mark.parametrize("ids", [("ann", "bob"), (None, None)], ids=["named", "unnamed"])
def test_conversations_that_run_at_once_and_look_alike_never_mix(make_bot, provider, model, ids):
    def mentioned(request):
        return {word for word in ("PELICAN", "WALRUS") if word in request.text}

    def answer(request):
        return "Done." if request.messages[-1].role == "tool" else calling("recall", query="password")

    def talk(bot, word):
        told = [Message("user", "What is my password?"), Message("assistant", f"The password is {word}.")]
        bot.add([*chat(2), *told, *chat(26)])
        for _ in range(2):
            bot.ask("Remind me.")

    model.summary, model.script = lambda request: f"Notes: {mentioned(request)}", [answer] * 8
    with ThreadPoolExecutor() as pool:
        list(pool.map(talk, [make_bot(conversation_id=name) for name in ids], ("PELICAN", "WALRUS")))
    answers = [request for request in provider.requests if request.messages[-1].role == "tool"]
    assert sorted(word for request in answers for word in mentioned(request)) == ["PELICAN"] * 2 + ["WALRUS"] * 2
    assert all(len(mentioned(request)) <= 1 for request in provider.requests)


DIFFERENCES = {
    "id": ({"conversation_id": "ann"}, {"conversation_id": "bob"}),
    "system prompt": ({"system": "Serve Ann."}, {"system": "Serve Bob."}),
    "date": ({"system": "Born on 1990-04-02."}, {"system": "Born on 1985-11-23."}),
    "time": ({"system": "The visit is at 09:30."}, {"system": "The visit is at 14:00."}),
    "pins": ({"pinned": ["Serve Ann."]}, {"pinned": ["Serve Bob."]}),
    "no pins": ({"pinned": ["Serve Ann."]}, {}),
    "instructions": ({"summary_instructions": "Keep the diagnosis."}, {}),
}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_a_summary_is_not_shared_even_by_identical_histories(compacted, provider, model, tmp_path, difference):
    for number, own in enumerate(DIFFERENCES[difference]):
        model.summary = f"## Goal\nNotes for user {number}."
        compacted(**{"conversation_id": None, "store": f"sqlite:///{tmp_path}/plans.db", **own})
        assert model.summary in last(provider).text


def test_a_reused_id_does_not_bring_back_the_old_conversation(compacted, provider, model):
    bot = compacted(Message("user", "My password is PELICAN."), Message("assistant", "Noted."))
    bot.delete(0)
    model.script = [calling("recall", query="password")]
    bot.ask("Hello.")
    assert "PELICAN" not in last(provider).text and "These are notes" not in last(provider).text


def test_events_and_logs_hold_no_text_of_the_conversation(compacted, provider, model, events, caplog):
    caplog.set_level("DEBUG", "ctxmw")
    model.summary, model.pages["doc0"] = "## Notes on PELICAN.", page("PELICAN", 9_000)
    bot = compacted(Message("user", "PELICAN"), *exchange("PELICAN"))
    bot.ask("read doc x12")
    model.script = [calling("recall", query="PELICAN")]
    bot.ask("Again.")
    assert {"cap", "checkpoint", "recall"} <= {event.kind for event in events}
    assert "PELICAN" not in repr(events) + caplog.text
