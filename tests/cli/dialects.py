"""One conversation, spelled in each format that the command reads and does not write."""

import json

from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages

from tests.cli.samples import anthropic, lines, responses


def _calls(message):
    calls = message.get("tool_calls", ())
    return [(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls]


def _by_parts(messages, text, call, result, key="content", model="assistant", results_from="user"):
    turns = []
    for previous, m in zip([{}, *messages], messages, strict=False):
        if m["role"] != "tool":
            parts = [call(*each) for each in _calls(m)] or [text(m["content"])]
            turns.append({"role": model if m["role"] == "assistant" else "user", key: parts})
            continue
        if previous["role"] != "tool":
            turns.append({"role": results_from, key: []})
        turns[-1][key].append(result(m["tool_call_id"], m["content"]))
    return turns


def gemini(messages, call="functionCall", response="functionResponse"):
    return _by_parts(
        messages,
        lambda text: {"text": text},
        lambda id, name, args: {call: {"name": name, "args": args}, "text": None},
        lambda id, text: {response: {"name": "read", "response": {"output": text}}},
        key="parts",
        model="model",
    )


def converse(messages):
    return _by_parts(
        messages,
        lambda text: {"text": text},
        lambda id, name, args: {"toolUse": {"toolUseId": id, "name": name, "input": args}},
        lambda id, text: {"toolResult": {"toolUseId": id, "content": [{"text": text}]}},
    )


def vercel(messages):
    return _by_parts(
        messages,
        lambda text: {"type": "text", "text": text},
        lambda id, name, args: {"type": "tool-call", "toolCallId": id, "toolName": name, "input": args},
        lambda id, text: {"type": "tool-result", "toolCallId": id, "output": {"type": "text", "value": text}},
        results_from="tool",
    )


def vercel_ui(messages):
    """A whole turn of the model's is one message."""
    turns, outputs = [], {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    for m in (m for m in messages if m["role"] != "tool"):
        if not turns or turns[-1]["role"] != m["role"]:
            turns.append({"id": str(len(turns)), "role": m["role"], "parts": []})
        uses = [{"type": f"tool-{n}", "toolCallId": i, "input": a, "output": outputs[i]} for i, n, a in _calls(m)]
        turns[-1]["parts"] += [{"type": "step-start"}, *(uses or [{"type": "text", "text": m["content"]}])]
    return turns


def opentelemetry(messages):
    return _by_parts(
        messages,
        lambda text: {"type": "text", "content": text},
        lambda id, name, args: {"type": "tool_call", "id": id, "name": name, "arguments": args},
        lambda id, text: {"type": "tool_call_response", "id": id, "response": text},
        key="parts",
        results_from="tool",
    )


def _respelled(messages, calls, result):
    return [
        {"role": m["role"], "content": m["content"]}
        | (calls(m) if _calls(m) else result(m["tool_call_id"]) if m["role"] == "tool" else {})
        for m in messages
    ]


def ollama(messages, result=lambda id: {"tool_name": "read"}):
    def calls(message):
        return {"tool_calls": [{"function": {"name": name, "arguments": args}} for _, name, args in _calls(message)]}

    return _respelled(messages, calls, result)


def swe_agent(messages):
    return _respelled(messages, lambda m: {"tool_calls": m["tool_calls"]}, lambda id: {"tool_call_ids": [id]})


def langfuse_messages(messages, result=lambda id: {"tool_call_id": id}):
    return _respelled(messages, lambda m: {"additional_kwargs": {"tool_calls": m["tool_calls"]}}, result)


def claude_code(messages, usage=lambda ref: None):
    """Each block is an entry, and each result hangs from its own call."""
    entries, callers = [{"type": "file-history-snapshot", "snapshot": {}}], {}
    for ref, turn in enumerate(anthropic(messages)):
        for block in turn["content"] if isinstance(turn["content"], list) else [turn["content"]]:
            is_text, message = isinstance(block, str), {"role": turn["role"]}
            message["content"] = block if is_text else [block]
            if turn["role"] == "assistant":
                message |= {"id": f"msg{ref}", "model": "claude-sonnet-4-5", "usage": usage(ref)}
            parent = (not is_text and callers.get(block.get("tool_use_id"))) or entries[-1].get("uuid")
            entries.append({"type": turn["role"], "uuid": f"u{len(entries)}", "parentUuid": parent, "message": message})
            if not is_text and "id" in block:
                callers[block["id"]] = entries[-1]["uuid"]
    return entries


def codex(messages):
    entries = [{"type": "session_meta", "payload": {"base_instructions": {"text": "Be brief."}}}]
    for item in responses(messages):
        entries.append({"type": "response_item", "payload": {"type": "message", **item}})
        entries.append({"type": "event_msg", "payload": {"type": "agent_message", "message": "Shown to the user."}})
    return entries


def _model_calls(messages):
    replies = [ref for ref, message in enumerate(messages) if message["role"] == "assistant"]
    return [(ref, f"2026-01-01T10:{ref // 60:02}:{ref % 60:02}Z") for ref in reversed(replies)]  # the newest first


def langsmith(messages, trace="t"):
    dumped = dumpd(convert_to_messages(messages))
    return [
        {
            "id": f"{trace}{ref}",
            "trace_id": trace,
            "run_type": "llm",
            "start_time": time,
            "inputs": {"messages": [dumped[:ref]]},
            "outputs": {"generations": [[{"text": "", "message": dumped[ref]}]]},
            "extra": {"metadata": {"ls_model_name": "gpt-4o"}},
            "prompt_tokens": 500 + 100 * ref,
            "completion_tokens": 10,
            "total_cost": "0.25",
        }
        for ref, time in _model_calls(messages)
    ]


def langfuse(messages, trace="t"):
    spelled = langfuse_messages(messages)
    tool = {"role": "tool", "content": {"type": "function", "function": {"name": "read"}}}
    return [
        {
            "id": f"{trace}{ref}",
            "traceId": trace,
            "type": "GENERATION",
            "startTime": time,
            "model": "gpt-4o",
            "input": json.dumps([*spelled[:ref], tool]),
            "output": json.dumps(spelled[ref]),
            "usageDetails": {"input": 100 * ref, "input_cache_read": 500, "output": 10},
            "costDetails": {"total": 0.25},
        }
        for ref, time in _model_calls(messages)
    ]


def _downloaded(observations):
    bare = [{**each, "input": None, "output": None} for each in observations]
    return {"observations": observations, "trace": {"id": "t", "observations": bare}}


READ_ONLY = {
    "gemini": lambda messages: {"contents": gemini(messages)},
    "gemini in snake case": lambda messages: gemini(messages, "function_call", "function_response"),
    "converse": lambda messages: {"modelId": "any", "messages": converse(messages)},
    "ollama": ollama,
    "ollama without names": lambda messages: ollama(messages, lambda id: {}),
    "vercel": vercel,
    "vercel ui": vercel_ui,
    "opentelemetry": opentelemetry,
    "swe-agent": lambda messages: {"trajectory": [{"query": messages[:1]}], "history": swe_agent(messages)},
    "langfuse messages": langfuse_messages,
    "claude code": lambda messages: lines(claude_code(messages)),
    "codex": lambda messages: lines(codex(messages)),
    "langsmith": lambda messages: lines(langsmith(messages)),
    "langsmith nested": lambda messages: {"run_type": "chain", "inputs": {}, "child_runs": langsmith(messages)},
    "langsmith roots": lambda messages: [{"run_type": "chain", "inputs": {}, "outputs": {"messages": messages}}],
    "langfuse download": lambda messages: _downloaded(langfuse(messages)),
    "langfuse api": lambda messages: {"data": langfuse(messages), "meta": {"page": 1}},
}
