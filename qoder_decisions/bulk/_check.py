"""The one check of what will be judged. Every item passes it before anything is paid for.

A fault of one item fails that item alone, unsent. A fault of the input refuses all of it.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from .._chats import find_media, is_encoded, path_name
from .._errors import InvalidRequestError, invalid
from .._wire.requests import PreparedQuestions
from ._columns import CUT_MARK, normalize_name
from ._errors import InputError, option
from ._items import Item, as_item
from ._keys import payload_of, state_in

_ANSWER_WORDS = ("label", "gold", "expected", "target", "reward", "scores")
_NESTED_LEVELS = 3
# The name as a part of a key, or as a field in Python's text for an object. Not a mention of it.
_SECRETS = re.compile(r"""environment_?variables([^\s"']{0,200}["']:|=\{)""", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC)!)")


class InputCheck:
    """Checks the items of one input.

    Args:
        questions: What will be asked. A column with a question's name may hold its answers.
        was_sent: Tells whether a job has already sent a field of some name, which is then meant.
    """

    def __init__(
        self, questions: PreparedQuestions, was_sent: Callable[[str], bool] = lambda name: False
    ) -> None:
        names = [*_ANSWER_WORDS, *(q.name for q in questions.questions if q.name)]
        word = "|".join(re.escape(normalize_name(name)) for name in names)
        self._answer_name = re.compile(rf"(.*\.)?(human|true)?({word}){{1,2}}(answer|output)?")
        self._was_sent = cache(was_sent)
        self._harmless_names: set[str] = set()
        self._items = self._empty_items = 0
        self._first_problem = ""

    def payload_of(self, item: Item, column_order: Sequence[str] = ()) -> bytes:
        """Return what is sent for an item.

        Raises:
            InvalidRequestError: This item cannot be judged.
            InputError: The input would show the judge what nobody has meant to send.
        """
        self._items += 1
        if item._is_row and not item._column_order and isinstance(item.state, dict):
            self._refuse_right_answers(item.state, item.origin)
            self._refuse_row_about_a_session(item, item.state)
        payload = payload_of(item, column_order)
        state = state_in(payload)
        if state and (_is_session_id(item.id) or _is_session_id(state.get("id"))):
            _refuse_secrets(payload.decode(), item)
        if state and (error := _nothing_to_judge(state, is_row=item._is_row)):
            self._empty_items += 1
            place = item.origin or "The first item"
            self._first_problem = self._first_problem or f"{place}: {error.message}"
            raise error
        return payload

    def finish(self) -> None:
        """Raise `InputError` if there were items, and none of them had anything to judge."""
        if self._items and self._empty_items == self._items:
            raise InputError(f"No row has anything to judge. {self._first_problem}")

    def check_all(self, sources: Iterable[object]) -> None:
        """Go through a whole input, for a caller that sends each item as it reads it."""
        for source in sources:
            with suppress(InvalidRequestError):  # It fails alone, when its time comes.
                self.payload_of(as_item(source))
        self.finish()

    def _refuse_right_answers(self, state: dict[str, Any], origin: str) -> None:
        found = [path for path, name in _fields(state) if self._may_hold_answers(name)]
        if not found:
            return
        others = _columns_without(state, found)
        raise InputError(
            f"{origin}: {', '.join(found)} may hold the right answers, which the judge could copy. "
            f"Name the columns to send, as in {option('state_columns', others or found)}. "
            "Any column that you name is sent."
        )

    def _refuse_row_about_a_session(self, item: Item, state: dict[str, Any]) -> None:
        """Its columns may be the Session's text, or only facts such as its title."""
        if _is_session_id(item.id) and not any(map(self._was_sent, state)):
            raise InputError(
                f"{item.origin}: the id {item.id} is a Session's. To judge the Sessions, rename "
                "that column to session_id. To judge the rows' own text, name its columns with "
                f"{option('state_columns')}."
            )

    def _may_hold_answers(self, name: str) -> bool:
        if name in self._harmless_names:
            return False
        if self._answer_name.fullmatch(normalize_name(name)) and not self._was_sent(name):
            return True
        self._harmless_names.add(name)
        return False


def stored_columns(item: Item) -> str:
    """Return an item's extra columns as JSON. Raise `InputError` if they cannot be kept."""
    try:
        columns = json.dumps(dict(item.columns), default=str)
    except (TypeError, ValueError, RecursionError) as error:
        place = item.origin or item.id
        raise InputError(f"{place}: its columns have no JSON form: {error}.") from None
    if item.session_id or _is_session_id(item.id) or "sess_" in columns:
        _refuse_secrets(columns, item)
    return columns


def _is_session_id(value: object) -> bool:
    return isinstance(value, str) and value.startswith("sess_")


def _refuse_secrets(columns: str, item: Item) -> None:
    """Look at the JSON of a row about a Session, however its record was flattened."""
    if _SECRETS.search(columns):
        raise InputError(
            f"{item.origin or item.id or 'An item'}: a column holds a Session's "
            "environment_variables, which are secrets. Remove that column."
        )


def _fields(state: dict[str, Any], levels: int = _NESTED_LEVELS) -> Iterator[tuple[str, str]]:
    """Yield the path and the name of each field, and of the fields inside it."""
    for name, value in state.items():
        yield str(name), str(name)
        if isinstance(value, dict) and levels > 1:
            yield from ((f"{name}.{path}", inner) for path, inner in _fields(value, levels - 1))


def _columns_without(state: dict[str, Any], unwanted: list[str], prefix: str = "") -> list[str]:
    """Return the fewest paths that cover all of a state but the `unwanted` paths."""
    paths = []
    for name, value in state.items():
        path = f"{prefix}{name}"
        if path in unwanted:
            continue
        if isinstance(value, dict) and any(other.startswith(f"{path}.") for other in unwanted):
            paths += _columns_without(value, unwanted, f"{path}.")
        else:
            paths.append(path)
    return paths


def _nothing_to_judge(state: dict[str, Any], *, is_row: bool) -> InvalidRequestError | None:
    """Return why an answer about this state would mean nothing, if it would."""
    for name, cell in state.items() if is_row else ():
        if isinstance(cell, str) and _SPREADSHEET_ERROR.fullmatch(cell):
            return invalid(f"state.{name}", "holds a spreadsheet's error. Mend that cell")
        if isinstance(cell, str) and cell.endswith(CUT_MARK):
            problem = "was cut to fit into Excel. Export the job as .csv or .jsonl, and score that"
            return invalid(f"state.{name}", problem)
    for path, media in find_media(state):
        if is_encoded(media):
            problem = "is an image, sound, video or file, and the judge reads only text"
            return invalid(path_name(path), f"{problem}. Replace it with a description")
    if _is_blank(state):
        return invalid("state", "is blank. Fill it in, or name other state columns")
    return None


def _is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, dict):
        return all(map(_is_blank, value.values()))
    if isinstance(value, list):
        return all(map(_is_blank, value))
    return value is None
