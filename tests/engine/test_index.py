"""The index tells the model which names and paths were hidden."""

import pytest

from tests.engine.agent import busy, page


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
    listed = set(hiding(" ".join(names)).text.split()).intersection(names)
    assert 10 < len(listed) < len(names) / 4


def test_a_checkpoint_lists_the_names_of_what_it_folded():
    agent = hiding("class TokenStream\nsrc/net/client.py")
    with agent.earlier():
        agent.work(250, 100)
    agent.work_until(lambda: "[Checkpoint" in agent.text)
    assert {"TokenStream", "src/net/client.py"} <= set(agent.text.partition("[Checkpoint")[2].split())
