"""A result that the model has not seen is whole unless it is huge. Then it is cut between rows, and soon read."""

import json
import re

import pytest

from ctxmw.testing import Reply, ToolCall
from tests.conformance.world import WINDOW, answered, calling, last, page


def shipments(count):
    return [{"id": f"SH{n}", "port": "Gdynia, pier 4", "boxes": [{"kg": n % 97}, {"kg": 3}]} for n in range(count)]


def ids_in(text):
    return [int(number) for number in re.findall(r"SH(\d+)", text)]


def read_to_the_end(model):
    def read_on(request):
        if not (more := re.search(r"ref=(\d+),? offset=(\d+)", request.messages[-1].text)):
            return "Done."
        model.script.append(read_on)
        return calling("recall", ref=int(more[1]), offset=int(more[2]))

    model.script = [calling("read", name="manifest"), read_on]


@pytest.mark.parametrize("after_an_act", [False, True])
def test_parallel_results_of_tens_of_thousands_of_tokens_are_whole(make_bot, provider, model, after_an_act):
    def send_email(to: str) -> str:
        """Send an e-mail."""
        return "Sent."

    provider.window, model.page_tokens = 400_000, 40_000
    model.script = [calling("send_email", to="ops@example.com")] * after_an_act
    model.script.append(Reply(calls=[ToolCall("read", {"name": f"doc{n}"}) for n in range(3)]))
    make_bot(tools=[*model.tools, send_email]).ask("Compare the three.")
    assert [message.text for message in last(provider).messages[-3:]] == [page(f"doc{n}", 40_000) for n in range(3)]


def test_a_cut_falls_between_records_and_counts_the_missing(make_bot, provider, model):
    model.pages["doc0"] = json.dumps({"shipments": shipments(900), "total": 900})
    make_bot().ask("read doc x1")
    head, mark, tail = last(provider).messages[-1].text.split("\n")
    shown = json.loads(head + tail)
    assert shown["total"] == 900 and all(record in shipments(900) for record in shown["shipments"])
    assert mark.startswith(f"[… {900 - len(shown['shipments'])} rows, ")


@pytest.mark.parametrize(
    ("title", "count", "calls"), [("Manifest: ", 3_200, 1), ("", 4_000, 2)], ids=["text", "huge in any layout"]
)
def test_the_rest_of_a_huge_result_takes_a_call_or_two_and_little_is_sent_twice(
    make_bot, provider, model, title, count, calls
):
    provider.window, model.pages["manifest"] = 1_000_000, title + json.dumps(shipments(count))
    read_to_the_end(model)
    make_bot().ask("Check the manifest.")
    _, cut, *rest = (request.messages[-1].text for request in answered(provider))
    assert "characters cut" in cut and len(rest) == calls and "characters cut" not in "".join(rest)
    assert set(seen := ids_in("".join([cut, *rest]))) == set(range(count)) and len(seen) < count * 1.05


@pytest.mark.parametrize("is_known", [True, False], ids=["known window", "learned window"])
def test_reading_on_in_a_small_window_skips_nothing_and_ends(make_bot, provider, model, is_known):
    model.pages["manifest"] = json.dumps(shipments(400))
    read_to_the_end(model)
    assert make_bot(context_limit=WINDOW if is_known else None).ask("Check the manifest.") == "Done."
    pages = [request.messages[-1].text for request in answered(provider)[1:]]
    assert set(ids_in("".join(pages))) == set(range(400)) and len(pages) < 25
    assert all(text.count("#") <= 2 for text in pages), "an answer was read in place of the result"
    assert not is_known or not any("characters cut" in text for text in pages[1:])


def test_recall_finds_and_shows_text_that_json_has_escaped(make_bot, provider, model):
    records = shipments(600)
    records[333]["port"] = 'Θεσσαλονίκη "Β"'
    model.pages["manifest"] = json.dumps({"content": [{"type": "text", "text": json.dumps(records)}]})
    model.script = [calling("read", name="manifest"), calling("recall", query="Θεσσαλονίκη")]
    make_bot().ask("Which one goes to Greece?")
    assert '"SH333", "port": "Θεσσαλονίκη "Β""' in last(provider).messages[-1].text
