"""What a format's reader is given, and what it gives back."""

from collections.abc import Callable, Generator
from typing import Any, Literal

from attrs import frozen


@frozen(kw_only=True)
class ReadOptions:
    """The arguments of `read_items`, and two more.

    Attributes:
        as_in_0_1: Read as release 0.1 did, faults included. A job that began then must
            find the same ids and bytes, or it would pay for its rows again.
        for_new_job: Leave out pandas' index columns, and read NaN in an extra column as
            null. Both change items that 0.1 read well, and other callers may be resuming
            work that it began.
    """

    id_column: str | None = None
    state_columns: tuple[str, ...] = ()
    strip_control: bool = False
    format: str | None = None
    header: int | None = None
    sheet: str | None = None
    quotes: Literal["csv", "text"] | None = None
    all_rows: bool = False
    as_in_0_1: bool = False
    for_new_job: bool = False

    @property
    def keeps_extra_nan(self) -> bool:
        """Whether NaN stays in the extra columns, which are hashed into a row's id."""
        return bool(self.state_columns) and not (self.for_new_job or self.as_in_0_1)


NumberedRows = Generator[tuple[int, Any], None, None]


@frozen
class Rows:
    """The rows of a source.

    Attributes:
        read: Yields each row with its line, from the first row on every call.
        description: How the source is read, such as "JSON Lines".
        same_columns: Whether all rows have the same columns, as in a table.
    """

    read: Callable[[], NumberedRows]
    description: str
    same_columns: bool = True
