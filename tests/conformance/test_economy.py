"""Money is saved on every host, as the provider's own cache counts it."""

import pytest

from ctxmw.testing import FakeProvider, Message, ToolCall
from tests.conformance.world import answered, breaks, calling, exchange, last, page, work
from tests.hosts.bot import APIS


@pytest.fixture
def provider(model):
    with FakeProvider(model, window=200_000) as provider:
        yield provider


def step(tool, result, **arguments):
    call = ToolCall(tool, arguments, f"call_{tool}")
    return [Message("assistant", calls=(call,)), Message("tool", result, call_id=call.id)]


def test_old_output_goes_and_leaves_its_names_while_a_file_in_use_stays(make_bot, provider):
    bot = make_bot()
    listing = step("search", f"def parse_header():\n{page('hits', 500)}", query="header")
    source = step("open", page("parser", 500), path="src/parser.py")
    output = exchange("tests", tokens=3_000)
    bot.add(
        [*work(12, 3_000), Message("user", "Fix it."), *source, *listing, *output, Message("assistant", "Shall I?")]
    )
    bot.ask("Yes.")
    assert page("parser", 500) in last(provider).text
    assert "middle of hits" not in last(provider).text
    assert "parse_header" in last(provider).text


def test_a_turn_that_only_gathers_is_sent_whole_however_long(make_bot, provider, model):
    model.page_tokens = 8_000
    make_bot().ask("Please read doc x6")
    assert all(page(f"doc{number}", 8_000) in last(provider).text for number in range(6))
    assert not breaks(answered(provider))


@pytest.mark.matrix(api=APIS, where=lambda host: host.is_agent)
def test_an_edit_late_in_a_conversation_leaves_the_prompt_before_it_cached(make_bot, provider, model):
    bot = make_bot()
    bot.add([Message("user", page("manual", 10_000)), Message("assistant", "Noted."), *work(10, 3_000)])
    model.page_tokens = 3_000
    for turn in range(4):
        bot.ask(f"Please read part{turn}_ x1")
    requests = answered(provider)[2:]  # Anthropic is asked to cache only once a request has extended another
    assert breaks(requests)
    assert min(request.cached_tokens for request in requests) > 9_000


@pytest.mark.matrix(api=APIS, mode=("sync", "async"))
def test_a_call_that_copies_the_mark_of_a_shortened_argument_never_runs(make_bot, provider, model):
    def copy_the_old_call(request):
        return calling("read", name=next(c for m in request.messages for c in m.calls).arguments["name"])

    bot, name = make_bot(), page("long name", 200)
    bot.add([Message("user", "Look it up."), *step("read", "Nothing found.", name=name), *work(50, 800)[1:]])
    model.script = [copy_the_old_call, copy_the_old_call]
    bot.ask("Once more, please.")
    assert "sent whole, hidden here" in str(answered(provider)[0].body)
    assert model.ran == [name]
