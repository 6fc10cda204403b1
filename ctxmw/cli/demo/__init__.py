"""`ctxmw demo`: real agents read real files under a small window, without ctxmw and with it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctxmw.cli.demo import output
from ctxmw.cli.demo.task import make_task
from ctxmw.cli.terminal import emit_json, say


def run_demo(
    folder: Path | None, model: str | None, base_url: str | None, window: int, html: Path | None, as_json: bool
) -> bool:
    """True if both agents finished with ctxmw."""
    task = make_task(folder, window)
    if not as_json:
        output.introduce(task, window, model)  # before the frameworks load, which takes seconds

    from ctxmw.cli.demo.agents import BOTS
    from ctxmw.cli.demo.running import Setup, run_bot

    setup, results = Setup(task, window, model, base_url), {}
    with _silenced("agno"):  # it would print the overflow that the demo is about to show
        for framework in BOTS:
            results[framework] = runs = run_bot(framework, setup, False), run_bot(framework, setup, True)
            if not as_json:
                output.show(framework, task, *runs)
    records = [managed.record for _, managed in results.values() if managed.record]
    if html and records:
        from ctxmw.cli.page import write_page

        write_page(records, html)
    if as_json:
        agents = {framework: output.figures(*runs) for framework, runs in results.items()}
        emit_json({"scripted": not model, "question": task.question, "line": task.line, "agents": agents})
    else:
        say(f"\nWrote {html}." if html and records else "\nAdd --html demo.html for charts and every edit.", "dim")
        say("Try it on a conversation of your own: ctxmw replay FILE", "dim")
    return len(records) == len(results)


@contextmanager
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
