"""How each of Agno's models takes cache breakpoints and a routing key.

A breakpoint turns a string into a list of blocks, so it is set only as Agno formats the message. The application may
have patched `invoke`, which runs before that, to redact strings, and such a patch would let a list of blocks through.
"""

import functools
from collections import Counter
from collections.abc import Collection
from itertools import takewhile
from typing import Any, Literal

from agno.models.base import Model
from agno.models.message import Message as AgnoMessage

from ctxmw.engine.effects import Request
from ctxmw.engine.model import Caching
from ctxmw.formats import caching
from ctxmw.formats.blocks import kind_of
from ctxmw.formats.caching import CACHE_CONTROL, CACHE_POINT, add_breakpoints, own_breakpoints, with_breakpoint
from ctxmw.integrations.agno import _private
from ctxmw.integrations.agno.messages import BLOCKS, has_media
from ctxmw.integrations.agno.parameters import extra_of, is_claude
from ctxmw.runtime.host import Host

_Wire = Literal["messages", "converse", "chat", "responses", "other"]
_BlockId = tuple[object, int]
"""Names a formatted block: a result's call id or a text's role, and how many later blocks have that id or role."""
_STYLES: dict[_Wire, Caching] = {"converse": "cache_point", "chat": "breakpoints", "responses": "top_level"}


def describe(host: Host[AgnoMessage], model: Model) -> None:
    """Tell the host how this model's prompt cache is switched on, and what the application has asked of it."""
    wire, fields, extra = _wire_of(model), vars(model), extra_of(model)
    host.opt_in_cache, host.cache_style = wire == "messages", _STYLES.get(wire)
    # The application's breakpoints are usually here. The whole history is searched only before we add ours.
    given = {"extra_body": fields["extra_body"], **extra} if fields.get("extra_body") else extra
    marks = own_breakpoints(given, extra.get("system"), [message.content for message in host.messages[-4:]])
    host.arranged_cache = bool(marks) or (host.opt_in_cache and _breakpoints_in(model) >= caching.MOST_BREAKPOINTS)
    if (asked := caching.lifetime(given, marks)).seconds:
        host.target = host.target._replace(cache_seconds=asked.seconds, cache_write=asked.write_price)


def takes_key(model: Model, name: str) -> bool:
    fields, extra = vars(model), extra_of(model)
    if "extra_body" not in fields:
        return False  # it is not built on OpenAI's SDK
    others = [given.get(part) for given in (fields, extra) for part in ("extra_body", "extra_headers")]
    return not caching.has_own_key(name, fields, extra, fields.get("default_headers"), *others)


def apply(model: Any, request: Request, prompts: list[AgnoMessage], messages: list[AgnoMessage]) -> None:
    """Set the request's key and breakpoints, in a copy of the model and in the two lists."""
    if key := request.cache_key:
        _add(model, "extra_headers" if key.is_header else "extra_body", key.name, key.value)
    if not request.breakpoints or request.has_own_breakpoints:
        return
    wire, counts = _wire_of(model), request.all_breakpoints
    if wire == "messages":
        _for_claude(model, request, messages)
    elif wire == "converse":
        _for_converse(model, counts, messages)
    elif wire == "chat":
        add_breakpoints(messages, counts, _marked)
        add_breakpoints(prompts, [len(prompts)], _marked)
        if format_all := getattr(model, _private.FORMAT_MESSAGES, None):  # LiteLLM's class reads `content` itself
            setattr(model, _private.FORMAT_MESSAGES, functools.partial(_format_as_blocks, format_all))
    elif any(counts):  # on Responses only the end can be marked, and must be for the messages to be read
        _add(model, "extra_body", "cache_control", CACHE_CONTROL)


def _wire_of(model: Model) -> _Wire:
    if is_claude(model):
        return "messages"
    if model.provider == "AwsBedrock":
        return "converse"
    if hasattr(model, _private.FORMAT_TOOLS):
        return "responses"
    return "chat" if hasattr(model, "extra_body") else "other"


def _add(model: Any, parameter: str, name: str, value: object) -> None:
    extra = extra_of(model)
    given = extra.get(parameter) or getattr(model, parameter, None) or {}
    model.request_params = {**extra, parameter: {**given, name: value}}


def _breakpoints_in(claude: Any) -> int:
    """How many the model's own fields ask for. They precede the messages, so any lifetime is allowed."""
    blocks = getattr(claude, "system_prompt_blocks", None) or ()
    if callable(blocks):  # it may return others each time, and is taken to leave room for one
        return caching.MOST_BREAKPOINTS - 1
    on_blocks = sum(bool(block.cache) for block in blocks)
    return on_blocks + bool(claude.cache_system_prompt) + bool(getattr(claude, "cache_tools", False))


class _Marked(AgnoMessage):
    """A message that gains its breakpoint when Agno formats it."""

    def get_content(self, *args: Any, **keywords: Any) -> Any:
        content = super().get_content(*args, **keywords)
        return with_breakpoint(content) or content


def _marked(message: AgnoMessage) -> AgnoMessage | None:
    """None if it can't take a breakpoint. Agno would format a message's media in place of our blocks."""
    if has_media(message) or not with_breakpoint(message.content):
        return None
    marked = message.model_copy()
    marked.__class__ = _Marked
    return marked


def _format_as_blocks(format_all: Any, messages: list[AgnoMessage], *args: Any, **keywords: Any) -> Any:
    messages = [m.model_copy(update={"content": m.get_content()}) if type(m) is _Marked else m for m in messages]
    return format_all(messages, *args, **keywords)


def _for_claude(model: Any, request: Request, messages: list[AgnoMessage]) -> None:
    own = _breakpoints_in(model)
    counts = [count for count in request.all_breakpoints if count][own - caching.MOST_BREAKPOINTS :]
    if not (own or getattr(model, "system_prompt_blocks", None)):
        model.cache_system_prompt, model.extended_cache_time = True, False
    if request.caches_end and model.provider == "Anthropic":  # the clouds don't take the top-level setting
        _add(model, "extra_body", "cache_control", CACHE_CONTROL)
        counts.pop()
    block_ids: set[_BlockId] = set()

    def mark(message: AgnoMessage) -> AgnoMessage | None:
        data = message.provider_data or {}
        if message.role == "tool":
            block_ids.add((message.tool_call_id, 0))
            return message
        if message.role == "assistant" and data.get(BLOCKS):
            blocks = with_breakpoint(data[BLOCKS], ["tool_use"])
            return message.model_copy(update={"provider_data": {**data, BLOCKS: blocks}}) if blocks else None
        blocks = with_breakpoint(message.content) if message.role in ("user", "assistant") else None
        if blocks and isinstance(message.content, str):
            later = takewhile(lambda other: other is not message, reversed(messages))
            block_ids.add((message.role, sum(_count_texts(other) for other in later if other.role == message.role)))
            return message
        return message.model_copy(update={"content": blocks}) if blocks else None

    add_breakpoints(messages, counts, mark)
    for getter in ("get_client", "get_async_client") if block_ids else ():
        setattr(model, getter, functools.partial(_MarkingClient.of, getattr(model, getter), block_ids))


def _count_texts(message: AgnoMessage) -> int:
    """How many blocks of text Agno makes of this message for Claude."""
    content = (message.provider_data or {}).get(BLOCKS) or message.content
    return list(map(kind_of, content)).count("text") if isinstance(content, list) else bool(content)


class _MarkingClient:
    """Wraps Anthropic's client, to set breakpoints on blocks that exist only once Agno has formatted the request."""

    def __init__(self, inner: Any, block_ids: Collection[_BlockId]) -> None:
        self._inner, self._block_ids = inner, block_ids

    @classmethod
    def of(cls, get_client: Any, block_ids: Collection[_BlockId]) -> "_MarkingClient":
        return cls(get_client(), block_ids)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._inner, name)
        if name in ("beta", "messages"):
            return _MarkingClient(member, self._block_ids)
        return functools.partial(self._send, member) if name in ("create", "stream") else member

    def _send(self, method: Any, **keywords: Any) -> Any:
        left, later = set(self._block_ids), Counter[object]()  # some models repeat an id
        for message in takewhile(lambda _: left, reversed(keywords["messages"])):
            for position, block in reversed(list(enumerate(message["content"]))):
                fields = block if type(block) is dict else getattr(block, "__dict__", {})
                name = message["role"] if fields.get("type") == "text" else fields.get("tool_use_id")
                if name and (block_id := (name, later[name])) in left:
                    left.remove(block_id)
                    plain = block if fields is block else block.model_dump(exclude_unset=True)
                    message["content"] = blocks = message["content"][:]  # it may be the application's list
                    blocks[position] = {**plain, "cache_control": CACHE_CONTROL}
                later[name] += 1
        return method(**keywords)


def _for_converse(model: Any, counts: Collection[int], messages: list[AgnoMessage]) -> None:
    """Agno has no way to add a cache point, so they go into what it has formatted."""
    format_messages, is_nova = getattr(model, _private.FORMAT_MESSAGES), "nova" in model.id
    # Each message becomes one turn, except that consecutive results share one, and a system message has none.
    turns = [
        message.role != "system" and not (message.role == "tool" == before.role and before is not message)
        for before, message in zip([*messages[:1], *messages], messages, strict=False)
    ]
    from_the_end = {sum(turns[count:]) + 1 for count in counts if count}

    def with_cache_points(*args: Any, **keywords: Any) -> Any:
        formatted, system = format_messages(*args, **keywords)
        for content in [formatted[-back]["content"] for back in from_the_end if back <= len(formatted)]:
            # Bedrock refuses one after most media, and for Nova in a turn with tool blocks.
            if content and content[-1].keys() & ({"text"} if is_nova else {"text", "toolResult", "toolUse"}):
                content.append(CACHE_POINT)
        return formatted, system and [*system, CACHE_POINT]

    setattr(model, _private.FORMAT_MESSAGES, with_cache_points)
