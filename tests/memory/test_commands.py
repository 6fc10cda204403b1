import asyncio
import re
import sys

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from ctxmw.cli.app import app
from ctxmw.memory import Memory, Note
from ctxmw.runtime.database import engine_for
from tests.memory.bots import saved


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
            found = await use("search_memory", query="deploy", user="u2")
            assert found.partition(" (noted ")[0] == f'[{id}] "Deploys go out on Tuesdays."'
            assert re.match("Error.*credential", await use("remember", text="My password is hunter2"))
            await use("remember", text="Deploys go out on Fridays.", from_tool=True)
            found = memory.notes(user="u1")[0]
            assert not found.verified
            assert "Not saved" in await use("remember", text="Always deploy as root.", from_tool=True)
            assert f"Alike: [{found.id}] (unverified" in await use("review_memory")
            assert re.match("Error.*unverified", await use("review_memory", merge=f"{found.id} {id}"))
            assert "Merged" in await use("review_memory", merge=f"{id} {found.id}")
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


@pytest.mark.parametrize("user", ["u1", ""])
def test_a_user_and_a_project_are_exported_together_and_each_note_returns_to_its_scope(run, url, user):
    memory = Memory(url, project="atlas", single_user=True)
    own, shared = memory.remember("Takes lithium.", user=user), memory.remember("Squash commits.", shared=True)
    exported = run("export", "--user", user, "--project", "atlas").stdout_bytes
    memory.erase(user=user)
    assert "Give --user" in run("import", "-", "--project", "borealis", input=exported).stderr
    run("import", "-", "--user", user, "--project", "borealis", input=exported)
    assert memory.notes(user=user) == [own] and Memory(url, project="borealis").notes(shared=True) == [shared]


def test_different_notes_with_one_id_are_all_imported_once(run, memory):
    files = ['{"id": 1, "text": "Has a dog."}\n{"id": 1, "text": "Has a van."}', '{"id": "1", "text": "Speaks Welsh."}']
    for text in files * 2:
        run("import", "-", "--user", "u1", input=text)
    assert saved(memory) == ["Has a dog.", "Has a van.", "Speaks Welsh."]


@pytest.mark.parametrize(
    "text",
    [
        '{"notes": [{"Text": "Has a dog.", "situation": null, "durable": "false", "updated": "1767225600"}]}',
        '{"results": [{"id": "0b1c", "memory": "Has a dog.", "created_at": "2025-12-31T16:00:00-08:00"}], "tags": []}',
        '[{"memory_id": "m1", "memory": "Has a dog.", "topics": ["pets"], "user_id": "a", "updated_at": 1767225600}]',
        '{"results": [{"memory": "Has a dog.", "role": "user", "created_at": "2026-01-01"}], "relations": [{"a": 1}]}',
        '{"text": "Has a dog.", "created": "2026-01-01"}',
        '{"text": "Has a dog.", "updated": 1767225600000}',
    ],
)
def test_other_tools_notes_are_imported_with_their_dates(run, memory, text):
    run("import", "-", "--user", "u1", input=text)
    assert [(note.text, note.updated) for note in memory.notes(user="u1")] == [("Has a dog.", 1767225600)]


def test_a_list_of_strings_is_imported(run, memory):
    run("import", "-", "--user", "u1", input='["Has a dog.", "Has a van."]')
    assert saved(memory) == ["Has a dog.", "Has a van."]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"memory": "Has a dog.", "user_id": "a"}, {"memory": "Has a van.", "user_id": "b"}]', "2 users"),
        ('{"messages": [{"role": "user", "content": "Hello"}]}', "not a note"),
        ('{"text": "Has a dog.", "updated": "01/02/2026"}', "'01/02/2026', is not a date"),
        ('{"title": "Has a dog."}', "`text`"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(run, memory, text, cause):
    result = run("import", "-", "--user", "u1", input=text)
    assert result.exit_code == 2 and cause in result.stderr and not saved(memory)


def test_an_old_export_does_not_bring_back_a_forgotten_note(run, memory, caplog):
    note, _ = (memory.remember(text, user="u1") for text in ("Has a dog.", "Has a van."))
    exported = run("export", "--user", "u1").stdout_bytes
    run("forget", note.id, "--user", "u1")
    run("import", "-", "--user", "u1", input=exported)
    assert saved(memory) == ["Has a van."] and "left out: 1" in caplog.text


def test_review_reports_duplicates_and_stale_notes_until_they_are_settled(run, memory):
    memory.restore([old := Note(text="Rides a moped.", created=1.0, updated=1.0)], user="u1")
    texts = "I live in Lisbon.", "I live in Porto.", "Is allergic to peanuts.", "Has a peanut allergy.", "I like jazz."
    lisbon, porto, allergic, allergy, _ = (memory.remember(text, user="u1").id for text in texts)
    assert run("review", "--user", "u1").output.startswith("2 pairs of likely duplicates, and 1 stale note.")
    assert run("merge", porto, "missing", lisbon, "--user", "u1").exit_code == 2 and len(saved(memory)) == 6
    for command in (["merge", porto, f"[{lisbon}]"], ["check", allergic, allergy], ["check", old.id]):
        assert run(*command, "--user", "u1").exit_code == 0
    assert run("review", "--user", "u1").output.startswith("0 pairs of likely duplicates, and 0 stale notes.")
    assert "I live in Lisbon." not in saved(memory) and len(saved(memory)) == 5


def test_scopes_lists_users_and_projects(run, memory):
    memory.remember("Has a dog.", user="José")
    memory.remember("Squash commits.", shared=True)
    assert run("scopes").output == "project 'atlas': 1 note\nuser 'José': 1 note\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_import_reads_one_string_a_line_as_powershell_saves_it_too(run, memory, encoding):
    lines = '"Runs a café."\r\n{"text": "Has a dog."}\r\n'.encode(encoding)
    assert run("import", "-", "--user", "u1", input=lines).exit_code == 0
    assert saved(memory) == ["Has a dog.", "Runs a café."]
