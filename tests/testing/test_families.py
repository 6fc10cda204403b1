"""The rules that only some providers have. Each test shows a request that passes, and the change that is refused."""

import pytest

from ctxmw.testing import FAMILIES, FakeProvider, Reply, ToolCall
from tests.testing.clients import Chat, Messages, Responses, assistant, user

LONG = "The quick brown fox jumps over the lazy dog. " * 150
FIVE_MINUTES, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
CALLING = Reply(calls=[ToolCall("read"), ToolCall("read")], thinking="Two at once.")
NOTE = {"role": "system", "content": "Use euros."}


@pytest.fixture
def family():
    return "anthropic"


@pytest.fixture
def provider(family):
    with FakeProvider.like(family) as provider:
        yield provider


def under(*families):
    return pytest.mark.parametrize("family", families)


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def with_results(client, answer):
    return [user("Hi"), *answer.turn, *(client.result(call[0]) for call in answer.calls)]


@under(*(name for name in FAMILIES if name != "bedrock"))
def test_each_family_takes_back_what_it_gave(provider, family, stream):
    for api in FAMILIES[family].apis:
        client = {"chat": Chat, "responses": Responses, "messages": Messages}[api](provider)
        provider.model, tools = [CALLING, "Done."], [client.tool("read")]
        history = with_results(client, client.ask([user("Hi")], tools=tools, stream=stream))
        assert client.ask(history, tools=tools).text == "Done."


def test_keywords_override_a_family_and_an_unknown_one_is_named():
    assert FakeProvider.like("groq", max_tools=2).max_tools == 2
    with pytest.raises(ValueError, match=r"'grok'.*groq"):
        FakeProvider.like("grok")


@under("deepseek", "kimi")
def test_reasoning_content_must_come_back_in_later_turns_too(provider, refusal):
    client, provider.model = Chat(provider), [Reply(calls=[ToolCall("read")]), "OK", "OK"]
    history = [*with_results(client, client.ask([user("Hi")])), assistant("Done."), user("More.")]
    del history[1]["reasoning_content"]
    assert refusal(client, history) == "thinking_binding"
    client.ask(history, extra_body={"thinking": {"type": "disabled"}})
    provider.handwritten_calls = [history[2]["tool_call_id"]]
    client.ask(history)


@under("openrouter-gemini")
def test_reasoning_details_must_come_back_within_the_turn(provider, refusal):
    client, provider.model = Chat(provider), [CALLING, "OK"]
    history = with_results(client, client.ask([user("Hi")]))
    del history[1]["reasoning_details"]
    assert refusal(client, history) == "thinking_binding"
    client.ask([*history, assistant("Done."), user("More.")])


@under("openai")
def test_a_built_in_tools_item_and_its_reasoning_need_each_other(provider, refusal):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
    client, provider.model = Responses(provider), Reply("Rain.", thinking="Look it up.", blocks=[search])
    reasoning, searched, _ = client.ask([user("Hi")]).turn
    client.ask([user("Hi"), reasoning, searched, user("So?")])
    assert refusal(client, [user("Hi"), searched, user("So?")]) == "thinking_binding"
    assert refusal(client, [user("Hi"), reasoning, assistant("Rain."), user("So?")]) == "thinking_binding"


def test_a_system_message_stands_between_the_user_and_the_assistant(provider, refusal):
    client = Messages(provider)
    client.ask([user("Hi"), NOTE, assistant("Hello"), user("So?"), NOTE])
    client.ask([user("Hi"), client.call("a"), client.result("a"), NOTE])
    for history in [NOTE, user("Hi")], [user("Hi"), NOTE, user("So?")], [user("Hi"), assistant("Hello"), NOTE]:
        assert refusal(client, history) == "role_order"


def test_a_deferred_tool_is_loaded_by_a_reference_that_stands_alone(provider, refusal):
    client = Messages(provider)
    tools = [client.tool("read"), client.tool("ship") | {"defer_loading": True}]
    reference = {"type": "tool_reference", "tool_name": "ship"}
    use = [assistant([{"type": "tool_use", "id": "b", "name": "ship", "input": {}}]), client.result("b")]

    def history(*found):
        return [user("Hi"), client.call("a"), client.result("a", list(found)), *use]

    client.ask(history(reference), tools=tools)
    assert refusal(client, history(reference, text("Cleared.")), tools=tools) == "malformed"
    assert refusal(client, history(text("Cleared.")), tools=tools) == "tools"
    assert refusal(client, history(reference), tools=tools[:1]) == "tools"


@pytest.mark.parametrize(
    ("source", "citation"),
    [
        (
            {"type": "search_result", "source": "kb", "title": "Log", "content": [text("It passed.")]},
            {"type": "search_result_location", "search_result_index": 0},
        ),
        (
            {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "It passed."}},
            {"type": "char_location", "document_index": 0},
        ),
    ],
)
def test_a_citation_needs_its_source(provider, refusal, source, citation):
    client = Messages(provider)
    cited = [assistant([text("Yes.", citations=[citation])]), user("So?")]
    client.ask([user("Hi"), client.call("a"), client.result("a", [source]), *cited])
    assert refusal(client, [user("Hi"), client.call("a"), client.result("a", "Cleared."), *cited]) == "citation"


@pytest.mark.parametrize(("family", "make_client"), [("anthropic", Messages), ("openrouter-claude", Chat)])
def test_the_longer_breakpoint_comes_first(provider, refusal, make_client):
    client = make_client(provider)
    short, long = text("a", cache_control=FIVE_MINUTES), text("b", cache_control=HOUR)
    client.ask([user([long, short])])
    assert refusal(client, [user([short, long])]) == "parameter"
    assert refusal(client, [user([short])], extra_body={"cache_control": HOUR}) == "parameter"


@under("groq")
def test_tools_are_capped_and_refused_in_json_mode(provider, refusal):
    client, json_mode = Chat(provider), {"type": "json_object"}
    tools = [client.tool(f"t{number}") for number in range(129)]
    client.ask([user("Hi")], tools=tools[:128])
    client.ask([user("Hi")], response_format=json_mode)
    assert refusal(client, [user("Hi")], tools=tools) == "tools"
    assert refusal(client, [user("Hi")], tools=tools[:1], response_format=json_mode) == "tools"


@under("groq")
def test_groq_streams_its_usage_unasked(provider):
    _, chunks = provider.handle("/chat/completions", {"model": "m", "messages": [user("Hi")], "stream": True})
    assert chunks[-1]["x_groq"]["usage"]["prompt_tokens"] == provider.requests[0].tokens


@under("gemini")
def test_functions_do_not_mix_with_built_in_tools(provider, refusal):
    client, search = Responses(provider), {"type": "web_search"}
    client.ask([user("Hi")], tools=[search])
    assert refusal(client, [user("Hi")], tools=[search, client.tool("read")]) == "tools"


@under("mistral", "groq")
def test_an_unknown_field_is_refused(provider, refusal):
    client = Chat(provider)
    client.ask([user("Hi")], temperature=0)
    assert refusal(client, [user("Hi")], extra_body={"cache_control": FIVE_MINUTES}) == "parameter"


@under("mistral")
def test_mistral_has_its_own_order_and_ids(provider, refusal):
    client = Chat(provider)
    step = [client.call("abcDEF123"), client.result("abcDEF123")]
    client.ask([user("Hi"), NOTE, user("Anyone?"), *step])
    assert refusal(client, [user("Hi"), *step, user("So?")]) == "role_order"
    assert refusal(client, [user("Hi"), assistant("Hello"), NOTE, user("So?")]) == "role_order"
    assert refusal(client, [user("Hi"), client.call("call_1"), client.result("call_1")]) == "pairing"


@under("openrouter-claude")
@pytest.mark.parametrize("make_client", [Chat, Responses])
def test_a_cache_of_breakpoints_does_nothing_unasked_and_reports_its_writes(provider, make_client):
    client = make_client(provider)
    assert [client.ask([user(LONG)]).cached_tokens for _ in range(2)] == [0, 0]
    first, second = (client.ask([user(LONG)], extra_body={"cache_control": FIVE_MINUTES}) for _ in range(2))
    assert f'"cache_write_tokens":{first.prompt_tokens}' in first.raw.usage.model_dump_json()
    assert second.cached_tokens == first.prompt_tokens


@under("ollama")
def test_there_may_be_no_cache(provider):
    assert [Chat(provider).ask([user(LONG)]).cached_tokens for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("family", "make_client", "mark", "lifetime"),
    [("openai", Chat, None, 1800), ("anthropic", Messages, FIVE_MINUTES, 300), ("anthropic", Messages, HOUR, 3600)],
)
def test_a_prefix_expires_unless_it_is_read(provider, make_client, mark, lifetime):
    def is_cached_at(now):
        provider.clock = lambda: now
        return make_client(provider).ask([user([text(LONG, cache_control=mark)])]).cached_tokens > 0

    assert [is_cached_at(share * lifetime) for share in (0, 0.9, 1.8, 2.9)] == [False, True, True, False]


@pytest.mark.parametrize("make_client", [Messages, Responses])
def test_usage_is_summed_over_searches(provider, make_client, stream):
    provider.model = Reply("Rain.", searches=3)
    assert make_client(provider).ask([user(LONG)], stream=stream).prompt_tokens == 4 * provider.requests[0].tokens


def test_a_beta_lists_the_passes(provider):
    provider.model = Reply("Rain.", searches=1)
    usage = Messages(provider).ask([user(LONG)], betas=["any"]).raw.usage
    assert [each.input_tokens for each in usage.iterations] == [provider.requests[0].tokens] * 2
    assert usage.server_tool_use.web_search_requests == 1


def test_a_compaction_is_a_pass_outside_the_totals(provider):
    provider.model = Reply("Rain.", blocks=[{"type": "compaction", "content": "We spoke of foxes."}])
    usage = Messages(provider).ask([user(LONG)]).raw.usage
    compaction, message = usage.iterations
    assert (compaction.type, compaction.input_tokens) == ("compaction", provider.requests[0].tokens)
    assert usage.input_tokens == message.input_tokens < 20
