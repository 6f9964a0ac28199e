"""A report whose listed items show what was judged."""

from attrs import evolve

from .._client import AsyncClient
from ..bulk import Summary
from ..bulk._evidence import read_evidence
from ..bulk._selection.selection import Selection, newest
from . import item_lists
from .parts import Report, Section


def with_state(
    report: Report, summary: Summary, selection: Selection, top: int, client: AsyncClient | None
) -> Report:
    """A choice has no lowest scores to list, so the newest items are listed too, where needed."""
    if selection.conditions or not any(report.listed()):
        versions, total = newest(selection, top)
        results = [version.result for version in versions]
        if results:
            table = item_lists.newest(results, total, list(summary.questions.values()))
            report = evolve(report, sections=[*report.sections, Section("Items", "", [], [table])])
    view = selection.view
    listed = {
        item: version
        for item in report.listed()
        for version in view.versions_of(item.id)
        if version.result.decision_id == item.decision_id
    }
    evidence = read_evidence(view, list(listed.values()), client)
    return evolve(report, evidence={item: evidence[v.number] for item, v in listed.items()})
