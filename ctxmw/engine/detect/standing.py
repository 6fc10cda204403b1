"""Standing text: text that stays in force after the step that brought it, such as a skill or a to-do list.

Each piece has a topic. A newer piece replaces an older one of the same topic, so two pieces share a topic only where
they are surely versions of one thing. A topic such as "file/part" is replaced by "file" too. What the adapter states
comes first, then the conventions that agents share.
"""

import hashlib
import re
from collections.abc import Collection, Mapping

from ctxmw.engine.detect.conventions import REMARK_KEYS, REWRITES, conventional_kind, list_file, list_keys
from ctxmw.engine.detect.declarations import NO_KIND, PERSON, Declarations, ToolKind, unwrapped
from ctxmw.engine.detect.injected import block_end
from ctxmw.engine.detect.outcomes import has_failed, was_refused
from ctxmw.engine.detect.verbs import word_set, words_of
from ctxmw.engine.message import Call, Message
from ctxmw.engine.ranges import Range

_LONGEST_UNSURE = 4_000
"""Characters. A longer result is not guessed to be a person's: any page can open with "User rejected", but few people
write this much in answer to a tool."""
_NOTICE = 100
"""Characters under which a result may be a notice, such as "already loaded", and so replaces no text."""

_STANDING = ToolKind.INSTRUCTIONS | ToolKind.TODO_LIST | ToolKind.TODO_ITEM | ToolKind.QUESTION
_ITEM_LISTS = word_set("todos todo todo_list todoList items tasks steps plan checklist content text markdown")
_RELAYED = re.compile(
    r"User (?:has answered your questions|has approved your plan|inputs retrieved:|feedback received:)"
    r"|.{0,600} Executed instead: \S+ with arguments \{",  # LangChain's notice of an edit, whose start can be reworded
    re.DOTALL,
)

_MOST_TAGS = 100
"""Each kind of tag costs a pass over the text, and a text with more kinds is markup or code."""
_BLOCK = re.compile(
    r"^(?:# (?P<project>(?:AGENTS|CLAUDE)\.md instructions[^\n]{0,500})\n+(?=<INSTRUCTIONS>)"
    r"|Base directory for this skill:(?P<folder>[^\n]{0,500}))"
    r"""|(?<![`"'])<(?P<tag>[A-Za-z][\w-]{0,40}|additional context)(?: (?P<attributes>[^<>\n]{0,1000}))?>"""
    r"(?:\n<name>(?P<name>[^\n]{1,200}))?",
    re.MULTILINE,
)
_STANDING_TAGS = word_set("current_task_state user_instructions")
"""Agno's task list, and AGENTS.md as early versions of Codex sent it."""
_MAY_HOLD_TOPIC = re.compile(f"<(?:INSTRUCTIONS|skill|system[-_]reminder|{'|'.join(_STANDING_TAGS)})")
"""Without one of these, the tags of a pasted page need not be walked."""
_REMINDED = re.compile(
    r"^Contents of \S{0,500}(?:CLAUDE|AGENTS)[\w.]{0,12}\.md|^# claudeMd|^### Skill: .{1,200}"
    r"|contents of your todo list|Here are the existing tasks|A plan file exists from plan mode",
    re.MULTILINE,
)


def topic_of(call: Call, result: Message, declared: Declarations) -> str:
    """The topic of a call and its result, or "" if they are not standing text."""
    call = unwrapped(call)
    kind = declared.kinds.get(call.name, NO_KIND)
    if not kind & _STANDING:
        kind |= conventional_kind(call)
    if _is_from_person(result, kind):
        return _topic_key("answer", call.id, call.arguments, result.text)  # some providers give every call one id
    if result.loads:
        return _topic_key("tools", result.attached)
    if ToolKind.INSTRUCTIONS in kind:
        return _instructions_topic(call, result)
    file = None if kind & _STANDING else list_file(call)
    if not (file or kind & _STANDING) or has_failed(result):
        return ""
    if file:
        whole = _topic_key("file", file.path)
        return whole if file.rewrites else f"{whole}/{_topic_key('part', call.name, _subject(call, ()))}"
    return _list_topic(call) if ToolKind.TODO_LIST in kind else _topic_key("item", call.name, call.arguments)


def _is_from_person(result: Message, kind: ToolKind) -> bool:
    """Whether a person wrote the result, as an answer to a question or in refusing the call."""
    if result.speaker == PERSON or ToolKind.QUESTION in kind:
        return True
    if len(result.text) > _LONGEST_UNSURE:
        return False
    is_stated = ToolKind.CONSULTS in kind or (ToolKind.NEEDS_APPROVAL in kind and result.failed)
    return is_stated or was_refused(result) or _RELAYED.match(result.text) is not None


def _instructions_topic(call: Call, result: Message) -> str:
    """The topic of a skill or a file of instructions. Each page of a file has other arguments, and so its own topic."""
    # A failed read replaces nothing, but stays: `cat SKILL.md missing.md` fails after showing the skill.
    stands_apart = len(result.text) < _NOTICE or has_failed(result)
    return _topic_key("instructions", call.name, _subject(call, ()), result.text if stands_apart else "")


def _list_topic(call: Call) -> str:
    """Which to-do list a call writes, so that it replaces only earlier versions of that list.

    String arguments beside the list, such as a project's name, tell lists apart. A number does not, unless it is an id:
    it is usually a version or a count.
    """
    words, keys = set(words_of(call.name)), set(list_keys(call.arguments)) - REMARK_KEYS
    keys = keys & _ITEM_LISTS or {key for key in keys if not isinstance(call.arguments[key], str)}
    # An update that names its items by id may leave the others as they were.
    lists = [value for key in sorted(keys) if "update" in words and isinstance(value := call.arguments[key], list)]
    ids = [item["id"] for items in lists for item in items if isinstance(item, Mapping) and "id" in item]
    counts = {key for key, value in call.arguments.items() if isinstance(value, int) and "id" not in words_of(key)}
    return _topic_key("list", sorted(words - REWRITES), sorted(keys), ids, _subject(call, keys | counts))


def _subject(call: Call, ignored: Collection[str]) -> list[tuple[str, object]]:
    """The arguments that say what the call is about, and so tell one topic from another."""
    return [(key, call.arguments[key]) for key in sorted(call.arguments.keys() - REMARK_KEYS) if key not in ignored]


def parts_of(message: Message) -> list[tuple[str, Range]]:
    """The topics and ranges of the standing text that a framework put in a user-role message.

    What stands inside any other pair of tags is passed over: it may be a retrieved page that poses as a skill.
    """
    text, position = message.text, 0
    parts: list[tuple[str, Range]] = []
    if not (_MAY_HOLD_TOPIC.search(text) or "Base directory" in text):
        return parts
    closes: dict[str, bool] = {}
    while len(closes) < _MOST_TAGS and (found := _BLOCK.search(text, position)):
        tag, position = found["tag"] or "INSTRUCTIONS", found.end()
        if found["folder"] is not None:
            return [*parts, (_topic_key("skill", found["folder"]), (found.start(), len(text)))]
        end = block_end(text, tag, position) if closes.get(tag, True) else None
        closes[tag] = end is not None
        if end is None:
            continue
        position = end
        if topic := _block_topic(found, end):
            parts.append((topic, (found.start(), end)))
    return parts


def _block_topic(found: re.Match[str], end: int) -> str:
    tag = found["tag"]
    if found["project"] or tag in _STANDING_TAGS:
        return _topic_key("block", found["project"] or tag)
    if tag in ("skill", "skill_content"):
        name = found["name"] or (found["attributes"] if "name=" in (found["attributes"] or "") else "")
        return name and _topic_key("skill", name)
    if tag in ("system-reminder", "system_reminder") and (held := _REMINDED.findall(found.string, found.end(), end)):
        return _topic_key("reminder", held)
    return ""


def _topic_key(kind: str, *identity: object) -> str:
    """A short string that is equal exactly where the kind and the identity are."""
    return f"{kind}:{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}"
