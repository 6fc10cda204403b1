"""Recognises passwords, keys and card numbers, which are never stored."""

import re

_BY_SHAPE = re.compile(
    r"""-----BEGIN[A-Z ]*PRIVATE\ KEY
    |\b(?:sk|pk|rk)[-_](?=[\w-]*\d)[\w-]{16,}
    |\b(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|npm_|pypi-|whsec_|AIza|ya29\.)(?=[\w-]*[\dA-Z])[\w-]{16,}
    |\b(?:AKIA|ASIA)[A-Z0-9]{16}\b
    |\beyJ[\w-]{8,}\.[\w-]{8,}\.
    |://[^\s/:@]*:[^\s/@]+@
    |\b(?:Bearer|Basic)\ (?=\S*[\d=])[\w.~+/=-]{16,}
    |\b\d{3}-\d\d-\d{4}\b""",
    re.VERBOSE,
)
_PASSWORD = r"pass(?:word|wd|phrase|code|wort)|pwd|mot de passe|contraseña|senha|пароль"
_KEY = (
    r"pin(?: code)?|cvv|secret|token|credentials?|(?:api|access|secret|private|licen[cs]e|recovery)[ _-]?(?:key|code)"
)
_NAMED = re.compile(
    rf"(?:(?<![^\W_])(?:(?P<password>{_PASSWORD})|{_KEY})(?![^\W_])|パスワード|暗証番号|密码|密钥|비밀번호)"
    r"(?P<link>(?: (?:for|to|of|on|at)(?: \S+){1,4}?)? (?:is|was|ist|est|es|é)\b(?: now)?:?|[\"']? ?[:=：は是는]|)"
    r" ?[\"'`]?(?P<value>[^\s\"'`]+)(?P<rest>[\"'`]?\s+\w)?",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?<![\w/.-])(?=\w*\d\D+\d)(?=\w*[a-z][A-Z]\w*[a-z][A-Z])[A-Za-z0-9]{32,}")
_CARD = re.compile(r"(?<![\w-])[3-6]\d{3}(?:[ -]?\d){11,12}(?![\w-])")
_STATES = {"required", "optional", "expired", "unknown", "secret", "private", "forgotten", "wrong", "weak", "strong"}


def holds_credential(text: str) -> bool:
    if _BY_SHAPE.search(text) or _RANDOM.search(text) or any(map(_is_card, _CARD.findall(text))):
        return True
    position = 0
    while match := _NAMED.search(text, position):
        if _gives_value(match):
            return True
        position = match.start() + 1  # what it took for a value may be the next name
    return False


def _gives_value(match: re.Match[str]) -> bool:
    value = match["value"].rstrip(".,;)。")
    if len(value) < 3 or value.startswith(("$", "<", "/", "~/")):  # where it is kept, not what it is
        return False
    if not match["link"]:
        return bool(match["password"] and re.search(r"\d", value)) and not value.startswith("-")
    if re.search(r"\d|[a-z][A-Z]|[!@#%^&*]", value):
        return True
    # "My password is swordfish." ends at its value; "My password is in the vault" goes on.
    assigned = not match["link"][-1].isalpha()
    return bool(match["password"]) and value.lower() not in _STATES and (assigned or not match["rest"])


def _is_card(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0
