"""A loop may change its history between requests, in any way. The provider gets what it would without ctxmw."""

import copy
import gc
import weakref
from collections import UserDict
from functools import partial

import pytest
from anthropic.types import TextBlock

from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from tests.adapters.sdks import make_bot
from tests.conformance.world import WINDOW, last, prose, summaries

OPTIONS = {"context_limit": WINDOW, "cache_breakpoints": False}


def steps(api, start, count):
    """Each is two calls at once, with their results."""
    for ids in ((f"a{number}", f"b{number}") for number in range(start, start + count)):
        if api == "chat":
            calls = [{"id": i, "type": "function", "function": {"name": "look", "arguments": "{}"}} for i in ids]
            yield {"role": "assistant", "tool_calls": calls}
            yield from ({"role": "tool", "tool_call_id": i, "content": "Seen."} for i in ids)
        elif api == "responses":
            yield from ({"type": "function_call", "call_id": i, "name": "look", "arguments": "{}"} for i in ids)
            yield from ({"type": "function_call_output", "call_id": i, "output": "Seen."} for i in ids)
        else:
            uses = [{"type": "tool_use", "id": i, "name": "look", "input": {}} for i in ids]
            results = [{"type": "tool_result", "tool_use_id": i, "content": "Seen."} for i in ids]
            yield from ({"role": "assistant", "content": uses}, {"role": "user", "content": results})


def sender(provider, api, options=OPTIONS):
    resource, key = make_bot(provider, api, options=options).resource, "input" if api == "responses" else "messages"
    fixed = {"model": "test-model"} if api == "responses" else {"model": "test-model", "max_tokens": 300}
    return lambda history: (resource.create(**fixed, **{key: history}), last(provider).body[key])


def edit_a_result(history):
    result = history[12] if type(history[12].get("content")) is not list else history[12]["content"][1]
    result["output" if "output" in result else "content"] = "Redacted."


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize(
    "change",
    [
        edit_a_result,
        lambda history: history.__delitem__(slice(13, None)),
        lambda history: history.__delitem__(slice(13, 25)),
        lambda history: history.insert(13, {"role": "assistant", "content": "So far so good."}),
    ],
    ids=["edited in place", "rewound", "cut in the middle", "added in the middle"],
)
def test_a_changed_history_is_sent_as_it_is_now(provider, api, change):
    provider.window = 10 * WINDOW
    send = sender(provider, api, OPTIONS | {"context_limit": provider.window})
    history = [{"role": "user", "content": "Look."}]
    for start in range(0, 120, 20):
        history += steps(api, start, 20)
        if start == 60:
            change(history)
        assert send(history)[1] == history


def test_an_answer_may_go_on_in_the_next_request(provider):
    send, history = sender(provider, "responses"), [{"role": "user", "content": "Look."}, *steps("responses", 0, 2)]
    history.append({"role": "assistant", "content": "Once more."})
    send(history)
    history += steps("responses", 2, 1)

    assert send(history)[1] == history


@pytest.mark.parametrize("held_as", ["object", "mapping"])
def test_a_block_that_is_not_plain_data_is_measured_again_once_edited(provider, held_as):
    send, history = sender(provider, "messages"), [{"role": "user", "content": "Look."}, *steps("messages", 0, 2)]
    (block,) = send(history)[0].content
    block = block if held_as == "object" else UserDict(block.to_dict())
    history += [{"role": "assistant", "content": [block]}, {"role": "user", "content": "And?"}]
    send(history)

    edit = partial(setattr, block, "text") if held_as == "object" else partial(block.__setitem__, "text")
    edit("Redacted.")
    assert send(history)[1][-2]["content"][0]["text"] == "Redacted."
    edit(prose(1, 2 * WINDOW))
    send(history)
    assert summaries(provider) and not provider.refused


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_old_messages_are_not_worked_on_again(provider, api, monkeypatch):
    """Even if they are loaded anew for each request."""
    provider.window = 10 * WINDOW
    send = sender(provider, api, {"context_limit": provider.window})
    history = [{"role": "user", "content": "Look."}, *steps(api, 0, 100)]
    send(history)
    handled = []
    wire = {"chat": for_openai._CHAT, "responses": for_openai._RESPONSES, "messages": for_anthropic._MESSAGES}[api]
    for name in "split", "join":
        monkeypatch.setitem(vars(wire), name, counting(getattr(wire, name), handled))

    send(copy.deepcopy([*history, *steps(api, 100, 1)]))

    assert 0 < max(handled) < 50


def counting(method, sizes):
    return lambda items, *rest: sizes.append(len(items)) or method(items, *rest)


def test_a_message_that_could_not_be_read_is_not_left_out_of_later_requests(provider):
    send, history = sender(provider, "responses"), [{"role": "user", "content": "Look."}, *steps("responses", 0, 2)]
    send(history)
    history += steps("responses", 2, 1)
    history[-1]["call_id"] = ["b2"]
    for _ in range(2):
        with pytest.raises(TypeError):
            send(history)

    history[-1]["call_id"] = "b2"

    assert send(history)[1] == history


def test_conversations_that_open_alike_do_not_pile_up_in_memory(provider):
    class Text(str):
        """It can be referred to weakly."""

    send, examples = sender(provider, "messages"), [{"role": "user", "content": "Look."}, *steps("messages", 0, 1)]
    texts = weakref.WeakSet()
    for user in range(20):
        said = {"role": "assistant", "content": [TextBlock.model_construct(type="text", text=Text(f"Hello, {user}."))]}
        texts.add(said["content"][0].text)
        send([*examples, said, {"role": "user", "content": "And?"}])
    gc.collect()
    assert len(texts) == 1
