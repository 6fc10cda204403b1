"""The side effect that the verb in a name suggests. That is weak evidence: `exchange_rate` exchanges nothing."""

import re
from enum import IntEnum
from functools import lru_cache


class SideEffect(IntEnum):
    """What a call changes. The higher it is, the more harm in doing it twice."""

    NONE = 0
    FILE_EDIT = 1
    """A change to local files, which is easy to see and to undo."""
    DATA_CHANGE = 2
    """A change to a database, a repository or a process, or a deletion."""
    EXTERNAL = 3
    """It reaches other people, and can't be taken back: a message, a payment, a deployment."""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def with_effect(effect: SideEffect, words: str) -> dict[str, SideEffect]:
    return dict.fromkeys(words.split(), effect)


VERBS = {
    **with_effect(
        SideEffect.NONE,
        """get list read search find fetch query view show describe look lookup check inspect browse retrieve count
        calculate compute think analyze analyse summarize translate validate verify preview grep glob ls cat diff log
        status details info history wait poll test lint plan help ask extract""",
    ),
    **with_effect(
        SideEffect.FILE_EDIT,
        """write edit replace patch apply append insert save add set put move rename copy mkdir touch install uninstall
        checkout switch stash restore format fix generate draft""",
    ),
    **with_effect(
        SideEffect.DATA_CHANGE,
        """create update modify change delete remove drop truncate destroy purge clear commit merge rebase revert reset
        close reopen archive assign enable disable toggle start stop restart kill spawn migrate upsert store register
        grant revoke mark resolve suspend resume activate deactivate import sync""",
    ),
    **with_effect(
        SideEffect.EXTERNAL,
        """send reply forward notify invite publish deploy push upload submit pay charge refund transfer withdraw buy
        sell purchase book reserve cancel approve reject sign dispatch ship share subscribe unsubscribe escalate
        exchange return place post""",
    ),
}
# Nouns as often as verbs, so they count only in a name that has no other verb.
_EXTERNAL_NOUNS = word_set("email mail sms message tweet comment payment order booking reservation invoice schedule")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
LONGEST_NAME = 200
"""Characters of a tool's name that are read. Providers allow fewer, but a name given as an argument can be any text."""


@lru_cache(maxsize=1024)
def words_of(name: str) -> tuple[str, ...]:
    """The lower-case words of a snake_case or camelCase name, less an MCP server's prefix such as `github__`."""
    return tuple(word.lower() for word in _NAME_WORD.findall(name[:LONGEST_NAME].rpartition("__")[2]))


@lru_cache(maxsize=1024)
def effect_of_name(name: str) -> SideEffect | None:
    """The side effect that a tool's or a program's name suggests. None if it has no word that we know."""
    words = words_of(name)
    effects = [VERBS[word] for word in words if word in VERBS]
    external = not _EXTERNAL_NOUNS.isdisjoint(words)
    if not effects:
        return SideEffect.EXTERNAL if external else None
    if "and" in words or "or" in words:
        return max(effects)
    if words[-1] in ("status", "details", "info", "history", "search", "lookup") and effects[0] is SideEffect.EXTERNAL:
        return SideEffect.NONE  # refund_status
    return SideEffect.EXTERNAL if effects[0] and external and "draft" not in words else effects[0]
