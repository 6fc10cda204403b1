import functools
import subprocess
import sys
import textwrap

import pytest

from ctxmw import Call, Options
from ctxmw.engine.detect.declarations import NOTHING_DECLARED, ToolKind
from ctxmw.engine.detect.side_effects import is_known_write, side_effect_of
from ctxmw.engine.detect.verbs import SideEffect
from ctxmw.integrations._tools import bound_tools
from ctxmw.runtime.host import Tool, digest
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.tool_options import Declarer

BRIEF = "Delete from the list every supplier without a licence.\nCreate table of contents first.\n" * 8


def call(name, /, **arguments):
    return Call("1", name, arguments)


def sh(command):
    return call("shell", command=command)


def declaring(*tools, **options):
    return Declarer(Options(**options)).declarations([Tool(name, "", 1, kind) for name, kind in tools])


@pytest.mark.parametrize(
    "made",
    [
        call("book_value", ticker="ACME"),
        call("send_rate", campaign=3),
        call("reflect", thought=BRIEF),
        call("delegate", input=BRIEF),
        call("warehouse", sql="-- update first?\nSELECT *\nFROM log\nWHERE line = 'x; delete from users'"),
        call("warehouse", sql="CREATE TEMP TABLE t AS SELECT 1; SELECT * FROM t"),
        call("search_web", query="DELETE FROM orders WHERE slow"),
        call("find_in_file", path="a.py", text="def main"),
        call("editor", command="view", path="a.py"),
        call("memory", command="create", path="/memories/a.md", file_text="Likes tea."),
        call("write_todos", todos=[{"content": BRIEF, "status": "pending"}]),
        call("http", method="GET", path="/orders", body="{}"),
        call("http", method="POST", url="http://shop.test/graphql", body="{ orders { id } }"),
        call("http", method="POST", url="http://shop.test/graphql", body="query { mutationLog }"),
        call("http", method="POST", url="http://shop.test/files/list_folder", body="{}"),
        call("quote", method="post", parcel="small"),
        call("python", script="import os\nprint(os.getcwd())"),
        sh("mkdir -p out && pip install pandas && curl -s http://shop.test/a > out/a.html"),
        sh("curl -s \\\n  -X POST \\\n  http://shop.test/search -d '{}'"),
        sh("python return_rates.py && git stash list && git push --dry-run"),
        sh("python - <<'END'\nimport os\nrm = 1\nEND"),
        sh('psql -c "select 1"'),
    ],
    ids=str,
)
def test_a_call_of_unknown_effect_is_no_action(made):
    assert not is_known_write(made, NOTHING_DECLARED)


@pytest.mark.parametrize(
    "made",
    [
        call("put", path="flag", content=""),
        call("editor", command="str_replace", path="a.py", old_str="a", new_str="b"),
        call("editor", command="delete", path="a.py"),
        call("files", items=[{"path": "a.py", "content": "x"}]),
        call("apply", input="*** Begin Patch\n*** Delete File: a.py\n*** End Patch"),
        call("run_query", query="/* tidy */ BEGIN;\nupdate orders o\nset state = 'paid'"),
        call("run_query", query="WITH old AS (SELECT 1) DELETE FROM orders WHERE id IN (SELECT * FROM old)"),
        call("http", method="delete", url="http://shop.test/orders/1"),
        call("http", method="POST", url="http://shop.test/graphql", body="mutation { pay }"),
        call("gateway", name="put", arguments={"path": "a", "content": "x"}),
        call("run_shell_command", args=["git", "commit", "-m", "x"]),
        sh("cd app && sed -i s/a/b/ a.py"),
        sh("echo on > flag"),
        sh("./deploy.sh"),
        sh('sqlite3 shop.db "drop table orders"'),
    ],
    ids=str,
)
def test_a_write_is_known_by_its_shape(made):
    assert is_known_write(made, NOTHING_DECLARED)


def test_the_application_comes_before_the_adapter_and_the_adapter_before_the_shape():
    write = call("put", path="a", content="x")
    assert not is_known_write(write, declaring(("put", ToolKind.READ)))
    assert is_known_write(write, declaring(("put", ToolKind.READ), write_tools=["put"]))
    assert not is_known_write(write, declaring(("put", ToolKind.WRITE), read_tools=["put"]))


def test_a_tool_that_may_write_does_not_when_it_is_given_a_select():
    declared = declaring(("db", ToolKind.MAY_WRITE))
    assert is_known_write(call("db", row=3), declared) and not is_known_write(call("db", sql="select 1"), declared)


def test_openais_built_in_patch_tool_acts():
    tools, _ = bound_tools([{"type": "apply_patch"}, {"type": "shell"}], None)
    declared = Declarer(Options()).declarations(tools)
    assert is_known_write(call("apply_patch"), declared) and not is_known_write(call("shell"), declared)


def test_a_function_makes_exceptions_to_a_list_of_names():
    def is_dry(made):
        return made.arguments.get("dry")

    dry, wet = call("job", dry=True), call("job", dry=False)
    declared = declaring(write_tools=["job"], read_tools=is_dry)
    assert is_known_write(wet, declared) and not is_known_write(dry, declared)
    declared = declaring(read_tools=["job"], write_tools=lambda made: not is_dry(made))
    assert is_known_write(wet, declared) and not is_known_write(dry, declared)


def test_declarations_override_a_names_verb_in_the_ledger():
    rate = call("exchange_rate", to="EUR")
    assert side_effect_of(rate, NOTHING_DECLARED) is SideEffect.EXTERNAL
    assert side_effect_of(rate, declaring(read_tools=["exchange_rate"])) is SideEffect.NONE
    assert side_effect_of(rate, declaring(("exchange_rate", ToolKind.READ))) is SideEffect.NONE
    assert side_effect_of(call("frob"), declaring(("frob", ToolKind.MAY_WRITE))) > SideEffect.NONE


def test_a_function_that_raises_keeps_more_in_view_and_hides_no_payment_from_the_ledger():
    def broken(made):
        return made.arguments["absent"]

    assert declaring(protected_tools=broken).protects(call("look"))
    assert not is_known_write(call("look"), declaring(write_tools=broken))
    assert not is_known_write(sh("rm a"), declaring(read_tools=broken))
    assert side_effect_of(call("pay"), declaring(read_tools=broken)) is SideEffect.EXTERNAL


def test_declarations_are_one_object_until_the_facts_change():
    declarer, tools = Declarer(Options(read_tools=lambda made: True)), [Tool("a", "", 1, ToolKind.READ)]
    first = declarer.declarations(tools)
    assert declarer.declarations([*tools, Tool("b", "", 1)]) is first
    assert declarer.declarations([]) != first
    assert {first: 1}[declarer.declarations(tools)]


async def _later(made):
    return True


@pytest.mark.parametrize("option", ["read_tools", "write_tools", "protected_tools"])
@pytest.mark.parametrize("value", ["look", [len], None, _later, lambda name, arguments: True])
def test_an_option_takes_names_or_a_plain_function_of_the_call(option, value):
    with pytest.raises(ValueError, match=f"{option}=.* a list of tool names.* function"):
        Options(**{option: value})


def test_a_tool_cannot_both_read_and_write():
    with pytest.raises(ValueError, match="'sql' is in both read_tools and write_tools"):
        Options(read_tools=["look", "sql"], write_tools={"sql"})


def test_the_key_of_stored_plans_is_as_released_for_names():
    assert Manager(Options(protected_tools={"b", "a"})).key == digest(None, "", True, True, True, "thrifty", ["a", "b"])


def test_the_key_of_stored_plans_is_the_same_in_another_process_for_a_function():
    code = (
        "import functools, textwrap, ctxmw.runtime.manager as m\n"
        "print(m.Manager(m.Options(protected_tools=functools.partial(textwrap.dedent))).key)"
    )
    there = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip()
    assert there == Manager(Options(protected_tools=functools.partial(textwrap.dedent))).key
