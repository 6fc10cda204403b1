import pytest

from ctxmw.testing import Reply, ToolCall
from tests.testing.clients import Messages, Responses, user

SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
]
COMPACTIONS = {
    Messages: {"type": "compaction", "content": "The story so far", "encrypted_content": "opaque"},
    Responses: {"type": "compaction", "id": "cmp_1", "encrypted_content": "The story so far"},
}
CHAINS = {
    "previous_response_id": (Responses, {}, lambda last: {"previous_response_id": last.raw.id}),
    "conversation": (Responses, {"conversation": "conv_1"}, lambda last: {"conversation": {"id": "conv_1"}}),
    "thread": (
        Messages,
        {"thread": {"type": "create"}},
        lambda last: {"thread": {"type": "continue", "previous_message_id": last.raw.id}},
    ),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_held_history_pairs_up_and_fills_the_window(provider, refusal, stream, chain):
    make_client, start, follow = CHAINS[chain]
    provider.model = [Reply(calls=[ToolCall("read", id="a")], thinking="Hmm"), "Done"]
    client = make_client(provider)
    first = client.ask([user("word " * 5000)], stream=stream, **start)
    second = client.ask([client.result("a")], stream=stream, **follow(first))
    assert [message.role for message in provider.requests[1].messages] == ["user", "assistant", "tool"]
    assert refusal(client, [user("word " * 5000)], **follow(second)) == "overflow"


@pytest.mark.parametrize(("chain", "status"), [("previous_response_id", 400), ("thread", 404)])
def test_expired_history_is_not_found(provider, refusal, chain, status):
    make_client, start, follow = CHAINS[chain]
    client = make_client(provider)
    first = client.ask([user("Hi")], **start)
    provider.expire_history()
    assert refusal(client, [user("More")], status=status, **follow(first)) == "not_found"


def test_an_unstored_response_cannot_be_continued(provider, refusal):
    client = Responses(provider)
    first = client.ask([user("Hi")], store=False)
    assert refusal(client, [user("More")], previous_response_id=first.raw.id) == "not_found"


def test_a_chain_and_a_conversation_exclude_each_other(provider, refusal):
    client = Responses(provider)
    both = {
        "previous_response_id": client.ask([user("Hi")]).raw.id,
        "conversation": client.sdk.conversations.create().id,
    }
    assert refusal(client, [user("More")], **both) == "parameter"


def test_a_conversation_starts_with_the_items_it_was_created_with(provider):
    client = Responses(provider)
    client.ask([user("More")], conversation=client.sdk.conversations.create(items=[user("Hi")]).id)
    assert provider.requests[0].text == "Hi\nMore"


def test_a_reference_needs_no_type(provider):
    client = Responses(provider)
    client.ask([user("Hi"), {"id": client.ask([user("Hi")]).raw.output[0].id}, user("More")])
    assert provider.requests[1].text == "Hi\nOK\nMore"


def test_a_stored_item_can_be_sent_by_reference(provider):
    client = Responses(provider)
    reference = {"type": "item_reference", "id": client.ask([user("Hi")]).turn[0]["id"]}
    client.ask([user("Hi"), reference, user("More")])
    assert provider.requests[1].text == "Hi\nOK\nMore"


@pytest.mark.parametrize("make_client", COMPACTIONS)
def test_what_precedes_a_compaction_is_ignored(provider, stream, make_client):
    provider.model = [Reply("Next", thinking="Hmm", blocks=[COMPACTIONS[make_client]]), "OK"]
    client, history = make_client(provider), [user("word " * 7000)]
    history += [*client.ask(history, stream=stream).turn, user("more " * 7000)]
    client.ask(history)
    assert provider.accepted[1].text.startswith("The story so far\nHmm\nNext\nmore")


def test_a_failed_compaction_counts_for_nothing(provider):
    provider.model = Reply("Next", blocks=[{"type": "compaction", "content": None}])
    client = Messages(provider)
    client.ask([user("First"), *client.ask([user("First")]).turn, user("Second")])
    assert provider.requests[1].text.startswith("First")


def test_a_turn_paused_on_a_server_tool_can_be_resumed(provider, stream):
    provider.model = [Reply(blocks=SEARCH, stop="pause_turn"), "High at noon."]
    client = Messages(provider)
    paused = client.ask([user("Tides?")], stream=stream)
    assert (paused.stop, paused.turn[0]["content"]) == ("pause_turn", SEARCH)
    assert client.ask([user("Tides?"), *paused.turn]).text == "High at noon."
