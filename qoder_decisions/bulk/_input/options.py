"""What a format's reader is given, and what it gives back."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal

from attrs import frozen

from ..._errors import invalid


@frozen(kw_only=True)
class ReadOptions:
    """The arguments of `read_items`."""

    id_columns: tuple[str, ...] = ()
    state_columns: tuple[str, ...] = ()
    strip_control: bool = False
    format: str | None = None
    header: int | None = None
    sheet: str | None = None
    quotes: Literal["csv", "text"] | None = None
    all_rows: bool = False

    @property
    def id_name(self) -> str:
        """The name that marks a header, or an object that is a row."""
        return self.id_columns[0] if self.id_columns else "id"


def column_names(given: str | Sequence[str] | None, argument: str) -> tuple[str, ...]:
    """Check an argument that names columns. An empty one never means the default."""
    if given is None:
        return ()
    names = tuple(map(str, [given] if isinstance(given, str | int) else given))
    if not names or not all(map(str.strip, names)):
        raise invalid(argument, "is empty, or has an empty name. Name a column, or leave it out")
    return names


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
        hidden_columns: The columns that a person who opens the file does not see.
        has_unreadable: Whether some cell is `Unreadable`.
    """

    read: Callable[[], NumberedRows]
    description: str
    same_columns: bool = True
    hidden_columns: Sequence[str] = ()
    has_unreadable: bool = False
