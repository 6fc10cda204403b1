"""A stand-in tokenizer. It shares nothing with ctxmw's estimator, so tests can catch that one being wrong."""

import re

_TOKEN = re.compile(
    r"""
      [ _.]?[A-Z]?[a-z]{1,9}            # a word; hashes and base64 break up at each digit and change of case
    | [ _]?[A-Z]{1,3}
    | [0-9]{1,3}
    | [ ]?[\u00c0-\u06ff]{1,3}          # accented Latin, Greek, Cyrillic, Hebrew, Arabic
    | [ ]?[!-/:-@\[-`{-~]{1,3}\n{0,2}   # punctuation
    | \s{1,16}
    | .                                 # CJK, emoji and the rest: one each
    """,
    re.VERBOSE,
)


def count_tokens(text: str) -> int:
    """Count roughly as a BPE tokenizer does: prose is cheap, digits, hashes and other scripts are dear."""
    return _TOKEN.subn("", text)[1]
