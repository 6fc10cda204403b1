"""What is hidden to save money, and what never is."""

import pytest

from ctxmw.engine.message import Message
from tests.engine.agent import Agent, busy, page


def test_a_short_conversation_is_sent_whole_even_when_an_edit_is_free():
    agent = Agent()
    agent.say("Fix it.")
    agent.write("scratch")
    agent.work(20)
    agent.come_back()
    assert agent.sent == agent.messages


@pytest.mark.parametrize("options", [{"economy": "off"}, {"recall": False}, {"prune": False}], ids=str)
def test_a_long_conversation_is_sent_whole_when_thrift_is_ruled_out(options):
    agent = busy(**options)
    agent.work(20)
    agent.come_back()
    assert agent.sent == agent.messages
    assert not agent.summaries


def test_a_turn_that_only_gathers_keeps_its_evidence_and_earlier_turns_do_not():
    agent = busy()
    agent.answer()
    agent.say("Why did it fail?")
    agent.shell("evidence")
    agent.work(20, 3_000)
    agent.come_back()
    assert agent.shows("evidence")
    assert not agent.shows("third")


STEPS = {
    "write": ("put", {"path": "report.md", "text": "Done."}, True),
    "command": ("shell", {"command": "git commit -m fix"}, True),
    "declared": ("send_email", {"to": "the team"}, True),
    "name": ("exchange_rate", {"currency": "EUR"}, False),
    "thought": ("think", {"thought": page("thought", 300)}, False),
}


@pytest.mark.parametrize(("tool", "arguments", "acts"), STEPS.values(), ids=STEPS)
def test_evidence_goes_once_the_agent_is_known_to_have_acted_on_it(tool, arguments, acts):
    agent = Agent(write_tools=["send_email"])
    agent.say("Why did it fail?")
    agent.shell("evidence")
    agent.work(15, 3_000)
    agent.use(tool, "Done.", **arguments)
    agent.come_back()
    assert agent.shows("evidence") != acts


@pytest.mark.parametrize(("drafts", "stays"), [(1, True), (2, True), (3, False)])
def test_what_is_read_after_a_draft_or_two_is_still_evidence(drafts, stays):
    agent = Agent()
    agent.say("Compare the offers.")
    for _ in range(drafts):
        agent.write("draft")
    agent.shell("evidence")
    agent.work(15, 3_000)
    agent.come_back()
    assert agent.shows("evidence") == stays


def test_a_remark_in_mid_turn_does_not_end_the_evidence():
    agent = Agent()
    agent.say("Compare the offers.")
    agent.shell("evidence")
    agent.work(15, 3_000)
    agent.say("In euros, please.")
    agent.come_back()
    assert agent.shows("evidence")


def test_a_turn_that_keeps_running_one_command_is_watching_and_not_gathering():
    agent = Agent()
    agent.say("Wait for the build.")
    for number in range(15):
        agent.use("shell", page(f"status{number}", 3_000), command="build --status")
    agent.come_back()
    assert not agent.shows("status5")


def test_cautious_keeps_output_and_files_that_thrifty_lets_go():
    agents = busy(), busy(economy="cautious")
    for agent in agents:
        agent.read("parser")
        agent.write("parser")
        agent.work(25, 500)
        agent.shell("tests")
        agent.work(3)
        agent.come_back()
    assert [(agent.shows("parser"), agent.shows("tests")) for agent in agents] == [(False, False), (True, True)]
    assert not agents[1].shows("first")


def test_the_newest_output_stays_though_the_model_has_read_it():
    agent = busy()
    agent.work(5)
    agent.shell("newest", 300)
    agent.wait()
    agent.shell("unread", 300)
    assert agent.shows("newest")
    assert not agent.shows("third")


def test_a_file_outlasts_command_output_that_came_after_it():
    agent = busy()
    agent.read("parser")
    agent.shell("tests")
    agent.come_back()
    assert agent.shows("parser")
    assert not agent.shows("tests")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("recall", {"ref": 2}), ("delegate", {"brief": page("brief", 100)})],
    ids=["recall", "agent"],
)
def test_what_was_recalled_or_reported_stays_as_a_file_does(tool, arguments):
    agent = busy()
    agent.use(tool, page("found", 1_000), **arguments)
    agent.shell("tests")
    agent.come_back()
    assert agent.shows("found")
    assert not agent.shows("tests")


@pytest.mark.parametrize("name", ["parser", "lexer"])
def test_a_commands_output_stays_if_it_shows_a_file_that_is_being_edited(name):
    agent = busy()
    agent.use("shell", page("printed", 1_000), command=f"sed -n 1,90p src/{name}.py")
    agent.write("parser")
    agent.come_back()
    assert agent.shows("printed") == (name == "parser")


def test_a_read_goes_when_a_later_one_shows_the_same_lines():
    agent = busy()
    agent.use("open", f"as it was\n{page('parser', 1_000)}", path="src/parser.py")
    agent.use("open", page("another part", 1_000), path="src/parser.py")
    numbered = "\n".join(f"{n:4}\t{line}" for n, line in enumerate(page("parser", 1_000).splitlines()))
    agent.use("open", f"as it is\n{numbered}", path="src/parser.py")
    agent.come_back()
    assert "as it was" not in agent.text
    assert "as it is" in agent.text
    assert agent.shows("another part")


def new_turn(agent, answer="Done.", request="Go on."):
    agent.answer(answer)
    agent.say(request)
    agent.get_busy()


def steps_kept(agent, name):
    """For how many more steps a text stays, when every edit is free."""
    for steps in range(100):
        agent.come_back()
        if not agent.shows(name):
            return steps
    raise AssertionError("it never went")


def test_a_file_that_is_still_to_be_changed_stays_longer_than_one_that_was():
    def kept(changed, turn_ends=False):
        agent = busy(compact=False)
        agent.read("parser")
        agent.write(changed)
        if turn_ends:
            new_turn(agent)
        return steps_kept(agent, "parser")

    assert kept("lexer") > 1.5 * kept("parser") > 0
    assert kept("lexer") > 1.5 * kept("lexer", turn_ends=True) > 0


USES = {
    "command": lambda agent: agent.use("shell", "Fine.", command="wc -l src/parser.py"),
    "user": lambda agent: new_turn(agent, request="Back to parser.py, please."),
    "quote": lambda agent: new_turn(agent, answer="\n".join(page("parser", 1_000).splitlines()[2:8])),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_file_stays_for_as_long_as_it_is_named_or_quoted(use):
    agent = busy(compact=False)
    agent.read("parser")
    agent.read("lexer", 3_000)
    for _ in range(8):
        agent.work(6, 100)
        use(agent)
    agent.come_back()
    assert agent.shows("parser")
    assert not agent.shows("lexer")


def test_files_in_use_share_a_budget_that_the_newest_get():
    agent = busy()
    with agent.earlier():
        for number in range(10):
            agent.read(f"part{number}", 6_000)
    agent.come_back()
    shown = [agent.shows(f"part{number}") for number in range(10)]
    assert shown == sorted(shown)
    assert 2 <= sum(shown) < 10


def test_a_file_in_use_is_carried_across_a_checkpoint_with_its_call():
    agent = busy()
    agent.read("parser")
    agent.read("lexer")
    while "[Checkpoint" not in agent.text and len(agent.requests) < 400:
        agent.use("shell", page(f"run{len(agent.messages)}", 600), command="python src/parser.py")
    before = agent.text.partition("[Checkpoint")[0]
    assert before != agent.text
    assert page("parser", 1_000) in before
    assert not agent.shows("lexer")
    assert {"path": "src/parser.py"} in [call.arguments for message in agent.sent for call in message.calls]


def test_a_protected_tools_results_stay_among_stubs():
    agent = busy(protected_tools=["policy"])
    agent.use("policy", page("refunds", 1_000))
    agent.shell("tests")
    agent.come_back()
    assert agent.shows("refunds")
    assert not agent.shows("tests")


def test_a_stub_tells_the_outcome_and_the_size_and_a_small_result_needs_none():
    agent = busy()
    agent.use("shell", page("trace", 1_000), failed=True, command="cat log")
    failed = len(agent.messages) - 1
    agent.use("shell", small := page("small", 150), command="cat log")
    agent.come_back()
    assert agent.sent[failed].failed
    assert agent.sent[failed].text.startswith(f"[failed, 860 tokens cleared; recall ref={failed}]")
    assert agent.sent[failed + 2].text == small


def test_an_old_calls_long_arguments_are_cut_but_keep_their_keys_and_paths():
    agent, path = busy(compact=False), "deep/" * 40 + "data.csv"
    rows = [{"id": number, "note": "a row of the table"} for number in range(200)]
    agent.use("put", "Saved.", path=path, text=page("body", 2_000), rows=rows, mode=644)
    ref = len(agent.messages) - 2
    with agent.earlier():
        agent.work(60, 50)
    agent.come_back()
    shown = agent.sent[ref].calls[0].arguments
    mark = shown["rows"][-1]
    assert mark.endswith(f"recall ref={ref}]")
    assert shown == {"path": path, "text": shown["text"], "rows": [rows[0], mark], "mode": 644}
    assert shown["text"].startswith("start of body") and shown["text"].endswith(mark)
    assert len(shown["text"]) < 200


def test_what_was_hidden_does_not_come_back_when_it_is_named_again():
    agent = busy(compact=False)
    agent.read("parser")
    steps_kept(agent, "parser")
    agent.write("parser")
    agent.come_back()
    assert not agent.shows("parser")


def test_a_file_that_was_quoted_once_stays_longer_but_not_as_long_as_work_still_to_come():
    def kept(answer):
        agent = busy(compact=False)
        agent.read("parser")
        new_turn(agent, answer)
        return steps_kept(agent, "parser")

    unchanged = busy(compact=False)
    unchanged.read("parser")
    assert kept("Done.") < kept(page("parser", 1_000)[:500]) < steps_kept(unchanged, "parser")


def cleared_call(**arguments):
    agent = busy(compact=False)
    agent.use("put", "Saved.", **arguments)
    ref = len(agent.messages) - 2
    with agent.earlier():
        agent.work(60, 50)
    agent.come_back()
    return agent.sent[ref].calls[0].arguments


def test_only_what_is_long_is_cut_from_an_old_calls_arguments():
    short = {"tags": list("abcdef"), "flags": dict.fromkeys("abcdefghijklmnopq", 1), "pair": [page("a", 5)] * 2}
    shown = cleared_call(
        **short,
        both=[page("first", 500), page("second", 500)],
        table={f"row {number}": "a cell" for number in range(500)},
        blob="ab12" * 70,
        sum=" / ".join(["1234567"] * 28),
    )
    assert {key: shown[key] for key in ("tags", "pair")} == {key: short[key] for key in ("tags", "pair")}
    assert [text.split("\n")[0] for text in shown["both"]] == ["start of first", "start of second"]
    assert "row 0" in shown["table"] and len(shown["table"]) < 50
    assert max(len(shown["blob"]), len(shown["sum"])) < 160


@pytest.mark.parametrize("wrap", [lambda inner: {"next": inner}, lambda inner: [inner]], ids=["objects", "arrays"])
def test_deeply_nested_arguments_are_cut_too(wrap):
    tree = "the leaf"
    for _ in range(100):
        tree = wrap(tree)
    assert len(str(cleared_call(tree=tree, text=page("body", 500))["tree"])) < 200


def test_a_write_is_shown_whole_while_its_file_is_in_use_and_until_a_read_shows_the_same_lines():
    agent, text = busy(compact=False), page("parser", 3_000)
    agent.write("parser", text)
    ref = len(agent.messages) - 2
    agent.work(2, 3_000)
    agent.come_back()
    assert agent.sent[ref].calls[0].arguments["text"] == text
    agent.use("open", text, path="src/parser.py")
    agent.come_back()
    assert "hidden here" in agent.sent[ref].calls[0].arguments["text"]
    assert agent.shows("parser")


def test_a_file_that_only_the_framework_names_is_not_in_use():
    agent = busy(compact=False)
    agent.read("parser", 3_000)
    for _ in range(8):
        agent.work(6, 100)
        agent.say("Open in the editor: parser.py", injected=True)
        agent.use("shell", "parser.py", command="ls")
    agent.come_back()
    assert not agent.shows("parser")


def test_a_frameworks_old_note_goes_and_a_tiny_one_and_the_newest_stay():
    agent = busy(compact=False)
    agent.say(page("references", 3_000), injected=True)
    agent.work(1)
    agent.say("Be brief.", injected=True)
    agent.work(3)
    agent.wait()
    agent.say(page("reminder", 3_000), injected=True)
    assert not agent.shows("references")
    assert "Be brief." in agent.text
    assert agent.shows("reminder")


def test_a_prune_reports_what_it_hid_and_nothing_else():
    agent = Agent(compact=False)
    agent.say("Look at the logs.")
    agent.shell("first", 40_000)
    agent.read("parser")
    agent.use("shell", "Fine.")
    agent.answer(page("opinion", 500))
    agent.say(page("request", 500))
    agent.get_busy()
    agent.work(3)
    agent.come_back()
    reported = sorted(ref for event in agent.events if event.kind == "prune" for ref in event.refs)
    assert reported and reported == [
        ref
        for ref, message in enumerate(agent.messages)
        if "cleared" in agent.sent[ref].text[:40] and message.role == "tool"
    ]
    assert len(agent.sent) == len(agent.messages)


def test_a_history_with_no_word_from_the_user_is_pruned_too():
    agent = Agent(20_000, compact=False)
    agent.messages.append(Message("system", "Watch the logs."))
    agent.work(45)
    assert "cleared; recall" in agent.text and agent.size < 20_000


@pytest.mark.parametrize("rows", [200, 1_500])
@pytest.mark.parametrize(
    "arguments",
    [lambda n: {"query": f"UPDATE dues SET sent = 1 WHERE id = 'C{4_000 + n}'"}, lambda n: {"to": f"Firm {n} Ltd"}],
    ids=["id", "cell"],
)
def test_a_table_stays_while_the_agent_works_through_its_records_and_no_longer(rows, arguments):
    table = "\n".join(f"C{4_000 + n},Firm {n} Ltd,{n * 13}.50 due since March" for n in range(rows))
    agent = busy()
    agent.use("run_sql", table, query="SELECT * FROM dues")
    for n in range(80):
        agent.use("remind", page(f"reminder{n}", 800), **arguments(n))
    assert table in agent.text
    assert not agent.shows("reminder0")
    agent.work(20)
    agent.come_back()
    assert table not in agent.text


def test_a_tool_that_is_taken_for_standing_text_and_called_often_pushes_out_no_skill():
    agent = busy()
    agent.use("load_skill", page("skill", 2_000), name="audit")
    for n in range(90):
        agent.use("get_checklist", page(f"site{n}", 700), site=n)
    agent.come_back()
    assert agent.shows("skill") and agent.shows("site89")
    assert not agent.shows("site0")


def test_a_question_about_a_file_is_no_action():
    agent = Agent()
    agent.say("Compare the contracts.")
    for n in range(20):
        agent.use("ask_document", page(f"terms{n}", 3_000), file_path=f"{n}.pdf", text="What is the notice period?")
    agent.come_back()
    assert agent.sent == agent.messages


def test_a_loop_of_legacy_function_calls_is_pruned():
    agent = Agent()
    agent.chat(1, 50)
    agent.say("Fix the build.")
    for step in range(40):
        agent.messages.append(Message("assistant", opaque=20))
        agent.say(page(f"log{step}", 2_000), injected=True)
    assert not agent.shows("log0")
