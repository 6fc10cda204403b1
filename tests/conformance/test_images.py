"""Old screenshots go and other images stay. Recall shows any of them again."""

import base64
import io
import json
import re

import pytest
from PIL import Image

from ctxmw.engine import budget
from tests.conformance.world import answered, calling, chat, last
from tests.hosts.bot import APIS


def picture(number):
    """As large as a screen, in a few kilobytes."""
    file = io.BytesIO()
    Image.new("L", (1_280, 800), number).save(file, "PNG")
    return file.getvalue()


def shows(request, number):
    return base64.b64encode(picture(number)).decode() in json.dumps(request.body)


@pytest.fixture
def looking(make_bot, provider, model, monkeypatch):
    """Makes a bot that has called a tool for so many different images, in one turn."""
    monkeypatch.setattr(budget, "SHORT_CONVERSATION", 0)  # or it would take twice the steps to get past it
    provider.window = 200_000

    def make(tool, count):
        def take_screenshot(number: int):
            """Show the screen."""
            return bot.with_image(f"Screen {number}.", picture(number))

        def get_scan(number: int):
            """Show a scanned page."""
            return bot.with_image(f"Scan {number}.", picture(number))

        bot = make_bot(tools=[take_screenshot, get_scan])
        model.script = [calling(tool, number=number) for number in range(count)]
        bot.ask("Have a look.")
        return bot

    return make


@pytest.mark.matrix(api=APIS)
def test_old_screenshots_go_and_recall_shows_one_again(looking, provider, model):
    bot = looking("take_screenshot", 14)
    assert not shows(last(provider), 0) and all(shows(last(provider), number) for number in (11, 12, 13))
    assert "Screen 0." in last(provider).text
    model.script = [calling("recall", ref=int(re.search(r"image cleared; recall ref=(\d+)", last(provider).text)[1]))]
    bot.ask("What was on the first screen?")
    assert shows(last(provider), 0) and not provider.refused


def test_different_images_of_a_turn_that_only_reads_all_stay(looking, provider):
    looking("get_scan", 14)
    assert [sum(message.media for message in request.messages) for request in answered(provider)] == list(range(15))


@pytest.mark.matrix(api=APIS)
def test_recall_of_a_compacted_result_shows_its_image(looking, provider, model):
    bot = looking("get_scan", 1)
    bot.add(chat(30))
    provider.window = bot.options["context_limit"] = 5_000
    bot.build()
    model.script = [calling("recall", ref=2)]
    bot.ask("What was on the scan?")
    assert [shows(request, 0) for request in answered(provider)[-2:]] == [False, True] and not provider.refused


@pytest.mark.matrix(api=APIS)
def test_recall_shows_a_users_attachment_that_was_compacted(make_bot, provider, model):
    provider.window = 6_000
    bot = make_bot()
    bot.ask("Here is the floor plan.", images=[picture(1)])
    bot.add(chat(36))
    model.script = [calling("recall", ref=0)]
    bot.ask("Where is the kitchen?")
    assert [shows(request, 1) for request in answered(provider)] == [True, False, True] and not provider.refused
