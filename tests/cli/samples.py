"""One conversation, spelled in each format that the command reads."""

import json

from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict

from tests.conformance.world import prose

PATHS = {"chat": "/v1/chat/completions", "anthropic": "/v1/messages", "responses": "/v1/responses"}


def user(text):
    return {"role": "user", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


def call(*ids, **arguments):
    functions = [{"name": "read", "arguments": json.dumps({"path": f"{id}.txt", **arguments})} for id in ids]
    calls = [{"id": id, "type": "function", "function": function} for id, function in zip(ids, functions, strict=True)]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def result(id, text="ok"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def session(turns=2, steps=2, tokens=200):
    messages = []
    for turn in range(turns):
        messages.append(user(f"Request {turn}: café ☕"))
        for id in (f"c{turn}_{step}" for step in range(steps)):
            messages += [call(id), result(id, f"page {id}\n{prose(id, tokens)}")]
        messages.append(answer(f"Answer {turn}."))
    return messages


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def _calls(message):
    return [(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in message.get("tool_calls", ())]


def anthropic(messages):
    turns = []
    for previous, message in zip([{}, *messages], messages, strict=False):
        if message["role"] == "tool":
            if previous.get("role") != "tool":
                turns.append(user([]))
            block = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
            turns[-1]["content"].append(block)
        else:
            uses = [{"type": "tool_use", "id": i, "name": n, "input": json.loads(a)} for i, n, a in _calls(message)]
            turns.append({"role": message["role"], "content": uses or message["content"]})
    return turns


def responses(messages):
    items = []
    for m in messages:
        if m["role"] == "tool":
            items.append({"type": "function_call_output", "call_id": m["tool_call_id"], "output": m["content"]})
        else:
            items += [{"type": "function_call", "call_id": i, "name": n, "arguments": a} for i, n, a in _calls(m)] or [
                m
            ]
    return items


def pi(messages):
    entries = [
        {"type": "session", "version": 3, "id": "s", "timestamp": "2025-01-01T00:00:00.000Z", "cwd": "/project"},
        {"type": "thinking_level_change", "id": "e", "parentId": None, "thinkingLevel": "low"},
    ]
    for number, m in enumerate(messages):
        uses = [{"type": "toolCall", "id": i, "name": n, "arguments": json.loads(a)} for i, n, a in _calls(m)]
        message = {"role": m["role"], "content": uses or [{"type": "text", "text": m["content"]}]}
        if m["role"] == "tool":
            message |= {"role": "toolResult", "toolCallId": m["tool_call_id"], "toolName": "read", "isError": False}
        link = {"id": f"e{number}", "parentId": entries[-1]["id"], "timestamp": "2025-01-01T00:00:01.000Z"}
        entries.append({"type": "message", **link, "message": message})
    return entries


FORMATS = {
    "chat": json.dumps,
    "anthropic": lambda messages: json.dumps(anthropic(messages)),
    "responses": lambda messages: json.dumps(responses(messages)),
    "dumpd": lambda messages: json.dumps(dumpd(convert_to_messages(messages))),
    "messages_to_dict": lambda messages: json.dumps(messages_to_dict(convert_to_messages(messages))),
    "model_dump": lambda messages: lines(m.model_dump() for m in convert_to_messages(messages)),
    "pi": lambda messages: lines(pi(messages)),
}
