"""The emulator's listings: cursors, and the filters for Sessions."""

import operator
from collections.abc import Iterable
from datetime import datetime

from ._messages import Json, Refusal

_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_BOUNDS = {
    f"{field}[{suffix}]": (field, compare)
    for field in ("created_at", "updated_at")
    for suffix, compare in _COMPARISONS.items()
}


def page(records: list[Json], query: dict[str, str]) -> Json:
    """Cut one page from records that are in the listing's order."""
    limit = int(query["limit"])
    start, end = 0, limit
    if cursor := query.get("after_id") or query.get("before_id"):
        position = next((i for i, record in enumerate(records) if record["id"] == cursor), None)
        if position is None:
            raise Refusal(404, "The cursor is not in this listing.")
        start = position + 1 if "after_id" in query else position - limit
        end = start + limit
    data = records[max(start, 0) : end]
    return {
        "data": data,
        "has_more": start > 0 if "before_id" in query else end < len(records),
        "first_id": data[0]["id"] if data else None,
        "last_id": data[-1]["id"] if data else None,
    }


def select_sessions(sessions: Iterable[Json], query: dict[str, str]) -> list[Json]:
    try:
        chosen = [session for session in sessions if _passes(session, query)]
    except (TypeError, ValueError):
        raise Refusal(400, "A time filter is not RFC 3339.") from None
    chosen.sort(key=lambda session: session["created_at"])
    return chosen if query.get("order") == "asc" else chosen[::-1]


def _is_found(session: Json, search: str) -> bool:
    return search == session["id"] or search.lower() in session["title"].lower()


def _passes(session: Json, query: dict[str, str]) -> bool:
    def differs(name: str, actual: str) -> bool:
        return name in query and actual not in query[name].split(",")

    return not (
        (session["archived_at"] and query.get("include_archived") != "true")
        or differs("identity_ids", session["identity_id"])
        or differs("template_id", session["template"]["id"])
        or differs("source_type", session["source_type"])
        or not _is_found(session, query.get("search", ""))
    ) and all(
        compare(datetime.fromisoformat(session[field]), datetime.fromisoformat(query[name]))
        for name, (field, compare) in _BOUNDS.items()
        if name in query
    )
