import pytest

from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.testing.clients import Chat, Messages, Responses, assistant, user

BROKEN_PAIRS = {
    "orphan result": lambda c: [user("Hi"), assistant("Hello"), c.result("a")],
    "unanswered call": lambda c: [user("Hi"), c.call("a"), user("Well?")],
    "call left at the end": lambda c: [user("Hi"), c.call("a")],
    "wrong id": lambda c: [user("Hi"), c.call("a"), c.result("b")],
    "answered twice": lambda c: [user("Hi"), c.call("a"), c.result("a"), c.result("a")],
    "repeated id": lambda c: [user("Hi"), c.call("a"), c.result("a"), c.call("a"), c.result("a")],
}
LOOSE_ORDERS = {
    "two user turns": lambda c: [user("Hi"), user("Anyone?")],
    "two assistant turns": lambda c: [user("Hi"), assistant("Hello"), assistant("Again"), user("So")],
    "assistant first": lambda c: [assistant("Hello"), user("Hi")],
    "user after a result": lambda c: [user("Hi"), c.call("a"), c.result("a"), user("And?")],
    "late system message": lambda c: [
        user("Hi"),
        assistant("Hello"),
        {"role": "system", "content": "Note"},
        user("So"),
    ],
}


@pytest.mark.parametrize("fault", BROKEN_PAIRS)
def test_a_broken_pair_is_refused(client, refusal, fault):
    assert refusal(client, BROKEN_PAIRS[fault](client)) == "pairing"


@pytest.mark.parametrize(
    ("make_client", "call", "result"),
    [
        (
            Messages,
            assistant([{"type": "server_tool_use", "id": "a", "name": "web_search", "input": {}}]),
            assistant([{"type": "web_search_tool_result", "tool_use_id": "a", "content": []}]),
        ),
        (
            Responses,
            {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "call_id": "a", "output": []},
        ),
    ],
)
def test_a_built_in_tools_result_needs_its_call(provider, refusal, make_client, call, result):
    client = make_client(provider)
    assert client.ask([user("Hi"), call, result, user("So?")]).text == "OK"
    assert refusal(client, [user("Hi"), result, user("So?")]) == "pairing"


def test_chat_takes_custom_tools_and_an_earlier_refusal(provider):
    client = Chat(provider)
    call = {"role": "assistant", "tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "sql", "input": "1"}}]}
    history = [user("Hi"), {"role": "assistant", "refusal": "No."}, user("Please"), call, client.result("a")]
    client.ask(history, tools=[{"type": "custom", "custom": {"name": name}} for name in ("sql", "sh")])
    (request,) = provider.accepted
    assert request.tools == ["sql", "sh"]
    assert (request.messages[1].text, request.messages[3].calls) == ("No.", (ToolCall("sql", "1"),))


def test_two_mcp_servers_are_two_tools(provider):
    Responses(provider).ask([user("Hi")], tools=[{"type": "mcp", "server_label": label} for label in "ab"])
    assert provider.accepted[0].tools == ["a", "b"]


@pytest.mark.parametrize(
    "mistake",
    [lambda: Reply(ToolCall("f")), lambda: Reply(calls=ToolCall("f")), lambda: FakeProvider(refuse_parameters="top_p")],
)
def test_a_missing_list_is_reported_where_it_was_written(mistake):
    with pytest.raises(TypeError, match="a list of"):
        mistake()


def test_anthropic_wants_results_ahead_of_text(provider, refusal):
    client = Messages(provider)
    result, text = client.result("a")["content"][0], {"type": "text", "text": "Here"}
    assert client.ask([user("Hi"), client.call("a"), user([result, text])]).text == "OK"
    assert refusal(client, [user("Hi"), client.call("a"), user([text, result])]) == "pairing"


def test_anthropic_refuses_the_call_ids_of_other_providers(provider, refusal):
    client = Messages(provider)
    assert (
        refusal(client, [user("Hi"), client.call("functions.read:0"), client.result("functions.read:0")]) == "pairing"
    )


@pytest.mark.parametrize("history", [[], [user("")], [user([])], [user("Hi"), assistant(" \n"), user("Well?")]])
def test_empty_content_is_refused(client, refusal, history):
    assert refusal(client, history) == "empty"


def test_an_empty_tool_result_is_accepted(client):
    assert client.ask([user("Hi"), client.call("a"), client.result("a", "")]).text == "OK"


def test_prefill_is_refused_unless_allowed(provider, refusal):
    history = [user("Hi"), assistant("The answer is")]
    assert refusal(Messages(provider), history) == "prefill"
    provider.allow_prefill = True
    assert Messages(provider).ask(history).text == "OK"


@pytest.mark.parametrize("order", LOOSE_ORDERS)
def test_only_strict_roles_refuse_a_loose_order(provider, client, refusal, order):
    history = LOOSE_ORDERS[order](client)
    assert client.ask(history).text == "OK"
    provider.strict_roles = True
    assert refusal(client, history) == "role_order"


def test_strict_roles_accept_a_tool_loop(provider, client):
    provider.strict_roles = True
    history = [user("Hi"), client.call("a"), client.result("a"), assistant("Done"), user("Thanks")]
    assert client.ask(history).text == "OK"


def test_tool_blocks_can_require_tools(provider, client, refusal):
    provider.require_tools = True
    history = [user("Hi"), client.call("a"), client.result("a")]
    assert refusal(client, history) == "tools"
    assert client.ask(history, tools=[client.tool("read")]).text == "OK"


def test_a_model_can_refuse_tools(provider, client, refusal):
    provider.refuse_tools = True
    assert refusal(client, [user("Hi")], tools=[client.tool("read")]) == "tools"
    assert client.ask([user("Hi")]).text == "OK"


def test_a_tool_defined_twice_is_refused(client, refusal):
    assert refusal(client, [user("Hi")], tools=[client.tool("read")] * 2) == "tools"


def test_a_parameter_can_be_refused(provider, client, refusal):
    provider.refuse_parameters = ["temperature"]
    assert refusal(client, [user("Hi")], extra_body={"temperature": 0}) == "parameter"


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/responses"])
@pytest.mark.parametrize(
    "history", [7, [7], [{"role": "robot", "content": "Hi"}], [user([{"type": "text", "text": 7}])]]
)
def test_a_malformed_body_is_a_400(path, history):
    provider = FakeProvider()
    assert provider.handle(path, {"model": "m", "messages": history, "input": history})[0] == 400
    assert provider.refused[0].refusal.startswith("malformed")
