"""Judges a tool call's side effects: by what is declared, or else by its arguments and its name."""

import re
from collections.abc import Mapping

from ctxmw.engine.detect.declarations import Declarations, ToolKind, unwrapped
from ctxmw.engine.detect.shell import changes_something, main_step
from ctxmw.engine.detect.sql_http import HTTP_METHODS, is_http_write, is_sql, is_sql_write
from ctxmw.engine.detect.verbs import LONGEST_NAME, SideEffect, effect_of_name, word_set, words_of
from ctxmw.engine.message import Call, has_body, strings_in

BODY_KEYS = word_set(
    """body content contents text patch diff edits new_string new_str new_text newText newString new_content new_source
    file_text insert_text code_edit replacement"""
)
PATH_KEYS = word_set(
    "path file file_path filepath filePath filename file_name target_file notebook_path relative_path absolute_path"
)
_HARMLESS = ToolKind.READ | ToolKind.INSTRUCTIONS | ToolKind.QUESTION
_SETTLED = _HARMLESS | ToolKind.WRITE | ToolKind.UNKNOWN | ToolKind.TODO_LIST | ToolKind.TODO_ITEM
"""Kinds that leave nothing to judge by the call's shape."""
_SHELLS = word_set("shell command bash terminal")
_FILE_OPERATIONS = ("delete", "remove", "rename", "move", "delete_file")
_COMMAND_KEYS = ("command", "cmd", "commands", "script")
_ACTION_KEYS = ("action", "operation", "op", "method")
_SQL_KEY = re.compile(r"sql|quer|statement|stmt|^(?:q|input|command|script)$", re.IGNORECASE)
_ADDRESS_KEYS = word_set("url uri endpoint path route")
_PATCHED_FILE = re.compile(r"^(?:\*\*\* \w+ File: |\+\+\+ (?:b/)?(?!/dev/null))([^\t\r\n]+)", re.MULTILINE)
_PATCH = re.compile(r"\s*+(?:\*\*\* Begin Patch|diff --git |--- [^\n]*+\n\+\+\+ )")
_OWN_NOTES = "/memories/"
"""Where Anthropic's memory tool and deepagents keep what the agent notes for itself."""
_LONGEST_COMMAND = 20_000
"""Characters that are parsed. The rest of a longer command is a script or a file's text."""


def is_known_write(call: Call, declared: Declarations) -> bool:
    """Whether the call is known to have changed something. One of unknown effect counts as a read.

    Once the agent has acted, what it read before may be pruned. So a wrong yes harms the task, while a wrong no only
    costs money. That is why a tool's name is no evidence here.
    """
    kind = declared.kind_of(call)
    if kind & _SETTLED:
        return ToolKind.WRITE in kind
    writes = _writes_by_shape(unwrapped(call))
    return ToolKind.MAY_WRITE in kind if writes is None else writes


def side_effect_of(call: Call, declared: Declarations) -> SideEffect:
    """How much harm there may be in repeating the call. It decides which calls a checkpoint lists.

    Here a wrong no is the worse mistake, since a payment may be made twice. So a tool's name counts too.
    """
    kind, real = declared.kind_of(call), unwrapped(call)
    if kind & _HARMLESS:
        return SideEffect.NONE
    effect = _guess(real)
    if ToolKind.WRITE in kind and not (effect is SideEffect.FILE_EDIT and _names_file(real.arguments)):
        return SideEffect.EXTERNAL
    return effect or (SideEffect.DATA_CHANGE if is_known_write(call, declared) else SideEffect.NONE)


def paths_of(call: Call) -> list[str]:
    """The files that the call names in its arguments, or else in a patch."""
    named = [path for key, path in call.arguments.items() if key in PATH_KEYS and isinstance(path, str)]
    return named or [path.strip() for text in strings_in(call.arguments) for path in _PATCHED_FILE.findall(text)]


def command_of(call: Call) -> str:
    """The shell command that the call runs, if it runs one."""
    for key in _COMMAND_KEYS if _SHELLS.isdisjoint(words_of(call.name)) else (*_COMMAND_KEYS, "args"):
        value = call.arguments.get(key)
        if isinstance(value, list):
            value = " ".join(map(str, value))
        if isinstance(value, str) and not _names_file(call.arguments):
            return value[:_LONGEST_COMMAND]
    return ""


def top_level_values(call: Call) -> list[object]:
    """The call's arguments, with a list's items in place of the list."""
    values = call.arguments.values()
    return [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]


def _writes_by_shape(call: Call) -> bool | None:
    """Whether an SQL statement, an HTTP request, a shell command or a file operation writes. None for other calls."""
    arguments, name = call.arguments, words_of(call.name)
    if "search" in name:  # what is searched for can look like anything
        return None
    queries = strings_in([value for key, value in arguments.items() if _SQL_KEY.search(key)])
    if statements := list(filter(is_sql, queries)):
        return any(map(is_sql_write, statements))
    method = str(arguments.get("method") or arguments.get("http_method")).upper()
    if method in HTTP_METHODS and not _ADDRESS_KEYS.isdisjoint(arguments):
        return is_http_write(method, str([value for value in arguments.values() if value]))
    # A script may be in any language, and Python's `import` is no shell command.
    if "script" not in arguments and (command := command_of(call)):
        return changes_something(command)
    if effect_of_name(call.name) is SideEffect.NONE:  # as in find_in_file(path, text)
        return None
    nested = top_level_values(call)
    if any(isinstance(item, str) and _PATCH.match(item) for item in nested):
        return True
    if any(isinstance(item, Mapping) and _edits_file(item) for item in (arguments, *nested)):
        return not any(path.startswith(_OWN_NOTES) for path in paths_of(call))
    return None


def _edits_file(arguments: Mapping[str, object]) -> bool:
    return _names_file(arguments) and (
        any(isinstance(arguments.get(key), str | list | tuple) for key in BODY_KEYS)
        or any(arguments.get(key) in _FILE_OPERATIONS for key in ("command", "type", *_ACTION_KEYS))
    )


def _guess(call: Call) -> SideEffect:
    """The side effect that the call's command, arguments or name suggest, in that order."""
    if command := command_of(call):
        return main_step(command)[0]
    arguments = call.arguments
    if any(isinstance(value, str) and is_sql_write(value) for value in arguments.values()):
        return SideEffect.DATA_CHANGE
    actions = (arguments.get(key) for key in (*_ACTION_KEYS, "command"))
    named = (effect_of_name(name[:LONGEST_NAME]) for name in (*actions, call.name) if isinstance(name, str))
    effect = next((effect for effect in named if effect is not None), None)
    if effect is None:
        return SideEffect.FILE_EDIT if BODY_KEYS & arguments.keys() or has_body(call) else SideEffect.NONE
    if effect is SideEffect.DATA_CHANGE and _names_file(arguments) and BODY_KEYS & arguments.keys():
        return SideEffect.FILE_EDIT
    return effect


def _names_file(arguments: Mapping[str, object]) -> bool:
    return not PATH_KEYS.isdisjoint(arguments)
