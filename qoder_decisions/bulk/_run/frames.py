"""Scoring the rows of a pandas DataFrame. pandas is imported on use."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from ..._client import AsyncClient
from ..._errors import code_of, invalid, kind_of
from ..._portal import Portal
from ..._questions import Question
from ..._rubric import Questions, named_questions, prepare_questions
from .._columns import (
    ColumnError,
    assign_roles,
    columns_named,
    find_column,
    id_in_frame,
    with_nested_fields,
)
from .._items import Item, Outcome
from .pool import CONCURRENCY
from .stream import stream

if TYPE_CHECKING:
    import pandas as pd

_OWN_COLUMNS = {
    "decision_status": "string",
    "decision_id": "string",
    "decision_error": "string",
    "decision_emulated": "boolean",
}


def score_frame(
    frame: "pd.DataFrame",
    *,
    questions: Questions,
    run_id: str,
    client: Callable[[], AsyncClient] = AsyncClient,
    id_column: str | None = None,
    state_columns: Sequence[str] | None = None,
    concurrency: int = CONCURRENCY,
    max_rate: float | None = None,
) -> "pd.DataFrame":
    """Return a copy of a pandas DataFrame with a column of answers for each question.

    It also gains `decision_status`, `decision_id`, `decision_error` and `decision_emulated`.
    With a `session_id` column, each row is that Session. Otherwise each row is a state.
    The call blocks, and works in a notebook too.

    Args:
        frame: The rows. It is not changed.
        questions: A rubric, or questions that each have a name.
        run_id: Any text. Keys come from it and the row, so a repeat replays the Decisions.
        client: A function that makes the client. It is closed at the end.
        id_column: The column that identifies a row. The default is `id`, if there is one.
        state_columns: The columns to send; `a.b` is a field of the dicts in the column `a`.
            The default is all but the id.
        concurrency: The most rows in flight at once.
        max_rate: The most new evaluations a second.

    Raises:
        InvalidRequestError: An argument is wrong. A row's own error is in its cells.
    """
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise invalid("frame", "must be a pandas DataFrame; for Dask, see integrations.dask")
    scorer = FrameScorer(
        list(frame.columns),
        questions=questions,
        run_id=run_id,
        client=client,
        id_column=id_column,
        state_columns=state_columns,
        concurrency=concurrency,
        max_rate=max_rate,
    )
    return scorer.check_and_score(frame)


class FrameScorer:
    """Scores frames whose columns have these `names`. The other arguments are `score_frame`'s."""

    def __init__(
        self,
        names: list[str],
        *,
        questions: Questions,
        run_id: str,
        client: Callable[[], AsyncClient],
        id_column: str | None,
        state_columns: Sequence[str] | None,
        concurrency: int,
        max_rate: float | None,
    ) -> None:
        asked = named_questions(prepare_questions(questions))
        if not isinstance(run_id, str) or not run_id:
            raise invalid("run_id", "must be text that is not empty")
        if not callable(client):
            raise invalid("client", "must be a function that makes an AsyncClient in each task")
        [(commonest, times)] = Counter([*names, *asked, *_OWN_COLUMNS]).most_common(1)
        if times > 1:
            raise invalid("frame", f"would have two columns named {commonest!r}")
        if isinstance(state_columns, str):
            state_columns = [state_columns]
        wanted = list(state_columns or ())
        # If two columns could be the id, the first has always been taken, and keys depend on it.
        id_column = id_column or next(iter(columns_named(names, "id")), None)
        session_column = next(iter(columns_named(names, "session_id")), None)
        if wanted and session_column:
            raise invalid(
                "state_columns",
                f"cannot be used on rows that have a session_id; rename {session_column!r} "
                "to judge the rows' own text",
            )
        if id_column:
            id_column = _column(names, id_column)
        for name in wanted:
            if not _is_nested(name, names):
                _column(names, name)
        self.questions, self.client = asked, client
        self.id_column, self.session_column, self.state_columns = id_column, session_column, wanted
        self._stream = partial(stream, run_id=run_id, concurrency=concurrency, max_rate=max_rate)

    def nested_fields(self, names: list[str]) -> list[str]:
        """The state columns that are fields inside the columns with these `names`."""
        return [name for name in self.state_columns if _is_nested(name, names)]

    def check_and_score(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """Score a whole frame. A nested field that no row has is refused before any is paid for."""
        missing = missing_fields(frame, self.nested_fields(list(frame.columns)))
        if missing and not frame.empty:
            raise invalid("frame", f"has no row with the field {missing[0]!r}")
        return self.score(frame)

    def score(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        portal = Portal()  # A notebook's thread already has a running loop.
        try:
            return self.with_answers(frame, portal.call(partial(self._score, frame)))
        finally:
            portal.stop()

    def with_answers(self, frame: "pd.DataFrame", rows: list[dict[str, Any]]) -> "pd.DataFrame":
        """A copy of the frame with our columns, filled from `rows`."""
        import pandas as pd

        dtypes = {name: _dtype(question) for name, question in self.questions.items()}
        result = frame.copy(deep=False)
        for name, dtype in (dtypes | _OWN_COLUMNS).items():
            result[name] = pd.Series([row.get(name) for row in rows], frame.index, dtype)
        return result

    async def _score(self, frame: "pd.DataFrame") -> list[dict[str, Any]]:
        rows: dict[int, dict[str, Any]] = {}
        unsent: dict[str, Any] = {}  # Filled by an error that every other row would get too.
        async with (
            self.client() as client,
            self._stream(
                client,
                takewhile(lambda _: not unsent, self._items(frame)),
                questions=self.questions.values(),
            ) as outcomes,
        ):
            async for outcome in outcomes:
                cells = _cells(outcome)
                rows[outcome.item.columns["row"]] = cells
                if outcome.error and kind_of(outcome.error).stops_the_run:
                    unsent.update(cells, decision_id=None)
        return [rows.get(position, unsent) for position in range(len(frame))]

    def _items(self, frame: "pd.DataFrame") -> Iterator[Item]:
        names = None
        for position, row in enumerate(_rows(frame, self.state_columns)):
            if list(row) != names:  # Only nested fields differ from row to row.
                names = list(row)
                roles = assign_roles(
                    names,
                    id_column=self.id_column,
                    session_column=self.session_column,
                    state_columns=self.state_columns,
                )
            item_id = state = session_id = None
            if roles.id is not None:
                item_id = id_in_frame(row[roles.id])
            if roles.session is not None:
                session_id = str(row[roles.session] or "").strip()
            else:
                state = {name: row[name] for name in roles.state}
            yield Item(item_id, state=state, session_id=session_id, columns={"row": position})


def missing_fields(frame: "pd.DataFrame", fields: list[str]) -> list[str]:
    """Those of the nested `fields` that no row has."""
    missing = []
    for name in fields:
        if not any(columns_named(row, name) for row in _rows(frame, fields)):
            missing.append(name)
    return missing


def _rows(frame: "pd.DataFrame", state_columns: list[str]) -> Iterator[Mapping[str, Any]]:
    import pandas as pd

    for values in frame.itertuples(index=False, name=None):
        row: dict[str, Any] = dict.fromkeys(frame.columns)
        for name, value in zip(frame.columns, values, strict=True):
            if not (pd.api.types.is_scalar(value) and pd.isna(value)):
                row[name] = value
        yield with_nested_fields(row, state_columns)


def _column(names: list[str], wanted: str) -> str:
    try:
        found = find_column(names, wanted)
    except ColumnError as error:
        raise invalid("frame", f"is ambiguous: {error}") from None
    if found is None:
        raise invalid("frame", f"has no column {wanted!r}")
    return found


def _is_nested(wanted: str, names: list[str]) -> bool:
    """Whether it is no column, but could be a field inside one."""
    parent = str(wanted).partition(".")[0]
    return not columns_named(names, wanted) and bool(columns_named(names, parent))


def _cells(outcome: Outcome) -> dict[str, Any]:
    cells: dict[str, Any] = {"decision_status": outcome.status}
    if decision := outcome.decision:
        cells |= {str(answer.name): answer.result for answer in decision.answers}
        cells |= {"decision_id": decision.id, "decision_emulated": decision.emulated}
    elif error := outcome.error:
        cells |= {"decision_id": error.decision_id, "decision_error": code_of(error)}
    return cells


def _dtype(question: Question[Any]) -> str:
    if question.levels:
        return "Float64"
    kinds = {type(value) for value in question.values}
    if kinds == {bool}:
        return "boolean"
    if kinds == {str}:
        return "string"
    return "object"
