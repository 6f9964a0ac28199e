"""The forms of a report for other programs: JSON, an HTML page and Markdown.

Users' text is never markup. The page has no scripts, and makes no network requests.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
from attrs import asdict, filters

from ..bulk import Check, Summary
from ..bulk._safe_write import atomic_write
from .label_tables import meaning
from .parts import Bar, Cell, Headline, Report, Section, Table, can_encode
from .words import printable

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~#$!@:]|(?<=www)\.")
_JOINER = "\u2060"


def as_json(summary: Summary, checks: Sequence[Check]) -> dict[str, Any]:
    data = asdict(summary, filter=filters.exclude("_history"), value_serializer=_plain)
    data["coverage"] |= {"total": summary.coverage.total, "share": summary.coverage.share}
    for name, question in summary.questions.items():
        if question.labels:
            data["questions"][name]["labels"]["meaning"] = meaning(question)
    data["checks"] = [asdict(check, value_serializer=_plain) for check in checks]
    return data


def _plain(_owner: object, _field: object, value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    return value


def write_html(report: Report, path: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with atomic_write(path) as file:
        file.writelines(templates.get_template("report.html").generate(report=report))


def markdown(report: Report, encoding: str) -> str:
    """What we add to the users' text keeps to the characters that `encoding` has."""
    text = "\n\n".join(_blocks(report, encoding))
    if can_encode(_JOINER, encoding):
        return text
    return text.replace(_JOINER, f"&#{ord(_JOINER)};")


def _blocks(report: Report, encoding: str) -> Iterator[str]:
    yield f"## {_escaped(report.title)}"
    yield from (f"**{_escaped(finding)}**" for finding in report.findings)
    yield "\n".join(map(_line, report.headlines))
    yield from map(_escaped, report.scope)
    if report.warning:
        yield f"> {report.warning}"
    yield "<details><summary>Rules, tables and items</summary>"
    if report.results:
        yield "\n".join(f"- {_escaped(result.text)}" for result in report.results)
    for section in (*report.opening, *report.sections):
        if section.notes or section.tables:
            yield from _section(section, encoding)
    yield _escaped(report.footnote)
    yield "</details>"


def _section(section: Section, encoding: str) -> Iterator[str]:
    yield f"### {_escaped(section.heading)}"
    if section.about:
        yield f"Asked: {_escaped(section.about)}"
    yield from map(_escaped, section.notes)
    for table in section.tables:
        if table.title:
            yield f"**{_escaped(table.title)}**"
        yield _table(table, encoding)


def _line(line: Headline) -> str:
    text = f"- **{_escaped(line.name)}: {_escaped(line.figure)}** ({_escaped(line.detail)})"
    if line.has_moved or line.failed:
        return f"{text}, **{_escaped(line.remarks)}**"
    return f"{text}, {_escaped(line.remarks)}" if line.remarks else text


def _table(table: Table, encoding: str) -> str:
    header = [_escaped(column.name) for column in table.columns]
    rule = ["---:" if column.is_numeric else "---" for column in table.columns]
    rows = [[_cell(cell, encoding) for cell in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _cell(cell: Cell, encoding: str) -> str:
    if isinstance(cell, Bar):
        return cell.as_text(encoding)
    return _escaped(cell)


def _escaped(text: str) -> str:
    # GitHub finds mentions and issue numbers even behind a backslash, but not across a joiner.
    escaped = _MARKDOWN.sub(r"\\\g<0>", printable(text)).replace("\\: ", ": ")
    return re.sub(r"[@#]", rf"\g<0>{_JOINER}", escaped)
