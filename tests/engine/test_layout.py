"""JSON and numbered lines are sent in a shorter layout from which every value can be read back."""

import json
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxmw.engine import layout
from ctxmw.engine.message import Message
from tests.engine.agent import Agent

ORDERS = [{"id": n, "town": "Köln", "note": f'line "{n}"\nnext', "paid": bool(n % 2)} for n in range(80)]
PRETTY = json.dumps({"orders": ORDERS}, indent=2)
_DECODE = json.JSONDecoder().raw_decode


def read_back(text, at=0):
    """The value that starts at a position of a layout, and where it ends."""
    if text.startswith("objects(", at):
        header, at = {}, at + len("objects(")
        while name := re.compile(r"(?:, )?(\w+)=").match(text, at):
            header[name[1]], at = read_back(text, name.end())
        rows, at = read_back(text, at + 1)
        rows = [dict(zip(header["columns"], row, strict=True)) for row in rows] if "columns" in header else rows
        return [{**header.get("each_has", {}), **row} for row in rows], at
    if text[at] not in "[{":
        return _DECODE(text, at)
    items, is_object, at = [], text[at] == "{", at + 1
    while text[at] not in "]}":
        item, at = read_back(text, re.compile(r"[,:\n]*").match(text, at).end())
        items.append(item)
    return dict(zip(items[::2], items[1::2], strict=True)) if is_object else items, at + 1


def sent(text, arguments=None, **options):
    agent = Agent(**options)
    agent.say("Look.")
    agent.use("fetch", text, **(arguments or {}))
    return agent.sent[-1].text


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(st.dictionaries(st.sampled_from("abc"), inner | st.sampled_from([1, True, 1.0])), min_size=4)
    ),
    max_leaves=30,
)


@given(VALUES)
def test_every_value_can_be_read_back(value):
    whole = {"value": value, "orders": ORDERS}
    text = layout.of_data(Message("tool", json.dumps(whole, indent=2)))
    assert json.dumps(read_back(text.partition("\n")[2])[0], sort_keys=True) == json.dumps(whole, sort_keys=True)


def test_records_share_their_keys_and_lose_their_escapes():
    text = sent(PRETTY)
    assert text.count("town") == 1 and "Köln" in text and len(text) < len(PRETTY) / 3


def test_a_number_stays_as_it_was_written():
    text = sent(PRETTY.replace('"id": 7,', '"id": 0.10000000000000000000001,').replace('"id": 8,', '"id": 1.50e3,'))
    assert "[0.10000000000000000000001," in text and "[1.50e3," in text


@pytest.mark.parametrize("end", range(5_000, 5_130, 9))
def test_json_that_the_tool_cut_short_is_laid_out_as_far_as_it_goes(end):
    text = sent(f"{PRETTY[:end]} ... output truncated")
    whole = PRETTY[:end].count("}")
    assert text.count("\n[") == whole
    assert text.endswith(PRETTY[:end].rpartition("}")[2] + " ... output truncated")


def test_a_wrapped_file_is_shown_as_it_really_is():
    assert f'"""\n{PRETTY}\n"""' in sent(json.dumps({"type": "text", "text": PRETTY}), {"path": "orders.json"})


@pytest.mark.parametrize("arguments", [{"path": "orders.json"}, {"path": ".rc"}, {"command": "cat composer.lock"}])
def test_what_may_be_a_files_own_text_is_left_alone(arguments):
    assert sent(PRETTY, arguments) == PRETTY


@pytest.mark.parametrize("options", [{"economy": "off"}, {"prune": False}, {"protected_tools": ["fetch"]}], ids=str)
def test_options_turn_it_off(options):
    assert sent(PRETTY, **options) == PRETTY


@pytest.mark.parametrize(
    "text",
    [PRETTY.replace('"paid"', '"id"'), "[INFO] started,\n   and running\n" * 200, "[" * 5_000, json.dumps(ORDERS[:3])],
    ids=["repeated key", "log", "deep", "small"],
)
def test_what_would_not_come_back_the_same_or_gains_little_is_left_alone(text):
    assert sent(text) == text


def test_a_secret_stays_beside_its_key():
    text = sent(json.dumps([{"user": n, "password": f"pw{n}"} for n in range(200)], indent=2))
    assert '"password":"pw7"' in text


def test_a_result_in_the_shorter_layout_counts_as_visible():
    agent = Agent()
    agent.say("Look.")
    agent.use("fetch", PRETTY)
    assert agent.sent[2].text != PRETTY and agent.conversation.is_visible(2)


def test_json_that_breaks_off_within_a_string_of_json_is_laid_out_in_linear_time():
    text = json.dumps([*ORDERS, {"body": json.dumps([{"k": "v"}] * 12_000)}], indent=2)[:-40] + "\n[truncated]"
    start = time.process_time()
    assert layout.of_data(Message("tool", text)).endswith(text[-100_000:])
    assert time.process_time() - start < 3


CODE = [f"{' ' * (n % 3 * 4)}{n}\tvalue_{n} = compute({n})" if n % 7 else "" for n in range(150)]


@pytest.mark.parametrize("mark", ["\t", "→"])
@pytest.mark.parametrize("header", ["", "Exit code: 0\nOutput:\n"])
def test_numbered_lines_keep_their_numbers_and_their_own_spaces(mark, header):
    text = sent(header + "\n".join(f"{n:6}{mark}{line}" for n, line in enumerate(CODE, 1)), {"path": "values.py"})
    assert text == header + "\n".join(f"{n}{mark}{line}" for n, line in enumerate(CODE, 1))


@pytest.mark.parametrize(
    "text",
    ["\n".join(f"{n:6}\t{line}" for n, line in enumerate(CODE[:60])), "\n".join(f"{n:6}  {n * n}" for n in range(300))],
    ids=["few lines", "a table"],
)
def test_other_lines_that_begin_with_a_number_are_left_alone(text):
    assert sent(text, {"path": "values.txt"}) == text
