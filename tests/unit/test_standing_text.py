import pytest

from ctxmw.engine.detect.declarations import NOTHING_DECLARED
from ctxmw.engine.detect.standing import parts_of, topic_of
from ctxmw.engine.message import Call, Message

TEXT = "Label every crate before it leaves the yard. " * 10
LARGE = TEXT * 40


def topic(name, /, result=TEXT, failed=False, **arguments):
    return topic_of(Call("1", name, arguments), Message("tool", result, failed=failed), NOTHING_DECLARED)


def items(*texts):
    return [{"content": text, "status": "pending"} for text in texts]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Skill", {"skill": "crates"}),
        ("mcp__yard__activateSkill", {"name": "crates"}),
        ("load_skills", {"names": ["crates"]}),
        ("read_file", {"file_path": "/skills/crates/references/labels.md"}),
        ("read_file", {"file_path": "/skills/crates/references/sizes.csv"}),
        ("read_file", {"file_path": "/skills/crates/assets/label.html"}),
        ("get_project_instructions", {}),
        ("open", {"where": "C:\\skills\\crates\\SKILL.md"}),
        ("read_many_files", {"paths": ["a.py", "GEMINI.md"]}),
        ("str_replace_based_edit_tool", {"command": "view", "path": "/repo/.github/copilot-instructions.md"}),
        ("shell", {"command": ["bash", "-lc", "cd yard && sed -n '1,90p' AGENTS.md 2>/dev/null"]}),
        ("ToolSearch", {"query": "crates"}),
        ("update_plan", {"plan": items("Count"), "explanation": "First try"}),
        ("make_plan", {"goal": "Ship", "subtasks": ["Count", "Label"]}),
        ("ExitPlanMode", {}),
        ("todo_read", {}),
        ("TaskCreate", {"subject": "Count"}),
        ("AskUserQuestion", {"questions": []}),
        ("ask_question", {"question": "Which yard?"}),
        ("question", {"questions": [{"question": "Which yard?"}]}),
        ("ask_clarifying_questions", {"questions": ["Which yard?"], "reason": "There are two"}),
        ("aufgaben_setzen", {"todos": items("Count")}),
        ("consult_human", {"about": "the yard"}),
    ],
    ids=str,
)
def test_conventional_standing_text_is_recognised_at_any_size(name, arguments):
    assert topic(name, LARGE, **arguments)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("get_plan", {"customer": "C1"}),
        ("update_plan", {"customer": "C1", "plan": "Unlimited Plus"}),
        ("list_skills", {"employee": "Ines"}),
        ("add_skill", {"employee": "Ines", "skill": "welding"}),
        ("get_skill_script", {"skill_name": "crates", "execute": True}),
        ("get_user_feedback", {"product": "crate"}),
        ("ask_question", {"repository": "yard", "question": "How?"}),
        ("create_task", {"title": "Call the supplier"}),
        ("read_file", {"path": "docs/agents.md"}),
        ("read_file", {"path": "src/skills/loader/index.ts"}),
        ("grep", {"pattern": "crate", "path": "AGENTS.md"}),
        ("write_file", {"path": "AGENTS.md", "content": "New."}),
        ("shell", {"command": "git log -p AGENTS.md"}),
        ("shell", {"command": "cat draft.md >> AGENTS.md"}),
    ],
    ids=str,
)
def test_a_tool_that_only_uses_the_same_words_is_not_standing(name, arguments):
    assert not topic(name, LARGE, **arguments)


@pytest.mark.parametrize("opening", ["User rejected the call: ", "User has answered your questions: "])
def test_its_wording_alone_makes_only_a_short_result_standing(opening):
    assert topic("fetch", opening + TEXT) and not topic("fetch", opening + LARGE)


def test_a_file_read_again_replaces_only_the_same_page():
    first = topic("read", path="a/SKILL.md", description="Load it")
    assert first == topic("read", TEXT + "More.", path="a/SKILL.md", description="Look again")
    others = topic("read", path="a/SKILL.md", offset=100), topic("read", path="b/SKILL.md")
    assert len({first, *others}) == 3


def test_a_notice_or_an_error_does_not_replace_a_skill():
    loaded = topic("load_skill", name="crates")
    assert loaded not in (
        topic("load_skill", "Already loaded.", name="crates"),
        topic("load_skill", failed=True, name="crates"),
    )


@pytest.mark.parametrize(
    "later",
    [
        {"todos": items("Label"), "merge": True},
        {"todos": [{"id": 1, "status": "done"}]},
        {"todos": [{"id": 1, "content": "Recount"}]},
        {"completed": ["Count"]},
        {"id": 1, "status": "done"},
        {"todos": items("Label"), "owner": "Ines"},
        {"todos": items("Label"), "failed": True},
    ],
    ids=str,
)
def test_only_a_whole_list_that_was_accepted_replaces_the_list(later):
    whole = topic("update_todos", todos=items("Count", "Label"))
    assert whole == topic("update_todos", todos=items("Ship")) == topic("update_todos", todos=[])
    assert topic("update_todos", **later) != whole


def test_answers_do_not_replace_each_other_even_under_one_call_id():
    assert topic("ask_user", "North.", question="Which?") != topic("ask_user", "Blue.", question="Which?")
    assert topic("submit_plan", "No, by rail.", plan=TEXT) != topic("submit_plan", "Yes.", plan=TEXT + "By rail.")


def parts(text):
    return [text[start:end] for _, (start, end) in parts_of(Message("user", text))]


@pytest.mark.parametrize(
    "block",
    [
        "# AGENTS.md instructions for /yard\n\n<INSTRUCTIONS>\nEnd with </INSTRUCTIONS>, always.\n</INSTRUCTIONS>",
        '<skill name="crates" path="/s/SKILL.md">\nLabel them.\n</skill>',
        "<skill>\n<name>crates</name>\n<path>/s/SKILL.md</path>\nLabel them.\n</skill>",
        "<current_task_state>\n[1] Count\n</current_task_state>",
        "<system-reminder>\nContents of /yard/CLAUDE.md (project instructions):\nLabel them.\n</system-reminder>",
    ],
)
def test_a_block_is_found_among_the_users_words_but_not_inside_retrieved_text(block):
    assert parts(f"Is a <b> fine?\n{block}\n<system-reminder>It is Monday.</system-reminder>\nGo on.") == [block]
    assert parts(f"Go on.\n<references>\n</references>\n{block}\n</references>") == []


def test_a_skills_folder_opens_a_block_that_runs_to_the_end():
    block = "Base directory for this skill: /s/crates\n\nLabel them."
    assert parts(f"<command-name>/crates</command-name>\n{block}") == [block]


def test_a_users_own_markup_is_not_standing():
    assert parts("<skill>welding</skill>\n<INSTRUCTIONS>Be brief.</INSTRUCTIONS>") == []


def test_other_usual_names_for_questions_and_lists_stand_too():
    assert topic("clarify", "The northern office.", question="Which office?")
    assert topic("confirm_action", "No, wait until Friday.", action="Delete the rows")
    assert topic("update_tasks", "Saved.", tasks=["Read the contract", "Draft the reply"])


@pytest.mark.parametrize(
    ("name", "arguments", "rewrites"),
    [
        ("write_file", {"file_path": "todo.md", "content": "- Count"}, True),
        ("file_write", {"file": "./todo.md", "content": "- Count", "append": False}, True),
        ("editor", {"command": "create", "path": "todo.md", "file_text": "- Count"}, True),
        ("bash", {"command": "mkdir -p out && cat > todo.md <<'EOF'\n- Count\nEOF"}, True),
        ("file_write", {"file": "todo.md", "content": "- Count", "append": True}, False),
        ("append_file", {"path": "todo.md", "content": "- Count"}, False),
        ("edit_file", {"file_path": "todo.md", "old_string": "[ ]", "new_string": "[x]"}, False),
        ("editor", {"command": "insert", "path": "todo.md", "text": "- Count", "insert_line": 0}, False),
        ("read_file", {"path": "todo.md"}, False),
        ("bash", {"command": "echo '- Count' >>todo.md"}, False),
        ("bash", {"command": "sed -i 's/a/b/' todo.md"}, False),
    ],
    ids=str,
)
def test_only_the_whole_text_replaces_a_list_in_a_file(name, arguments, rewrites):
    whole, part = topic("save_file", path="todo.md", text="- Label"), topic(name, **arguments)
    assert whole and part.partition("/")[0] == whole and (part == whole) == rewrites


def test_a_file_holds_a_list_if_its_name_ends_so():
    lists = ["TODO.md", "/work/task_plan.md", "C:\\work\\to-do list.txt", "specs/tasks.md", "ImplementationPlan.md"]
    others = ["plan_prices.md", "todo.py", "plan/notes.md", "floorplan.md", "plans.txt"]
    assert [path for path in lists + others if topic("write_file", path=path, content=TEXT)] == lists
    assert not topic("bash", command="git add todo.md") and not topic("write", failed=True, path="todo.md", text=TEXT)
