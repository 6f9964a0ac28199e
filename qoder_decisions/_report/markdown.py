"""A report in Markdown. Users' text is never markup."""

import re
from collections.abc import Iterator

from .parts import Bar, Cell, Figure, Report, Table, can_encode
from .words import printable

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~#$!@:]|(?<=www)\.")
_JOINER = "\u2060"


def markdown(report: Report, encoding: str) -> str:
    """What we add to the users' text keeps to the characters that `encoding` has."""
    text = "\n\n".join(_blocks(report, encoding))
    if can_encode(_JOINER, encoding):
        return text
    return text.replace(_JOINER, f"&#{ord(_JOINER)};")


def _blocks(report: Report, encoding: str) -> Iterator[str]:
    yield f"## {_escaped(report.title)}"
    if report.warning:
        yield f"> {report.warning}"
    yield from map(_escaped, report.scope)
    if report.verdicts:
        yield "\n".join(f"- {_escaped(verdict.text)}" for verdict in report.verdicts)
    yield _figure(report.coverage)
    for section in report.sections:
        yield f"### {_escaped(section.heading)}"
        yield f"Asked: {_escaped(section.about)}"
        yield _figure(section.figure)
        for table in section.tables:
            if table.title:
                yield f"**{_escaped(table.title)}**"
            yield from map(_escaped, table.notes)
            if table.rows:
                yield _table(table, encoding)
    yield _escaped(report.footnote)


def _figure(figure: Figure) -> str:
    label, value, notes = map(_escaped, (figure.label, figure.value, ". ".join(figure.notes)))
    return f"**{label}: {value}**. {notes}."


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
