"""What makes a request invalid, apart from its size and its thinking."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import pairwise

from ctxmw.testing.blocks import check_citations, check_system_position, check_tool_references
from ctxmw.testing.parts import Part
from ctxmw.testing.request import Request, conversation, turns
from ctxmw.testing.rules import SHORT_ID_LENGTH, Rules
from ctxmw.testing.script import Refusal

_MAX_BREAKPOINTS = 4
_ANTHROPIC_ID = re.compile(r"[\w-]+", re.ASCII)
_SHORT_ID = re.compile(f"[a-zA-Z0-9]{{{SHORT_ID_LENGTH}}}")
_FUNCTION_TYPES = (None, "function", "custom")
_RoleOrder = Mapping[str | None, Collection[str]]
_ALTERNATING: _RoleOrder = {
    None: ("system", "user"),
    "system": ("user",),
    "user": ("assistant",),
    "assistant": ("user", "tool"),
    "tool": ("tool", "assistant"),
}
# mistral_common/protocol/instruct/validator.py, which also has the form of an id. Its newest versions let the user
# follow a tool; the API refused that as late as August 2026 (NousResearch/hermes-agent#84944).
_MISTRAL: _RoleOrder = {
    None: ("system", "user", "assistant"),
    "system": ("system", "user", "assistant"),
    "user": ("system", "user", "assistant"),
    "assistant": ("user", "assistant", "tool"),
    "tool": ("tool", "assistant"),
}


def check(request: Request, rules: Rules) -> None:
    """Raise a `Refusal` for the first rule that the request breaks."""
    messages = conversation(request.parts)
    _check_parameters(request, rules)
    _check_tools(request, rules)
    _check_content(request, messages)
    _check_call_ids(request, rules)
    _check_pairs(request, messages)
    _check_built_in_results(request)
    if request.api == "messages":
        _check_anthropic(request, rules)
    if request.api == "messages" or rules.cache_of(request) == "breakpoints":
        _check_breakpoints(request, rules)
    if request.api == "responses":
        _check_reasoning_is_followed(request, rules)
    if rules.require_reasoning:
        _check_reasoning_is_kept(request)
    if rules.strict_roles:
        _check_role_order(request, _ALTERNATING)
    if rules.mistral_roles:
        _check_role_order(request, _MISTRAL)


def _check_parameters(request: Request, rules: Rules) -> None:
    for name in rules.refuse_parameters:
        if request.body.get(name) is not None:
            raise Refusal("parameter", f"'{name}' is not supported with this model.", code="unsupported_parameter")
    if rules.known_parameters is not None:
        for name in sorted(request.body.keys() - set(rules.known_parameters)):
            raise Refusal("parameter", f"The request has a field that is not permitted: '{name}'.")
    if request.max_output is not None and request.max_output < 1:
        raise Refusal("parameter", f"The output allowance must be at least 1, not {request.max_output}.")
    if request.api == "chat" and request.body.get("tool_choice") and not request.tools:
        raise Refusal("parameter", "'tool_choice' needs 'tools' to be given too.")


def _check_tools(request: Request, rules: Rules) -> None:
    if rules.refuse_tools and request.tools:
        raise Refusal("tools", f"The model {request.model} does not support tools.")
    if rules.max_tools is not None and len(request.tools) > rules.max_tools:
        message = f"'tools' holds {len(request.tools)} entries, where {rules.max_tools} are allowed."
        raise Refusal("tools", message, code="array_above_max_length")
    functions = [part.value.get("type") in _FUNCTION_TYPES for part in request.parts if part.kind == "definition"]
    if rules.refuse_tools_in_json_mode and any(functions) and _asks_for_json(request):
        raise Refusal("tools", "A JSON response format and function calling exclude each other.")
    if rules.refuse_mixed_tools and any(functions) and not all(functions):
        raise Refusal("tools", "Built-in tools and function calling exclude each other.")
    if rules.require_tools and not request.tools and any(part.call for part in request.parts):
        raise Refusal("tools", "toolConfig is required when the messages hold toolUse or toolResult blocks.")
    for name, uses in Counter(request.tools).items():
        if uses > 1:
            raise Refusal("tools", f"tools: names must be unique, but {name!r} is defined {uses} times.")


def _asks_for_json(request: Request) -> bool:
    body = request.body
    wanted = body.get("response_format") or (body.get("text") or body.get("output_config") or {}).get("format") or {}
    return wanted.get("type") in ("json_object", "json_schema")


def _check_content(request: Request, messages: list[list[Part]]) -> None:
    if not messages:
        raise Refusal("empty", "At least one message is required.")
    # Anthropic and Bedrock refuse any blank block; the others only a message with nothing else in it.
    for group in ([part] for part in request.parts) if request.api in ("messages", "converse") else messages:
        if all(part.kind == "text" and not part.text.strip() for part in group):
            raise Refusal("empty", f"{group[0].path}: content must not be empty.")


def _check_call_ids(request: Request, rules: Rules) -> None:
    seen = set()
    for part in request.parts:
        if not part.call:
            continue
        if part.call.id in seen:
            raise Refusal("pairing", f"{part.path}: tool call ids must be unique, but {part.call.id} is repeated.")
        if request.api == "messages" and not _ANTHROPIC_ID.fullmatch(part.call.id):
            raise Refusal("pairing", f"{part.path}: a tool_use id may hold only letters, digits, '_' and '-'.")
        needs_short_id = rules.short_call_ids and request.api == "chat" and part.call.id not in rules.handwritten_calls
        if needs_short_id and not _SHORT_ID.fullmatch(part.call.id):
            raise Refusal("pairing", f"{part.path}: a tool call id must be {SHORT_ID_LENGTH} letters and digits.")
        seen.add(part.call.id)


def _check_pairs(request: Request, messages: list[list[Part]]) -> None:
    waiting: dict[str | None, Part] = {}
    previous = None
    for message in messages:
        first = message[0]
        if first.role == "tool":
            if not waiting.pop(first.call_id, None):
                raise Refusal("pairing", f"{first.path}: the tool result {first.call_id} answers no open tool call.")
        # Responses pairs by id alone, and Anthropic merges neighbouring turns of one role.
        elif request.api in ("chat", "converse") or (
            request.api == "messages" and not first.role == previous == "assistant"
        ):
            _refuse_unanswered(waiting)
        waiting.update((part.call.id, part) for part in message if part.call)
        previous = first.role
    _refuse_unanswered(waiting)


def _refuse_unanswered(waiting: dict[str | None, Part]) -> None:
    for call_id, part in waiting.items():
        raise Refusal("pairing", f"{part.path}: the tool call {call_id} needs its result next, ahead of anything else.")


def _check_built_in_results(request: Request) -> None:
    """The provider's own tools may answer in a later turn, but never without their call."""
    made = set()
    for part in request.parts:
        if part.kind != "other":
            continue
        block = part.value
        answered = block.get("call_id") if block["type"].endswith("_output") else block.get("tool_use_id")
        if not answered:
            made.update([block.get("id"), block.get("call_id")])
        elif answered not in made:
            raise Refusal("pairing", f"{part.path}: the tool result {answered} answers no tool call.")


def _check_anthropic(request: Request, rules: Rules) -> None:
    last = request.parts[-1]
    # A turn paused on a server tool or a compaction is sent back as it is, and is no prefill.
    if last.role == "assistant" and last.kind in ("text", "thinking") and not rules.allow_prefill:
        raise Refusal("prefill", "Assistant prefill is not supported by this model: end with a user message.")
    if rules.check_system_position:
        check_system_position(request)
    if rules.check_tool_references:
        check_tool_references(request)
    if rules.check_citations:
        check_citations(request)


def _check_breakpoints(request: Request, rules: Rules) -> None:
    hourly = [part.for_an_hour for part in request.parts if part.marked]
    if len(hourly) > _MAX_BREAKPOINTS:
        raise Refusal("parameter", f"At most {_MAX_BREAKPOINTS} blocks may carry cache_control, but {len(hourly)} do.")
    if whole := request.body.get("cache_control"):  # it comes last, even where the last block has its own
        hourly.append(whole.get("ttl") == "1h")
    if rules.check_breakpoint_order and (False, True) in pairwise(hourly):
        raise Refusal("parameter", "A cache_control with a ttl of 1h may not follow one with a ttl of 5m.")


def _check_reasoning_is_followed(request: Request, rules: Rules) -> None:
    by_id = rules.require_following_item and request.body.get("store") is not False
    for part, following in pairwise([*request.parts, None]):
        if not part or part.kind != "thinking":
            continue
        if not following or following.role != "assistant" or (by_id and following.needs != part.signature):
            message = f"The 'reasoning' item '{part.signature}' was sent without its required following item."
            raise Refusal("thinking_binding", message)


def _check_reasoning_is_kept(request: Request) -> None:
    sent = {part.signature for part in request.parts}
    for part in request.parts:
        if part.needs and part.needs not in sent:
            message = f"{part.path}: the item was sent without its required 'reasoning' item '{part.needs}'."
            raise Refusal("thinking_binding", message)


def _check_role_order(request: Request, may_follow: _RoleOrder) -> None:
    previous = None
    for first, *_ in turns(request.parts):
        if first.role not in may_follow[previous]:
            place = f"follow {previous}" if previous else "come first"
            raise Refusal("role_order", f"{first.path}: roles must alternate, and {first.role} cannot {place}.")
        previous = first.role
    if previous not in ("user", "tool"):
        raise Refusal("role_order", "The last message must be the user's or a tool's.")
