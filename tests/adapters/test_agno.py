"""An Agno agent stays managed, whatever is done to it, and says when its settings conflict."""

import copy
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from itertools import pairwise

import pytest
from agno.agent import Agent
from agno.exceptions import RetryableModelProviderError
from agno.media import File
from agno.models.anthropic import Claude
from agno.models.aws.bedrock import AwsBedrock
from agno.models.deepseek import DeepSeek
from agno.models.groq import Groq
from agno.models.message import Message
from agno.models.ollama import Ollama
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.models.openrouter import OpenRouter
from agno.run.base import RunStatus
from agno.tools import tool
from pydantic import BaseModel

from ctxmw.integrations.agno import conversation, manage
from ctxmw.testing import Failure, FakeProvider, Reply
from tests.adapters.agno_bots import OPTIONS, WINDOW, chat, database, model, plain, remembering, run
from tests.adapters.playing import NOTES, answers, calling, chatter, filler, page, reader, summaries
from tests.conformance.world import is_summary
from tests.hosts.process import finish_background_work

LONG = "read 12"
NOWHERE = "http://127.0.0.1:9"
MODES = ["sync", "async", "stream", "astream"]


def having(name):
    return pytest.mark.skipif(name not in Agent.__dataclass_fields__, reason=f"this Agno has no {name}")


@pytest.fixture
def provider(monkeypatch):
    with FakeProvider(reader, window=WINDOW) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.openai_url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        yield provider


def test_without_ctxmw_the_long_task_dies(provider):
    assert plain(provider).run(LONG).status == RunStatus.error
    assert provider.refused[0].refusal.startswith("overflow")


def assigned_later(agent, provider):
    agent.model = model(provider, "other")
    return agent


def assigned_by_name(agent, provider):
    agent.model = "openai:other"
    return agent


def assigned_by_a_pre_hook(agent, provider):
    agent.pre_hooks = [lambda agent: setattr(agent, "model", model(provider, "other"))]
    return agent


@pytest.mark.parametrize(
    "change",
    [
        assigned_later,
        assigned_by_name,
        assigned_by_a_pre_hook,
        lambda agent, provider: agent.deep_copy(),
        lambda agent, provider: agent.deep_copy(update={"model": model(provider, "other")}),
        lambda agent, provider: copy.deepcopy(agent),
    ],
)
def test_it_stays_managed_after_a_change(provider, change):
    assert run(change(manage(plain(provider), **OPTIONS), provider), LONG).content == "Done."
    assert not provider.refused


@pytest.mark.parametrize("given", ["openai:gpt-4o", None])
def test_a_model_given_by_name_or_not_at_all_is_managed(provider, given):
    assert run(manage(plain(provider, model=given), **OPTIONS), LONG).content == "Done."
    assert not provider.refused


def test_the_second_manage_replaces_the_first(provider):
    first, second = [], []
    agent = manage(manage(plain(provider), on_event=first.append), on_event=second.append, **OPTIONS)
    run(agent, LONG)
    assert second and not first
    assert provider.requests[0].tools == ["page", "recall"]


def test_another_agent_with_the_same_model_is_left_alone(provider):
    shared = model(provider)
    manage(plain(provider, model=shared), **OPTIONS)
    run(plain(provider, model=shared), "Hello")
    assert provider.requests[0].tools == ["page"]


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("kind", ["chat", "claude"])
def test_agents_built_for_each_request_share_the_connections_of_their_model(provider, mode, kind):
    claude = Claude(id="m", api_key="unused", max_tokens=300, client_params={"base_url": provider.anthropic_url})
    shared = model(provider) if kind == "chat" else claude
    agents = [manage(plain(provider, model=shared), **OPTIONS) for _ in range(2)]
    for agent in agents:
        run(agent, "read 3", mode)
    getter = "get_client" if mode == "sync" else "get_async_client"
    assert {getattr(each.model, getter)() for each in agents} == {getattr(shared, getter)()}


def test_a_key_given_to_one_agents_model_is_used_by_it_alone(provider):
    shared = model(provider)
    first, second = (manage(plain(provider, model=shared), **OPTIONS) for _ in range(2))
    first.model.api_key = "own"
    for agent in (second, first, second):
        run(agent, "Hello")
    assert [request.headers["authorization"].split()[1] for request in provider.requests] == ["unused", "own", "unused"]


def test_a_class_that_is_patched_after_manage_is_still_called(provider, monkeypatch):
    agent, seen, original = manage(plain(provider), **OPTIONS), [], OpenAIChat.response
    monkeypatch.setattr(OpenAIChat, "response", lambda self, **given: seen.append(1) or original(self, **given))
    run(agent, "Hello")
    assert seen


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_patched_invoke_is_called_with_the_view(provider, when):
    agent, seen = plain(provider), []
    if when == "after":
        manage(agent, **OPTIONS)
    original = agent.model.invoke
    agent.model.invoke = lambda **keywords: seen.append(keywords) or original(**keywords)
    if when == "before":
        manage(agent, **OPTIONS)
    run(agent, LONG)
    assert len(seen) == len(provider.requests) and not provider.refused


@pytest.mark.parametrize("name", ["response", "_invoke_with_retry"])
def test_a_patch_that_would_bypass_ctxmw_is_refused(provider, name):
    agent = plain(provider)
    setattr(agent.model, name, getattr(agent.model, name))
    with pytest.raises(ValueError, match=f"{name} is patched"):
        manage(agent)


@pytest.mark.parametrize("name", [pytest.param("compaction", marks=having("compaction")), "compress_tool_results"])
def test_a_conflicting_option_is_named(provider, name):
    with pytest.raises(ValueError, match=f"Remove {name}= from 'Ada'"):
        manage(plain(provider, name="Ada", **{name: True}))


def test_a_conflicting_option_set_later_stops_the_run(provider):
    agent = manage(plain(provider))
    agent.compress_tool_results = True
    with pytest.raises(ValueError, match="compress_tool_results"):
        agent.run("Hello")


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"context_limt": 1}, TypeError, "Did you mean context_limit"),
        ({"full_history": "yes"}, ValueError, "full_history='yes'"),
        ({"summary_model": 3}, ValueError, "summary_model takes an Agno model"),
    ],
)
def test_a_wrong_option_fails_at_once(provider, keywords, error, words):
    with pytest.raises(error, match=words):
        manage(plain(provider), **keywords)


def test_a_model_is_not_an_agent(provider):
    with pytest.raises(TypeError, match="not OpenAIChat"):
        manage(model(provider))


def test_history_settings_are_left_alone_and_said_once(provider, tmp_path, caplog):
    settings = {"db": database(tmp_path), "add_history_to_context": True, "max_tool_calls_from_history": 2}
    for turn in range(5):
        run(manage(plain(provider, **settings), **OPTIONS), f"Turn {turn}")
    assert "Turn 0" not in provider.requests[-1].text and "Turn 1" in provider.requests[-1].text
    assert caplog.text.count("full_history=True") == caplog.text.count("max_tool_calls_from_history") == 1


def test_full_history_works_without_a_db(provider, caplog):
    agent = manage(plain(provider), full_history=True, **OPTIONS)
    for turn in range(6):
        run(agent, f"Turn {turn}")
    assert "Turn 0" in provider.requests[-1].text
    assert caplog.text.count("without a db") == 1 and "History will not be added" not in caplog.text


def test_an_agent_that_replays_nothing_is_not_told_that_its_history_is_rewritten(provider, tmp_path, caplog):
    chat(manage(plain(provider, db=database(tmp_path)), **OPTIONS), 6)
    assert "rewritten" not in caplog.text


@pytest.mark.parametrize("mode", MODES)
def test_summary_usage_is_in_the_metrics_of_the_run(provider, tmp_path, mode):
    runs = chat(remembering(provider, tmp_path), 10, mode=mode)
    ours = [entry for output in runs for entry in output.metrics.details.get("ctxmw_model", ())]
    assert sum(entry.input_tokens for entry in ours) == sum(request.tokens for request in summaries(provider)) > 0
    assert sum(output.metrics.input_tokens for output in runs) == sum(r.tokens for r in provider.requests)


def test_a_summary_is_not_held_to_the_output_schema(provider, tmp_path):
    class Answer(BaseModel):
        text: str

    provider.model = lambda request: NOTES if is_summary(request) else '{"text": "fine"}'
    runs = chat(remembering(provider, tmp_path, output_schema=Answer), 10)
    assert all(output.content == Answer(text="fine") for output in runs)
    assert NOTES in answers(provider)[-1].text
    assert not any("response_format" in request.body for request in summaries(provider))


@pytest.mark.parametrize("mode", MODES)
def test_the_output_model_has_its_own_limit(provider, tmp_path, mode):
    provider.window = limits = {"m": 50_000, "writer": WINDOW}
    agent = remembering(provider, tmp_path, {"context_limit": limits}, output_model=model(provider, "writer"))
    chat(agent, 10, mode=mode)
    assert not provider.refused
    assert answers(provider, "m")[-1].tokens > WINDOW and NOTES in answers(provider, "writer")[-1].text
    assert not any(request.tools for request in answers(provider, "writer"))


@having("fallback_config")
@pytest.mark.parametrize("mode", MODES)
def test_a_fallback_has_its_own_limit_and_can_recall(provider, mode):
    def script(request):
        if request.model == "m":
            return Failure(503)
        is_done = request.messages[-1].text.startswith("Page 1.")
        return calling("recall", ref=2) if is_done else reader(request) if "recall" not in called(request) else "Done."

    def called(request):
        return [call.name for call in request.messages[-2].calls] if len(request.messages) > 1 else []

    provider.model, provider.window = script, {"m": 50_000, "small": WINDOW}
    agent = plain(provider, fallback_models=[model(provider, "small")])
    run(manage(agent, context_limit=provider.window, background=False), LONG, mode)
    assert not provider.refused and "Page 12." in provider.requests[-1].messages[-1].text


@having("fallback_config")
def test_the_overflow_fallback_takes_over_only_what_cannot_fit(provider):
    from agno.models.fallback import FallbackConfig

    provider.window = {"m": WINDOW, "large": 50_000}
    config = FallbackConfig(on_context_overflow=[model(provider, "large")])
    run(manage(plain(provider, fallback_config=config), context_limit=provider.window), LONG)
    assert not answers(provider, "large")
    huge = plain(provider, fallback_config=config, instructions=[chatter(turn) for turn in range(10)])
    assert run(manage(huge, context_limit=provider.window), "Hello").content == "Noted."
    assert provider.requests[-1].model == "large"


@pytest.mark.parametrize("by", ["id", "object"])
def test_a_paused_run_continues_with_the_same_view(provider, tmp_path, by):
    @tool(requires_confirmation=True)
    def deploy() -> str:
        """Deploy."""
        return "Deployed."

    # Agno 2.5 continues a run without its history, unless that was stored with it.
    settings = {"tools": [deploy], "store_history_messages": version("agno").startswith("2.5")}
    agent = remembering(provider, tmp_path, **settings)
    chat(agent, 7)
    paused = agent.run("call deploy", session_id="s")
    before = provider.requests[-1]
    paused.requirements[0].confirm()
    which = {"run_id": paused.run_id, "session_id": "s"} if by == "id" else {"run_response": paused}
    output = remembering(provider, tmp_path, **settings).continue_run(requirements=paused.requirements, **which)
    assert output.content == "Done."
    assert NOTES in before.text and provider.requests[-1].extends(before)


def test_agnos_side_calls_pass_untouched(provider, tmp_path):
    run(remembering(provider, tmp_path, update_memory_on_run=True), "I like tea")
    [memory] = [request for request in provider.requests if "page" not in request.tools]
    assert "recall" not in memory.tools


def test_a_retry_with_guidance_is_not_managed_twice(provider):
    agent = manage(plain(provider), **OPTIONS)
    original, errors = agent.model.invoke, [RetryableModelProviderError(retry_guidance_message="Try again.")]

    def invoke(retry_with_guidance=False, **keywords):
        if errors:
            raise errors.pop()
        return original(**keywords)

    agent.model.invoke = invoke
    output = run(agent, "Hello")
    assert provider.requests[0].messages[-1].text == "Try again."
    assert output.messages[0].provider_data["ctxmw"]["totals"]["calls"] == 1


def test_a_models_own_retries_repeat_the_call_alone(provider):
    agent = manage(plain(provider, model=model(provider, retries=1, delay_between_retries=0)), **OPTIONS)
    provider.fail_next(Failure(500))
    run(agent, "Hello")
    first, second = provider.requests
    assert first.body == second.body


def test_an_error_that_agno_takes_for_an_overflow_is_not_treated_as_one(provider):
    provider.fail_next(Failure(400, "This model does not accept max_tokens.", code="unsupported_parameter"), times=3)
    output = manage(plain(provider), **OPTIONS).run(chatter(0))
    assert output.status == RunStatus.error and "max_tokens" in output.content
    assert [request.tools.count("recall") for request in provider.requests] == [1, 0]


def test_a_reasoning_model_resends_its_history(provider):
    run(manage(plain(provider, model=model(provider, "gpt-5", OpenAIResponses)), **OPTIONS), LONG)
    assert not provider.refused and not any("previous_response_id" in r.body for r in provider.requests)


@pytest.mark.parametrize("mode", ["stream", "astream"])
def test_an_overflow_that_agno_would_take_for_an_empty_answer_is_recovered_from(provider, mode):
    provider.overflow = "stream"
    agent = manage(plain(provider, model=model(provider, kind=OpenAIResponses)), background=False)
    assert run(agent, LONG, mode).content == "Done." and provider.refused


@pytest.mark.parametrize("mode", ["stream", "astream"])
def test_a_refusal_of_recall_that_agno_would_take_for_an_empty_answer_is_recovered_from(provider, mode):
    refusal = Failure(400, "Ungültige Anfrage", code="invalid_request", in_stream=True)
    provider.model = lambda request: refusal if request.tools else "Done."
    agent = plain(provider, model=model(provider, kind=OpenAIResponses), tools=None)
    manage(agent, full_history=True, **OPTIONS)
    assert [run(agent, chatter(turn), mode).content for turn in range(8)] == ["Done."] * 8
    assert any(request.tools for request in provider.requests)


@pytest.mark.parametrize("mode", ["stream", "astream"])
def test_any_other_failure_in_a_stream_ends_the_run_as_it_does_without_ctxmw(provider, mode):
    provider.model = Failure(in_stream=True)
    bare, managed = (plain(provider, model=model(provider, kind=OpenAIResponses)) for _ in range(2))
    assert run(manage(managed, **OPTIONS), "Hello", mode).content == run(bare, "Hello", mode).content


@pytest.mark.parametrize("kind", [DeepSeek, OpenRouter, OpenAIChat])
def test_stored_reasoning_counts_where_the_models_class_sends_it_back(provider, kind):
    history = []
    for turn in range(10):
        answer = Message(role="assistant", content="Yes.", reasoning_content=chatter(turn))
        if kind is OpenRouter:
            answer.provider_data = {"reasoning_details": [{"type": "reasoning.text", "text": chatter(turn)}]}
        history += [Message(role="user", content=f"Is {turn} right?"), answer]
    agent = manage(plain(provider, model=model(provider, kind=kind)), **OPTIONS)

    run(agent, [*history, Message(role="user", content="And now?")])

    sent = json.dumps(provider.requests[-1].body)
    assert len(sent) < 4 * WINDOW and bool(summaries(provider)) == (kind is not OpenAIChat) and not provider.refused


def test_no_citation_points_past_the_files_in_view(provider):
    def cite_the_last(request):
        place = {"document_index": documents(request) - 1, "start_char_index": 0, "end_char_index": 4}
        citation = {"type": "char_location", "cited_text": "Turn", "document_title": None, **place}
        block = {"type": "text", "text": "So.", "citations": [citation]}
        return NOTES if is_summary(request) else Reply(blocks=[block])

    def documents(request):
        return json.dumps(request.body).count('"type": "document"')

    provider.model = cite_the_last
    claude = Claude(id="m", api_key="unused", max_tokens=300, client_params={"base_url": provider.anthropic_url})
    agent = manage(plain(provider, model=claude), full_history=True, **OPTIONS)

    for turn in range(10):
        run(agent, "What does it say?", files=[File(content=chatter(turn).encode(), mime_type="text/plain")])

    assert documents(provider.requests[-1]) < 10
    for request in provider.requests:
        cited = re.findall(r'"document_index": (\d+)', json.dumps(request.body))
        assert all(int(index) < documents(request) for index in cited)


def test_an_agent_rebuilt_from_its_dict_can_be_managed_again(provider):
    rebuilt = Agent.from_dict(manage(plain(provider, model="openai:gpt-4o", tools=None)).to_dict())
    rebuilt.tools, rebuilt.telemetry = [page], False
    assert run(manage(rebuilt, **OPTIONS), LONG).content == "Done."


def test_claude_with_a_large_allowance_gets_its_summary(provider, tmp_path):
    provider.window = 100_000
    client = {"base_url": provider.anthropic_url}
    claude = Claude(id="claude-opus-5", api_key="unused", max_tokens=64_000, client_params=client)
    agent = remembering(provider, tmp_path, {"context_limit": 100_000}, model=claude)
    chat(agent, 4, mode="stream")
    assert conversation(agent, "s").compact()
    assert [request.stream for request in summaries(provider)] == [True]


def test_the_callers_message_is_not_stamped(provider):
    greeting = Message(role="user", content="Hello")
    run(manage(plain(provider), **OPTIONS), greeting)
    assert greeting.provider_data is None


@having("offload_tool_results")
def test_offloaded_results_work_beside_it(provider, tmp_path):
    assert run(remembering(provider, tmp_path, offload_tool_results=True), LONG).content == "Done."
    assert not provider.refused and {"recall", "read_result"} <= set(provider.requests[-1].tools)


@pytest.mark.parametrize(
    "settings", [{"add_datetime_to_context": True}, {"additional_input": [{"role": "user", "content": "An example."}]}]
)
def test_what_agno_adds_to_each_run_costs_no_summary(provider, tmp_path, settings):
    chat(remembering(provider, tmp_path, **settings), 14)
    count = len(summaries(provider))
    chat(remembering(provider, tmp_path / "plain"), 14)
    assert 1 <= count <= len(summaries(provider)) - count + 1 and not provider.refused


@pytest.mark.parametrize("has_clock", [False, True])
def test_a_system_message_in_the_users_role_is_the_prompt(provider, tmp_path, has_clock):
    settings = {"instructions": f"Be brief. {filler(1, 300)}", "add_datetime_to_context": has_clock}
    chat(remembering(provider, tmp_path / "usual", **settings), 14)
    usual = len(summaries(provider))
    chat(remembering(provider, tmp_path, system_message_role="user", **settings), 14)
    assert 1 <= len(summaries(provider)) - usual <= usual and not provider.refused
    assert all(r.text.count("Be brief.") == 1 and "Be brief." in r.messages[0].text for r in answers(provider)[14:])


def test_the_users_words_are_never_taken_for_a_system_message_in_their_role(provider, tmp_path):
    agent = remembering(provider, tmp_path, instructions="Be brief.", system_message_role="user")
    run(agent, [Message(role="user", content="Be brief. I am Ada."), Message(role="user", content="Hello.")])
    run(agent, "Be brief.")
    run(agent, "Bye.")
    said = [message.text for message in provider.requests[-1].messages if message.role == "user"]
    assert said[1:] == ["Be brief. I am Ada.", "Hello.", "Be brief.", "Bye."]


@pytest.mark.parametrize("mode", ["stream", "astream"])
def test_ollamas_refusal_of_recall_inside_a_stream_is_recovered_from(mode):
    offered = []

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            offered.append(bool(json.loads(self.rfile.read(int(self.headers["content-length"]))).get("tools")))
            answer = {"message": {"role": "assistant", "content": "Done."}, "done": True}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"error": "m does not support tools"} if offered[-1] else answer).encode())

    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            agent = Agent(model=Ollama(id="m", host=f"http://127.0.0.1:{server.server_port}"), telemetry=False)
            manage(agent, full_history=True, **OPTIONS)
            assert [run(agent, chatter(turn), mode).content for turn in range(8)] == ["Done."] * 8
        finally:
            server.shutdown()
    assert any(offered)


def test_an_agent_built_for_each_request_adopts_its_background_summary(provider, tmp_path):
    for turn in range(14):
        run(remembering(provider, tmp_path, {"background": True}), chatter(turn))
        finish_background_work()
    edits = sum(not later.extends(earlier) for earlier, later in pairwise(answers(provider)))
    assert 1 <= len(summaries(provider)) <= edits + 1 and not provider.refused


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: OpenRouter(id="openai/gpt-4o", base_url=NOWHERE), 128_000),
        (lambda: Groq(id="llama-3.3-70b-versatile", base_url=NOWHERE), 131_072),
        (lambda: AwsBedrock(id="us.amazon.nova-pro-v1:0"), 300_000),
        (lambda: Ollama(id="llama3.1:8b", host=NOWHERE), 128_000),
        (lambda: Ollama(id="llama3.1:8b", host=NOWHERE, options={"num_ctx": 16_384}), 16_384),
    ],
)
def test_the_limit_is_found_behind_other_providers(make, limit):
    """A status makes no call."""
    agent = manage(Agent(model=make(), tools=[page], telemetry=False))
    assert conversation(agent, messages=[]).status().limit == limit


@pytest.mark.skipif("system_prompt_blocks" not in Claude.__dataclass_fields__, reason="this Agno has no such blocks")
def test_claudes_own_breakpoints_leave_ours_the_end_of_the_request(provider):
    from agno.models.anthropic.claude import SystemPromptBlock

    blocks = [SystemPromptBlock(text=chatter(turn), cache=True, ttl="1h") for turn in range(2)]
    client = {"base_url": provider.anthropic_url}
    claude = Claude(id="m", api_key="unused", max_tokens=300, client_params=client, system_prompt_blocks=blocks)
    run(manage(plain(provider, model=claude, instructions="Be brief."), **OPTIONS), LONG)
    assert not provider.refused and "cache_control" in answers(provider)[-1].body


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAIResponses])
@pytest.mark.parametrize("in_place", [True, False], ids=["in place", "replaced"])
def test_a_message_that_a_tool_changes_in_the_middle_of_a_run_is_sent_as_it_is_now(provider, kind, in_place):
    def redact() -> str:
        """Redact the first result."""
        position, old = next((at, m) for at, m in enumerate(live[0]) if m.role == "tool")
        live[0][position] = old if in_place else old.model_copy()
        live[0][position].content = "Redacted."
        return "Done."

    agent, live = manage(plain(provider, model=model(provider, kind=kind), tools=[page, redact]), **OPTIONS), []
    loop = agent.model.response
    agent.model.response = lambda **keywords: live.append(keywords["messages"]) or loop(**keywords)
    provider.model = [calling("page", number=1), calling("page", number=2), calling("redact"), "Done."]

    run(agent, "Read two pages.")

    assert [m.text for m in provider.requests[-1].messages if m.role == "tool"] == ["Redacted.", page(2), "Done."]
