"""A report on a terminal."""

import rich.table
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from .._report.parts import Bar, Cell, Headline, Report, Table
from .._report.words import printable
from ._output import console, print_line

_IDS_WIDTH = 70  # The characters of a line that a brief list may fill with ids.


def print_report(report: Report, *, is_brief: bool) -> None:
    """If it is brief, each list of items is one line of ids."""
    print_line(report.title, "bold underline")
    for finding in report.findings:
        print_line(finding, "bold" if report.passed else "bold red")
    width = max(cell_len(line.name) for line in report.headlines)
    for headline in report.headlines:
        _print_headline(headline, width)
    for line in report.scope:
        print_line(line)
    if report.warning:
        print_line(report.warning, "yellow")
    for section in (*report.opening, *report.sections):
        if not (section.notes or section.tables):
            continue
        print_line()
        print_line(": ".join(filter(None, [section.heading, section.about])), "bold cyan")
        for note in section.notes:
            print_line(note)
        for table in section.tables:
            if is_brief and table.items and not table.is_whole:
                _print_ids(table)
            else:
                _print_table(table)
    print_line()
    print_line(report.footnote, "dim")
    for result in report.results:
        print_line(result.text, "green" if result.passed else "bold red")


def _print_headline(line: Headline, width: int) -> None:
    style = "bold red" if line.failed else "bold" * line.has_moved
    parts = [
        (f"{set_cell_size(line.name, width)}  {line.figure}", style or "bold"),
        (f" ({line.detail})", ""),
        (f"  {line.remarks}".rstrip(), style),
    ]
    out = console()
    whole = Text.assemble(*((printable(text), style) for text, style in parts))
    out.print(whole, soft_wrap=not out.is_terminal)


def _print_ids(table: Table) -> None:
    ids = [item.id for item in table.items]
    fitting = max(_IDS_WIDTH // (max(map(len, ids)) + 1), 1)
    print_line(f"{table.title}: {' '.join(ids[:fitting])}{' ...' * (fitting < len(ids))}")


def _print_table(table: Table) -> None:
    """If it is too wide, its bars go before any of its text is folded."""
    if table.title:
        print_line(table.title, "italic")
    out = console()
    drawn = _drawn(table, out.encoding, with_bars=True)
    if out.measure(drawn, options=out.options.update_width(out.width + 1)).maximum > out.width:
        drawn = _drawn(table, out.encoding, with_bars=False)
    out.print(drawn)


def _drawn(table: Table, encoding: str, *, with_bars: bool) -> rich.table.Table:
    drawn = rich.table.Table(box=None, pad_edge=False)
    for column in table.columns:
        if with_bars or column.kind != "bar":
            drawn.add_column(
                printable(column.name),
                justify="right" if column.is_numeric else "left",
                overflow="fold",
            )
    for row in table.rows:
        cells = (cell for cell in row if with_bars or not isinstance(cell, Bar))
        drawn.add_row(*(_cell(cell, encoding) for cell in cells))
    return drawn


def _cell(cell: Cell, encoding: str) -> Text:
    if isinstance(cell, Bar):
        return Text(cell.as_text(encoding), "blue")
    return Text(printable(cell))
