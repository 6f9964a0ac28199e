"""Results as CSV that is safe in a spreadsheet."""

import csv
from pathlib import Path

from .._columns import csv_cell
from .._safe_write import atomic_write
from .table import ResultTable


def write(table: ResultTable, path: Path) -> None:
    # Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
    with atomic_write(path, "utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(csv_cell(column.name) for column in table.columns())
        for row in table.rows():
            writer.writerow(map(csv_cell, row))
