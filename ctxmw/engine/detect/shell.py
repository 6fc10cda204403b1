"""Reads a shell command line: its steps, and what each one does."""

import re
from functools import lru_cache

from ctxmw.engine.detect.sql_http import is_http_write, is_sql_write
from ctxmw.engine.detect.verbs import VERBS, SideEffect, effect_of_name, with_effect, word_set

_PROGRAMS = {
    **with_effect(SideEffect.FILE_EDIT, "cp mv mkdir touch tee ln chmod chown patch unzip"),
    **with_effect(SideEffect.DATA_CHANGE, "rm rmdir dd kill pkill dropdb createdb"),
    **with_effect(SideEffect.EXTERNAL, "mail sendmail scp rsync"),
}
_INERT_PROGRAMS = word_set("echo printf cat grep rg find ls cd head tail sed awk man which wc pytest jq for if")
# These only set up for later work, so they don't count as acting on what the agent has read.
_PREPARATION = word_set("mkdir touch unzip install")
_SQL_CLIENTS = word_set("psql mysql mariadb sqlite3 duckdb")

_STEP = re.compile(r"""(?:"[^"]*+"|'[^']*+'|[^;&|\n]|(?<=>)&)++""")
_QUOTED = re.compile(r""""[^"]*+"|'[^']*+'""")
_HEREDOC = re.compile(r"<<-?\s?['\"]?(\w++)[^\n]{0,300}+(\n.*?(?:\n\1\b|\Z))", re.DOTALL)
_PREAMBLE = re.compile(r"(?:\s|\(|\w++=\S*+|(?:sudo|env|time|then|do|xargs|npx|(?:ba|z)?sh -l?c)\s)*+")
_WRITES_FILE = re.compile(r"(?<![\d=>-])>>?\s*+(?!/dev/|&)[\w./~$]|^(?:sed|perl)\b.{0,40} -\w?i|\s--(?:write|fix)\b")
_SENDS = re.compile(r"(?:-X ?|--request |--method )(?:POST|PUT|PATCH|DELETE)|^curl\b.* (?:-d|--data\S*|--json|-F) ")
_NOISE = re.compile(r"""^cd \S+ && |(?<=^git) -C \S+| 2>(?:&1|/dev/null)|\$\(cat <<'?\w+'?""")
_EDITS_IN_PLACE = re.compile(r"^(?:sed|perl)\b.{0,40} -\w?i|\s--(?:write|fix)\b|^apply_patch\b")
# Only these count as writing. Any other program's redirected output is usually a download or a log, to be read next.
_WRITES_TEXT = re.compile(r"(?:echo|printf|cat)\b.*?(?<![\d=>-])>>?\s*+(?!/dev/|/tmp/|&)[\w./~$]")
_HTTP_METHOD = re.compile(r"(?:-X ?|--request |--method )([A-Z]+)")
_SCANNED = 2_000
"""Characters of a step that are searched for an HTTP method. The rest is the request's body."""
_WORDS_READ, _MOST_SUBCOMMANDS = 5, 3
"""Subcommands come first, as in `gh pr create`. A later word is an argument, whatever verb it may be."""


@lru_cache(maxsize=256)
def steps_of(command: str) -> tuple[str, ...]:
    """The simple commands of a command line, without `sudo` and the like."""
    steps = _STEP.findall(_HEREDOC.sub(_without_document, command).replace("\\\n", " "))
    return tuple(_PREAMBLE.sub("", step, count=1).strip() for step in steps)


@lru_cache(maxsize=256)
def main_step(command: str) -> tuple[SideEffect, str]:
    """The step of a command line that matters most: the push in `cd app && git add . && git push`."""
    steps = [(_step_effect(_QUOTED.sub("_", step)), step) for step in steps_of(command)]
    effect, step = max(steps, key=lambda judged: judged[0], default=(SideEffect.NONE, ""))
    goes_on = effect and (effect, step) != [judged for judged in steps if judged[1]][-1] and "&&" in command
    return effect, _NOISE.sub("", step if effect else command) + (" …" if goes_on else "")


def changes_something(command: str) -> bool:
    """Whether some step is known to write. This takes more evidence than `main_step`, which only ranks the steps."""
    return any(map(_changes, steps_of(command)))


def _changes(step: str) -> bool:
    bare = _QUOTED.sub("_", step)
    if _does_nothing(bare):
        return False
    path, *arguments = bare.split()
    program = path.rpartition("/")[2]
    if _EDITS_IN_PLACE.search(bare) or _WRITES_TEXT.match(bare):
        return True
    if program in _SQL_CLIENTS:
        return any(is_sql_write(quoted[1:-1]) for quoted in _QUOTED.findall(step))
    if _SENDS.search(bare[:_SCANNED]):
        method = _HTTP_METHOD.search(bare)
        return is_http_write(method[1] if method else "POST", step)
    if program in _INERT_PROGRAMS or program in _PREPARATION:
        return False
    if program in _PROGRAMS:
        targets = [word for word in arguments if not word.startswith("-")]
        return not (targets and targets[-1].startswith(("/tmp/", "/dev/")))
    # A script counts if a verb is its whole name, as in ./deploy.sh.
    script = [program.partition(".")[0]] if "/" in path else []
    verbs = [word for word in (*script, *_subcommands(arguments)) if word in VERBS]
    return bool(verbs) and all(VERBS[verb] and verb not in _PREPARATION for verb in verbs)


def _does_nothing(step: str) -> bool:
    return not step or step.startswith("#") or "--dry-run" in step or "--help" in step


def _subcommands(arguments: list[str]) -> list[str]:
    return [word for word in arguments[:_WORDS_READ] if word.replace("_", "").isalpha()][:_MOST_SUBCOMMANDS]


def _without_document(found: re.Match[str]) -> str:
    """A here-document is data. One inside a quoted argument, such as a commit's message, leaves its first line."""
    title = found[2].split("\n")[1].replace('"', "") if found.string.endswith('"$(cat ', 0, found.start()) else ""
    return found[0].removesuffix(found[2]) + title


def _step_effect(step: str) -> SideEffect:
    """The guessed side effect of one step, whose quoted strings have been blanked."""
    if _does_nothing(step):
        return SideEffect.NONE
    if _SENDS.search(step[:_SCANNED]):
        return SideEffect.EXTERNAL
    path, *arguments = step.split()
    program = path.rpartition("/")[2]
    effect = _PROGRAMS.get(program)
    if effect is None and program not in _INERT_PROGRAMS:
        subcommands = _subcommands(arguments)
        scripts = [word.rpartition("/")[2] for word in arguments[:1] if program.startswith(("python", "node", "bash"))]
        effect = next((e for e in map(effect_of_name, (program, *scripts, *subcommands)) if e is not None), None)
    return max(effect or SideEffect.NONE, SideEffect.FILE_EDIT if _WRITES_FILE.search(step) else SideEffect.NONE)
