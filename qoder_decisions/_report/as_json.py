"""A summary and its checks as plain data, for programs."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from attrs import Attribute, asdict

from ..bulk import Check, Summary
from .label_tables import meaning


def as_json(summary: Summary, checks: Sequence[Check]) -> dict[str, Any]:
    data = asdict(summary, filter=_is_public, value_serializer=_plain)
    data["coverage"] |= {"total": summary.coverage.total, "share": summary.coverage.share}
    for name, question in summary.questions.items():
        if question.labels:
            data["questions"][name]["labels"]["meaning"] = meaning(question)
    data["checks"] = [asdict(check, value_serializer=_plain) for check in checks]
    return data


def _is_public(field: "Attribute[Any]", _value: object) -> bool:
    return not field.name.startswith("_")


def _plain(_owner: object, _field: object, value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    return value
