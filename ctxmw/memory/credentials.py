"""Recognises passwords, keys and card numbers, which are never stored. In doubt it refuses."""

import re
import unicodedata

from ctxmw.memory.password_names import OTHER_SCRIPT, after_password_name

_BY_SHAPE = re.compile(
    r"""-----BEGIN[A-Z ]*PRIVATE\ KEY
    |\b(?:sk|pk|rk)[-_](?=[\w-]*\d)[\w-]{16,}
    |\b(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|npm_|pypi-|whsec_|gsk_|AIza|ya29\.|SG\.)(?=[\w-]*[\dA-Z])[\w-]{16,}
    |\b(?:AKIA|ASIA)[A-Z0-9]{16}\b
    |\beyJ[\w-]{8,}\.[\w-]{8,}\.
    |://[^\s/:@]*:[^\s/@]+@
    |hooks\.slack\.com/services/\w+/\w+/\w|/api/webhooks/\d+/\w
    |[?&](?:key|sig|signature|auth)=[\w%-]{16,}
    |\ (?:-u|--user)\ [\w.@-]+:(?![$<\d])\S|\bmysql\w*\ .*-p(?![$<])\w
    |\b(?:Bearer|Basic)\ (?=\S*[\d=])[\w.~+/=-]{16,}
    |\b\d{3}-\d\d-\d{4}\b""",
    re.VERBOSE,
)
_RANDOM = re.compile(r"(?<![\w/.-])(?=\w*\d\D+\d)(?=\w*[a-z][A-Z]\w*[a-z][A-Z])[A-Za-z0-9]{32,}")
# Letters, a digit and a symbol in one word, which is a password whatever language surrounds it.
_STRONG = re.compile(
    r"(?<![^\s:'\"])(?=\S*[A-Z])(?=\S*[a-z]{2})(?=\S*\d)(?=\w+(?!#\d)[!#$%^&*]+\w)[A-Za-z\d!#$%^&*]{8,40}(?![^\s.,'\"])"
)
_CARD = re.compile(r"(?<![\w-])(?:[3-6]\d|2[2-7])\d\d(?:[ -]?\d){11,12}(?![\w-])")

# A person chooses a password, so it can be any word. A key is never a plain word.
_PASSWORD = (
    r"pass(?:words?|wd|phrase|code|wort)|(?<![a-z])pwd?|(?:seed|recovery) phrase|security answer|"
    r"mot de passe|contraseña|senha|пароль|kennwort|mi clave|wachtwoord|hasło|lösenord|kata sandi|mật khẩu"
)
_LOCK = "(?:door|alarm|gate|safe|garage|locker)"
_KEY = (
    r"(?<![a-z])(?:pin(?: code| number)?|cvv|secret|token|credentials?|login)"
    rf"|(?:backup|{_LOCK}) (?:codes?|combination)|(?:code|combination)(?: \S+){{1,3}} {_LOCK}"
    r"|(?:api|access|account|secret|private|licen[cs]e|recovery|wi-?fi)[ _-]?(?:key|code)"
)
_WHOSE = r"(?: (?:for|to|of|on|at|de|del|du|do|da|di|für|voor|от|для|của)(?: \S+){1,4}?| saya)?"
_LINK = rf"{_WHOSE}(?: (?:is|are|was|ist|lautet|est|es|é|è|är|là|adalah)\b(?: now)?:?|:)|'s| to| [-–—]"
_NAME_THEN_VALUE = re.compile(
    rf"(?:(?:(?P<password>{_PASSWORD})|{_KEY})(?![^\W_]))"
    rf"(?P<link>{_LINK}|[\"']? ?[:=は是는]|) ?[\"'`]?(?:\w+ / )?(?P<value>[^\s\"'`]+)",
    re.IGNORECASE,
)
_PIN = re.compile(r"\bPIN\b[^.;\d]{0,40}\b\d{4,8}\b(?<!\b(?:19|20)\d\d)")
"""In any language. What may be a year needs the grammar above."""
_VALUE_THEN_NAME = re.compile(
    rf"^(?!(?:th|wh|it|her)\w{{0,3}} )\S{{3,}} is (?:my|our|the) (?:\S+ )?(?:{_PASSWORD})\W*$", re.IGNORECASE
)
_SPEAKS_OF_ONE = re.compile(rf"(?:{_PASSWORD}|\bpass is|\b(?:log|sign) in with)(?![^\W_])", re.IGNORECASE)
# Letters and digits in one word, but for the algorithms and products that come up with passwords.
_CHOSEN = re.compile(
    r"(?<![\w./$-])(?!(?i:argon|sha|pbkdf|base|oauth|fido|aes|auth|ipv|utf|python)\d|1Password)"
    r"(?=[\w!@#]{6})(?=[\w!@#]*\d)(?=[\w!@#]*[A-Za-z]{3})[A-Za-z\d!@#]+(?![\w/-]|\.\w)"
)
_UNLIKE_A_WORD = re.compile(r"\d|[a-z][A-Z]|[!@#%^&*]|[A-Za-z]{20}")
# What follows "the password is" when it says where it is kept or what it is like.
_DESCRIBES = re.compile(
    r"in|on|at|under|with|for|from|an?|the|my|our|not|never|always|also|only|too|very|same|kept|set|sent|read|known|"
    r"\w{3,}(?:ed|ly)|case-\w+|optional|unknown|secret|private|forgotten|wrong|weak|strong|long|short|valid|empty|"
    r"none|null|str(?:ing)?|dans|en|im|na|no|в|nel(?:la)?|sul?|i|di",
    re.IGNORECASE,
)


# Chinese, Japanese and Korean set no spaces around a name, and put the words for "kept in" after the place.
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_CJK_NAME = (
    "(?:パスワード|ぱすわーど|パスコード|パスフレーズ|暗証番号|合言葉|密码|密碼|口令|密钥|密鑰|令牌|"
    f"비밀[ ]?번호|비번|암호(?!화)|패스워드|api[ ]?(?:キー|키)|(?<![a-z])(?:password|pin)(?=[ ]?[{_CJK}]))"
    "(?![学學]|重置|マネ|リセット|[ ]?재설정)"  # cryptography, a manager and a reset are no passwords
)
_LATIN_VALUE = r"(?<![!-~])(?![$<~/])(?=[!-~]*[a-z\d])[!-~]{3,}+"
_CJK_PLACE = "保存|保管|管理|存在|放在|あり|ある|里|裡|中|저장|보관|관리|있"
_CJK_DESCRIBES = (
    f"{_CJK_PLACE}|保密|秘密|什么|什麼|多少|不|没|很|忘|必须|每|否|何|必要|必須|毎|変更|文字|教え|ない|"
    "环境|環境|환경|비밀|뭐|무엇|마다|변경|절대|이상|않"
)
# What follows a value to make it a place ("in Bitwarden") or an amount ("12 characters").
_CJK_PLACE_OR_UNIT = (
    "に(?:保|あ|入|記|置|書)|で(?:管|保|共有|生成|暗号|ハッシュ)|から|에(?!요)|[日天]|文字|位(?![于於])|[个個자일]"
)
# Three forms: the name and then a Latin value, the name and then a value in its own script, and the value first.
_CJK_PASSWORD = re.compile(
    rf"""{_CJK_NAME}(?:(?!{_CJK_PLACE}|[在存用由])[{_CJK}\ :=,、「『“"']){{0,8}}{_LATIN_VALUE}
        (?!\ ?(?:{_CJK_PLACE_OR_UNIT}))
    |{_CJK_NAME}\ ?(?:[是为為は는은:=]|改成|改为|设为)\ ?[「『“"']?(?![^。,.]*(?:{_CJK_DESCRIBES}))[{_CJK}]{{2}}
    |{_LATIN_VALUE}[」』”]?\ ?(?:就?是|が|は|[이가은는]\ )[{_CJK}\ ]{{0,6}}{_CJK_NAME}(?!\ ?(?:管理|を|관리))""",
    re.VERBOSE | re.IGNORECASE,
)

_MANAGER = re.compile(r"1password|bitwarden|keepass\w*|lastpass|dashlane|keychain|vault", re.IGNORECASE)
_MARKED_VALUE = re.compile(r"""[:=] ?[^\s$<~/]{3}|(?<!\w)["'`“«„]\S{3}|\d{4}|[a-z]{2}\d|\d[a-z]{2}""")
_IS = re.compile("is|je|on|er|yra|ir|ni|este|ειναι|هي|هو|است|ہے|היא|है|คือ")
_CLAUSE_END = re.compile(r"[.,;!?،۔।](?: |$)")


def holds_credential(text: str) -> bool:
    text = " ".join(text.split())
    if not text.isascii() and _CJK_PASSWORD.search(text := unicodedata.normalize("NFKC", text)):
        return True
    if _BY_SHAPE.search(text) or _PIN.search(text) or _RANDOM.search(text) or any(map(_is_card, _CARD.findall(text))):
        return True
    if _VALUE_THEN_NAME.match(text) or _STRONG.search(text) or any(map(_may_give_value, after_password_name(text))):
        return True
    position = 0
    while match := _NAME_THEN_VALUE.search(text, position):
        if _gives_value(match):
            return True
        position = match.start() + 1  # what it took for a value may be the next name
    return bool(_CHOSEN.search(text) and _SPEAKS_OF_ONE.search(text))


def _gives_value(match: re.Match[str]) -> bool:
    value, link = match["value"].rstrip(".,;)。"), match["link"]
    if len(value) < 3 or value.startswith(("$", "<", "/", "~/", "-")):  # where it is kept, not what it is
        return False
    if link in ("", " to"):  # "password reset" and "token budget" name no value
        is_opaque = bool(re.fullmatch(r"\d{4,}|[\w+/=]{20,}", value) and _UNLIKE_A_WORD.search(value))
        return is_opaque or bool(match["password"] and re.search(r"\d", value))
    return bool(_UNLIKE_A_WORD.search(value) or (match["password"] and not _DESCRIBES.fullmatch(value)))


def _may_give_value(rest: str) -> bool:
    """Whether the words after a password's name may give it. Little grammar is known, so their shape decides."""
    if _MARKED_VALUE.search(_MANAGER.sub("", rest)):
        return True
    clause = _CLAUSE_END.split(rest)[0]
    if _MANAGER.search(clause):
        return False
    if re.search("[a-z]{3}", clause) and OTHER_SCRIPT.search(clause):  # passwords are typed in Latin letters
        return True
    _, *words = re.split(" +", clause.replace("คือ", " คือ ").rstrip())  # the first is the name's own ending
    # One word, alone or beside "is".
    return len(words) == 1 or any(map(_IS.fullmatch, words if len(words) == 2 else words[-2:-1]))


def _is_card(number: str) -> bool:
    """The Luhn check."""
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0
