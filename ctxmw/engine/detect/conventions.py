"""Recognises skills, project instructions, to-do lists and questions by the conventions that agents share.

An application's own tools use the same words: get_plan(customer) is about a subscription, and list_skills(employee)
about a person. So a name counts only with arguments that fit it.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ctxmw.engine.detect.declarations import NO_KIND, NOTHING_DECLARED, ToolKind
from ctxmw.engine.detect.shell import steps_of
from ctxmw.engine.detect.side_effects import BODY_KEYS, PATH_KEYS, command_of, side_effect_of, top_level_values
from ctxmw.engine.detect.verbs import effect_of_name, word_set, words_of
from ctxmw.engine.message import Call
from ctxmw.engine.paths import LONGEST_PATH

_INSTRUCTION_FILE = re.compile(
    r"(?:^|[/\\])(?:(?:SKILL|skill|AGENTS?|CLAUDE|GEMINI|QWEN)(?:\.local|\.override)?\.md"
    # The documents that a skill refers to.
    r"|skills[/\\][\w.-]+[/\\](?:[\w./\\-]+\.md|(?:references|assets)[/\\][\w./\\-]+\.\w+)"
    r"|(?:copilot-|[\w-]+\.)instructions\.md|\.(?:cursor|windsurf|cline)rules"
    r"|\.(?:cursor|claude|windsurf)[/\\]rules[/\\][\w./\\-]+\.mdc?)$"
)
_PAGERS = word_set("cat sed head tail nl less more bat type get-content")
_REDIRECTED = re.compile(r"(?<!2)>| -i\b")
_SEARCHES = word_set("search grep glob find list ls")
_SEARCH_KEYS = word_set("pattern query regex")
_LOADS = word_set("load use activate read invoke open view")
_RUNS = word_set("run execute script")
_INSTRUCTIONS = _LOADS | word_set("get project agent initial instructions")

_PEOPLE = word_set("user human operator person customer client manager supervisor reviewer owner admin")
_ANSWERS = word_set(
    "input approval confirmation clarification assistance feedback permission review choice confirm clarify"
)
_ASKING = word_set(
    "ask request get prompt seek wait await for from with tool question questions followup clarifying action"
)
_QUESTION_KEYS = word_set("question questions options choices follow_up context prompt")

_TODOS = word_set("todo todos todolist tasklist checklist")
_PLANS = word_set("plan planning planner")
_PROPOSES = word_set("submit propose present exit approve approval review confirm")
REWRITES = word_set("write update set save create make revise replace manage")
"""Verbs of a tool that is given the whole list."""
REMARK_KEYS = word_set("description explanation reason reasoning thought justification timeout yield_time_ms merge")
"""Arguments that only comment on a call or tune it, and so may differ between two calls for the same thing."""
_CLAUDE_TASKS = word_set("TaskCreate TaskUpdate TaskList")
_STATUS_KEYS = word_set("id task_id taskId todo_id index status state done completed")
_PROSE_FILE = re.compile(r"(?:[^\n]*[/\\])?([^/\\\n]+)\.(?:md|txt)", re.IGNORECASE)
_WHOLE_TEXT_KEYS = word_set("content contents text file_text")
_FEWEST_WORDS = 5
"""With fewer words a string is a plan's name and not a plan, as in update_plan(plan="Unlimited Plus")."""


def conventional_kind(call: Call) -> ToolKind:
    """What the call's name and arguments show it to be, for a tool that the adapter knows nothing of."""
    words = set(words_of(call.name))
    if kind := _question_kind(call, words):
        return kind
    if _loads_skill_or_tools(words) or _reads_instruction_file(call, words):
        return ToolKind.INSTRUCTIONS
    return _list_kind(call, words)


class ListFile(NamedTuple):
    """A call's use of a file that holds a to-do list or a plan."""

    path: str
    rewrites: bool
    """The call replaces the file's whole text. False for an edit or a read, and in doubt."""


def list_file(call: Call) -> ListFile | None:
    """The file that the call writes or shows, if its name suggests a to-do list or a plan: todo.md, task_plan.md."""
    if command := command_of(call):
        return next(filter(None, map(_list_file_in, steps_of(command))), None)
    arguments = call.arguments
    path = next((path for key, path in arguments.items() if key in PATH_KEYS and _is_list_file(path)), None)
    if not path or arguments.keys() & _SEARCH_KEYS:
        return None
    # A line number, a text to replace or a flag such as `append` makes it an edit.
    others = {key: value for key, value in arguments.items() if value and key not in PATH_KEYS | _WHOLE_TEXT_KEYS}
    verb = others.pop("command", "") or call.name
    is_whole = others.keys() <= REMARK_KEYS and not (REWRITES - {"update", "replace"}).isdisjoint(words_of(str(verb)))
    return ListFile(path.removeprefix("./"), is_whole and any(arguments.get(key) for key in _WHOLE_TEXT_KEYS))


def _list_file_in(step: str) -> ListFile | None:
    words = [word.strip("\"'()") for word in step.replace(">", " > ").split()]
    at = next((at for at, word in enumerate(words) if _is_list_file(word)), 0)
    is_written = words[at - 1 : at] == [">"]
    if not (at and (is_written or words[0].lower() in _PAGERS | {"tee"})):
        return None
    return ListFile(words[at].removeprefix("./"), is_written and ">>" not in step and "<<" in step)


def _is_list_file(path: object) -> bool:
    file = isinstance(path, str) and len(path) <= LONGEST_PATH and _PROSE_FILE.fullmatch(path)
    words = words_of(file[1]) if file else ()
    # The last word says what a file is: plan_prices.md holds prices.
    return words == ("tasks",) or any("".join(words[-last:]) in _TODOS | _PLANS for last in (1, 2, 3))


def list_keys(arguments: Mapping[str, object]) -> list[str]:
    """The arguments that hold the text of a list's items. Mere ids and statuses only update an earlier list."""
    return sorted(key for key, value in arguments.items() if _holds_items(value))


def _holds_items(value: object) -> bool:
    if isinstance(value, str):
        return "\n" in value or len(value.split(maxsplit=_FEWEST_WORDS)) >= _FEWEST_WORDS
    if isinstance(value, Mapping):
        return any(isinstance(item, list | tuple) for item in value.values())
    return isinstance(value, list | tuple) and all(map(_is_item, value))


def _is_item(item: object) -> bool:
    if isinstance(item, Mapping):
        return not item.keys() <= _STATUS_KEYS
    return isinstance(item, str) and not item.isdigit()


def _question_kind(call: Call, words: set[str]) -> ToolKind:
    """`QUESTION` if a person surely answers the call, `CONSULTS` if one may."""
    # Without a person in its name, it may ask a search engine, as ask_question(repository, question) does.
    keys = call.arguments.keys() - REMARK_KEYS
    only_asks = ("ask" in words or words == {"question"}) and words <= _ASKING and keys <= _QUESTION_KEYS
    if only_asks or ("ask" in words and words & _PEOPLE) or ("human" in words and "resources" not in words):
        return ToolKind.QUESTION
    # This may also be get_user_feedback(product), which returns a thousand reviews.
    is_about_answers = words & _ANSWERS or words >= {"prompt", "user"}
    if (is_about_answers and words <= _PEOPLE | _ANSWERS | _ASKING) or (
        words & {"request", "ask"} and "approval" in words
    ):
        return ToolKind.CONSULTS
    # A plan that is put to the user is a question: their "no, because ..." must outlast the next proposal.
    proposes = words & _PLANS and words & _PROPOSES and ("mode" in words or list_keys(call.arguments))
    return ToolKind.QUESTION if proposes else NO_KIND


def _loads_skill_or_tools(words: set[str]) -> bool:
    if words & {"tool", "tools"} and len(words) == 2:
        return bool(words & {"search", "find", "load"})
    if "skill" in words:
        return bool(not words & (_SEARCHES | _RUNS) and (words & _LOADS or not effect_of_name(" ".join(sorted(words)))))
    if "skills" in words:
        return len(words) == 1 or bool(words & _LOADS)
    return "instructions" in words and words <= _INSTRUCTIONS


def _reads_instruction_file(call: Call, words: set[str]) -> bool:
    if command := command_of(call):
        return any(map(_shows_instructions, steps_of(command)))
    return (
        _names_instructions(top_level_values(call))
        and not (words & _SEARCHES or call.arguments.keys() & (_SEARCH_KEYS | BODY_KEYS))
        and not side_effect_of(call, NOTHING_DECLARED)
    )


def _shows_instructions(step: str) -> bool:
    """Whether a shell command prints a file of instructions, as `cat SKILL.md` does."""
    words = [word.strip("\"'()") for word in step.split()]
    is_pager = any(word.lower() in _PAGERS for word in words[:2])  # a wrapper may come first
    return is_pager and not _REDIRECTED.search(step) and _names_instructions(words)


def _names_instructions(values: Iterable[object]) -> bool:
    return any(isinstance(v, str) and len(v) <= LONGEST_PATH and _INSTRUCTION_FILE.search(v) for v in values)


def _list_kind(call: Call, words: set[str]) -> ToolKind:
    """`TODO_LIST` if the call writes a whole list, `TODO_ITEM` if it touches a part of one."""
    if call.name in _CLAUDE_TASKS:
        return ToolKind.TODO_ITEM
    is_for_tasks = words >= {"task", "list"} or words - REWRITES == {"tasks"}
    is_for_todos = bool(words & _TODOS or words >= {"to", "do"} or (is_for_tasks and words & REWRITES))
    if not (is_for_todos or words & _PLANS):
        # Whatever the tool is called, an argument may say so. It is not known to replace the list.
        named = (key for key, value in call.arguments.items() if _is_collection(value) and _holds_items(value))
        return ToolKind.TODO_ITEM if any("".join(words_of(key)) in _TODOS for key in named) else NO_KIND
    if (words & REWRITES or words <= _TODOS | _PLANS | {"list"}) and list_keys(call.arguments):
        # create_todo(title, description) adds one item, and so does a list with Cursor's `merge`.
        is_one = is_for_todos and not any(map(_is_collection, call.arguments.values()))
        return ToolKind.TODO_ITEM if is_one or call.arguments.get("merge") else ToolKind.TODO_LIST
    # Without arguments, get_plan() can only mean the agent's own.
    return ToolKind.TODO_ITEM if is_for_todos or not call.arguments or "step" in words else NO_KIND


def _is_collection(value: object) -> bool:
    return isinstance(value, list | tuple | Mapping) or (isinstance(value, str) and "\n" in value)
