"""Wrong options fail at once; what only the application can put right is said once."""

import sqlite3
from types import SimpleNamespace

import pytest

from ctxmw import Prices
from tests.conformance.world import WINDOW, chat, last, prose


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"context_limit": 12}, r"context_limit=12 .* such as 128_000"),
        ({"context_limit": "128k"}, "context_limit='128k'"),
        ({"contex_limit": 8_000}, "Did you mean context_limit"),
        ({"protected_tools": "read"}, "protected_tools='read' .* a list"),
        ({"economy": "cheap"}, "economy='cheap' .* \"thrifty\""),
        ({"prune": "no"}, "prune='no' .* True or False"),
        ({"prices": Prices(usd_per_million="3")}, "usd_per_million='3'.* numbers from 0 up"),
        ({"prices": Prices(tier_tokens="")}, "tier_tokens=''.* numbers from 0 up"),
        ({"prices": Prices(tier_tokens=-1)}, "tier_tokens=-1.* numbers from 0 up"),
        ({"on_event": 3}, "on_event=3"),
        ({"summary_model": 3}, "summary_model"),
        ({"store": "plans.db"}, "sqlite:///"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_wrong_option_fails_at_construction_naming_the_fix(make_bot, provider, option, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_bot(**option)
    assert not provider.requests


def test_a_wrong_summary_model_is_refused_without_showing_its_key(make_bot):
    with pytest.raises(ValueError, match="summary_model") as raised:
        make_bot(summary_model=SimpleNamespace(api_key="sk-secret"))
    assert "sk-secret" not in str(raised.value)


def rebuilt_for_each_request(bot, turns, system=None):
    for turn in range(turns):
        bot.system = system(turn) if system else bot.system
        bot.build()
        bot.ask(f"Question {turn}?")


def test_an_unknown_limit_is_said_once(make_bot, caplog):
    rebuilt_for_each_request(make_bot(context_limit=None), 2)
    assert caplog.text.count("Set context_limit=") == 1


def test_a_known_model_needs_no_option_and_draws_no_warning(make_bot, caplog):
    rebuilt_for_each_request(make_bot(options={}, model="gpt-4o"), 4)
    assert not [record for record in caplog.records if record.name == "ctxmw"]


@pytest.mark.parametrize("conversation_id", ["c1", None])
def test_a_clock_in_the_prompt_is_said_once_and_costs_an_id_no_summary(compacted, provider, caplog, conversation_id):
    provider.window = 8_000
    system = prose("system", 3_800) + "\nIt is 10:{:02}."
    bot = compacted(system=system.format(59), conversation_id=conversation_id)
    sent = len(provider.requests)
    rebuilt_for_each_request(bot, 5, system.format)
    assert caplog.text.count("empties the prompt cache") == 1
    assert len(provider.requests) <= sent + 5 + (conversation_id is None)


def test_a_system_prompt_that_takes_most_of_the_window_is_said_once(make_bot, caplog):
    rebuilt_for_each_request(make_bot(system=prose("system", WINDOW * 17 // 20)), 2)
    assert caplog.text.count("leaves little") == 1


def test_a_store_that_breaks_is_reported_and_the_run_goes_on(compacted, provider, events, tmp_path):
    bot = compacted(conversation_id=None, store=f"sqlite:///{tmp_path}/plans.db")
    with sqlite3.connect(tmp_path / "plans.db") as database:
        for (table,) in database.execute("select name from sqlite_master where type = 'table'").fetchall():
            database.execute(f"drop table {table}")
    bot.add(chat(1, topic="later"))
    assert bot.ask("Go on.") == "Done."
    assert last(provider).extends(provider.requests[-2])
    assert any("the store could not be" in event.reason for event in events)
