"""A report on a terminal."""

import rich.table
from rich.text import Text

from .._report.parts import Bar, Cell, Figure, Report, Table
from .._report.words import printable
from ._output import console, print_line


def print_report(report: Report) -> None:
    print_line(report.title, "bold underline")
    if report.warning:
        print_line(report.warning, "yellow")
    for line in report.scope:
        print_line(line)
    _print_figure(report.coverage)
    for section in report.sections:
        print_line()
        print_line(f"{section.heading}: {section.about}", "bold cyan")
        _print_figure(section.figure)
        for table in section.tables:
            print_line()
            _print_table(table)
    print_line()
    print_line(report.footnote, "dim")
    for verdict in report.verdicts:
        print_line(verdict.text, "green" if verdict.passed else "bold red")


def _print_figure(figure: Figure) -> None:
    print_line(f"{figure.label}: {figure.value}", "bold")
    for note in figure.notes:
        print_line(f"  {note}")


def _print_table(table: Table) -> None:
    if table.title:
        print_line(table.title, "italic")
    for note in table.notes:
        print_line(note)
    if not table.rows:
        return
    out = console()
    drawn = rich.table.Table(box=None, pad_edge=False)
    for column in table.columns:
        drawn.add_column(
            printable(column.name),
            justify="right" if column.is_numeric else "left",
            overflow="fold",
            no_wrap=column.kind == "bar",  # A bar that is cut short would look fuller than it is.
        )
    for row in table.rows:
        drawn.add_row(*(_cell(cell, out.encoding) for cell in row))
    out.print(drawn)


def _cell(cell: Cell, encoding: str) -> Text:
    if isinstance(cell, Bar):
        return Text(cell.as_text(encoding), "blue")
    return Text(printable(cell))
