import pytest

from ctxmw.engine.message import Call, Message
from ctxmw.engine.summary.verify import mark_unverified

HISTORY = [
    Message("user", "Order ORD-1234 is at https://shop.example.com/orders/7?tab=1. We work in /srv/app today."),
    Message("assistant", calls=(Call("1", "read", {"files": [{"path": "/srv/app/src/billing.py"}]}),)),
    Message("tool", 'docs/intro.md\ncommit 3fa9c1e77b20d4\n{"out": "a\\nnotes.txt", "at": "C:\\\\work\\\\a.txt"}'),
]


@pytest.mark.parametrize(
    "summary",
    [
        "Use and/or, e.g. read/write/delete, I/O, TCP/IP, 24/7, 3/4 and 2024/05/01 at 10km/h.",
        "Python 3.11.2, v2.0, Node.js, React/Next.js, UTF-8, SHA-256, SHA256, GPT-4, 1080P, 512000KB, base64, x86_64.",
        "It decided on a facade for 1200000 users, i.e. most; see os.path and `*.test.ts` or src/<name>.py.",
        "See src/billing.py:42, `./src/billing.py`, billing.py::test_total and **billing.py**.",
        "Wrote /srv/app/docs/intro.md, notes.txt and C:\\work\\a.txt.",
        "ORD-1234 (https://shop.example.com/orders/7), fixed in 3fa9c1e.",
        "src/billing.pyを修正した。",
    ],
)
def test_prose_and_known_names_are_left_alone(summary):
    assert mark_unverified(summary, HISTORY) == summary


@pytest.mark.parametrize(
    "expected",
    [
        "Edited src/payments.py [unverified].",
        "Edited `tests/billing.py:7` [unverified], twice.",
        "See [it](https://shop.example.com/orders/8) [unverified].",
        "Refunded ORD-123 [unverified] and ZK4P9Q [unverified] for cus_8f3k29 [unverified].",
        "Reverted 9be41d0 [unverified]; told ann@example.com [unverified].",
        "Run 123e4567-e89b-12d3-a456-426614174000 [unverified] wrote /var/log/app [unverified].",
        "設定はconf/app.yaml [unverified]にある。",
    ],
)
def test_invented_names_are_marked_once(expected):
    assert mark_unverified(expected.replace(" [unverified]", ""), HISTORY) == expected
    assert mark_unverified(expected, HISTORY) == expected


def test_a_mark_is_lifted_once_the_name_turns_up():
    assert mark_unverified("See plan.md [unverified].", [Message("tool", "plan.md")]) == "See plan.md."


def test_the_system_prompt_vouches_for_a_name():
    assert mark_unverified("See plan.md.", [], also="Follow plan.md") == "See plan.md."
