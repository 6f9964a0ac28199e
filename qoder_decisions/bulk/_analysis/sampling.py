"""The random sample of items that people label, and what a sheet records of it.

All items have a random order, which follows from the job's salt. A sheet of N items
holds the first N of its selection that completed. So the start of a sheet is a random sample
too, and so is its part in any group or span of time.

Each row has the whole provenance as one cell of plain text, so that it survives sorting,
deleted rows and any spreadsheet.
"""

import heapq
import json
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode

from attrs import evolve, frozen

from .._columns import PROVENANCE_COLUMN
from .._selection import Selection
from .._selection.time_range import TimeRange
from .._store.snapshot import JobVersion, Snapshot, Version

_LAST = b"\xff" * 33

# The least share of a sheet that must have labels, from its top to its last label.
_FILLED_OF_A_SAMPLE = 1 / 3
_FILLED_OF_A_WHOLE_JOB = 0.9  # With no sample, the person's choice is all that picks the items.


def sample(selection: Selection, size: int) -> list[Version]:
    """The first `size` completed items, in the job's random order."""
    salt = selection.view.salt
    completed = (version for version in selection if version.result.answers and not version.copy)
    return heapq.nsmallest(size, completed, key=lambda version: rank(salt, version.result.id))


def rank(salt: str, item_id: str) -> bytes:
    """An item's place in the job's random order."""
    # This must never change, or the sheets that people have filled in stop being random.
    return sha256(f"review\n{salt}\n{item_id}".encode()).digest()


class Sampling(NamedTuple):
    """What some labels stand for.

    Attributes:
        problem: Why the labelled items are no random sample, if they are not.
        skipped: How many rows of the sample have no label.
        span: The time that they were drawn from.
        reach: The share of the report's items that could have been drawn.
        only_where: The sheet's own conditions that leave some of the report's items out.
    """

    problem: str | None = None
    skipped: int = 0
    span: TimeRange = TimeRange()
    reach: float = 1.0
    only_where: tuple[str, ...] = ()


class SampleCheck:
    """Watches one question's items go by, to tell whether the labelled ones follow the order."""

    def __init__(self) -> None:
        self._labelled = 0
        self._last_labelled = b""
        self._first_unlabelled = self._first_off_sheet = _LAST
        self._on_sheet: list[bytes] = []

    def add(self, place: bytes, *, is_labelled: bool, is_on_sheet: bool) -> None:
        """Note an item, by its `rank`."""
        if is_on_sheet:
            self._on_sheet.append(place)
        elif place < self._first_off_sheet:
            self._first_off_sheet = place
        if is_labelled:
            self._labelled += 1
            self._last_labelled = max(self._last_labelled, place)
        elif place < self._first_unlabelled:
            self._first_unlabelled = place

    def sampling(self) -> Sampling:
        last = self._last_labelled
        if last < self._first_unlabelled:
            return Sampling()
        if last > self._first_off_sheet:
            return Sampling(
                "the labelled items are not the job's own random sample "
                "(the sheets may be of several selections or of another job, "
                "or this job has gained items since)"
            )
        reached = sum(place <= last for place in self._on_sheet)
        skipped = reached - self._labelled
        is_whole_job = self._first_off_sheet == _LAST
        needed = _FILLED_OF_A_WHOLE_JOB if is_whole_job else _FILLED_OF_A_SAMPLE
        if self._labelled < needed * reached:
            return Sampling(f"too many items were skipped ({skipped:,} of {reached:,})", skipped)
        return Sampling(None, skipped)


@frozen
class Provenance:
    """Which version a row shows, and which items it was drawn from.

    Attributes:
        job: A hash of the job's salt.
        item: A hash of the item's id.
        version: A hash of what was judged. It is the same in every job.
        job_version: Where the job stood at the time of sampling.
        where: The selection's conditions.
        span: The selection's span of time.
    """

    job: str
    item: str
    version: str
    job_version: JobVersion
    where: tuple[str, ...]
    span: TimeRange

    @classmethod
    def of(cls, version: Version, selection: Selection) -> "Provenance":
        view = selection.view
        job, item = short_hash(view.salt), short_hash(version.result.id)
        content = version_hashes(view, version)[0]
        return cls(job, item, content, view.version, selection.where, selection.span)

    @classmethod
    def read(cls, text: str) -> "Provenance":
        """Raises `ValueError` unless it is what `text` gave."""
        fields = parse_qs(text.strip())
        try:
            job, item, version, write, position = fields["row"][0].lower().split("-")
            since, until = (
                datetime.fromisoformat(fields[end][0]) if end in fields else None
                for end in ("since", "until")
            )
            job_version, where = JobVersion(int(write), int(position)), fields.get("where", ())
            return cls(job, item, version, job_version, tuple(where), TimeRange(since, until))
        except (KeyError, ValueError):
            cure = "Restore it, or remove that column"
            raise ValueError(f"the cell in {PROVENANCE_COLUMN} was changed. {cure}") from None

    def text(self) -> str:
        row = "-".join([self.job, self.item, self.version, *map(str, self.job_version)])
        ends = {"since": self.span.since, "until": self.span.until}
        times = {end: moment.isoformat() for end, moment in ends.items() if moment}
        return urlencode({"row": row, **times, "where": self.where}, doseq=True)

    def is_from(self, view: Snapshot) -> bool:
        """Whether it was drawn from this job."""
        return self.job == short_hash(view.salt)

    def selection(self, view: Snapshot) -> Selection:
        """The items that it was drawn from, as they were then."""
        return evolve(Selection.of(view, self.where, self.span), job_version=self.job_version)


def version_hashes(view: Snapshot, version: Version) -> list[str]:
    """Return each hash by which a sheet may name what was judged. A new sheet has the first."""
    judged = version.result.session_id, view.state_of(version)
    return [
        short_hash(json.dumps((revision, *judged), sort_keys=True))
        for revision in view.revisions_of(version)
    ]


def short_hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]
