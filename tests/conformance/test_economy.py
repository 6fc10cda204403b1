"""Money is saved on every host, as the provider's own cache counts it."""

import json
import re

import pytest

from ctxmw.testing import FakeProvider, Message, ToolCall
from tests.conformance.world import (
    answered,
    ask_until,
    asked_for_notes,
    breaks,
    calling,
    chat,
    exchange,
    last,
    page,
    prose,
    said_by,
    summaries,
    work,
)
from tests.hosts.bot import APIS


@pytest.fixture
def provider(model):
    with FakeProvider(model, window=200_000) as provider:
        yield provider


def step(tool, result, **arguments):
    call = ToolCall(tool, arguments, f"call_{tool}")
    return [Message("assistant", calls=(call,)), Message("tool", result, call_id=call.id)]


def test_old_output_goes_and_leaves_its_names_while_a_file_in_use_stays(make_bot, provider):
    bot = make_bot(background=False)
    listing = step("search", f"def parse_header():\n{page('hits', 500)}", query="header")
    source = step("open", page("parser", 500), path="src/parser.py")
    output = exchange("tests", tokens=3_000)
    bot.add(
        [*work(12, 3_000), Message("user", "Fix it."), *source, *listing, *output, Message("assistant", "Shall I?")]
    )
    bot.ask("Yes.")
    assert "middle of hits" not in last(provider).text
    assert page("parser", 500) in last(provider).text
    assert "parse_header" in last(provider).text


def test_a_turn_that_only_gathers_is_sent_whole_however_long(make_bot, provider, model):
    model.page_tokens = 8_000
    make_bot().ask("Please read doc x6")
    assert all(page(f"doc{number}", 8_000) in last(provider).text for number in range(6))
    assert not breaks(answered(provider))


@pytest.mark.matrix(api=APIS, where=lambda host: host.is_agent)
def test_an_edit_late_in_a_conversation_leaves_the_prompt_before_it_cached(make_bot, provider):
    bot = make_bot(background=False)
    bot.add([Message("user", page("manual", 10_000)), Message("assistant", "Noted."), *work(4, 10_000)])
    bot.ask("Hello.")
    bot.add([Message("user", "More."), *exchange("a", "b", "c", tokens=10_000), Message("assistant", "Read.")])
    ask_until(bot, lambda: "middle of a\n" not in last(provider).text)
    requests = answered(provider)[2:]  # Anthropic is asked to cache only once a request has extended another
    assert breaks(requests)
    assert min(request.cached_tokens for request in requests) > 9_000


@pytest.mark.matrix(api=APIS, mode=("sync", "async"))
def test_a_call_that_copies_the_mark_of_a_shortened_argument_never_runs(make_bot, provider, model):
    def copy_the_old_call(request):
        return calling("read", name=next(c for m in request.messages for c in m.calls).arguments["name"])

    bot, name = make_bot(background=False), page("long name", 300)
    bot.add([Message("user", "Look it up."), *step("read", "Nothing found.", name=name), *work(20, 2_000)[1:]])
    model.script = [copy_the_old_call, copy_the_old_call]
    bot.ask("Once more, please.")
    assert "sent whole, hidden here" in str(answered(provider)[0].body)
    assert model.ran == [name]


def test_small_results_stay_and_a_stub_tells_how_its_call_ended(make_bot, provider):
    bot, started = make_bot(background=False), f"Started job J-4471.\n{prose('queue', 120)}"
    steps = [
        *step("export", started, table="orders"),
        *step("build", f"Error: the linker gave up.\n{prose(1, 400)}", target="all"),
        *step("deploy", f"User rejected the tool call for `deploy`.\n{prose(2, 1_200)}", stage="live"),
    ]
    bot.add([Message("user", "Ship it."), *steps, *work(5, 8_000)[1:]])
    bot.ask("How did it go?")
    job, build, deploy, read = [message.text for message in last(provider).messages if message.role == "tool"][:4]
    assert job == started
    assert build.startswith("[failed, ") and deploy.startswith("[refused, ") and "cleared" in read


def test_a_stub_claims_no_success_for_a_failure_in_unknown_words(make_bot, provider):
    failures = ["missing required parameter: owner", "<title>502 Bad Gateway</title>", "Gönderilemedi, kota doldu."]
    steps = [m for n, text in enumerate(failures) for m in step(f"send{n}", f"{text}\n{prose(n, 400)}", to="ana")]
    bot = make_bot(background=False)
    bot.add([Message("user", "Ship it."), *steps, *work(5, 8_000)[1:]])
    bot.ask("How did it go?")
    stubs = [message.text for message in last(provider).messages if message.role == "tool"][: len(failures)]
    assert all(stub[1].isdigit() and " tokens cleared" in stub for stub in stubs)


@pytest.mark.parametrize(
    "again", [None, calling("recall", ref=2), calling("read", name="old0")], ids=["once", "recalled", "read again"]
)
def test_text_that_the_model_had_to_fetch_again_stays_longer(make_bot, provider, model, again):
    bot, model.page_tokens = make_bot(background=False), 1_000
    bot.add([*work(1, 1_000)[:-1], *exchange("a", "b", "c", "d", tokens=10_000), *exchange("e"), *chat(1, 10)[1:]])
    bot.ask("Hello.")
    assert "middle of old0" not in last(provider).text
    model.script = [again or calling("read", name="new0")]
    bot.ask("Look at one page.")
    wanted = "middle of old0" if again else "middle of new0"
    # Longer than even a file's text stays.
    bot.add([*chat(14, 10), Message("user", "More."), *exchange("f", "g", "h", tokens=10_000), *chat(8, 10)[1:]])
    bot.system = "A new prompt finds the cache cold, so all that is spent goes."
    bot.build()
    bot.ask("Hello again.")
    assert "middle of f\n" not in last(provider).text
    assert (wanted in last(provider).text) == bool(again)


@pytest.mark.matrix(api=APIS)
@pytest.mark.parametrize("economy", ["thrifty", "off"])
def test_json_reaches_the_provider_in_a_shorter_layout_and_is_stored_whole(make_bot, provider, model, economy):
    rows = [{"order": f"K-{n}", "town": "Malmö", "price": n + 0.25} for n in range(60)]
    model.pages["doc0"] = stored = json.dumps(rows, indent=2)
    bot = make_bot(economy=economy)
    bot.ask("read doc x1")
    sent = last(provider).messages[-1].text
    assert len(sent) < len(stored) / 3 and "Malmö" in sent if economy == "thrifty" else sent == stored
    assert re.findall(r"K-\d+|\d+\.25", sent) == re.findall(r"K-\d+|\d+\.25", stored)
    assert bot.history()[2].text == stored
    bot.ask("Thank you.")
    assert not breaks(provider.requests)


def test_a_long_chat_on_a_huge_window_is_compacted_and_its_recent_turns_stay_whole(make_bot, provider):
    provider.window, talk = 1_000_000, chat(28, 4_500)
    bot = make_bot()
    bot.add(talk[:40])
    bot.ask("Hello.")
    assert last(provider).tokens > 80_000 and not summaries(provider)
    bot.add(talk[40:])
    bot.ask("Hello again.")
    assert last(provider).tokens < 125_000
    bot.ask("And now?")
    assert "These are notes number 1." in last(provider).text and last(provider).tokens < 35_000
    assert all(message.text in last(provider).text for message in talk[-8:])


def test_one_huge_document_and_a_few_questions_are_no_long_chat(make_bot, provider):
    provider.window, document = 1_000_000, prose("contract", 125_000)
    bot = make_bot()
    bot.add([Message("user", document), Message("assistant", "I have read it."), *chat(4)])
    bot.ask("Who signs?")
    bot.ask("And when?")
    assert document in said_by("user", last(provider)) and not (summaries(provider) or asked_for_notes(provider))
