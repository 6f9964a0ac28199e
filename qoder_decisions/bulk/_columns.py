"""The names and cells of columns."""

import json
import re


def normalize_name(name: str) -> str:
    """`Session ID`, `sessionId` and `session_id` are one name."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def as_text(value: object) -> str:
    """A value as a table shows it: text as it is, nothing as "", and the rest as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
