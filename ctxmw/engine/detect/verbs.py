"""What the words of a name suggest. That is a weak sign: `exchange_rate` exchanges nothing."""

import re
from enum import IntEnum
from functools import lru_cache


class Impact(IntEnum):
    """The higher it is, the more harm in doing it twice."""

    READ = 0
    EDIT = 1
    RECORD = 2
    OUTWARD = 3


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def with_impact(impact: Impact, words: str) -> dict[str, Impact]:
    return dict.fromkeys(words.split(), impact)


VERBS = {
    **with_impact(
        Impact.READ,
        """get list read search find fetch query view show describe look lookup check inspect browse retrieve count
        calculate compute think analyze analyse summarize translate validate verify preview grep glob ls cat diff log
        status details info history wait poll test lint plan help ask extract""",
    ),
    **with_impact(
        Impact.EDIT,
        """write edit replace patch apply append insert save add set put move rename copy mkdir touch install uninstall
        checkout switch stash restore format fix generate draft""",
    ),
    **with_impact(
        Impact.RECORD,
        """create update modify change delete remove drop truncate destroy purge clear commit merge rebase revert reset
        close reopen archive assign enable disable toggle start stop restart kill spawn migrate upsert store register
        grant revoke mark resolve suspend resume activate deactivate import sync""",
    ),
    **with_impact(
        Impact.OUTWARD,
        """send reply forward notify invite publish deploy push upload submit pay charge refund transfer withdraw buy
        sell purchase book reserve cancel approve reject sign dispatch ship share subscribe unsubscribe escalate
        exchange return place post""",
    ),
}
# Nouns as often as verbs, so they count only in a name that has no other verb.
_OUTWARD_NOUNS = word_set("email mail sms message tweet comment payment order booking reservation invoice schedule")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LONGEST_NAME = 200


@lru_cache(maxsize=1024)
def words_of(name: str) -> tuple[str, ...]:
    """In lower case. What precedes a double underscore names a server, and is left out."""
    return tuple(word.lower() for word in _NAME_WORD.findall(name[:_LONGEST_NAME].rpartition("__")[2]))


@lru_cache(maxsize=1024)
def named_impact(name: str) -> Impact | None:
    words = words_of(name)
    impacts = [VERBS[word] for word in words if word in VERBS]
    outward = not _OUTWARD_NOUNS.isdisjoint(words)
    if not impacts:
        return Impact.OUTWARD if outward else None
    if "and" in words or "or" in words:
        return max(impacts)
    if words[-1] in ("status", "details", "info", "history", "search", "lookup") and impacts[0] is Impact.OUTWARD:
        return Impact.READ  # refund_status
    return Impact.OUTWARD if impacts[0] and outward and "draft" not in words else impacts[0]
