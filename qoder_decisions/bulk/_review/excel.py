"""The sheet for labels as an Excel workbook: wrapped text, drop-down answers and a guide."""

import textwrap
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._questions import Question
from ..._wire.limits import UNPRINTABLE
from .._analysis.sheet import column_for
from .._answers import answer_names, describe_answers
from .._columns import PROVENANCE_COLUMN
from .._export.excel import MAX_CELL, cut_to_fit, new_workbook, write_cell

_GUIDE = "Questions"
_HOW_TO = (
    "Work from the top down, and leave the ids as they are. Answer from what the row shows, "
    "and do not skip the hard ones. You may stop at any row. "
    "If a cell has more text than fits, select it and read it in the formula bar."
)
_TEXT = {"text_wrap": True, "valign": "top", "num_format": "@"}  # "@" keeps 007 from becoming 7.
_GRID = {"border": 1, "border_color": "#D0D7E2"}
_HEADER = {"bold": True, "bg_color": "#E2E7EF"}
_SMALL = {"font_color": "#8A94A6", "font_size": 8, "valign": "top", "num_format": "@"}
_TO_FILL_IN = {"bg_color": "#FFF9E5"}

_TEXT_WIDTH = 110  # In characters, for all that was judged, so that the answers stay in view.
_PIECE = MAX_CELL // 2  # Excel counts an emoji as two characters.
_MAX_PROMPT = 255
_LINE_POINTS, _MAX_ROW_POINTS = 15, 1600


def write_excel(
    path: Path,
    header: list[str],
    rows: list[list[str]],
    questions: Mapping[str, Question[Any]],
    provenances: list[str],
) -> None:
    """`header` and `rows` hold the ids and what was judged."""
    header, rows = _split_long_columns(header, rows)
    widths, provenance_column = _widths(header, rows), len(header) + len(questions)
    with new_workbook(path) as workbook:
        sheet = workbook.add_worksheet("Labels")
        offers = _write_guide(workbook, questions)
        sheet.freeze_panes(1, 1)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        for index, width in enumerate(widths):
            sheet.set_column(index, index, width)
        for index, (name, question) in enumerate(questions.items(), len(header)):
            longest = max(map(len, [name, *answer_names(question).values()]))
            sheet.set_column(index, index, min(max(longest + 4, 14), 30))
            sheet.data_validation(1, index, len(rows), index, _drop_down(question, offers[name]))

        heading = workbook.add_format(_TEXT | _GRID | _HEADER)
        text = workbook.add_format(_TEXT | _GRID)
        to_fill_in = workbook.add_format(_TEXT | _GRID | _TO_FILL_IN)
        for index, name in enumerate([*header, *map(column_for, questions)]):
            write_cell(sheet, 0, index, name, heading)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)  # On paper it is one page wide.
        small = workbook.add_format(_SMALL)
        sheet.set_column(provenance_column, provenance_column, 14)
        write_cell(sheet, 0, provenance_column, PROVENANCE_COLUMN, small)
        for number, row in enumerate(rows, 1):
            sheet.set_row(number, _height(row, widths))
            write_cell(sheet, number, provenance_column, provenances[number - 1], small)
            for index, cell in enumerate(row):
                write_cell(sheet, number, index, cell, text)
            for index in range(len(row), len(row) + len(questions)):
                write_cell(sheet, number, index, None, to_fill_in)


def _write_guide(workbook: Any, questions: Mapping[str, Question[Any]]) -> dict[str, str]:
    """Write each question with its answers, and return the range of each one's answers."""
    sheet = workbook.add_worksheet(_GUIDE)
    sheet.set_column(0, 0, 24)
    sheet.set_column(1, 1, 90)
    heading, text = workbook.add_format(_TEXT | _HEADER), workbook.add_format(_TEXT)
    write_cell(sheet, 0, 0, "How to label", heading)
    write_cell(sheet, 0, 1, _HOW_TO, text)
    ranges, row = {}, 0
    for name, question in questions.items():
        row += 2
        write_cell(sheet, row, 0, name, heading)
        write_cell(sheet, row, 1, question.instructions, heading)
        first = row + 1
        for answer, description in describe_answers(question).items():
            row += 1
            write_cell(sheet, row, 0, answer, text)
            write_cell(sheet, row, 1, description, text)
        ranges[name] = f"={_GUIDE}!$A${first + 1}:$A${row + 1}"
    return ranges


def _drop_down(question: Question[Any], offers: str) -> dict[str, object]:
    """The list of answers, and a prompt that Excel shows beside the selected cell."""
    lines = [question.instructions]
    lines += [f"{name}: {about}" for name, about in describe_answers(question).items() if about]
    prompt = "\n".join(UNPRINTABLE.sub(" ", line) for line in lines)
    return {
        "validate": "list",
        "source": offers,
        "input_message": cut_to_fit(prompt, _MAX_PROMPT, f"… (see the tab {_GUIDE})"),
        "error_message": "Pick an answer from the list, or leave the cell blank.",
    }


def _split_long_columns(
    header: list[str], rows: list[list[str]]
) -> tuple[list[str], list[list[str]]]:
    """Text that is too long for a cell goes on in more columns, since the judge read all of it."""
    names: list[str] = []
    pieces: list[list[str]] = [[] for _ in rows]
    for index, name in enumerate(header):
        longest = max(len(row[index]) for row in rows)
        for part, start in enumerate(range(0, max(longest, 1), _PIECE), 1):
            names.append(f"{name} (part {part})" if start else name)
            for row, cells in zip(rows, pieces, strict=True):
                cells.append(row[index][start : start + _PIECE])
    return names, pieces


def _widths(header: list[str], rows: list[list[str]]) -> list[float]:
    """The id's column fits its ids. The others share the room by how much text they hold."""
    id_width = min(max(len(row[0]) for row in rows) + 3, 28)
    lengths = [
        min(max(len(header[index]), *(len(row[index]) for row in rows)) + 3, _TEXT_WIDTH)
        for index in range(1, len(header))
    ]
    shrink = min(_TEXT_WIDTH / (sum(lengths) or 1), 1)
    return [id_width, *(max(length * shrink, 12) for length in lengths)]


def _height(row: list[str], widths: list[float]) -> float:
    """In points. LibreOffice does not fit a row to its text by itself."""
    lines = max(_count_lines(text, int(width)) for text, width in zip(row, widths, strict=True))
    return min(lines * _LINE_POINTS + 3, _MAX_ROW_POINTS)


def _count_lines(text: str, width: int) -> int:
    """A wide character takes two places, and a line may break after it."""
    spaced = "".join("x " if unicodedata.east_asian_width(c) in "WF" else c for c in text)
    return sum(len(textwrap.wrap(line, width - 1)) or 1 for line in spaced.split("\n"))
