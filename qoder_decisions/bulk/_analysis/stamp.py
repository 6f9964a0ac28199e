"""What a row of a sheet says about its own draw. This is a stored format.

Each row has the whole stamp as one cell of plain text, so that it survives sorting,
deleted rows and any spreadsheet.
"""

import json
from datetime import datetime
from hashlib import sha256
from urllib.parse import parse_qs, urlencode

from attrs import evolve, frozen

from .._selection.selection import Selection
from .._selection.span import Span
from .._store.snapshot import JobVersion, Snapshot, Version

COLUMN = "drawn_from"


@frozen
class Stamp:
    """Which version a row shows, and which items it was drawn from.

    Attributes:
        job: A hash of the job's salt.
        item: A hash of the item's id.
        version: A hash of what was judged. It is the same in every job.
        job_version: Where the job stood at the time of the draw.
        where: The selection's conditions.
        span: The selection's span of time.
    """

    job: str
    item: str
    version: str
    job_version: JobVersion
    where: tuple[str, ...]
    span: Span

    @classmethod
    def of(cls, version: Version, selection: Selection) -> "Stamp":
        view = selection.view
        job, item = short_hash(view.salt), short_hash(version.result.id)
        return cls(
            job,
            item,
            version_hashes(view, version)[0],
            view.version,
            selection.where,
            selection.span,
        )

    @classmethod
    def read(cls, text: str) -> "Stamp":
        """Raises `ValueError` unless it is what `text` gave."""
        fields = parse_qs(text.strip())
        try:
            job, item, version, step, position = fields["row"][0].lower().split("-")
            since, until = (
                datetime.fromisoformat(fields[end][0]) if end in fields else None
                for end in ("since", "until")
            )
            where = tuple(fields.get("where", ()))
            return cls(
                job, item, version, JobVersion(int(step), int(position)), where, Span(since, until)
            )
        except (KeyError, ValueError):
            problem = f"the cell in {COLUMN} was changed. Restore it, or remove that column"
            raise ValueError(problem) from None

    def text(self) -> str:
        fields = [
            ("row", "-".join([self.job, self.item, self.version, *map(str, self.job_version)]))
        ]
        ends = {"since": self.span.since, "until": self.span.until}
        fields += [(end, moment.isoformat()) for end, moment in ends.items() if moment]
        fields += [("where", condition) for condition in self.where]
        return urlencode(fields)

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
