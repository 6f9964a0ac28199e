"""A laid-out report on a terminal, in Markdown, or as one HTML page."""

import re
from pathlib import Path

import jinja2
import rich.table
from rich.text import Text

from ..bulk._export import replacing
from ._layout import Bar, Figure, Report, Table
from ._output import console, printable, say

_BAR_WIDTH = 16
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~#$!@:]|(?<=www)\.")


def print_report(report: Report) -> None:
    say(report.title, "bold underline")
    if report.warning:
        say(report.warning, "yellow")
    _print_figure(report.coverage)
    for section in report.sections:
        say()
        say(f"{section.heading}: {section.about}", "bold cyan")
        _print_figure(section.figure)
        for table in section.tables:
            say()
            if table.title:
                say(table.title, "italic")
            console().print(_rich_table(table))
    say()
    say(report.footnote, "dim")
    for line in report.gate:
        say(line, "green" if line.startswith("Holds") else "bold red")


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


def write_html(report: Report, path: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with replacing(path) as file:
        file.writelines(templates.get_template("report.html").generate(report=report))


def _print_figure(figure: Figure) -> None:
    say(f"{figure.label}: {figure.value}", "bold")
    for note in figure.notes:
        say(f"  {note}")


def _rich_table(table: Table) -> rich.table.Table:
    drawn = rich.table.Table(box=None, pad_edge=False)
    for name in table.header:
        right = name in ("Share", "Mean", "Items", "Score")
        drawn.add_column(printable(name), justify="right" if right else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(
            *(
                printable(c) if isinstance(c, str) else Text(_blocks(c), "blue", no_wrap=True)
                for c in row
            )
        )
    return drawn


def _markdown_figure(figure: Figure) -> str:
    label, value, notes = map(_escaped, (figure.label, figure.value, ". ".join(figure.notes)))
    return f"**{label}: {value}**. {notes}."


def _markdown_table(table: Table) -> str:
    rows = [
        [_escaped(cell) if isinstance(cell, str) else _blocks(cell) for cell in row]
        for row in (table.header, ["---"] * len(table.header), *table.rows)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _blocks(bar: Bar) -> str:
    return ("█" * round(bar.value * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░")


def _escaped(text: str) -> str:
    # GitHub finds mentions and issue numbers even behind a backslash, but not across a joiner.
    escaped = _MARKDOWN.sub(r"\\\g<0>", printable(text)).replace("\\: ", ": ")
    return re.sub(r"[@#]", "\\g<0>\u2060", escaped)
