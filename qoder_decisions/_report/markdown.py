"""A report in Markdown. Users' text is never markup."""

import re
from collections.abc import Iterator

from .parts import Bar, Cell, Lead, Report, Table, can_encode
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
    yield "\n".join(map(_lead, report.leads))
    yield from map(_escaped, report.scope)
    if report.warning:
        yield f"> {report.warning}"
    for section in report.sections:
        yield f"### {_escaped(section.heading)}"
        if section.about:
            yield f"Asked: {_escaped(section.about)}"
        yield from map(_escaped, section.notes)
        for table in section.tables:
            if table.title:
                yield f"**{_escaped(table.title)}**"
            yield _table(table, encoding)
    if report.verdicts:
        yield "\n".join(f"- {_escaped(verdict.text)}" for verdict in report.verdicts)
    yield _escaped(report.footnote)


def _lead(lead: Lead) -> str:
    line = f"- **{_escaped(lead.name)}: {_escaped(lead.figure)}** ({_escaped(lead.detail)})"
    if lead.direction or lead.failed:
        return f"{line}, **{_escaped(lead.remarks)}**"
    return f"{line}, {_escaped(lead.remarks)}" if lead.remarks else line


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
