"""Scoring the rows of a Dask DataFrame, one task for each partition."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from .._client import AsyncClient
from .._errors import invalid
from .._extras import needs_extra
from .._rubric import Questions
from ..bulk._columns import columns_named
from ..bulk._run.frames import FrameScorer, missing_fields
from ..bulk._run.pool import CONCURRENCY

with needs_extra("dask"):
    import dask
    import dask.dataframe as dd
    import distributed
    import pandas as pd
    from dask.base import compute
    from dask.delayed import delayed

__all__ = ["score_frame"]

FrameT = TypeVar("FrameT", bound=pd.DataFrame | dd.DataFrame)

# How Python prints a list or a dict. JSON would have double quotes.
_PYTHON_REPR = r"(?s)[\[{]+(?:'.*|(?:-?[0-9][0-9.e+-]*|None|True|False|nan)(?:[,:] .*|\]*))[\]}]"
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
    id_column: str | None = None,
    state_columns: Sequence[str] | None = None,
    concurrency: int = CONCURRENCY,
    max_rate: float | None = None,
) -> FrameT:
    """Add a column of answers for each question, as `bulk.score_frame` does for pandas.

    A Dask frame stays lazy. Each time that one of its partitions is computed, all the
    partition's rows are sent, so filter first and `persist()` the result.

    If `state_columns` names a nested field, this call computes the first partition of
    `frame` to look for it. If it is not there, the other partitions are computed too.

    Args:
        frame: A Dask or pandas DataFrame. It is not changed.
        questions: A rubric, or questions that each have a name.
        run_id: Any text. Keys come from it and the row, so a task that runs again replays.
        client: A function that makes a client. Each task calls it, and closes the client.
        id_column: The column that identifies a row. The default is `id`, if there is one.
        state_columns: The columns to send; `a.b` is a field of the dicts in the column `a`.
            The default is all but the id.
        concurrency: The most rows in flight at once, in each task.
        max_rate: The most new evaluations a second, in each task.

    Raises:
        InvalidRequestError: An argument is wrong. A row's own error is in its cells.
    """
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
    if isinstance(frame, pd.DataFrame):
        return cast(FrameT, scorer.check_and_score(frame))
    _check_nested_fields(frame, scorer.nested_fields(list(frame.columns)))
    task = _ScorePartition(scorer)
    meta = scorer.with_answers(frame._meta, [])
    return cast(FrameT, frame.map_partitions(task, meta=meta))  # type: ignore[no-untyped-call]


def _check_nested_fields(frame: dd.DataFrame, fields: list[str]) -> None:
    """Refuse a field that no row has. A task cannot tell, as its partition may rightly lack it."""
    if not fields:
        return
    first, *others = frame.to_delayed()  # type: ignore[no-untyped-call]
    missing = _missing_from_all([first], fields)
    if missing:
        missing = _missing_from_all(others, missing)
    if not missing or len(frame) == 0:
        return
    problem = f"has no row with the field {missing[0]!r}"
    if _converts_to_text():
        problem += f". Dask may have turned lists and dicts into text. {_HOW_TO_KEEP_OBJECTS}"
    raise invalid("frame", problem)


def _missing_from_all(partitions: list[object], fields: list[str]) -> list[str]:
    tasks = [delayed(missing_fields)(partition, fields) for partition in partitions]
    missing_from_each = compute(*tasks)  # type: ignore[no-untyped-call]
    return [name for name in fields if all(name in missing for missing in missing_from_each)]


def _converts_to_text() -> bool:
    return dask.config.get("dataframe.convert-string", None) is not False


class _ScorePartition:
    """The task. Dask neither prints nor hashes its client, which may hold a token or a lock."""

    def __init__(self, scorer: FrameScorer) -> None:
        self._scorer = scorer
        self._name = os.urandom(16).hex()
        self._converts_to_text = _converts_to_text()

    def __repr__(self) -> str:
        return "score_partition"

    def __dask_tokenize__(self) -> str:
        return self._name

    def __call__(self, partition: pd.DataFrame) -> pd.DataFrame:
        if self._converts_to_text and not self._scorer.session_column:
            self._warn_of_converted_cells(partition)
        return self._scorer.score(partition)

    def _warn_of_converted_cells(self, partition: pd.DataFrame) -> None:
        wanted = [str(name).partition(".")[0] for name in self._scorer.state_columns]
        texts: pd.DataFrame = partition.select_dtypes("string")
        for name in texts.columns:
            if wanted and not columns_named(wanted, str(name).partition(".")[0]):
                continue
            if texts[name].str.fullmatch(_PYTHON_REPR, na=False).any():
                # Unlike a plain warning, this one gets from a worker to the user.
                distributed.warn(
                    f"The column {name!r} holds lists or dicts that Dask has turned into text, "
                    f"and that text is what is judged. {_HOW_TO_KEEP_OBJECTS}."
                )
