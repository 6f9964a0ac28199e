"""A report on a terminal."""

import rich.table
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from .._report.parts import Bar, Cell, Lead, Report, Table
from .._report.words import printable
from ._output import console, print_line

_IDS_WIDTH = 70  # The characters of a line that a brief list may fill with ids.


def print_report(report: Report, *, is_brief: bool) -> None:
    """If it is brief, each list of items is one line of ids."""
    print_line(report.title, "bold underline")
    print_leads(report)
    for line in report.scope:
        print_line(line)
    if report.warning:
        print_line(report.warning, "yellow")
    for section in report.sections:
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
    for verdict in report.verdicts:
        print_line(verdict.text, "green" if verdict.passed else "bold red")


def print_leads(report: Report) -> None:
    width = max(cell_len(lead.name) for lead in report.leads)
    for lead in report.leads:
        _print_lead(lead, width)


def _print_lead(lead: Lead, width: int) -> None:
    style = "bold red" if lead.failed or lead.direction == "fell" else "bold" * bool(lead.direction)
    parts = [
        (f"{set_cell_size(lead.name, width)}  {lead.figure}", style or "bold"),
        (f" ({lead.detail})", ""),
        (f"  {lead.remarks}".rstrip(), style),
    ]
    out = console()
    line = Text.assemble(*((printable(text), style) for text, style in parts))
    out.print(line, soft_wrap=not out.is_terminal)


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
