import asyncio
import re
import sys

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from ctxmw.cli.memory import app

SERVER = "import typer; from ctxmw.cli.memory import mcp; typer.run(mcp)"


@pytest.fixture
def run(url):
    return lambda *arguments, **options: CliRunner().invoke(app, [*arguments, "--url", url], **options)


def test_the_official_client_drives_the_server(memory, url):
    memory.remember("Deploys need a ticket.", user="u2")

    async def session():
        server = StdioServerParameters(command=sys.executable, args=["-c", SERVER, "--url", url, "--user", "u1"])
        async with Client(server) as client:

            async def use(name, **arguments):
                result = await client.call_tool(name, arguments)
                return ("Error: " if result.is_error else "") + result.content[0].text

            assert [tool.name for tool in (await client.list_tools()).tools] == [tool.name for tool in memory.tools]
            id = re.search(r"\[(\w+)\]", await use("remember", text="Deploys go out on Tuesdays."))[1]
            assert memory.get(id, user="u1").source == "an MCP client"
            assert await use("search_memory", query="deploy", user="u2") == f'[{id}] "Deploys go out on Tuesdays."'
            assert re.match("Error.*credential", await use("remember", text="My password is hunter2"))
            assert await use("forget", id=id) == "Forgotten."
            assert await use("search_memory") == "There are no notes."

    asyncio.run(session())


def test_list_and_search_show_one_users_notes(run, memory):
    for user, text in (("u1", "Plays the cello."), ("u1", "Has a dog."), ("u2", "Plays the oboe.")):
        memory.remember(text, user=user)
    assert re.findall('"(.*)"', run("list", "--user", "u1").output) == ["Has a dog.", "Plays the cello."]
    assert re.findall('"(.*)"', run("search", "playing", "--user", "u1").output) == ["Plays the cello."]


def test_an_export_can_be_imported_whole_and_twice(run, memory):
    memory.remember("猫が好き", user="u1")
    memory.rate(memory.remember("fakes", situation="testing", user="u1").id, confirmed=True, user="u1")
    exported = run("export", "--user", "u1").stdout_bytes
    for _ in range(2):
        assert run("import", "-", "--user", "u2", input=exported).exit_code == 0
    assert memory.notes(user="u2") == memory.notes(user="u1")


@pytest.mark.parametrize(
    "bad", ["not json", '{"text": 1}', '{"text": "password: hunter2"}', '{"text": "x", "confirmations": -5}']
)
def test_a_bad_import_says_why_and_adds_nothing(run, memory, bad):
    result = run("import", "-", "--user", "u1", input=f'{{"text": "Fine."}}\n{bad}\n')
    assert result.exit_code == 1 and result.stderr.startswith("Error: ") and not memory.notes(user="u1")


def test_erase_asks_first_and_forget_takes_one_note(run, memory):
    note, _ = (memory.remember(text, user="u1") for text in ("Has a dog.", "Has a cat."))
    assert [run("forget", note.id, "--user", "u1").exit_code for _ in range(2)] == [0, 1]
    run("erase", "--user", "u1", input="n\n")
    assert len(memory.notes(user="u1")) == 1
    assert run("erase", "--user", "u1", "--yes").output == "Notes erased: 1.\n"


def test_a_mistyped_path_is_reported_and_not_created(run, tmp_path):
    assert "no database" in run("list").stderr and not list(tmp_path.iterdir())
