"""Opens each host's bot on the files in a folder, and writes out what the bot keeps only in memory."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict

from langchain_core.messages import messages_from_dict, messages_to_dict

from ctxmw.testing import Message, ToolCall

WINDOW = 8_000


def open_bot(host, folder, provider, model, events):
    options = {"context_limit": WINDOW, "background": False, "on_event": events.append}
    if not host.keeps_plan:
        options["store"] = f"sqlite:///{folder / 'store.sqlite'}"
    database = folder / "history.sqlite" if host.is_agent else None
    bot = host(provider, host.apis[0], tools=model.tools, options=options, database=database)
    if (listed := folder / "history.json").exists():
        messages = json.loads(listed.read_text("utf-8"))
        if host.keeps_plan:
            bot.stored = messages_from_dict(messages)
        else:
            bot.add(
                [
                    Message(m["role"], m["text"], tuple(ToolCall(**c) for c in m["calls"]), m["call_id"])
                    for m in messages
                ]
            )
    return bot


def save_history(bot, folder):
    if not bot.is_agent:
        messages = messages_to_dict(bot.stored) if bot.keeps_plan else list(map(asdict, bot.history()))
        (folder / "history.json").write_text(json.dumps(messages) + "\n", "utf-8")


def newest_plan(bot, folder):
    if bot.keeps_plan:
        return bot.stored_plan()
    with closing(sqlite3.connect(folder / "store.sqlite")) as store:
        return json.loads(store.execute("SELECT plan FROM ctxmw_plans ORDER BY saved_at DESC").fetchone()[0])
