"""The index tells the model which names and paths were hidden."""

from itertools import product

import pytest

from tests.engine.agent import Agent, busy, page


def hiding(text, **arguments):
    agent = busy()
    agent.use("shell", f"{text}\n{page('output', 3_000)}", **arguments)
    agent.come_back()
    assert not agent.shows("output")
    return agent


def test_hidden_identifiers_and_paths_stay_in_view_and_plain_words_do_not():
    agent = hiding("class TokenStream uses parse_header sometimes\nsrc/net/client.py")
    assert {"TokenStream", "parse_header", "src/net/client.py"} <= set(agent.text.split())
    assert "sometimes" not in agent.text


def test_names_in_arguments_that_were_cut_stay_in_view():
    agent = hiding("", command=f"{'echo again; ' * 20}echo base64_table")
    assert "base64_table" in agent.text


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("found sk_live_4eC39HqLyjWDarjt", "4eC39HqLyjWDarjt"),
        ("PASSWORD=correct_horse", "correct_horse"),
        ('"api_key": "openSesame"', "openSesame"),
        ("Authorization: Bearer letMeIn_please", "letMeIn_please"),
        ("from jane_roe@example.com", "jane_roe"),
        ("card 4111111111111111", "4111111111111111"),
        ("found wJalrXUtnFEMIKMDENGbPxRfiCYEXAMPLEKEY", "wJalrXUtnFEMI"),
    ],
)
def test_what_may_be_a_secret_is_not_lifted_out_of_its_line(line, secret):
    agent = hiding(f"{line}\nin load_settings")
    assert "load_settings" in agent.text
    assert secret not in agent.text


def test_a_name_is_listed_once_and_not_while_it_can_be_seen():
    agent = busy()
    agent.use("open", "def still_shown(): pass\n" + page("parser", 500), path="src/parser.py")
    for number in range(3):
        agent.use("shell", f"still_shown parse_header\n{page(f'output{number}', 3_000)}")
        agent.come_back()
    assert agent.text.count("parse_header") == agent.text.count("still_shown") == 1


def test_the_index_is_far_smaller_than_what_it_stands_for():
    names = [f"name_{a}{b}{c}" for a in "abcdefghijkl" for b in "abcdefghijkl" for c in "abcdefghijkl"]
    agent = busy()
    agent.come_back()
    agent.use("shell", " ".join(names))
    agent.come_back()
    assert 10 < len(set(agent.text.split()).intersection(names)) < len(names) / 4


def test_a_checkpoint_lists_the_names_of_what_it_folded():
    agent = hiding("class TokenStream\nsrc/net/client.py")
    with agent.earlier():
        agent.work(250, 100)
    agent.work_until(lambda: "[Checkpoint" in agent.text)
    assert {"TokenStream", "src/net/client.py"} <= set(agent.text.partition("[Checkpoint")[2].split())


def test_names_are_listed_though_the_last_thing_hidden_is_a_call_with_a_tiny_result():
    agent = busy(compact=False)
    agent.use("shell", f"parse_header\n{page('output', 3_000)}")
    agent.use("shell", "Fine.", command="echo again; " * 30)
    agent.come_back()
    assert "parse_header" in agent.text


def test_names_are_listed_though_the_last_thing_hidden_is_a_frameworks_note():
    agent = busy(compact=False)
    agent.use("shell", f"parse_header\n{page('output', 3_000)}")
    agent.say(page("references", 500), injected=True)
    with agent.earlier():
        agent.use("shell", "Fine.")
        agent.use("shell", "Still fine.")  # one step with a tiny result could be a handoff, which no model has read
    agent.come_back()
    assert not agent.shows("references") and "parse_header" in agent.text


def test_a_name_in_the_newest_result_is_not_listed_and_a_stub_with_no_names_has_no_list():
    agent = busy(compact=False)
    agent.use("shell", f"parse_header\n{page('output', 3_000)}")
    agent.come_back(f"parse_header\n{page('newest', 3_000)}")
    assert not agent.shows("output") and agent.text.count("parse_header") == 1
    assert agent.sent[2].text.endswith("cleared; recall ref=2]")


def test_the_index_stops_growing_where_nothing_is_ever_folded():
    agent, listed = Agent(20_000, economy="off", compact=False), []
    agent.say("Look at the logs.")
    for step in map("".join, product("abcdefghijk", repeat=2)):
        agent.use("shell", "\n".join(f"load_{step}_{a}{b}" for a, b in product("abcdefghijklmn", repeat=2)))
        listed.append(sum(len(message.text) for message in agent.sent if "Names in" in message.text))
    assert 0 < listed[80] == listed[-1]


def test_a_name_that_a_checkpoint_lists_is_not_listed_again_by_a_stub():
    agent = hiding("class TokenStream")
    with agent.earlier():
        agent.work(4, 3_000)
    assert agent.conversation.compact()
    agent.use("shell", f"class TokenStream\n{page('again', 3_000)}")
    agent.come_back()
    assert not agent.shows("again") and agent.text.count("TokenStream") == 1
