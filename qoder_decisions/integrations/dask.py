"""Scoring the rows of a Dask DataFrame, one task for each partition."""

# Dask's expressions have no type annotations.
# mypy: allow-untyped-calls

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

from .._client import AsyncClient
from .._errors import InvalidRequestError, invalid, needs_extra
from .._rubric import Questions
from ..bulk._items import Item
from ..bulk._run.frames import FrameScorer
from ..bulk._tasks import CONCURRENCY

with needs_extra("dask"):
    import dask
    import dask.dataframe as dd
    import pandas as pd
    from dask.dataframe.api import new_collection  # type: ignore[attr-defined]
    from dask.dataframe.dask_expr._expr import Elemwise, Projection, Sample
    from dask.utils import M

__all__ = ["score_frame"]

FrameT = TypeVar("FrameT", bound=pd.DataFrame | dd.DataFrame)

# How Python prints a list or a dict. JSON would have double quotes.
_PYTHON_REPR = re.compile(
    r"(?s)[\[{]+(?:'.*|(?:-?[0-9][0-9.e+-]*|None|True|False|nan)(?:[,:] .*|\]*))[\]}]"
)
_HOW_TO_KEEP_OBJECTS = (
    'To keep them, call dask.config.set({"dataframe.convert-string": False}) '
    "before making the frame"
)


def score_frame(
    frame: FrameT,
    *,
    questions: Questions,
    run_id: str,
    client: Callable[[], AsyncClient] = AsyncClient,
    id_column: str | Sequence[str] | None = None,
    state_columns: Sequence[str] | None = None,
    concurrency: int = CONCURRENCY,
    max_rate: float | None = None,
) -> FrameT:
    """Add a column of answers for each question, as `bulk.score_frame` does for pandas.

    This call reads the frame once, a partition at a time, to check it. Nothing is sent until
    answers of the result are computed. `head`, `tail`, `sample` and `scored[mask]`, with a mask
    of the frame's own columns, send only the rows that they keep.

    Args:
        frame: A Dask or pandas DataFrame. It is not changed.
        questions: A rubric, or questions that each have a name.
        run_id: Any text. Keys come from it and the row, so a task that runs again replays.
        client: A function that makes a client. Each task calls it, and closes the client.
        id_column: The column that identifies a row, or several that do so together.
            The default is `id`, if there is one.
        state_columns: The columns to send, in order; `a.b` is a field of the dicts in the
            column `a`. The default is all but the id.
        concurrency: The most rows in flight at once, in each task.
        max_rate: The most new evaluations a second, in each task.

    Raises:
        InvalidRequestError: An argument is wrong, or the frame is refused.
            A row's own error is in its cells.
    """
    scorer = FrameScorer(
        frame.columns, questions, run_id, client, id_column, state_columns, concurrency, max_rate
    )
    if isinstance(frame, pd.DataFrame):
        scorer.check(lambda: [frame])
        return cast(FrameT, scorer.score(frame))
    _check_partitions(frame, scorer)
    return cast(FrameT, new_collection(_Scored(frame.expr, _ScorePartition(scorer))))


def _check_partitions(frame: dd.DataFrame, scorer: FrameScorer) -> None:
    """Check the whole frame. A task sees only its own rows, and others may have paid by then."""

    @lru_cache(maxsize=1)  # The check looks at the first rows several times.
    def partition(number: int) -> pd.DataFrame:
        return cast(pd.DataFrame, frame.partitions[number].compute())

    def parts() -> Iterator[pd.DataFrame]:
        return map(partition, range(frame.npartitions))

    if dask.config.get("dataframe.convert-string", None) is False:
        scorer.check(parts)
        return
    try:
        scorer.check(parts, _refuse_converted_cells)
    except InvalidRequestError as error:
        if error.path != "frame" or scorer.has_nested_columns:
            error.message += f" Dask turns lists and dicts into text. {_HOW_TO_KEEP_OBJECTS}."
        raise


def _refuse_converted_cells(item: Item) -> None:
    for name, cell in item.state.items() if isinstance(item.state, dict) else ():
        if isinstance(cell, str) and _PYTHON_REPR.fullmatch(cell):
            raise invalid(f"The column {name!r}", "holds Python's text for a list or a dict")


class _ScorePartition:
    """The task. Dask neither prints nor hashes its client, which may hold a token or a lock."""

    def __init__(self, scorer: FrameScorer) -> None:
        self.scorer = scorer
        self._name = os.urandom(16).hex()

    def __repr__(self) -> str:
        return "score_partition"

    def __dask_tokenize__(self) -> str:
        return self._name

    def __call__(self, partition: pd.DataFrame) -> pd.DataFrame:
        return self.scorer.score(partition)


class _Scored(Elemwise):
    """A frame with its answers, as a step that Dask's optimizer can move or leave out.

    With `map_partitions`, a look at two rows would pay for their whole partition.
    Dask has no public class for a step that keeps each row by itself.
    """

    _parameters = ["frame", "task"]  # noqa: RUF012 - Dask declares it so
    operation = M.pipe

    @cached_property
    def _meta(self) -> pd.DataFrame:
        scorer: FrameScorer = self.task.scorer
        return scorer.with_answers(self.frame._meta, [])

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        """Return a step that does the same as `parent`, and sends fewer rows. Or return None."""
        if self._needs_no_answer(parent):
            return parent.substitute(self, self.frame)
        if isinstance(parent, Sample):
            return _Scored(parent.substitute(self, self.frame), self.task)
        return super()._simplify_up(parent, dependents)

    def _filter_passthrough_available(self, parent: Any, dependents: Any) -> bool:
        """Tell whether a filter can come before the scoring."""
        steps = parent.predicate.walk()
        readers = [step for step in steps if self._name in (d._name for d in step.dependencies())]
        return all(map(self._needs_no_answer, readers))

    def _needs_no_answer(self, step: Any) -> bool:
        added = self.task.scorer.added_columns
        return isinstance(step, Projection) and set(step.columns).isdisjoint(added)
