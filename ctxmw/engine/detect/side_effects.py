"""Judges what a tool call did to the world, from its shape and the verbs in it."""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import lru_cache

from ctxmw.engine.detect.declarations import Declarations
from ctxmw.engine.message import Call, has_body, strings_in


class Impact(IntEnum):
    """The higher it is, the more harm in doing it twice."""

    READ = 0
    EDIT = 1
    RECORD = 2
    OUTWARD = 3


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _verbs(impact: Impact, verbs: str) -> dict[str, Impact]:
    return dict.fromkeys(verbs.split(), impact)


_VERBS = {
    **_verbs(
        Impact.READ,
        """get list read search find fetch query view show describe look lookup check inspect browse retrieve count
        calculate compute think analyze analyse summarize translate validate verify preview grep glob ls cat diff log
        status details info history wait poll test lint plan help""",
    ),
    **_verbs(
        Impact.EDIT,
        """write edit replace patch apply append insert save add set put move rename copy mkdir touch install uninstall
        checkout switch stash restore format fix generate draft""",
    ),
    **_verbs(
        Impact.RECORD,
        """create update modify change delete remove drop truncate destroy purge clear commit merge rebase revert reset
        close reopen archive assign enable disable toggle start stop restart kill spawn migrate upsert store register
        grant revoke mark resolve suspend resume activate deactivate import sync""",
    ),
    **_verbs(
        Impact.OUTWARD,
        """send reply forward notify invite publish deploy push upload submit pay charge refund transfer withdraw buy
        sell purchase book reserve cancel approve reject sign dispatch ship share subscribe unsubscribe escalate
        exchange return place post""",
    ),
}
# Nouns as often as verbs, so they count only in a name that has no other verb.
_OUTWARD_NOUNS = _words("email mail sms message tweet comment payment order booking reservation invoice schedule")
_PROGRAMS = {
    **_verbs(Impact.EDIT, "cp mv mkdir touch tee ln chmod chown patch unzip"),
    **_verbs(Impact.RECORD, "rm rmdir dd kill pkill dropdb createdb"),
    **_verbs(Impact.OUTWARD, "mail sendmail scp rsync"),
}
_INERT_PROGRAMS = _words("echo printf cat grep rg find ls cd head tail sed awk man which wc pytest jq for if")
_COMMAND_KEYS = ("command", "cmd", "commands", "script")
_ACTION_KEYS = ("action", "operation", "op", "method")
BODY_KEYS = _words("body content contents text patch diff edits new_string new_str new_text newText file_text")
PATH_KEYS = _words("path file file_path filepath filePath filename file_name target_file notebook_path")

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_STEP = re.compile(r"""(?:"[^"]*+"|'[^']*+'|[^;&|\n]|(?<=>)&)++""")
_QUOTED = re.compile(r""""[^"]*+"|'[^']*+'""")
_HEREDOC = re.compile(r"<<-?\s?['\"]?(\w++)[^\n]{0,300}+(\n.*?(?:\n\1\b|\Z))", re.DOTALL)
_PREAMBLE = re.compile(r"(?:\s|\(|\w++=\S*+|(?:sudo|env|time|then|do|xargs|npx|(?:ba|z)?sh -l?c)\s)*+")
_WRITES_FILE = re.compile(r"(?<![\d=>-])>>?\s*+(?!/dev/|&)[\w./~$]|^(?:sed|perl)\b.{0,40} -\w?i|\s--(?:write|fix)\b")
_SENDS = re.compile(r"(?:-X ?|--request |--method )(?:POST|PUT|PATCH|DELETE)|^curl\b.* (?:-d|--data\S*|--json|-F) ")
_SQL_WRITE = re.compile(
    r"\s*+(?:insert into|update \S+ set|delete from|(?:drop|create|alter|truncate) (?:table|index|database|view))\b",
    re.IGNORECASE,
)
_NOISE = re.compile(r"""^cd \S+ && |(?<=^git) -C \S+| 2>(?:&1|/dev/null)|\$\(cat <<'?\w+'?""")
_PATCHED_FILE = re.compile(r"^(?:\*\*\* \w+ File: |\+\+\+ (?:b/)?(?!/dev/null))([^\t\r\n]+)", re.MULTILINE)
_LONGEST_COMMAND = 20_000


def impact_of(call: Call, declared: Declarations) -> Impact:
    """What the application says a tool does counts for more than any guess."""
    real = unwrapped(call)
    impact = _guess(real)
    writes = call.name in declared.write_tools or real.name in declared.write_tools
    if writes and not (impact is Impact.EDIT and _names_file(real)):
        return Impact.OUTWARD
    return impact


def is_action(call: Call, declared: Declarations) -> bool:
    """Whether the call is known to have changed something. One of unknown effect counts as a read."""
    return has_body(call) or impact_of(call, declared) > Impact.EDIT


def unwrapped(call: Call) -> Call:
    """The real call, if this one is to a gateway that takes a tool's name and its arguments."""
    name = call.arguments.get("tool_name") or call.arguments.get("tool")
    if isinstance(name, str):
        for arguments in call.arguments.values():
            if isinstance(arguments, Mapping):
                return Call(call.id, name[:200], arguments)
    return call


def paths_of(call: Call) -> list[str]:
    """The files that the call names in its arguments, or else in a patch."""
    named = [path for key, path in call.arguments.items() if key in PATH_KEYS and isinstance(path, str)]
    return named or [path.strip() for text in strings_in(call.arguments) for path in _PATCHED_FILE.findall(text)]


def command_of(call: Call) -> str:
    """The shell command that the call runs, if it runs one."""
    for key in _COMMAND_KEYS:
        value = call.arguments.get(key)
        if isinstance(value, list):
            value = " ".join(map(str, value))
        if isinstance(value, str) and not _names_file(call):
            return value[:_LONGEST_COMMAND]
    return ""


@lru_cache(maxsize=256)
def main_step(command: str) -> tuple[Impact, str]:
    """The step of a command line that matters most: the push in `cd app && git add . && git push`."""
    steps = list(_steps(command))
    impact, step = max(steps, key=lambda judged: judged[0], default=(Impact.READ, ""))
    goes_on = impact and (impact, step) != [judged for judged in steps if judged[1]][-1] and "&&" in command
    return impact, _NOISE.sub("", step if impact else command) + (" …" if goes_on else "")


def _guess(call: Call) -> Impact:
    if command := command_of(call):
        return main_step(command)[0]
    arguments = call.arguments
    if any(isinstance(value, str) and _SQL_WRITE.match(value) for value in arguments.values()):
        return Impact.RECORD
    actions = (arguments.get(key) for key in (*_ACTION_KEYS, "command"))
    named = (_named_impact(name[:200]) for name in (*actions, call.name) if isinstance(name, str))
    impact = next((impact for impact in named if impact is not None), None)
    if impact is None:
        return Impact.EDIT if BODY_KEYS & arguments.keys() or has_body(call) else Impact.READ
    if impact is Impact.RECORD and _names_file(call) and BODY_KEYS & arguments.keys():
        return Impact.EDIT
    return impact


def _names_file(call: Call) -> bool:
    return not PATH_KEYS.isdisjoint(call.arguments)


@lru_cache(maxsize=1024)
def _named_impact(name: str) -> Impact | None:
    # What precedes a double underscore names a server, not an act.
    words = [word.lower() for word in _NAME_WORD.findall(name.rpartition("__")[2])]
    impacts = [_VERBS[word] for word in words if word in _VERBS]
    outward = not _OUTWARD_NOUNS.isdisjoint(words)
    if not impacts:
        return Impact.OUTWARD if outward else None
    if "and" in words or "or" in words:
        return max(impacts)
    if words[-1] in ("status", "details", "info", "history", "search", "lookup") and impacts[0] is Impact.OUTWARD:
        return Impact.READ  # refund_status
    return Impact.OUTWARD if impacts[0] and outward and "draft" not in words else impacts[0]


def _steps(command: str) -> Iterator[tuple[Impact, str]]:
    for found in _STEP.finditer(_HEREDOC.sub(_without_document, command)):
        step = _PREAMBLE.sub("", found[0], count=1).strip()
        yield _step_impact(_QUOTED.sub("_", step)), step


def _without_document(found: re.Match[str]) -> str:
    """A here-document is data. One inside a quoted argument, such as a commit's message, leaves its first line."""
    title = found[2].split("\n")[1].replace('"', "") if found.string.endswith('"$(cat ', 0, found.start()) else ""
    return found[0].removesuffix(found[2]) + title


def _step_impact(step: str) -> Impact:
    if not step or step.startswith("#") or "--dry-run" in step or "--help" in step:
        return Impact.READ
    if _SENDS.search(step[:2000]):
        return Impact.OUTWARD
    path, *arguments = step.split()
    program = path.rpartition("/")[2]
    impact = _PROGRAMS.get(program)
    if impact is None and program not in _INERT_PROGRAMS:
        subcommands = [word for word in arguments[:5] if word.replace("_", "").isalpha()][:3]
        scripts = [word.rpartition("/")[2] for word in arguments[:1] if program.startswith(("python", "node", "bash"))]
        impact = next((e for e in map(_named_impact, (program, *scripts, *subcommands)) if e is not None), None)
    return max(impact or Impact.READ, Impact.EDIT if _WRITES_FILE.search(step) else Impact.READ)
