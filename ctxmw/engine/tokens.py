"""Token counts estimated without a tokenizer."""


def estimate(text: str) -> int:
    """About how many tokens `text` is."""
    return (len(text.encode("utf-8", "replace")) * 2 + 6) // 7


def estimate_json(value: object) -> int:
    """About how many tokens `value` is when sent as JSON."""
    return estimate(repr(value))
