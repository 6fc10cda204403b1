import asyncio
import re
import sys

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from ctxmw.cli.app import app
from ctxmw.runtime.database import engine_for


@pytest.fixture
def run(url):
    return lambda *arguments, **options: CliRunner().invoke(app, ["memory", *arguments, "--url", url], **options)


def test_the_official_client_drives_the_server(memory, url):
    memory.remember("Deploys need a ticket.", user="u2")

    async def session():
        server = StdioServerParameters(
            command=sys.executable, args=["-m", "ctxmw", "mcp", "--url", url, "--user", "u1"]
        )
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
            with engine_for(url).begin() as connection:
                connection.exec_driver_sql("DROP TABLE ctxmw_memory_notes")
            assert (await use("forget", id=id)).startswith("Error: The store failed: no such table")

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
    assert result.exit_code == 2 and re.search(": (line|note) 2", result.stderr) and not memory.notes(user="u1")


@pytest.mark.parametrize(
    "text", ['\ufeff{"text": "I prefer tea."}\r\n\r\n', '[\n  {\n    "text": "I prefer tea.", "id": "0b1c-77"\n  }\n]']
)
def test_bare_notes_are_imported_however_they_were_saved_as_if_remembered(run, memory, text):
    outputs = [run("import", "-", "--user", "u1", input=text.encode()).output for _ in range(2)]
    assert outputs == ["Read 1 note, and added 1.\n", "Read 1 note, and added 0.\n"]
    assert [(note.text, note.durable) for note in memory.notes(user="u1")] == [("I prefer tea.", True)]


def test_a_notes_control_characters_are_spelled_out(run, memory):
    memory.remember("Likes \x9b2J and \u202e.", user="u1")
    assert "Likes \\x9b2J and \\u202e." in run("list", "--user", "u1").output


def test_a_forgotten_user_option_is_pointed_out(run, memory):
    memory.remember("Has a dog.", user="u1")
    assert "--user" in run("list").stderr and "--user" in run("export").stderr


def test_erasing_a_user_on_a_project_does_not_erase_the_project(run, memory):
    memory.remember("Squash commits.", shared=True)
    assert run("erase", "--user", "u1", "--project", "atlas", "--yes").exit_code == 2 and memory.notes(shared=True)


def test_a_folder_without_a_model_is_named(run, memory, tmp_path):
    pytest.importorskip("onnxruntime")
    memory.remember("Has a dog.", user="u1")
    assert "lacks" in run("search", "dog", "--embedder", str(tmp_path)).stderr


def test_erase_asks_first_and_forget_takes_one_note(run, memory):
    note, _ = (memory.remember(text, user="u1") for text in ("Has a dog.", "Has a cat."))
    assert [run("forget", note.id, "--user", "u1").exit_code for _ in range(2)] == [0, 2]
    run("erase", "--user", "u1", input="n\n")
    assert len(memory.notes(user="u1")) == 1
    assert run("erase", "--user", "u1", "--yes").output == "Erased 1 note of user 'u1'.\n"


def test_a_mistyped_path_is_reported_and_not_created(run, tmp_path):
    assert "no database" in run("list").stderr and not list(tmp_path.iterdir())
