"""Make the benchmarks' set of office, data, browsing and operations work, from a clone of Toolathlon's logs.

    git clone https://github.com/WaitHZ/toolathlon-traj-website
    python -m benchmarks.toolathlon toolathlon-traj-website .cache/work

They are runs of Claude Sonnet 4.5 on Toolathlon (HKUST NLP, arXiv 2510.25726). That repository states no licence, so
don't commit or pass on what this writes.
"""

import argparse
import json
import re
import subprocess
from pathlib import Path

from benchmarks.harness.transcripts import calls_of

SOURCE = "WaitHZ/toolathlon-traj-website"
COMMIT = "3bf7d62c650019de4508278a4637a3ca369c6a90"
TASKS = Path(__file__).parent / "data" / "toolathlon_tasks.txt"
_LONGEST_TOOL_NAME = 64
"""Providers refuse a longer one."""


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.toolathlon", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clone", type=Path, help=f"of github.com/{SOURCE}")
    parser.add_argument("folder", type=Path, help="for the transcripts")
    given = parser.parse_args()
    for task in TASKS.read_text("utf-8").split():
        command = ["git", "-C", given.clone, "show", f"{COMMIT}:trajs/claude-4.5-sonnet_{task}.json"]
        log = subprocess.run(command, capture_output=True)
        if log.returncode:
            parser.error(f"{given.clone} is not a full clone of {SOURCE}: {log.stderr.decode().strip()}")
        transcript = {"source": SOURCE, "messages": replayable(json.loads(log.stdout)["messages"])}
        given.folder.mkdir(parents=True, exist_ok=True)
        (given.folder / f"{task}.json").write_text(json.dumps(transcript), "utf-8")


def replayable(logged: list[dict]) -> list[dict]:
    """The log without the calls that got no result, and with the others in a form that a provider accepts."""
    answered = {message.get("tool_call_id") for message in logged}
    messages = []
    for message in logged:
        calls = [_valid(call) for call in calls_of(message) if call["id"] in answered]
        rest = {key: value for key, value in message.items() if key != "tool_calls"}
        if calls or message.get("content") or message["role"] == "tool":
            messages.append({**rest, "tool_calls": calls} if calls else rest)
    return messages


def _valid(call: dict) -> dict:
    name, arguments = call["function"]["name"], call["function"]["arguments"] or "{}"
    try:
        is_object = isinstance(json.loads(arguments), dict)
    except ValueError:
        is_object = False
    function = {
        "name": re.sub("[^A-Za-z0-9_-]", "_", name)[:_LONGEST_TOOL_NAME],
        "arguments": arguments if is_object else json.dumps({"input": arguments}),
    }
    return {**call, "function": function}


if __name__ == "__main__":
    main()
