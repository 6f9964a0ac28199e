"""A report in Markdown. Users' text is never markup."""

import re

from .layout import Figure, Report, Table, bar_as_text
from .words import printable

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~#$!@:]|(?<=www)\.")


def markdown(report: Report) -> str:
    blocks = [f"## {_escaped(report.title)}"]
    if report.warning:
        blocks.append(f"> {report.warning}")
    if report.gate:
        blocks.append("\n".join(f"- {_escaped(line)}" for line in report.gate))
    blocks.append(_markdown_figure(report.coverage))
    for section in report.sections:
        blocks += [f"### {_escaped(section.heading)}", f"Asked: {_escaped(section.about)}"]
        blocks.append(_markdown_figure(section.figure))
        for table in section.tables:
            blocks += [f"**{_escaped(table.title)}**"] * bool(table.title)
            blocks.append(_markdown_table(table))
    return "\n\n".join([*blocks, _escaped(report.footnote)])


def _markdown_figure(figure: Figure) -> str:
    label, value, notes = map(_escaped, (figure.label, figure.value, ". ".join(figure.notes)))
    return f"**{label}: {value}**. {notes}."


def _markdown_table(table: Table) -> str:
    rows = [
        [_escaped(cell) if isinstance(cell, str) else bar_as_text(cell) for cell in row]
        for row in (table.header, ["---"] * len(table.header), *table.rows)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escaped(text: str) -> str:
    # GitHub finds mentions and issue numbers even behind a backslash, but not across a joiner.
    escaped = _MARKDOWN.sub(r"\\\g<0>", printable(text)).replace("\\: ", ": ")
    return re.sub(r"[@#]", "\\g<0>\u2060", escaped)
