"""The rows under a header, whether the cells come from text or from a workbook.

A row that may be no data, such as a row of totals, is refused.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from .._errors import option
from .header import Cells, Header
from .source import NumberedRows, ReadOptions, Source

_TOTAL = re.compile(
    r"\s*((grand |sub-? ?)?totals?|sum|average|summe|gesamt|totale|итого|[合总總小][计計]|합계)"
    r"[\s:：]*",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"\s*(sub|小)", re.IGNORECASE)
_NUMBER = re.compile(r"[^\w]*\d[\d\s.,:'%]*\s?[^\s\d]{0,7}|=.*")
_UNIT = re.compile(r"[(\[（].{1,20}[)\]）]")
_UNIT_LENGTH = 10
_UNDERLINE = re.compile(r"\s*:?-{2,}:?\s*")  # As in Markdown, and in what sqlcmd prints.


def named_rows(
    source: Source, body: Iterator[Cells], header: Header, options: ReadOptions
) -> NumberedRows:
    """Yield each row as a dict. Raises `InputError` at one that may not be data."""
    columns = header.columns
    if not options.all_rows and header.line is not None and len(columns) > 1:
        body = _only_data(source, body, columns)
    all_named = all(columns)
    for line, cells in body:
        if all_named and len(cells) == len(columns):
            row = dict(zip(columns, cells))  # noqa: B905 - checked above
        else:
            row = _uneven_row(source, line, cells, columns)
        yield line, row


def describe(header: Header, source: Source) -> str:
    if header.line is None:
        return "no header"
    return f"header on {source.unit} {header.line}"


def _uneven_row(source: Source, line: int, cells: list[str], columns: list[str]) -> dict[str, str]:
    row = dict.fromkeys(filter(None, columns), "")
    for index, cell in enumerate(cells):
        if index < len(columns) and columns[index]:
            row[columns[index]] = cell
        elif index and cell.strip():  # A first column without a name is a row index.
            raise source.error(
                line,
                f"cell {index + 1} has no header above it",
                "Give its column a name, put quotes around text that holds the separator, "
                f"or name the header's line with {option('header')}",
            )
    return row


def _only_data(source: Source, body: Iterator[Cells], columns: list[str]) -> Iterator[Cells]:
    """Pass the rows on, up to one of units, of totals, or the header again."""
    first_rows = list(islice(body, 2))
    if len(first_rows) == 2 and _is_units(first_rows[0][1], first_rows[1][1], columns):
        raise source.error(first_rows[0][0], _not_data("a row of units"))
    if first_rows and all(map(_UNDERLINE.fullmatch, filter(str.strip, first_rows[0][1]))):
        raise source.error(first_rows[0][0], _not_data("a line under the header"))
    for line, cells in _refuse_totals(source, chain(first_rows, body), columns):
        if cells[-1] == columns[-1] and cells == columns:
            raise source.error(line, _not_data("the header again"))
        yield line, cells


def _refuse_totals(source: Source, body: Iterable[Cells], columns: list[str]) -> Iterator[Cells]:
    """Refuse a subtotal anywhere, and a total that has only totals or notes under it.

    Higher up, "Total" may be a company and "average" a rating.
    """
    held_back: list[Cells] = []
    for line, cells in body:
        named = cells
        if not columns[0]:  # A row index.
            named = cells[1:]
        if _is_total(named):
            if _SUBTOTAL.match("".join(named)):
                raise source.error(line, _not_data("a row of totals"))
            held_back.append((line, cells))
        elif not held_back:
            yield line, cells
        else:
            held_back.append((line, cells))
            is_note = len(list(filter(None, named))) < 2
            if not is_note:
                yield from held_back
                held_back = []
    if held_back:
        raise source.error(held_back[0][0], _not_data("a row of totals"))


def _is_total(cells: Iterable[str]) -> bool:
    """Whether it is a word such as "Total", followed by nothing but numbers."""
    filled = filter(None, cells)
    if not _TOTAL.fullmatch(next(filled, "")):
        return False
    others = [cell.strip() for cell in filled if cell.strip(" -")]
    return bool(others) and all(map(_NUMBER.fullmatch, others))


def _is_units(cells: list[str], below: list[str], columns: list[str]) -> bool:
    """Whether each cell is in brackets, or is a short word above a number in a row with gaps.

    At least one must have a figure under it: "(empty)" above a text is no unit.
    """
    found = False
    has_gaps = not all(cell.strip(" -") for cell in cells)
    for cell, under, name in zip(cells, below, columns, strict=False):
        cell = cell.strip()
        if not cell or not name:
            continue
        is_word = len(cell) <= _UNIT_LENGTH and not _NUMBER.fullmatch(cell)
        is_above_number = bool(_NUMBER.fullmatch(under.strip()))
        if _UNIT.fullmatch(cell) or (has_gaps and is_word and is_above_number):
            found = found or any(map(str.isdecimal, under))
        elif cell != "-":
            return False
    return found


def _not_data(what: str) -> str:
    return f"this looks like {what}. Delete it, or pass {option('all_rows', True)} to score it"
