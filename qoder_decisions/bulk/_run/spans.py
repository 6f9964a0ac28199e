"""The spans of time for which a job has listed Sessions, and the gaps between them."""

import json
import math
import os
import time
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from ..._calls.api import Api
from ..._calls.paging import Paginator
from ..._records import Session
from .._errors import JobError
from .._store.snapshot import snapshot

# The service's clock may differ from ours. Listing a Session twice costs nothing.
_MARGIN_SECONDS = 300
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class ListedSpan(NamedTuple):
    """What a listing covers: a span of `updated_at`, in seconds since the epoch."""

    filters: str
    since: float
    until: float


class Gap(NamedTuple):
    """A span in which Sessions may have changed, and that was never listed.

    Attributes:
        catch_up_from: Where a listing starts that closes it.
    """

    since: datetime
    until: datetime
    catch_up_from: datetime


def span_of(listing: Paginator[Any]) -> ListedSpan | None:
    """The span of a listing that begins now. None unless it is a whole one of Sessions."""
    query = Api.session_query_of(listing)
    if query is None:
        return None
    since, until, others = -math.inf, time.time(), {}
    for name, value in query.items():
        if name.startswith("updated_at[gt"):
            since = max(since, datetime.fromisoformat(value).timestamp())
        elif name.startswith("updated_at[lt"):
            until = min(until, datetime.fromisoformat(value).timestamp())
        elif name != "order":
            others[name] = sorted(value.split(","))
    return ListedSpan(json.dumps(others, sort_keys=True), since, until)


def first_gap(job: str | os.PathLike[str], sessions: Paginator[Session]) -> Gap | None:
    """The earliest gap that a job would still have after this listing."""
    span = span_of(sessions)
    assert span
    try:
        with snapshot(job) as view:
            listed = view.listed_spans(span.filters)
    except JobError:  # It is a new job, or the runner will say what is wrong with it.
        return None
    (start, complete_until), *later = sorted([*listed, (span.since, span.until)])
    for since, until in later:
        if since > complete_until:
            moments = complete_until, since, max(complete_until - _MARGIN_SECONDS, start)
            return Gap(*(_EPOCH + timedelta(seconds=moment) for moment in moments))
        complete_until = max(complete_until, until)
    return None
