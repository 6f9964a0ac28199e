"""The ways in which the same file must give other items, so that nothing is paid for again."""

from attrs import evolve, frozen


@frozen(kw_only=True)
class Dialect:
    """Whose ids and bytes a reading must match.

    Attributes:
        has_doubts: Refuse a header or a row that may be something else.
        checks_header: Look for the state columns, and ask whether `ID` may be a value.
        checks_session_ids: Take a word for a Session only if it looks like one.
        checks_quotes: Ask whether the quotes of a TSV file are plain text.
        finds_json: Tell JSON by its content, and find rows or a chat inside it.
        reads_exports: Remove the apostrophes that our CSV export adds.
        drops_index_columns: Leave out the row numbers that pandas saves in a text file.
        nan_as_null_in_state: Send NaN as null.
        nan_as_null_in_extras: The same for extra columns, which are hashed into a row's id.
    """

    has_doubts: bool = True
    checks_header: bool = True
    checks_session_ids: bool = True
    checks_quotes: bool = True
    finds_json: bool = True
    reads_exports: bool = True
    drops_index_columns: bool = True
    nan_as_null_in_state: bool = True
    nan_as_null_in_extras: bool = True


FOR_A_JOB = Dialect()

FOR_OTHER_CODE = evolve(FOR_A_JOB, drops_index_columns=False, nan_as_null_in_extras=False)
"""Code that iterates by itself may be resuming work of 0.1, which read these two well."""

AS_IN_0_1 = Dialect(**dict.fromkeys(Dialect.__annotations__, False))
"""For a job that began in release 0.1, faults included."""
