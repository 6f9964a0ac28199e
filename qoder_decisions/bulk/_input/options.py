"""What a format's reader is given, and what it gives back."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal

from attrs import frozen

from .dialect import FOR_OTHER_CODE, Dialect


@frozen(kw_only=True)
class ReadOptions:
    """The arguments of `read_items`, and the dialect to read in."""

    id_column: str | None = None
    state_columns: tuple[str, ...] = ()
    strip_control: bool = False
    format: str | None = None
    header: int | None = None
    sheet: str | None = None
    quotes: Literal["csv", "text"] | None = None
    all_rows: bool = False
    dialect: Dialect = FOR_OTHER_CODE


class Unreadable(str):
    """A workbook's cell whose text is not what a person sees there. It matters if it is judged."""


class Uncalculated(Unreadable):
    """A formula with no saved value, or with a writer's stand-in for one."""

    problem = (
        "is a formula that was never calculated. Open the workbook in a spreadsheet, and save it. "
        "If it is meant as text, format the cell as text, or save the table as .csv"
    )


NumberedRows = Generator[tuple[int, Any], None, None]


@frozen
class Rows:
    """The rows of a source.

    Attributes:
        read: Yields each row with its line, from the first row on every call.
        description: How the source is read, such as "JSON Lines".
        same_columns: Whether all rows have the same columns, as in a table.
        warnings: What a person should know of it.
        has_unreadable: Whether some cell is `Unreadable`.
        other_sheets: The names of a workbook's other sheets, if none was asked for.
    """

    read: Callable[[], NumberedRows]
    description: str
    same_columns: bool = True
    warnings: Sequence[str] = ()
    has_unreadable: bool = False
    other_sheets: Sequence[str] = ()
