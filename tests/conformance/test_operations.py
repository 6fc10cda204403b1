"""What bots go through in production: routers, shared ids, slow users, timeouts and prompts built at send time."""

import asyncio
import base64
from types import SimpleNamespace

import openai
import pytest

from ctxmw import PlanStore
from ctxmw.integrations.openai import conversation, ids, manage
from ctxmw.runtime import cache, manager
from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.conformance.world import WINDOW, answered, chat, kinds, last, page, png, prose, summaries
from tests.hosts.process import finish_background_work, on_the_loop

agents = pytest.mark.matrix(where=lambda host: host.is_agent)


def user(text):
    return {"role": "user", "content": text}


def stored_chat(turns):
    return [{"role": message.role, "content": message.text} for message in chat(turns)]


def client_of(provider, kind=openai.OpenAI, **options):
    return manage(kind(base_url=provider.openai_url, api_key="unused", max_retries=0), **options)


def ask(client, messages, conversation_id=None, model="test-model"):
    headers = ids(conversation_id) if conversation_id else None
    reply = client.chat.completions.create(model=model, messages=messages, extra_headers=headers)
    finish_background_work()
    return {"role": "assistant", "content": reply.choices[0].message.content}


def test_what_was_cut_for_a_small_model_is_shown_again_to_a_large_one(make_bot, provider):
    provider.window = {"small": WINDOW, "large": 200_000}
    bot = make_bot(model="small")
    bot.add(chat(28))
    bot.ask(page("contract", 6_000))
    assert "middle of contract" not in last(provider).text and "On topic-3" not in last(provider).text
    bot.model = "large"
    bot.build()
    bot.ask("Read all of it.")
    assert page("contract", 6_000) in last(provider).text and "On topic-3" in last(provider).text


def test_a_small_models_summary_is_still_there_after_a_turn_on_a_large_one(make_bot, provider):
    provider.window, written = {"small": WINDOW, "large": 200_000}, []
    bot = make_bot(model="small")
    bot.add(chat(28))
    for bot.model in "small", "large", "small":
        bot.build()
        bot.ask("Go on.")
        written.append(len(summaries(provider)))
    assert "These are notes" in last(provider).text and len(set(written)) == 1


def test_a_limit_learned_of_one_deployment_is_not_applied_to_another(model, provider):
    client = client_of(provider)
    ask(client, [*stored_chat(40), user("Hello.")], "first")
    with FakeProvider(model, window=100_000) as larger:
        ask(client.with_options(base_url=larger.openai_url), [user(page("contract", 10_000))], "second")
        assert page("contract", 10_000) in last(larger).text


@agents
def test_a_pin_stays_out_of_another_bot_that_uses_the_same_id(make_bot, provider):
    first, second = make_bot(), make_bot()
    first.ask("I am the first.")
    second.ask("I am the second.")
    first.on_demand("pin", "The account is 4711.")
    for _ in range(2):
        second.ask("What do you know?")
        assert "4711" not in last(provider).text
    first.ask("And you?")
    assert "4711" in last(provider).text


@agents
def test_a_pin_removed_on_one_worker_is_not_brought_back_by_another(make_bot, provider):
    bot = make_bot()
    bot.ask("Hello.")
    bot.on_demand("pin", "Refunds are allowed.")
    first_worker = dict(cache.branches), dict(cache.pins)
    cache.clear()
    bot.on_demand("unpin", "Refunds are allowed.")
    cache.branches.update(first_worker[0])
    cache.pins.update(first_worker[1])
    bot.ask("Go on.")
    assert "Refunds" not in last(provider).text


def test_a_pin_follows_a_change_of_model_and_goes_when_its_plan_is_deleted(provider, tmp_path):
    url, history = f"sqlite:///{tmp_path}/plans.db", [user("Hello.")]
    for store in None, url:
        client = client_of(provider, context_limit=WINDOW, store=store)
        conversation(client, model="one", messages=history, extra_headers=ids(f"c{store}")).pin("Prices are in euros.")
        ask(client, history, f"c{store}", model="another")
        assert "euros" in last(provider).text
    PlanStore(url).delete(f"c{url}")
    ask(client, history, f"c{url}")
    assert "euros" not in last(provider).text


def test_regenerating_the_turn_that_was_summarised_keeps_the_summary_before_it(compacted, provider, model):
    model.page_tokens = 20
    bot = compacted(background=False)
    stored, written = len(bot.history()), len(summaries(provider))
    model.script = [Reply(prose(step, 500), [ToolCall("read", {"name": f"doc{step}"})]) for step in range(8)]
    bot.ask("Look it up.")
    assert len(summaries(provider)) > written
    bot.delete(stored)
    seen = len(provider.requests)
    bot.ask("Look it up.")
    assert "These are notes" in last(provider).text and len(provider.requests) == seen + 1


@pytest.mark.parametrize("conversation_id", ["c1", None])
def test_text_added_to_each_request_as_it_is_sent_costs_no_summaries(model, provider, events, conversation_id):
    model.answer = prose("answer", 200)
    client, history = client_of(provider, context_limit=WINDOW, on_event=events.append), []
    for turn in range(50):
        answer = ask(client, [*history, user(f"Passage {turn}.\nQuestion {turn}")], conversation_id)
        history += [user(f"Question {turn}"), answer]
    assert 3 <= kinds(events).count("checkpoint") >= len(summaries(provider)) - 2
    assert "fallback" not in kinds(events)


def test_a_changing_system_prompt_with_no_id_is_not_summarised_every_turn(provider, events):
    client, history = client_of(provider, context_limit=WINDOW, on_event=events.append), stored_chat(30)
    for turn in range(30):
        history.append(user(f"Question {turn}"))
        history.append(ask(client, [{"role": "system", "content": f"Use passage {turn}."}, *history]))
    assert 0 < kinds(events).count("compaction_start") < 8
    assert any("Give each conversation an id" in event.reason for event in events)


def test_a_summary_in_parts_goes_on_where_a_cancelled_call_left_it(model, provider):
    client, history = client_of(provider, openai.AsyncOpenAI, context_limit=WINDOW), [*stored_chat(80), user("Hello.")]

    async def cancel_during_the_third_part():
        loop = asyncio.get_running_loop()

        def summary(request):
            if len(summaries(provider)) == 3:
                loop.call_soon_threadsafe(task.cancel)
                return Reply("Too late.", delay=0.5)
            return model.numbered_summary(request)

        model.summary = summary
        task = asyncio.create_task(client.chat.completions.create(model="test-model", messages=history))
        with pytest.raises(asyncio.CancelledError):
            await task
        await client.chat.completions.create(model="test-model", messages=history)
        await client.close()

    on_the_loop(cancel_during_the_third_part())
    assert sum("On topic-0:" in request.text for request in summaries(provider)) == 1
    assert "These are notes" in last(provider).text


@pytest.mark.matrix(api=["messages"])
def test_a_user_who_always_answers_after_the_cache_has_expired_pays_for_no_writes(make_bot, provider, monkeypatch):
    now = SimpleNamespace(seconds=1e9, time=lambda: now.seconds)
    monkeypatch.setattr(manager, "time", now)
    bot = make_bot(system=prose("manual", 1_500))
    for gap in 600, 600, 600, 600, 10, 10:
        now.seconds += gap
        if gap > 300:
            provider.expire_cache()
        bot.ask("Any news?")
    requests = answered(provider)
    assert not any(request.cache_write_tokens for request in requests[2:4])
    assert requests[-1].cached_tokens > 1_024


@pytest.mark.matrix(api=["chat"], mode=["sync"])
def test_a_full_window_is_noticed_behind_a_gateway_that_hides_usage(make_bot, provider):
    provider.overflow, provider.report_usage = "stop", False
    bot = make_bot(context_limit=None)
    bot.add(chat(40))
    assert bot.ask("Hello.") == "Done."


def test_images_count_towards_the_bound_on_cached_readings(provider):
    image = f"data:image/png;base64,{base64.b64encode(png(1, 600)).decode()}"
    cache.clear()
    ask(client_of(provider, context_limit=WINDOW), [user([{"type": "image_url", "image_url": {"url": image}}])])
    assert cache._pool.currsize > len(image)


def test_a_message_that_the_caller_has_replaced_by_an_equal_one_and_then_changed_is_not_sent(provider):
    client, first = client_of(provider, context_limit=WINDOW), user("Hello.")
    answer = ask(client, [first], "c1")
    history = [dict(first), answer, user("Go on.")]
    first["content"] = "Used again for something else."
    ask(client, history, "c1")
    assert last(provider).messages[0].text == "Hello."


def test_a_limit_may_be_given_under_the_name_that_the_frameworks_take(provider):
    provider.window = 100_000
    ask(client_of(provider, context_limit={"openai:test-model": WINDOW}), [*stored_chat(40), user("Hello.")])
    assert last(provider).tokens < WINDOW


def test_a_wrong_option_is_refused_without_printing_what_it_holds(provider):
    with pytest.raises(ValueError, match="store=<dict> is not valid"):
        client_of(provider, store={"password": "hunter2"})
