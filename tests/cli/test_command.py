import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.cli.samples import call, result, session, user
from tests.conformance.world import prose

PAGE = (Path(__file__).parents[2] / "docs" / "command.md").read_text(encoding="utf-8")


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_inspect_accounts_for_every_token_and_finds_the_largest(write, inspected):
    found = inspected(write([*session(), user("More."), call("big"), result("big", prose(0, 5_000))]))
    assert sum(found["parts"].values()) == found["tokens"] and found["parts"]["tool results"] > 0.9 * found["tokens"]
    assert (found["largest"][0]["ref"], found["largest"][0]["what"]) == (14, "read result")
    assert found["by_tool"]["read"] == found["parts"]["tool results"] + found["parts"]["tool calls"]


def test_inspect_reports_a_damaged_plan(ctxmw, write):
    assert "damaged" in ctxmw("inspect", write({"messages": session(), "ctxmw": {"version": 99}})).stdout


@pytest.mark.parametrize("command", ["inspect", "replay", "repair"])
def test_no_escape_code_or_markup_reaches_the_terminal(ctxmw, write, command):
    text = "\x1b[2J\x9b1m[bold]x[/oops]\u202e\ud83d"
    run = ctxmw(command, write({"model": text, "messages": [user(text), call(text), result("\a")]}, "[red]\x1b.json"))
    assert not re.search("[\a\x1b\x9b\u202e]", run.output) and "[red]\\x1b.json" in run.stdout
    assert "[bold]x[/oops]" in run.stdout


@pytest.mark.parametrize("command", ["inspect", "replay", "repair", "demo"])
def test_help_has_examples(ctxmw, command):
    assert f"  ctxmw {command}" in ctxmw(command, "--help").stdout.partition("Examples:")[2]


def test_the_version_is_printed(ctxmw):
    assert ctxmw("--version").stdout == f"ctxmw {version('ctxmw')}\n"


def test_memory_and_mcp_are_mounted(ctxmw):
    assert "--url" in ctxmw("memory", "list", "--help").stdout and "--url" in ctxmw("mcp", "--help").stdout


@pytest.mark.parametrize(("missing", "arguments", "extra"), [("typer", [], "cli"), ("agno", ["demo"], "demo")])
def test_a_missing_extra_gets_one_line_with_the_install_command(missing, arguments, extra):
    run = python(f"import sys; sys.modules[{missing!r}] = None; sys.argv[1:] = {arguments}; import ctxmw.__main__")
    (line,) = run.stderr.splitlines()
    assert run.returncode == 2 and f'pip install ".[{extra}]"' in line


def test_starting_loads_no_engine_and_no_framework():
    loaded = python("import sys, ctxmw.cli.app; print(*sys.modules)").stdout.split()
    assert "typer" in loaded and not {"ctxmw.engine", "langchain_core", "agno", "jinja2", "rich"}.intersection(loaded)


def test_the_commands_in_the_docs_run(ctxmw, write):
    blocks = re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    commands = [line.split()[1:] for block in blocks for line in block.splitlines() if line.startswith("ctxmw ")]
    write(session(12, 6, 800))
    assert len(commands) > 5 and all(ctxmw(*arguments).exit_code == 0 for arguments in commands)
