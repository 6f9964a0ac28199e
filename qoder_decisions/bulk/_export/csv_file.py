"""Results as CSV that is safe in a spreadsheet."""

import csv
from collections.abc import Iterable
from pathlib import Path

from .._columns import csv_cell
from .._safe_write import atomic_write
from .table import ResultTable


def write(table: ResultTable, path: Path) -> None:
    write_csv(path, [column.name for column in table.columns()], table.rows())


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    # Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
    with atomic_write(path, "utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(map(csv_cell, header))
        for row in rows:
            writer.writerow(map(csv_cell, row))
