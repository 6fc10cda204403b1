"""A result that a later one shows again may go in any turn, without notes, and loses no line."""

import pytest

from ctxmw.engine.message import Call, Media, Message
from tests.engine.agent import Agent, page

COMMON = page("catalogue", 3_000)


def gathering(steps):
    agent = Agent()
    agent.say("Find the cheapest.")
    for tool, text, arguments in steps:
        agent.use(tool, text, **arguments)
    return agent


@pytest.mark.parametrize(
    "call",
    [lambda n: ("get_queue", {"name": "mail"}), lambda n: ("browser_click", {"ref": f"e{n}"})],
    ids=["repeated", "snapshot"],
)
def test_only_the_lines_that_differ_stay_of_an_older_version(call):
    agent = gathering((call(n)[0], f"{COMMON}\nprice {n} today", call(n)[1]) for n in range(30))
    assert agent.text.count("middle of catalogue") < 12
    assert all(f"price {n} today" in agent.text for n in range(30))
    assert agent.sent[-1] == agent.messages[-1] and not agent.notes


def test_like_pages_on_different_subjects_all_stay():
    agent = gathering(("get_offer", f"{COMMON}\nprice {n}", {"vendor": n}) for n in range(30))
    assert agent.sent == agent.messages


def test_the_same_call_that_returns_the_next_page_supersedes_nothing():
    agent = gathering(("next_page", page(f"page{n}", 3_000), {}) for n in range(30))
    assert agent.sent == agent.messages


def test_a_protected_result_is_never_superseded():
    agent = Agent(protected_tools=["get_queue"])
    agent.say("Watch it.")
    for _ in range(30):
        agent.use("get_queue", COMMON)
    assert agent.sent == agent.messages


@pytest.mark.parametrize(("tool", "goes"), [("take_screenshot", True), ("computer", True), ("get_scan", False)])
def test_old_screenshots_go_and_other_images_stay(tool, goes):
    agent = Agent()
    agent.say("Go through them.")
    for n in range(60):
        image = {"media": (Media("image", 1_200, 50_000),), "attached": str(n)}
        agent.messages.append(Message("assistant", calls=(Call(f"c{n}", tool, {"number": n}),)))
        agent.messages.append(Message("tool", f"Number {n}.", call_id=f"c{n}", **image))
        agent.call_model()
    shown = [bool(message.media) for message in agent.sent if message.role == "tool"]
    assert all(shown[-3:]) and (sum(shown) < 25 if goes else all(shown))
    assert "Number 0." in agent.text


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("plot", lambda n: {"x": "month", "y": f"measure{n}"}),
        ("take_screenshot", lambda n: {"url": f"https://shop{n}.example"}),
        ("get_press_photo", lambda n: {"id": n}),
        ("get_camera_snapshot", lambda n: {"camera": n}),
    ],
)
def test_images_of_different_subjects_are_not_taken_for_one_screen(tool, arguments):
    agent = gathering([])
    for n in range(45):
        agent.messages.append(Message("assistant", calls=(Call(f"c{n}", tool, arguments(n)),)))
        agent.messages.append(Message("tool", call_id=f"c{n}", media=(Media("image", 1_500, 9_000),), attached=str(n)))
        agent.call_model()
    assert agent.sent == agent.messages


def test_a_changed_value_is_not_lost_because_another_record_has_the_same_line():
    def tickets(closed):
        return "\n".join(f"ticket: {n}\nstatus: {'open' if n > closed else 'closed'}" for n in range(300))

    agent = gathering(("list_tickets", tickets(n), {}) for n in range(30))
    assert agent.size > 40_000
    assert agent.sent == agent.messages
