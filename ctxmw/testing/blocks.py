"""Anthropic's rules on where a block may stand and what it may point at."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ctxmw.testing.parts import Part
from ctxmw.testing.request import Request, conversation
from ctxmw.testing.script import Json, Refusal

_CITED = {"document_index": "document", "search_result_index": "search_result"}


def check_system_position(request: Request) -> None:
    """https://platform.claude.com/docs/en/build-with-claude/mid-conversation-system-messages"""
    previous: Part | None = None
    for message in conversation(request.parts):
        first = message[0]
        if first.role == "system" and not (previous and (previous.role != "assistant" or _is_server_result(previous))):
            raise Refusal("role_order", f"{first.path}: a system message must follow a turn of the user.")
        if previous and previous.role == "system" and first.role not in ("system", "assistant"):
            raise Refusal("role_order", f"{previous.path}: a system message must be last or precede the assistant.")
        previous = message[-1]


def check_tool_references(request: Request) -> None:
    """That a reference stands alone is not in the SDK's types, but users of the live API report the 400.

    No source says that the call of a tool that is no longer loaded is refused. The model can't see that tool, though,
    so refusing is the way to make a test notice.
    """
    definitions = [part.value for part in request.parts if part.kind == "definition"]
    unloaded = {tool.get("name") for tool in definitions if tool.get("defer_loading")}
    # An MCP server's tools are not listed in the request.
    all_are_listed = not any(tool.get("type") == "mcp_toolset" for tool in definitions)
    for part in request.parts:
        _check_alone(part, "tool_reference")
        for block in _within(part.block):
            if block.get("type") == "tool_reference":
                name = block.get("tool_name") or block["name"]
                if all_are_listed and name not in request.tools:
                    raise Refusal("tools", f"{part.path}: the reference to {name!r} matches none of the tools.")
                unloaded.discard(name)
        if part.call and part.call.name in unloaded:
            raise Refusal("tools", f"{part.path}: no tool_reference has loaded the deferred tool {part.call.name!r}.")


def load_deferred_tools(parts: Sequence[Part]) -> None:
    """Move each deferred definition's tokens to the parts that refer to it.

    https://platform.claude.com/docs/en/agents-and-tools/tool-use/tool-search-tool
    """
    sizes: dict[object, int] = {}
    for part in parts:
        if part.is_deferred:
            sizes[part.value.get("name")], part.tokens = part.tokens, 0
        elif sizes:
            references = (block for block in _within(part.block) if block.get("type") == "tool_reference")
            part.tokens += sum(sizes.get(block.get("tool_name"), 0) for block in references)


def check_citations(request: Request) -> None:
    """An index counts the blocks of its kind in the whole request (anthropic/types/citation_*_location_param.py).

    That a dangling one is refused is inferred from the 400 reported for the citations of a web search.
    """
    seen: Counter[str | None] = Counter()
    for part in request.parts:
        _check_alone(part, "search_result")
        seen.update(block.get("type") for block in _within(part.block))
        for citation in (part.block.get("citations") or ()) if part.block and part.block["type"] == "text" else ():
            dangles = any(citation.get(field, -1) >= seen[kind] for field, kind in _CITED.items())
            if dangles or (citation["type"] == "web_search_result_location" and not seen["web_search_result"]):
                raise Refusal("citation", f"{part.path}: a citation points at a source that is not in the request.")


def _check_alone(part: Part, kind: str) -> None:
    content = part.block.get("content") if part.block and part.kind == "result" else None
    kinds = {block["type"] for block in content} if isinstance(content, list) else set()
    if kind in kinds and len(kinds) > 1:
        raise Refusal("malformed", f"{part.path}: a result with a {kind} block may hold no other kind of content.")


def _is_server_result(part: Part) -> bool:
    return part.block is not None and "tool_use_id" in part.block


def _within(value: object) -> Iterator[Json]:
    """A block and those nested in it."""
    if isinstance(value, list):
        for block in value:
            yield from _within(block)
    elif isinstance(value, dict):
        yield value
        yield from _within([value.get(field) for field in ("content", "tool_references", "tool")])
