"""Scoring the rows of a pandas DataFrame. pandas is imported on use."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat, takewhile
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from attrs import evolve

from ..._client import AsyncClient
from ..._errors import InvalidRequestError, code_of, invalid, kind_of
from ..._http.endpoints import is_loopback
from ..._portal import Portal
from ..._questions import Question
from ..._rubric import Questions, named_questions, prepare_questions
from ..._wire.encoding import simplified
from ..._wire.limits import checked_line
from .._check import InputCheck
from .._columns import is_path
from .._errors import InputError
from .._input.items import ItemReader, RowConverter
from .._input.source import NumberedRows, Places, ReadOptions, Rows, column_names
from .._items import Item, Outcome
from .._keys import content_hash, digest, payload_of, wording_hash
from .._tasks import CONCURRENCY
from .._wordings import each_encoded
from .stream import stream

if TYPE_CHECKING:
    import pandas as pd

_OWN_COLUMNS = {
    "decision_status": "string",
    "decision_id": "string",
    "decision_error": "string",
    "decision_emulated": "boolean",
    "decision_key": "string",
}


def score_frame(
    frame: "pd.DataFrame",
    *,
    questions: Questions,
    run_id: str,
    client: Callable[[], AsyncClient] = AsyncClient,
    id_column: str | Sequence[str] | None = None,
    state_columns: Sequence[str] | None = None,
    concurrency: int = CONCURRENCY,
    max_rate: float | None = None,
) -> "pd.DataFrame":
    """Return a copy of a pandas DataFrame with a column of answers for each question.

    It also gains `decision_status`, `decision_id`, `decision_error`, `decision_emulated` and
    `decision_key`. Given its own result, it sends only the rows that lack an answer about their
    present text. The emulator's answers count only for a service on this machine.
    With a `session_id` column, each row is that Session. Otherwise each row is a state.
    The call blocks, and works in a notebook too.

    Args:
        frame: The rows. It is not changed.
        questions: A rubric, or questions that each have a name.
        run_id: Any text. Keys come from it and the row, so a retry replays the Decisions.
        client: A function that makes the client. It is closed at the end.
        id_column: The column that identifies a row, or several that do so together.
            The default is `id`, if there is one.
        state_columns: The columns to send, in order; `a.b` is a field of the dicts in the
            column `a`. The default is all but the id.
        concurrency: The most rows in flight at once.
        max_rate: The most new evaluations a second.

    Raises:
        InvalidRequestError: An argument is wrong, or the frame is refused.
            A row's own error is in its cells.
    """
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise invalid("frame", "must be a pandas DataFrame; for Dask, see integrations.dask")
    scorer = FrameScorer(
        frame.columns, questions, run_id, client, id_column, state_columns, concurrency, max_rate
    )
    scorer.check(lambda: [frame])
    return scorer.score(frame)


class FrameScorer:
    """Scores frames that have these `columns`. The other arguments are `score_frame`'s."""

    def __init__(
        self,
        columns: Iterable[str],
        questions: Questions,
        run_id: str,
        client: Callable[[], AsyncClient],
        id_column: str | Sequence[str] | None,
        state_columns: Sequence[str] | None,
        concurrency: int,
        max_rate: float | None,
    ) -> None:
        asked = named_questions(prepare_questions(questions))
        checked_line(run_id, "run_id", 256)
        if not callable(client):
            raise invalid("client", "must be a function that makes an AsyncClient in each task")
        self.added_columns = [*asked, *_OWN_COLUMNS]
        names = list(columns)
        if "decision_key" in names:  # It is our own result.
            names = [name for name in names if name not in self.added_columns]
        [(commonest, times)] = Counter([*map(str, names), *self.added_columns]).most_common(1)
        if times > 1:
            raise invalid("frame", f"would have two columns named {commonest!r}")
        self.questions, self.client, self._run_id = asked, client, run_id
        self._answer_columns: set[str] = set()  # Those that the keys of an earlier result name.
        self._prepared = prepare_questions(asked.values())
        self._question_keys = [
            f"{quote(name)}={wording_hash(encoded)}"
            for name, encoded in zip(asked, each_encoded(self._prepared.encoded), strict=True)
        ]
        options = ReadOptions(
            id_columns=column_names(id_column, "id_column"),
            state_columns=column_names(state_columns, "state_columns"),
        )
        self.has_nested_columns = any(map(is_path, options.state_columns))
        self._converter = RowConverter(Places("The frame", "row"), options)
        self._stream = partial(stream, run_id=run_id, concurrency=concurrency, max_rate=max_rate)

    def check(
        self,
        parts: Callable[[], Iterable["pd.DataFrame"]],
        check_item: Callable[[Item], object] = lambda item: None,
    ) -> None:
        """Go through all the parts of a frame, before any of them is scored.

        Args:
            parts: Gives the parts from the first, on every call.
            check_item: A further check of each row.
        """

        def read() -> NumberedRows:
            return _rows(map(self._without_answers, parts()))

        def checked_items() -> Iterator[Item]:
            for item in _items(self._converter, read()):
                check_item(item)
                yield item

        with _as_argument_errors():
            rows = Rows(read, "a frame")
            reader = ItemReader(rows, self._converter.places, self._converter.options)
            self._converter = reader.converter
            InputCheck(self._prepared).check_all(checked_items())

    def score(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        portal = Portal()  # A notebook's thread already has a running loop.
        try:
            return self.with_answers(frame, portal.call(self._score, frame))
        finally:
            portal.stop()

    def with_answers(self, frame: "pd.DataFrame", rows: list[dict[str, Any]]) -> "pd.DataFrame":
        """A copy of the frame with our columns, filled from `rows`."""
        import pandas as pd

        dtypes = {name: _dtype(question) for name, question in self.questions.items()}
        result = self._without_answers(frame).copy(deep=False)
        for name, dtype in (dtypes | _OWN_COLUMNS).items():
            result[name] = pd.Series([row.get(name) for row in rows], frame.index, dtype)
        return result

    def _without_answers(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """Our own result without our columns. A key is a hash, and then each NAME=WORDING."""
        if "decision_key" not in frame.columns:
            return frame
        endings = {key.partition(" ")[2] for key in frame["decision_key"].dropna()}
        for part in " ".join(endings).split():
            self._answer_columns.add(unquote(part.partition("=")[0]))
        for name in self.questions if endings else ():
            if name in frame.columns and name not in self._answer_columns:
                raise invalid("frame", f"would have two columns named {name!r}")
        return frame.drop(columns=[*self._answer_columns, *self.added_columns], errors="ignore")

    async def _score(self, frame: "pd.DataFrame") -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        unsent: dict[str, Any] = {}  # Filled by an error that every other row would get too.
        async with self.client() as client:
            to_send = self._items_to_send(frame, rows, keeps_emulated=is_loopback(client.base_url))
            items = takewhile(lambda _: not unsent, to_send)
            async with self._stream(client, items, questions=self.questions.values()) as outcomes:
                async for outcome in outcomes:
                    rows[outcome.item.columns["row"]] |= (cells := _cells(outcome))
                    if outcome.error and kind_of(outcome.error).stops_the_run:
                        unsent.update(cells, decision_id=None)
        for _ in to_send:
            pass  # The run has stopped, but later rows keep the answers that they have.
        return [row if "decision_status" in row else row | unsent for row in rows]

    def _items_to_send(
        self, frame: "pd.DataFrame", rows: list[dict[str, Any]], *, keeps_emulated: bool
    ) -> Iterator[Item]:
        """Add each row's key to `rows`, and its answers if they still hold. Yield the others."""
        items = _items(self._converter, _rows([self._without_answers(frame)]))
        earlier: Iterator[tuple[int, dict[str, Any]]] = repeat((0, {}))
        if all(name in frame.columns for name in self.added_columns):
            earlier = _rows([frame[self.added_columns]])
        for item, (_, cells) in zip(items, earlier, strict=False):
            key = [_content_key(item, self._run_id), *self._question_keys]
            row = {"decision_key": " ".join(key)}
            if _has_answers(cells, key) and (keeps_emulated or not cells["decision_emulated"]):
                rows.append(cells | row)
            else:
                rows.append(row)
                yield item


def _content_key(item: Item, run_id: str) -> str:
    """Return a hash of what the judge reads of a row, or "" if the row cannot be sent."""
    revision = run_id if item.session_id else ""  # A Session may have gone on since the last run.
    try:
        return digest(list(item._column_order), content_hash(revision, payload_of(item))).hex()[:32]
    except InvalidRequestError:
        return ""


def _has_answers(cells: dict[str, Any], key: list[str]) -> bool:
    """Tell whether a row of an earlier result has answers for every part of this key."""
    if cells.get("decision_status") != "completed":
        return False
    return set(key) <= set(str(cells["decision_key"]).split())


@contextmanager
def _as_argument_errors() -> Iterator[None]:
    """A frame is an argument, so what is wrong with it is an `InvalidRequestError`."""
    try:
        yield
    except InputError as error:
        raise InvalidRequestError(error.message, path="frame") from None


def _rows(parts: Iterable["pd.DataFrame"]) -> NumberedRows:
    """Yield each row with its number, from 1. Every kind of null is None."""
    import pandas as pd

    def plain(cell: Any) -> Any:
        return None if pd.api.types.is_scalar(cell) and pd.isna(cell) else simplified(cell)

    number = 0
    for part in parts:
        names = list(map(str, part.columns))
        for cells in part.itertuples(index=False, name=None):
            number += 1
            yield number, dict(zip(names, map(plain, cells), strict=True))


def _items(converter: RowConverter, rows: NumberedRows) -> Iterator[Item]:
    """Yield each row's item, whose only extra column is its position."""
    for position, item in enumerate(converter.items(converter.flatten(rows), keeps_extras=False)):
        yield evolve(item, columns={"row": position})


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
    return "string" if kinds == {str} else "object"
