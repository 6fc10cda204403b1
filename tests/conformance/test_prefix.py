"""The prefix holds still: between two edits each request extends the last, so the prompt cache hits."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from tests.conformance.world import answered, breaks, chat, grow, kinds, last, prose, summaries, work
from tests.hosts.bot import APIS

ANOTHER_PROCESS = """
import json, pkgutil, sys, types
name, api, url, database, options = json.loads(sys.argv[1])
provider = types.SimpleNamespace(anthropic_url=url, openai_url=url + "/v1")
host = pkgutil.resolve_name(name)
from tests.conformance.world import Model
host(provider, api, tools=Model().tools, database=database, options=options).ask("From another process.")
"""


def marks(request):
    return json.dumps(request.body).count('"cache_control"')


@pytest.mark.matrix(api=APIS)
def test_pruning_comes_in_batches(make_bot, provider, model, events):
    provider.window = 8_000
    make_bot(compact=False).ask("read doc x36")
    assert 1 <= breaks(provider.requests) == kinds(events).count("prune") <= 6
    assert sum(r.cached_tokens for r in provider.requests) > 0.7 * sum(r.tokens for r in provider.requests)


@pytest.mark.matrix(api=APIS, where=lambda host: host.keeps_plan)
def test_the_prefix_holds_across_a_restart(compacted, provider):
    bot = compacted(background=False)
    bot.ask("read doc x10")
    sent = len(provider.requests)
    bot.restart()
    bot.ask("Hello.")
    assert "tokens cleared; recall ref=" in last(provider).text
    assert len(provider.requests) == sent + 1
    assert last(provider).extends(provider.requests[-2])


@pytest.mark.matrix(api=["chat"], mode=["sync"], where=lambda host: host.is_agent)
def test_another_process_takes_the_next_turn_from_sqlite(compacted, provider, tmp_path):
    bot = compacted(*work(3), database=tmp_path / "history.db")
    sent = len(provider.requests)
    host = f"{type(bot).__module__}:{type(bot).__name__}"
    arguments = [host, bot.api, provider.anthropic_url, str(bot.database), {"context_limit": provider.window}]
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", ANOTHER_PROCESS, json.dumps(arguments)], check=True, cwd=root)
    bot.ask("And back.")
    assert "From another process." in last(provider).text
    assert len(provider.requests) == sent + 2
    assert breaks(provider.requests[sent - 1 :]) == 0


@pytest.mark.parametrize("conversation_id", ["c1", None])
def test_a_bot_built_anew_for_each_request_keeps_its_prefix(compacted, provider, conversation_id):
    bot = compacted(conversation_id=conversation_id)
    sent = len(provider.requests)
    for turn in range(2):
        bot.build()
        bot.ask(f"read doc{turn}_ x1")
    assert breaks(provider.requests[sent - 1 :]) == 0


def test_a_store_carries_the_plan_of_a_bot_with_no_storage_across_a_restart(compacted, provider, tmp_path):
    bot = compacted(conversation_id=None, store=f"sqlite:///{tmp_path}/plans.db")
    sent = len(provider.requests)
    for turn in range(2):
        bot.restart()
        bot.ask(f"read doc{turn}_ x1")
    assert breaks(provider.requests[sent - 1 :]) == 0


@pytest.mark.matrix(api=APIS)
@pytest.mark.parametrize("background", [True, False])
def test_a_summary_call_is_read_from_the_cache(make_bot, provider, background):
    provider.window = 16_000
    bot = make_bot(background=background)
    bot.add(chat(50))
    grow(bot, lambda: summaries(provider), tokens=400)
    (summary,) = summaries(provider)
    assert summary.cached_tokens >= 0.9 * summary.tokens


@pytest.mark.matrix(api=["messages"])
class TestBreakpoints:
    def test_are_added_once_a_request_extends_an_earlier_one(self, make_bot, provider):
        bot = make_bot()
        bot.add(chat(10))
        for turn in range(3):
            bot.ask(f"Question {turn}?")
        assert [bool(marks(request)) for request in provider.requests] == [False, True, True]
        assert last(provider).cached_tokens == provider.requests[1].tokens

    def test_are_not_added_if_refused_by_the_application(self, make_bot, provider):
        make_bot(cache_breakpoints=False).ask("read doc x14")
        assert not any(map(marks, provider.requests))

    def test_are_dropped_for_good_if_refused_by_the_server(self, make_bot, provider):
        provider.refuse_parameters = ["cache_control"]
        assert make_bot().ask("read doc x8") == "Done."
        assert len(provider.refused) <= 1

    def test_serve_the_part_that_an_edit_leaves_alone(self, make_bot, provider):
        provider.window = 12_000
        bot = make_bot(system=prose("system", 1_500), compact=False)
        bot.add(chat(12))
        bot.ask("read doc x52")
        requests = provider.requests
        edited = [later for earlier, later in pairwise(requests) if not later.extends(earlier)]
        assert edited[0].cached_tokens > 1_400
        assert edited[-1].cached_tokens > 3_300
        assert max(map(marks, requests)) <= 4

    def test_are_not_paid_for_by_a_prompt_that_changes_on_every_call(self, make_bot, provider):
        bot = make_bot()
        bot.add(chat(10))
        for minute in range(4):
            bot.system = f"It is 10:0{minute}."
            bot.build()
            bot.ask("Hello.")
        assert not any(request.cache_write_tokens for request in answered(provider))


@pytest.mark.matrix(api=["messages"])
def test_the_first_prune_reads_a_long_request_from_the_cache(make_bot, provider, model):
    provider.window, model.page_tokens = 20_000, 600
    provider.cache_lifetime, provider.clock = 8, lambda: len(provider.requests)  # so only a renewed entry lasts
    make_bot(compact=False).ask(f"{prose('contract', 4_000)}\nNow read doc x26")
    assert next(request for request in answered(provider) if "cleared" in request.text).cached_tokens > 3_500
