"""Finds the standing text that a framework puts in a user-role message: skills, project instructions, task lists."""

import re

from ctxmw.engine.detect.injected import block_end
from ctxmw.engine.detect.standing import topic_key
from ctxmw.engine.detect.verbs import word_set
from ctxmw.engine.message import Message
from ctxmw.engine.ranges import Range

_MOST_TAGS = 100
"""Each kind of tag costs a pass over the text, and a text with more kinds is markup or code."""


_BLOCK = re.compile(
    r"^(?:# (?P<project>(?:AGENTS|CLAUDE)\.md instructions[^\n]{0,500})\n+(?=<INSTRUCTIONS>)"
    r"|Base directory for this skill:(?P<folder>[^\n]{0,500}))"
    r"""|(?<![`"'])<(?P<tag>[A-Za-z][\w-]{0,40}|additional context)(?: (?P<attributes>[^<>\n]{0,1000}))?>"""
    r"(?:\n<name>(?P<name>[^\n]{1,200}))?",
    re.MULTILINE,
)
_STANDING_TAGS = word_set("current_task_state user_instructions")
"""Agno's task list, and AGENTS.md as early versions of Codex sent it."""
_MAY_HOLD_TOPIC = re.compile(f"<(?:INSTRUCTIONS|skill|system[-_]reminder|{'|'.join(_STANDING_TAGS)})")
"""Without one of these, the tags of a pasted page need not be walked."""
_REMINDED = re.compile(
    r"^Contents of \S{0,500}(?:CLAUDE|AGENTS)[\w.]{0,12}\.md|^# claudeMd|^### Skill: .{1,200}"
    r"|contents of your todo list|Here are the existing tasks|A plan file exists from plan mode",
    re.MULTILINE,
)


def parts_of(message: Message) -> list[tuple[str, Range]]:
    """The topics and ranges of the standing text that a framework put in a user-role message.

    What stands inside any other pair of tags is passed over: it may be a retrieved page that poses as a skill.
    """
    text, position = message.text, 0
    parts: list[tuple[str, Range]] = []
    if not (_MAY_HOLD_TOPIC.search(text) or "Base directory" in text):
        return parts
    closes: dict[str, bool] = {}
    while len(closes) < _MOST_TAGS and (found := _BLOCK.search(text, position)):
        tag, position = found["tag"] or "INSTRUCTIONS", found.end()
        if found["folder"] is not None:
            return [*parts, (topic_key("skill", found["folder"]), (found.start(), len(text)))]
        end = block_end(text, tag, position) if closes.get(tag, True) else None
        closes[tag] = end is not None
        if end is None:
            continue
        position = end
        if topic := _block_topic(found, end):
            parts.append((topic, (found.start(), end)))
    return parts


def _block_topic(found: re.Match[str], end: int) -> str:
    tag = found["tag"]
    if found["project"] or tag in _STANDING_TAGS:
        return topic_key("block", found["project"] or tag)
    if tag in ("skill", "skill_content"):
        name = found["name"] or (found["attributes"] if "name=" in (found["attributes"] or "") else "")
        return name and topic_key("skill", name)
    if tag in ("system-reminder", "system_reminder") and (held := _REMINDED.findall(found.string, found.end(), end)):
        return topic_key("reminder", held)
    return ""
