"""Scoring the rows of a pandas or Dask DataFrame."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar, cast

from attrs import frozen

from .._client import AsyncClient
from .._errors import STOPS_THE_RUN, code_of, invalid
from .._extras import needs_extra
from .._portal import Portal
from .._questions import Question
from .._rubric import Questions, named_questions, prepare_questions
from ..bulk import Item, Outcome, stream
from ..bulk._columns import normalize_name
from ..bulk._run.sender import CONCURRENCY

with needs_extra("dask"):
    import dask.dataframe as dd
    import pandas as pd

__all__ = ["score_frame"]

FrameT = TypeVar("FrameT", bound=pd.DataFrame | dd.DataFrame)

_OWN_COLUMNS = {
    "decision_status": "string",
    "decision_id": "string",
    "decision_error": "string",
    "decision_emulated": "boolean",
}


def score_frame(
    frame: FrameT,
    *,
    questions: Questions,
    run_id: str,
    client: Callable[[], AsyncClient] = AsyncClient,
    id_column: str | None = None,
    state_columns: Sequence[str] | None = None,
    concurrency: int = CONCURRENCY,
    max_rate: float | None = None,
) -> FrameT:
    """Add a column for each question, and `decision_status`, `_id`, `_error` and `_emulated`.

    Rows are read as a job reads them. Keys come from `run_id` and the row, so a task
    that runs again replays. `client` is called in each task, which paces itself:
    `concurrency` and `max_rate` are ceilings for one task. A Dask frame stays lazy.
    """
    asked = named_questions(prepare_questions(questions))
    names = list(frame.columns)
    if not isinstance(run_id, str) or not run_id:
        raise invalid("run_id", "must be text that is not empty")
    if not callable(client):
        raise invalid("client", "must be a function that makes an AsyncClient in each task")
    id_column, session_column = id_column or _named(names, "id"), _named(names, "session_id")
    [(commonest, times)] = Counter([*names, *asked, *_OWN_COLUMNS]).most_common(1)
    if times > 1:
        raise invalid("frame", f"would have two columns named {commonest!r}")
    if missing := {id_column, *(state_columns or ())} - {None, *names}:
        raise invalid("frame", f"has no column {missing.pop()!r}")
    if state_columns and session_column:
        raise invalid("state_columns", "cannot be used on rows that have a session_id")
    sent = list(state_columns or (name for name in names if name != id_column))
    scorer = _Scorer(asked, run_id, client, id_column, session_column, sent, concurrency, max_rate)
    if isinstance(frame, pd.DataFrame):
        return cast(FrameT, scorer(frame))
    meta = scorer.joined(frame._meta, [])
    return cast(FrameT, frame.map_partitions(scorer, meta=meta))  # type: ignore[no-untyped-call]


@frozen
class _Scorer:
    """The task: one partition in, and the same with its answers out."""

    questions: dict[str, Question[Any]]
    run_id: str
    client: Callable[[], AsyncClient]
    id_column: str | None
    session_column: str | None
    state_columns: list[str]
    concurrency: int
    max_rate: float | None

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        portal = Portal()  # A notebook's thread already has a running loop.
        try:
            return self.joined(frame, portal.call(partial(self._score, frame)))
        finally:
            portal.stop()

    def joined(self, frame: pd.DataFrame, rows: list[dict[str, Any]]) -> pd.DataFrame:
        dtypes = {name: _dtype(question) for name, question in self.questions.items()}
        joined = frame.copy(deep=False)
        for name, dtype in (dtypes | _OWN_COLUMNS).items():
            joined[name] = pd.Series([row.get(name) for row in rows], frame.index, dtype)
        return joined

    async def _score(self, frame: pd.DataFrame) -> list[dict[str, Any]]:
        rows: dict[int, dict[str, Any]] = {}
        unsent: dict[str, Any] = {}  # Filled by a refusal that awaits every row.
        async with (
            self.client() as client,
            stream(
                client,
                takewhile(lambda _: not unsent, self._items(frame)),
                questions=self.questions.values(),
                run_id=self.run_id,
                concurrency=self.concurrency,
                max_rate=self.max_rate,
            ) as outcomes,
        ):
            async for outcome in outcomes:
                cells = rows[outcome.item.columns["row"]] = _cells(outcome)
                if isinstance(outcome.error, STOPS_THE_RUN):
                    unsent.update(cells, decision_id=None)
        return [rows.get(position, unsent) for position in range(len(frame))]

    def _items(self, frame: pd.DataFrame) -> Iterator[Item]:
        for position, values in enumerate(frame.itertuples(index=False, name=None)):
            row = dict(zip(frame.columns, map(_or_none, values), strict=True))
            row_id = row[self.id_column] if self.id_column else None
            subject: dict[str, Any] = (
                {"session_id": str(row[self.session_column] or "").strip()}
                if self.session_column
                else {"state": {name: row[name] for name in self.state_columns}}
            )
            yield Item(
                None if row_id is None else str(row_id), columns={"row": position}, **subject
            )


def _named(columns: list[str], name: str) -> str | None:
    return next(
        (column for column in columns if normalize_name(str(column)) == normalize_name(name)), None
    )


def _cells(outcome: Outcome) -> dict[str, Any]:
    cells: dict[str, Any] = {"decision_status": outcome.status}
    if decision := outcome.decision:
        cells |= {str(answer.name): answer.result for answer in decision.answers}
        cells |= {"decision_id": decision.id, "decision_emulated": decision.emulated}
    elif error := outcome.error:
        cells |= {"decision_id": error.decision_id, "decision_error": code_of(error)}
    return cells


def _or_none(value: Any) -> Any:
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else value


def _dtype(question: Question[Any]) -> str:
    kinds = {type(value) for value in question.values}
    if question.levels:
        return "Float64"
    return "boolean" if kinds == {bool} else "string" if kinds == {str} else "object"
