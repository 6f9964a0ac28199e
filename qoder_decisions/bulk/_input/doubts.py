"""Tables that may not be what they seem. A wrong guess costs money, so these are refused.

Nothing here changes what is read. Each message names the option that settles the doubt.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from .._columns import normalize_name
from .._errors import InputError, option
from .records import Cells, Guess, Record, has_only_names, looks_like_row
from .source import Source

_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(
    r"\s*((grand |sub-? ?)?totals?|sum|average|summe|gesamt|totale|итого|[合总總小][计計]|합계)"
    r"[\s:：]*",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"\s*(sub|小)", re.IGNORECASE)
_NUMBER = re.compile(r"[^\w]*\d[\d\s.,:'%]*\s?[^\s\d]{0,7}|=.*")
_UNIT = re.compile(r"[(\[（].{1,20}[)\]）]")
_UNIT_LENGTH = 10


def doubt_layout(source: Source, records: list[Record], guess: Guess, is_txt: bool) -> None:
    """Refuse a header that starts with a number, is one phrase, or has a row right above it."""
    header, below = records[guess.position], records[guess.position + 1 :]
    first, *others = header.filled
    if not guess.named:
        if others and first.isdecimal() and not others[0].isdecimal():
            raise no_header(source, header.line)
        set_apart = below and not header.touches(below[0])
        if not others and " " in first and (set_apart or is_txt):
            raise source.error(
                header.line,
                "this may be a header, a title or a row",
                f"Name the header's line with {option('header')}, or give 0 if there is none",
            )
    if guess.position and not _is_title(records[guess.position - 1], header, guess.named):
        raise _header_or_title(source, records[guess.position - 1], header)


def _is_title(above: Record, header: Record, named: bool) -> bool:
    if not above.touches(header):
        return True
    if named:
        return len(above.filled) < len(header.filled) or len(header.filled) == 1
    return len(above.cells) == len(header.cells)  # A spreadsheet pads its title with separators.


def doubt_header(source: Source, records: list[Record], guess: Guess) -> None:
    """Refuse a header that looks like a row, or like a title above the real header."""
    header, below = records[guess.position], records[guess.position + 1 :]
    if below and _looks_like_title(header, below):
        raise _header_or_title(source, header, below[0])
    if not guess.named and looks_like_row(header, below):
        raise no_header(source, header.line)


def _looks_like_title(record: Record, below: list[Record]) -> bool:
    """Whether only names come next, and it holds a number or is set apart from a table."""
    if not has_only_names(below[0]):
        return False
    if any(cell[0].isdecimal() for cell in record.filled[1:]):
        return not _has_numbers_as_names(record, below[0])
    if record.touches(below[0]) or len(below) == 1:
        return False
    if normalize_name(record.filled[0]) == "id" and has_only_names(record):
        return False
    return below[0].touches(below[1]) and not has_only_names(below[1])


def _has_numbers_as_names(record: Record, below: Record) -> bool:
    """Whether it is a header such as `id,1st,2nd` or `company,2023,2024`."""
    if not record.touches(below) or len(record.filled) < max(len(below.filled), 3):
        return False
    first, *others = record.filled
    years = list(filter(_YEAR.fullmatch, others))
    return normalize_name(first) == "id" or len(years) > 1


def no_header(source: Source, line: int) -> InputError:
    return source.error(
        line,
        "this looks like a row, not a header",
        f"Pass {option('header', 0)} if there is no header, "
        f"or {option('header', line)} if this is it",
    )


def _header_or_title(source: Source, upper: Record, lower: Record) -> InputError:
    return source.error(
        upper.line,
        f"this may be the header, or a title above the header on {source.unit} {lower.line}",
        f"Say which is the header: {option('header', upper.line)} "
        f"or {option('header', lower.line)}",
    )


def doubt_rows(source: Source, body: Iterator[Cells], columns: list[str]) -> Iterator[Cells]:
    """Pass the rows on, up to one of units, of totals, or the header again."""
    first_rows = list(islice(body, 2))
    if len(first_rows) == 2 and _is_units(first_rows[0][1], first_rows[1][1], columns):
        raise source.error(first_rows[0][0], _not_data("a row of units"))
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
