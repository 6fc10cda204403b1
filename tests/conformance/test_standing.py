"""What still binds stays in view, and what is declared decides whether a turn's results do."""

import pytest

from ctxmw.testing import Message
from tests.conformance.world import answered, calling, grow, last, page, prose

RULE = "Label every crate before it leaves the yard."
DOCUMENT = f"{prose('head', 150)}\n{RULE}\n{prose('tail', 150)}"
STEPS = ["Count the crates in the north yard", RULE, *prose("steps", 250).splitlines()]
OLD_STEP = "Borrow the forklift from next door"


def use_skill(name: str) -> str:
    """Load a skill."""
    return DOCUMENT


def open_file(path: str) -> str:
    """Read a file."""
    return DOCUMENT


def terminal(command: str) -> str:
    """Run a command."""
    return DOCUMENT


def ask_human(question: str) -> str:
    """Ask the user."""
    return DOCUMENT


def set_todos(todos: str) -> str:
    """Replace the to-do list."""
    return "Error: the list is locked." if "locked" in todos else "Saved."


def update_todo(id: int, status: str) -> str:
    """Change one item."""
    return "Saved."


def save_file(path: str, content: str) -> str:
    """Write a file."""
    return "Saved."


def edit_file(path: str, old_string: str, new_string: str) -> str:
    """Change a file."""
    return "Saved."


TOOLS = [save_file, edit_file, use_skill, open_file, terminal, ask_human, set_todos, update_todo]


def todos(*steps):
    return calling("set_todos", todos="\n".join(steps))


@pytest.fixture
def outlast(provider, events):
    """Works and talks through prunes and two checkpoints. Returns the agent's requests of that time."""
    provider.window = 8_000

    def run(bot):
        start = len(answered(provider))
        bot.ask("read doc x30")
        grow(bot, lambda: sum(event.kind == "compaction_end" for event in events) >= 2, tokens=500)
        bot.ask("And now?")
        assert any(event.kind == "prune" for event in events) and "[Checkpoint" in last(provider).text
        assert not provider.refused
        return answered(provider)[start:]

    return run


@pytest.mark.parametrize(
    "step",
    [
        calling("use_skill", name="shipping"),
        calling("open_file", path="skills/shipping/SKILL.md"),
        calling("terminal", command="cat AGENTS.md"),
        calling("ask_human", question="Anything to mind?"),
        todos(*STEPS),
    ],
    ids=["skill", "skill file", "project instructions", "answer", "to-do list"],
)
def test_standing_text_is_in_every_request(make_bot, model, outlast, step):
    bot = make_bot(tools=[*model.tools, *TOOLS])
    model.script = [step]
    bot.ask("Get ready.")
    assert all(RULE in request.text for request in outlast(bot))


def test_another_file_read_by_the_same_tool_goes_unless_a_function_protects_it(make_bot, model, outlast):
    def open_file(path: str) -> str:
        """Read a file."""
        return page(path, 300)

    bot = make_bot(tools=[*model.tools, open_file], protected_tools=lambda call: "terms" in str(call.arguments))
    model.script = [calling("open_file", path="terms"), calling("open_file", path="diary")]
    bot.ask("Get ready.")
    requests = outlast(bot)
    assert all(page("terms", 300) in request.text for request in requests)
    assert "middle of diary" not in requests[-1].text


def test_project_instructions_in_the_users_role_are_in_every_request(make_bot, outlast):
    bot = make_bot()
    block = f"# AGENTS.md instructions for /yard\n\n<INSTRUCTIONS>\n{DOCUMENT}\n</INSTRUCTIONS>"
    bot.add([Message("user", f"{block}\n\nGet ready."), Message("assistant", "Ready.")])
    assert all(DOCUMENT in request.text for request in outlast(bot))


def test_a_list_is_replaced_by_a_whole_list_and_not_by_an_update_or_a_failure(make_bot, model, outlast):
    bot = make_bot(tools=[*model.tools, *TOOLS])
    old = todos(STEPS[0], *STEPS[2:], OLD_STEP)
    model.script = [old, todos(*STEPS), calling("update_todo", id=1, status="done"), todos("locked", "out")]
    bot.ask("Get ready.")
    requests = outlast(bot)
    assert all(RULE in request.text for request in requests)
    assert OLD_STEP not in requests[-1].text


def test_a_list_in_a_file_stays_with_its_edits_until_it_is_written_anew(make_bot, model, outlast):
    def edit(text):
        return calling("edit_file", path="todo.md", old_string=STEPS[0], new_string=text)

    bot = make_bot(tools=[*model.tools, *TOOLS])
    old, new = (calling("save_file", path="todo.md", content="\n".join(steps)) for steps in ([OLD_STEP] * 40, STEPS))
    model.script = [old, edit("Forklift found"), new, edit("Crates counted")]
    bot.ask("Get ready.")
    requests = outlast(bot)
    assert all(RULE in request.text and "Crates counted" in request.text for request in requests)
    kept = str([call.arguments for message in requests[-1].messages for call in message.calls])
    assert OLD_STEP not in kept and "Forklift found" not in kept


def jot(path: str, content: str) -> str:
    """Looks like a write."""
    return "Fine."


def dispatch_time(depot: str) -> str:
    """Sounds like a write."""
    return "Fine."


def broken(call):
    raise KeyError("a secret")


JOT, DISPATCH = calling("jot", path="pad", content="x"), calling("dispatch_time", depot="north")


@pytest.mark.parametrize(
    ("step", "options", "stays"),
    [
        (DISPATCH, {}, True),
        (DISPATCH, {"write_tools": ["dispatch_time"]}, False),
        (DISPATCH, {"write_tools": lambda call: call.arguments.get("depot") == "north"}, False),
        (DISPATCH, {"write_tools": broken}, True),
        (JOT, {}, False),
        (calling("jot", path="todo.md", content="x"), {}, True),
        (JOT, {"read_tools": ["jot"]}, True),
        (JOT, {"read_tools": lambda call: call.arguments.get("path") == "pad"}, True),
    ],
    ids=[
        "a verb",
        "write_tools",
        "write function",
        "broken function",
        "a write",
        "to-do file",
        "read_tools",
        "read function",
    ],
)
def test_a_turns_results_stay_unless_it_is_known_to_have_acted(make_bot, provider, model, step, options, stays):
    provider.window, model.page_tokens = 400_000, 4_000
    bot = make_bot(tools=[*model.tools, jot, dispatch_time], background=False, **options)
    model.script = [reply for number in range(16) for reply in (calling("read", name=f"doc{number}"), step)]
    bot.ask("Compare the depots.")
    assert all(f"middle of doc{number}\n" in last(provider).text for number in range(16)) == stays


def test_a_function_that_raises_is_reported_once_without_its_message(make_bot, model, caplog):
    make_bot(protected_tools=broken).ask("read doc x16")
    warnings = [record.message for record in caplog.records if "protected_tools" in record.message]
    assert len(warnings) == 1 and "KeyError" in warnings[0] and "secret" not in caplog.text


def test_a_write_that_is_declared_a_read_changes_no_file_in_the_status(make_bot, model):
    bot = make_bot(tools=[jot], read_tools=lambda call: call.arguments["path"] == "pad")
    model.script = [JOT, calling("jot", path="report.md", content="x")]
    bot.ask("Write it up.")
    assert bot.conversation().status().files_changed == ("report.md",)
