"""Respells an error's text, so that one pattern reads a code, a sentence and a gateway's translation alike."""

import re

_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\"']input[\"']: (?!array too long).*", ""),  # a validation error's echo of the request
        (r"<[45]\d\d>", ""),
        (r"https?://\S+|/v\d\w*/\S+|[`'\"’]", ""),
        (r"\\+n", "\n"),
        (r"\\+u003e|&gt;", ">"),
        (r"(?<=[a-z])(?=[A-Z])|_", " "),
        (r"(?<=\d),(?=\d{3}\b)", ""),
        (r"(?<=\d)[kK](?= (?:tokens|context))", "000"),
        (r"\[[01], ?(?=\d)", "["),  # a range's lower bound
        (r"(invalid params,.*)\(\d{4}\)", r"\1"),  # MiniMax's error code, where others put the limit
        (r"[ \t]+", " "),
    )
)
# Translates into English only the words that `classify` needs: that something is too much, and what it is.
_GLOSSARY = {
    "per minute": r"(?:pro|par|por|al) (?:minut[eo]|stunde|tag|heure|jour|hora|d[ií]a)\b|в (?:минуту|час|день|сутки)"
    r"|[分時日]間?あたり|분당",
    "quota": r"\bkontingent|\bcu?ota\b|квот\w+|クォータ|할당량",
    "context length": r"kontext\w*|\bcont(?:ext[eo]|esto)\b|контекст\w*|コンテキスト|컨텍스트",
    "exceeds": r"überschr\w+|übersteig\w+|dépass\w+|\b(?:supera|exced|ultrapass|ecced)(?:[aen]|[ai](?:d|t)[ao])?\b"
    r"|превы\w+|超え|超過|초과",
    "too long": r"\bzu (?:lang|groß)\b|trop (?:long|grand)\w*|(?:demasiado|muito|troppo) (?:l[aou][rn]g|grand)\w+"
    r"|слишком (?:длин|больш)\w+|長すぎ|너무 [길깁]",
    "input": r"eingabe\w*|\banfrage\b|requête|entrée|\bentrada\b|solicitud|\bmensa[jg]e\w*|richiesta"
    r"|запрос\w*|入力|입력",
    "tokens": r"\bjetons?\b|токен\w*|トークン|토큰",
    "maximum": r"\bm[aá]xim(?:al\w*|[ao])\b|\bmassim[ao]\b|максимальн\w+|лимит\w*|최대",
}
_FOREIGN = re.compile("|".join(f"({words})" for words in _GLOSSARY.values()))
_ENGLISH = ("", *_GLOSSARY)
_THOUSANDS = re.compile(r"(?<=\d)[.\s](?=\d{3}\b)")


def plain(text: str) -> str:
    """In lower case and in words: `ContextLengthExceeded` reads as "context length exceeded"."""
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text, translated = _FOREIGN.subn(lambda found: f" {_ENGLISH[found.lastindex or 0]} ", text.lower())
    return re.sub(" +", " ", _THOUSANDS.sub("", text)) if translated else text
