"""Standing text: what binds the agent for longer than the step that brought it, such as a skill or a to-do list.

Each piece has a topic. A newer piece replaces an older one of the same topic, so two pieces share a topic only where
they are surely versions of one thing. What the adapter states comes first, then the conventions that agents share.
"""

import hashlib
import re
from collections.abc import Collection, Mapping

from ctxmw.engine.detect.conventions import REWRITES, conventional_kind, list_keys
from ctxmw.engine.detect.declarations import NO_KIND, PERSON, Declarations, ToolKind, unwrapped
from ctxmw.engine.detect.outcomes import has_failed, was_refused
from ctxmw.engine.detect.verbs import word_set, words_of
from ctxmw.engine.message import Call, Message
from ctxmw.engine.ranges import Range

_LONGEST_UNSURE = 4_000
"""Characters of a result that only may be a person's. Any page can open with "User rejected", but few people write
more than this in answer to a tool."""
_NOTICE = 100
"""Characters under which a result may be a notice, such as "already loaded", and so replaces no text."""
_MOST_TAGS = 100
"""Each kind of tag costs a pass over the text, and a text with more kinds is markup or code."""

_STANDING = ToolKind.INSTRUCTIONS | ToolKind.TODO_LIST | ToolKind.TODO_ITEM | ToolKind.QUESTION
_REMARK_KEYS = word_set("description explanation reason reasoning thought justification timeout yield_time_ms merge")
"""Arguments that differ between two calls for the same thing."""
_ITEM_LISTS = word_set("todos todo todo_list todoList items tasks steps plan checklist content text markdown")
_RELAYED = re.compile(
    r"User (?:has answered your questions|has approved your plan|inputs retrieved:|feedback received:)"
    r"|.{0,600} Executed instead: \S+ with arguments \{",  # LangChain's notice of an edit, whose start can be reworded
    re.DOTALL,
)


def topic_of(call: Call, result: Message, declared: Declarations) -> str:
    """The topic of a call and its result, or "" if they are not standing text."""
    call = unwrapped(call)
    kind = declared.kinds.get(call.name, NO_KIND)
    if not kind & _STANDING:
        kind |= conventional_kind(call)
    if _is_a_persons(result, kind):
        return _topic("answer", call.id, call.arguments, result.text)  # some providers give every call one id
    if result.loads:
        return _topic("tools", result.attached)
    if ToolKind.INSTRUCTIONS in kind:
        return _instructions_topic(call, result)
    if not kind & _STANDING or has_failed(result):
        return ""
    return _list_topic(call) if ToolKind.TODO_LIST in kind else _topic("item", call.name, call.arguments)


def _is_a_persons(result: Message, kind: ToolKind) -> bool:
    if result.speaker == PERSON or ToolKind.QUESTION in kind:
        return True
    if len(result.text) > _LONGEST_UNSURE:
        return False
    is_stated = ToolKind.CONSULTS in kind or (ToolKind.NEEDS_APPROVAL in kind and result.failed)
    return is_stated or was_refused(result) or _RELAYED.match(result.text) is not None


def _instructions_topic(call: Call, result: Message) -> str:
    """Each page of a file has other arguments, and so its own topic."""
    # A failed read replaces nothing, but stays: `cat SKILL.md missing.md` fails after showing the skill.
    stands_apart = len(result.text) < _NOTICE or has_failed(result)
    return _topic("instructions", call.name, _subject(call, ()), result.text if stands_apart else "")


def _list_topic(call: Call) -> str:
    """The strings beside the list say whose list it is. A number, unless it is an id, is a version or a count."""
    words, keys = set(words_of(call.name)), set(list_keys(call.arguments)) - _REMARK_KEYS
    keys = keys & _ITEM_LISTS or {key for key in keys if not isinstance(call.arguments[key], str)}
    # An update that names its items by id may leave the others as they were.
    lists = [value for key in sorted(keys) if "update" in words and isinstance(value := call.arguments[key], list)]
    ids = [item["id"] for items in lists for item in items if isinstance(item, Mapping) and "id" in item]
    counts = {key for key, value in call.arguments.items() if isinstance(value, int) and "id" not in words_of(key)}
    return _topic("list", sorted(words - REWRITES), sorted(keys), ids, _subject(call, keys | counts))


def _subject(call: Call, ignored: Collection[str]) -> list[tuple[str, object]]:
    return [(key, call.arguments[key]) for key in sorted(call.arguments.keys() - _REMARK_KEYS) if key not in ignored]


def _topic(kind: str, *identity: object) -> str:
    return f"{kind}:{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}"


_BLOCK = re.compile(
    r"^(?:# (?P<project>(?:AGENTS|CLAUDE)\.md instructions[^\n]{0,500})\n+(?=<INSTRUCTIONS>)"
    r"|Base directory for this skill:(?P<folder>[^\n]{0,500}))"
    r"""|(?<![`"'])<(?P<tag>[A-Za-z][\w-]{0,40}|additional context)(?: (?P<attributes>[^<>\n]{0,1000}))?>"""
    r"(?:\n<name>(?P<name>[^\n]{1,200}))?",
    re.MULTILINE,
)
_STANDING_TAGS = word_set("current_task_state user_instructions")
"""Agno's task list, and AGENTS.md as early versions of Codex sent it."""
_REMINDED = re.compile(
    r"^Contents of \S{0,500}(?:CLAUDE|AGENTS)[\w.]{0,12}\.md|^# claudeMd|^### Skill: .{1,200}"
    r"|contents of your todo list|Here are the existing tasks|A plan file exists from plan mode",
    re.MULTILINE,
)


def parts_of(message: Message) -> list[tuple[str, Range]]:
    """The topics and ranges of the standing text that a framework put in a user-role message.

    What stands inside any other pair of tags is passed over: it may be a retrieved page that poses as a skill.
    """
    text, position = message.text, 0
    parts: list[tuple[str, Range]] = []
    if "<" not in text and "Base directory" not in text:
        return parts
    closes: dict[str, bool] = {}
    while len(closes) < _MOST_TAGS and (found := _BLOCK.search(text, position)):
        tag, position = found["tag"] or "INSTRUCTIONS", found.end()
        if found["folder"] is not None:
            return [*parts, (_topic("skill", found["folder"]), (found.start(), len(text)))]
        end = _block_end(text, tag, position) if closes.get(tag, True) else None
        closes[tag] = end is not None
        if end is None:
            continue
        position = end
        if topic := _block_topic(found, end):
            parts.append((topic, (found.start(), end)))
    return parts


def _block_end(text: str, tag: str, start: int) -> int | None:
    """The last closing tag before the next block of this kind, so that a block's content can't end it early."""
    closing = f"</{tag}>"
    if (first := text.find(closing, start)) < 0:
        return None
    # Agno appends these once, so even a pair of the same tags inside them is content.
    following = -1 if tag in ("references", "additional context") else text.find(f"<{tag}", first)
    return text.rfind(closing, first, following if following >= 0 else len(text)) + len(closing)


def _block_topic(found: re.Match[str], end: int) -> str:
    tag = found["tag"]
    if found["project"] or tag in _STANDING_TAGS:
        return _topic("block", found["project"] or tag)
    if tag in ("skill", "skill_content"):
        name = found["name"] or (found["attributes"] if "name=" in (found["attributes"] or "") else "")
        return name and _topic("skill", name)
    if tag in ("system-reminder", "system_reminder") and (held := _REMINDED.findall(found.string, found.end(), end)):
        return _topic("reminder", held)
    return ""
