"""What a name such as `template` says about an item: in a condition, or as the item's group.

A condition's value is never code.
"""

import operator
import re
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, get_args

from ..._errors import invalid
from ..._questions import Question, as_double
from .._answers import LabelReader, answer_names
from .._columns import as_text, columns_named, is_path, normalize_name, with_nested_fields
from .._items import Status
from .._store.snapshot import Result, Snapshot, Version

DAY, WEEK = "day", "week"

_SESSION_COLUMNS = {"identityid": "identity", "sourcetype": "source"}

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_EQUALITIES = {"=": operator.eq, "!=": operator.ne}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def question_named(wanted: str, view: Snapshot) -> str | None:
    """The name of the one question that is meant, in any spelling."""
    if wanted in view.questions:
        return wanted
    found = [name for name in view.questions if normalize_name(name) == normalize_name(wanted)]
    return found[0] if len(found) == 1 else None


class ExtraColumn:
    """An extra column in any spelling, or a field `a.b` inside one. Some items may lack it.

    Attributes:
        name: The name as the user typed it.
        plain_name: What all of its spellings have in common.
        seen: The names of all the columns that have gone by.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.seen: set[str] = set()
        self.plain_name = _SESSION_COLUMNS.get(normalize_name(name), normalize_name(name))
        self._spellings = normalize_name(name), self.plain_name
        self._matches: list[str] = []

    @property
    def was_found(self) -> bool:
        return bool(self._matches)

    def value_in(self, result: Result) -> object:
        columns = result.columns
        if is_path(self.name) and self.name not in columns:
            columns = with_nested_fields(columns, [self.name])
        if not self.seen.issuperset(columns):
            new = {name for name in columns if name not in self.seen}
            self.seen |= new
            self._matches += sorted(n for n in new if normalize_name(n) in self._spellings)
        if self.name in columns:
            return columns[self.name]
        for name in self._matches:
            if name in columns:
                return columns[name]
        return None

    def is_unknown_in(self, view: Snapshot) -> bool:
        """Whether the job has items, and none of them has this column."""
        has_items = False
        for version in view.every_version():
            self.value_in(version.result)
            if self.was_found:
                return False
            has_items = True
        return has_items

    def not_found(self) -> str:
        known = ", ".join(sorted(self.seen)) or "none (see --state-columns)"
        return f"{self.name!r} is not an extra column; there are: {known}"


Test = Callable[[Result], bool]


class Condition(NamedTuple):
    """A condition as it was written, what it is about, and its test.

    Attributes:
        name: What it is about, in one spelling.
        question: The question that it is about, if any.
        column: Or else the extra column.
    """

    text: str
    name: str
    holds: Test
    question: str | None = None
    column: ExtraColumn | None = None


def split_condition(text: str) -> list[str]:
    """Return its name, its sign and its value, or raise `InvalidRequestError`."""
    if parts := _CONDITION.fullmatch(text):
        return [part.strip() for part in parts.groups()]
    problem = "write NAME=VALUE, or use !=, <, <=, > or >="
    raise invalid("The condition", f"{text!r} cannot be used: {problem}")


def read_condition(text: str, view: Snapshot) -> Condition:
    """Raise `InvalidRequestError` if it is malformed, or names nothing in the job."""
    name, sign, value = split_condition(text)
    try:
        return _read(text, name, sign, value, view)
    except ValueError as error:
        raise invalid("The condition", f"{text!r} cannot be used: {error}") from None


def _read(text: str, name: str, sign: str, value: str, view: Snapshot) -> Condition:
    """Where names clash, `answer.` and `input.` pick a question or a column, as in exports."""
    if normalize_name(name) == "id":
        return Condition(text, "id", _cell_test(lambda result: result.id, sign, value))
    if normalize_name(name) == "status":
        if sign in _ORDERS or value.lower() not in get_args(Status):
            raise ValueError(
                f"a status is one of: {', '.join(get_args(Status))}. "
                "For a column of that name, write input.status"
            )
        return Condition(text, "status", _cell_test(lambda one: one.status, sign, value.lower()))
    if question := question_named(name, view) or question_named(name.removeprefix("answer."), view):
        holds = _answer_test(question, view.questions[question], sign, value)
        return Condition(text, f"answer.{question}", holds, question)
    for spelling in dict.fromkeys([name.removeprefix("input."), name]):
        column = ExtraColumn(spelling)
        if not column.is_unknown_in(view):
            holds = _cell_test(column.value_in, sign, value)
            return Condition(text, f"input.{column.plain_name}", holds, column=column)
    known = ", ".join(["id", "status", *view.questions, *sorted(column.seen)])
    problem = f"{view.path} has no {name!r}"
    if columns_named(view.column_order or view.state_columns or (), name):
        problem = f"{name!r} is part of what is judged, and only extra columns can be selected"
    raise ValueError(f"{problem}. The names are: {known}")


def _answer_test(name: str, question: Question[Any], sign: str, value: str) -> Test:
    """An item with no answer to the question meets no condition on it."""
    wanted: Any
    if sign in _ORDERS and not question.levels:
        raise ValueError(f"{name} is a choice, so it takes only = and !=")
    if sign in _ORDERS and (number := _as_number(value)) is not None:
        wanted = float(number)
    elif (wanted := LabelReader(question).read(value)) is None:
        raise ValueError("it needs a value")
    compare = (_EQUALITIES | _ORDERS)[sign]

    def holds(result: Result) -> bool:
        return name in result.answers and bool(compare(as_double(result.answers[name]), wanted))

    return holds


def _cell_test(cell_of: Callable[[Result], object], sign: str, value: str) -> Test:
    number = _as_number(value)

    def is_equal(cell: object) -> bool:
        """Text is compared as text, so that 7 is not 007. A list is equal to each member."""
        if isinstance(cell, list):
            return any(map(is_equal, cell or [None])) or as_text(cell) == value
        if isinstance(cell, bool):
            return as_text(cell) == value.lower()
        if isinstance(cell, int | float):
            return bool(_as_number(cell) == number)
        return as_text(cell).strip() == value

    def is_in_order(result: Result) -> bool:
        cell = cell_of(result)
        numbers = []
        for member in cell if isinstance(cell, list) else [cell]:
            if (found := _as_number(member)) is not None:
                numbers.append(found)
            elif re.search(r"\d", text := as_text(member)):  # Such as $2,000.
                problem = f"has {text[:40]!r}, which cannot be compared with {sign}{value}"
                raise invalid(f"Item {result.id}", f"{problem}. Write it as a plain number")
        return any(_ORDERS[sign](one, number) for one in numbers)

    if sign in _EQUALITIES:
        return lambda result: is_equal(cell_of(result)) == (sign == "=")
    if number is None:
        raise ValueError(f"{sign} needs a number")
    return is_in_order


def _as_number(value: object) -> Any:
    """The value as an exact number, or None if it is not one."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


class Split:
    """One name of `by`: an extra column, or else a question, or else a day or a week.

    Attributes:
        column: The column of that name. It notes whether any item has had it.
        is_time: Whether the items are split by day or by week.
        question: The name of the question whose answers split them, if one does.
        is_column: Whether it is neither of those.
    """

    def __init__(self, name: str, view: Snapshot, *, is_column: bool = False) -> None:
        self.column = ExtraColumn(name)
        self._view, self._unit = view, normalize_name(name)
        self.question = None if is_column else question_named(name, view)
        self.is_time = not (is_column or self.question) and self._unit in (DAY, WEEK)
        self.is_column = not (self.is_time or self.question)
        self._answers = answer_names(view.questions[self.question]) if self.question else {}

    @property
    def is_mistaken(self) -> bool:
        """Whether a column has turned up, after its name was taken for something else."""
        return self.column.was_found and not self.is_column

    def label_of(self, version: Version) -> str:
        """It is "" for an item that has no such value. A week goes by the date of its Monday."""
        cell = self.column.value_in(version.result)
        if self.question:
            return self._answers.get(as_double(version.result.answers.get(self.question)), "")
        if not self.is_time:
            return _group_of(cell)
        if version.time is None:
            return ""
        day = date.fromtimestamp(version.time)
        if self._unit == WEEK:
            day -= timedelta(days=day.weekday())
        return day.isoformat()

    def last_day_of(self, label: str) -> date | None:
        if not (self.is_time and label):
            return None
        return date.fromisoformat(label) + timedelta(days=6 * (self._unit == WEEK))

    def check(self) -> None:
        """Raise if the name means nothing in the job."""
        if self.is_column and self.column.is_unknown_in(self._view):
            others = ", ".join([DAY, WEEK, *self._view.questions])
            raise invalid("by", f"{self.column.not_found()}. It may also be: {others}")


def _group_of(cell: object) -> str:
    """Equal numbers are one group, and so are lists with the same members."""
    return as_text(_in_one_spelling(cell)).strip()


def _in_one_spelling(cell: object) -> object:
    if isinstance(cell, list):
        return sorted(map(_in_one_spelling, cell), key=as_text)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
