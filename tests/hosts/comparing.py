"""What a host gave the application, in a form that can be compared between two runs."""

import dataclasses
import re

from pydantic import BaseModel

_USAGE = ("usage", "usage_metadata", "token_usage", "metrics", "input_tokens", "cache_read_tokens", "total_tokens")
_TIMES = ("created", "created_at", "completed_at", "timestamp", "ResponseMetadata")  # boto3 lists headers there
_UUID, _TIME = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", r"\d{4}-\d\d-\d\dT[\d:.+]+"
_ID = re.compile(rf"{_UUID}|{_TIME}|\b(chatcmpl|call|toolu|tooluse|msg|resp|fc|rs)[-_]\w*\d\w*")


def plain(value, without=()):
    """As a server would send it: plain values, less these keys and whatever is empty."""
    if isinstance(value, BaseModel):
        value = dict(value)
    elif hasattr(value, "to_dict"):
        value = value.to_dict()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        parts = {key: plain(part, without) for key, part in value.items() if key not in without}
        return {key: part for key, part in parts.items() if part not in (None, {}, [])}
    if isinstance(value, list | tuple):
        return [plain(part, without) for part in value]
    return value if isinstance(value, str | int | float | None) else type(value).__name__


def comparable(value, without=()):
    """Without ctxmw's one key, usage, times and random ids."""
    return _without_ids(plain(value, ("ctxmw", *_USAGE, *_TIMES, *without)))


def _without_ids(value):
    if isinstance(value, dict):
        return {_without_ids(key): _without_ids(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_without_ids, value))
    return _ID.sub("ID", value) if isinstance(value, str) else value
