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
from ctxmw.engine.detect.outcomes import has_failed, was_refused
from ctxmw.engine.detect.verbs import word_set, words_of
from ctxmw.engine.message import Call, Message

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


def topic_of(call: Call, result: Message, declared: Declarations) -> str:
    """The topic of a call and its result, or "" if they are not standing text."""
    call = unwrapped(call)
    kind = declared.kinds.get(call.name, NO_KIND)
    if not kind & _STANDING:
        kind |= conventional_kind(call)
    if _is_from_person(result, kind):
        return topic_key("answer", call.id, call.arguments, result.text)  # some providers give every call one id
    if result.loads:
        return topic_key("tools", result.attached)
    if ToolKind.INSTRUCTIONS in kind:
        return _instructions_topic(call, result)
    file = None if kind & _STANDING else list_file(call)
    if not (file or kind & _STANDING) or has_failed(result):
        return ""
    if file:
        whole = topic_key("file", file.path)
        return whole if file.rewrites else f"{whole}/{topic_key('part', call.name, _subject(call, ()))}"
    return _list_topic(call) if ToolKind.TODO_LIST in kind else topic_key("item", call.name, call.arguments)


def _is_from_person(result: Message, kind: ToolKind) -> bool:
    """Whether a person wrote the result, as an answer to a question or in refusing the call."""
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
    return topic_key("instructions", call.name, _subject(call, ()), result.text if stands_apart else "")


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
    return topic_key("list", sorted(words - REWRITES), sorted(keys), ids, _subject(call, keys | counts))


def _subject(call: Call, ignored: Collection[str]) -> list[tuple[str, object]]:
    """The arguments that say what the call is about, and so tell one topic from another."""
    return [(key, call.arguments[key]) for key in sorted(call.arguments.keys() - REMARK_KEYS) if key not in ignored]


def topic_key(kind: str, *identity: object) -> str:
    """A short string that is equal exactly where the kind and the identity are."""
    return f"{kind}:{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}"
