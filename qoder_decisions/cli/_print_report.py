"""A report on a terminal."""

import rich.table
from rich.text import Text

from .._report.layout import Figure, Report, Table, bar_as_text
from .._report.words import printable
from ._output import console, print_line


def print_report(report: Report) -> None:
    print_line(report.title, "bold underline")
    if report.warning:
        print_line(report.warning, "yellow")
    _print_figure(report.coverage)
    for section in report.sections:
        print_line()
        print_line(f"{section.heading}: {section.about}", "bold cyan")
        _print_figure(section.figure)
        for table in section.tables:
            print_line()
            if table.title:
                print_line(table.title, "italic")
            console().print(_rich_table(table))
    print_line()
    print_line(report.footnote, "dim")
    for line in report.gate:
        print_line(line, "green" if line.startswith("Holds") else "bold red")


def _print_figure(figure: Figure) -> None:
    print_line(f"{figure.label}: {figure.value}", "bold")
    for note in figure.notes:
        print_line(f"  {note}")


def _rich_table(table: Table) -> rich.table.Table:
    drawn = rich.table.Table(box=None, pad_edge=False)
    for name in table.header:
        right = name in ("Share", "Mean", "Items", "Score")
        drawn.add_column(printable(name), justify="right" if right else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(
            *(
                printable(c) if isinstance(c, str) else Text(bar_as_text(c), "blue", no_wrap=True)
                for c in row
            )
        )
    return drawn
