"""Standing text: what binds the agent for longer than the step that brought it, such as a skill or a to-do list.

Each piece has a topic. A newer piece replaces an older one of the same topic, so two pieces share a topic only where
they are surely versions of one thing. What the adapter states comes first, then the conventions that agents share.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping

from ctxmw.engine.detect.declarations import PERSON, Declarations, ToolKind, unwrapped
from ctxmw.engine.detect.outcomes import has_failed, was_refused
from ctxmw.engine.detect.shell import steps_of
from ctxmw.engine.detect.side_effects import BODY_KEYS, command_of
from ctxmw.engine.detect.verbs import named_impact, word_set, words_of
from ctxmw.engine.message import Call, Message
from ctxmw.engine.words.injected import Range

_LONGEST_BY_WORDING = 4_000
"""Characters. Any page can open with "User rejected", but a person's reason is seldom longer than this."""
_NOTICE = 200
"""Characters under which a result may be a notice, such as "already loaded", and so replaces no text."""
_LONGEST_ERROR = 1_000
"""Characters over which a failed read has probably shown the file too, as `cat SKILL.md missing.md` does."""
_SHORTEST_PLAN = 80
"""Characters under which one line is the name of a plan, as in change_plan(plan="Unlimited Plus")."""

_INSTRUCTION_FILE = re.compile(
    r"(?:^|[/\\])(?:(?:SKILL|AGENTS?|CLAUDE|GEMINI|QWEN)(?:\.local|\.override)?\.md|(?:copilot-|\w[\w-]*\.)instructions\.md"
    r"|\.(?:cursor|windsurf|cline)rules|\.(?:cursor|claude|windsurf)[/\\]rules[/\\][\w./\\-]+\.mdc?)$",
    re.IGNORECASE,
)
_LONGEST_PATH = 500
_PAGERS = word_set("cat sed head tail nl less more bat type get-content")
_SEARCHES = word_set("search grep glob find list ls stat info")
_SEARCH_KEYS = word_set("pattern query regex")
_REMARK_KEYS = word_set(
    "description explanation reason reasoning thought justification timeout timeout_ms yield_time_ms"
)
"""Arguments that differ between two calls for the same thing."""

_SKILL_LOADERS = word_set("load use activate read invoke open view")
_NOT_SKILL_LOADERS = word_set("list search find run execute script")
_PEOPLE = word_set("user human operator person")
_ASKING = word_set("ask request prompt confirm")
_ANSWERS = word_set("input approval confirmation clarification assistance feedback question review help")
_QUESTIONS = word_set("ask question human clarify confirm ask_followup_question")
_TODOS = word_set("todo todos todolist checklist")
_PLANS = word_set("plan planning planner")
_REWRITES = word_set("write update set save create make submit propose present revise replace manage exit")
_LIST_KEYS = word_set("todos todo todo_list todoList items tasks steps plan checklist content text markdown")
_ITEM_KEYS = word_set("id task_id taskId todo_id index status state done completed")
_CLAUDE_TASKS = word_set("TaskCreate TaskUpdate TaskList")


def topic_of(call: Call, result: Message, declared: Declarations) -> str:
    """The topic of a call and its result, or "" if they are not standing text."""
    call = unwrapped(call)
    stated = declared.kinds.get(call.name)
    kind = stated if stated in _STANDING_KINDS else _conventional_kind(call)
    refused = len(result.text) <= _LONGEST_BY_WORDING and was_refused(result)
    if refused or result.speaker == PERSON or (kind is ToolKind.QUESTION and not result.failed):
        return _topic("answer", call.id, call.arguments, result.text)
    if result.opaque and (declared.defers_tools or kind is ToolKind.INSTRUCTIONS):
        return _topic("tools", result.attached)
    if kind is ToolKind.INSTRUCTIONS:
        return _instructions_topic(call, result)
    if kind in (ToolKind.TODO_LIST, ToolKind.TODO_ITEM) and not has_failed(result):
        return _list_topic(call) if kind is ToolKind.TODO_LIST else _topic("item", call.name, call.arguments)
    return ""


_STANDING_KINDS = (ToolKind.INSTRUCTIONS, ToolKind.TODO_LIST, ToolKind.TODO_ITEM, ToolKind.QUESTION)


def _conventional_kind(call: Call) -> ToolKind | None:
    words = set(words_of(call.name))
    if _asks_a_person(call.name, words):
        return ToolKind.QUESTION
    if _loads_instructions(call, words):
        return ToolKind.INSTRUCTIONS
    if call.name in _CLAUDE_TASKS:
        return ToolKind.TODO_ITEM
    is_for_todos = bool(words & _TODOS) or words >= {"to", "do"} or words >= {"task", "list"}
    if not (is_for_todos or words & _PLANS):
        return None
    if _holds_a_list(call.arguments):
        is_whole = not call.arguments.get("merge") and (words & _REWRITES or words <= _TODOS | _PLANS | {"list"})
        return ToolKind.TODO_LIST if is_whole else ToolKind.TODO_ITEM
    # get_plan(customer) is about somebody's subscription, but get_plan() can only mean the agent's own.
    return ToolKind.TODO_ITEM if is_for_todos or not call.arguments or words & {"step", "mode"} else None


def _asks_a_person(name: str, words: set[str]) -> bool:
    if words & _PEOPLE:
        return bool(words & _ASKING or "input" in words or words <= _PEOPLE | _ANSWERS)
    return name.lower() in _QUESTIONS or bool(words & {"ask", "request"} and words & _ANSWERS - {"question"})


def _loads_instructions(call: Call, words: set[str]) -> bool:
    if words & {"tool", "tools"} and words & {"search", "find", "load"} and len(words) == 2:
        return True
    # Unlike load_skills(names), list_skills(employee) and get_skills(candidate) are about people.
    if "skill" in words or ("skills" in words and (words & _SKILL_LOADERS or len(words) == 1)):
        return not (words & _NOT_SKILL_LOADERS or (named_impact(call.name) and not words & _SKILL_LOADERS))
    if command := command_of(call):
        steps = (
            [word.strip("\"'") for word in step.split()]
            for step in steps_of(command)
            if step and ">" not in step.replace("2>", "")
        )
        return any(_pages(words) and _names_instructions(words) for words in steps)
    if words & _SEARCHES or named_impact(call.name) or call.arguments.keys() & (_SEARCH_KEYS | BODY_KEYS):
        return False
    values = call.arguments.values()
    return _names_instructions(item for value in values for item in (value if isinstance(value, list) else [value]))


def _pages(words: list[str]) -> bool:
    """The program may come second, after a wrapper."""
    return any(word.lower() in _PAGERS for word in words[:2]) and "-i" not in words


def _names_instructions(values: Iterable[object]) -> bool:
    return any(isinstance(v, str) and len(v) <= _LONGEST_PATH and _INSTRUCTION_FILE.search(v) for v in values)


def _holds_a_list(arguments: Mapping[str, object]) -> bool:
    """Whether the items are there in words. A list of ids and statuses only updates an earlier one."""
    for key in _LIST_KEYS & arguments.keys():
        items = arguments[key]
        if isinstance(items, str) and ("\n" in items or len(items) >= _SHORTEST_PLAN):
            return True
        if isinstance(items, list | tuple) and not any(
            isinstance(i, Mapping) and i.keys() <= _ITEM_KEYS for i in items
        ):
            return True
    return False


def _instructions_topic(call: Call, result: Message) -> str:
    """Each page of a file has other arguments, and so its own topic."""
    if has_failed(result):
        return _topic("instructions", result.text) if len(result.text) > _LONGEST_ERROR else ""
    return _topic("instructions", call.name, _subject(call, _REMARK_KEYS), len(result.text) < _NOTICE)


def _list_topic(call: Call) -> str:
    """Its other arguments say whose list it is. An approved plan outlasts the checklists made from it."""
    words = set(words_of(call.name)) - _REWRITES
    return _topic("list", sorted(words), _subject(call, _REMARK_KEYS | _LIST_KEYS | {"merge"}))


def _subject(call: Call, ignored: frozenset[str]) -> list[tuple[str, object]]:
    return [(key, call.arguments[key]) for key in sorted(call.arguments.keys() - ignored)]


def _topic(kind: str, *identity: object) -> str:
    return f"{kind}:{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}"


_BLOCK = re.compile(
    r"^# (?P<project>(?:AGENTS|CLAUDE)\.md instructions[^\n]{0,500})\n+<INSTRUCTIONS>"
    r'|^<skill(?: name="(?P<skill>[^"\n]{1,200})" path=|>\n<name>(?P<named>[^\n]{1,200})\n<path>)'
    r"|^Base directory for this skill:(?P<rest>[^\n]{0,500})"
    r"|^<(?P<state>current_task_state)>"
    r"""|(?<![`"'])<(?P<reminder>system[-_]reminder)>""",
    re.MULTILINE,
)
_CLOSING = {"project": "INSTRUCTIONS", "skill": "skill", "named": "skill"}
_REMINDED_FILE = re.compile(r"^Contents of (\S{0,500}(?:CLAUDE|AGENTS)[\w.]{0,12}\.md)|^# (claudeMd)", re.MULTILINE)
_REMINDED_LIST = re.compile(r"(?:contents of your todo list|Here are the existing tasks)")


def parts_of(message: Message) -> list[tuple[str, Range]]:
    """The topics and ranges of the standing text that a framework put in a user-role message."""
    text, parts, position = message.text, [], 0
    if "<" not in text and "Base directory" not in text:
        return []
    while found := _BLOCK.search(text, position):
        kind = found.lastgroup or ""
        closing = f"</{_CLOSING.get(kind) or found[kind]}>"
        end = len(text) if kind == "rest" else text.find(closing, found.end()) + len(closing)
        if end < found.end():
            break
        position, name = end, found[kind]
        if kind == "reminder":
            body = text[found.end() : end]
            name = str(_REMINDED_FILE.findall(body) or _REMINDED_LIST.findall(body) or "")
        if name:
            parts.append((_topic("part", kind, name), (found.start(), end)))
    return parts
