"""The answers that a question offers: as we write them, and as people type them."""

import json
import re
import unicodedata
from functools import lru_cache
from typing import Any

from .._questions import Question, Value
from ._columns import as_text

BOOLEAN_WORDS = {True: ("yes", "y", "1", "是"), False: ("no", "n", "0", "否")}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")


def answer_names(question: Question[Any]) -> dict[Value, str]:
    """A distinct name for each answer. Levels with one score cannot be told apart."""
    if not question.levels:
        names: dict[Value, str] = {value: as_text(value) for value in question.values}
        if _are_distinct(names):
            return names
        return {value: json.dumps(value, ensure_ascii=False) for value in names}

    labels: dict[float, list[str]] = {}
    for level in question.levels:
        labels.setdefault(float(level.score), []).append(level.label)
    names = {score: " / ".join(group) for score, group in labels.items()}
    if _are_distinct(names):
        return names
    return {score: f"{name} ({score:g})" for score, name in names.items()}


def describe_answers(question: Question[Any]) -> dict[str, str]:
    """What the judge was told about each answer, by the answer's name."""
    names = answer_names(question)
    options: list[tuple[Value, str | None]] = [(c.value, c.description) for c in question.choices]
    options += [(float(level.score), level.description) for level in question.levels]
    return {
        name: " / ".join(about for option, about in options if option == value and about)
        for value, name in names.items()
    }


def _are_distinct(names: dict[Value, str]) -> bool:
    return len(set(names.values())) == len(names)


class LabelReader:
    """Turns the cells of one column of labels into a question's answers.

    A number can be one level's label and another level's score. It is read as the label.
    Call `check_numbers` after the last cell, as only the whole column shows if that was right.
    """

    def __init__(self, question: Question[Any]) -> None:
        self._question = question
        names = answer_names(question)
        self._exact = {name: value for value, name in names.items()}
        words = [*self._exact.items()]
        words += [(level.label, float(level.score)) for level in question.levels]
        self._words = _by_spelling(words)
        self._scores = _by_spelling([(repr(v), v) for v in names if isinstance(v, float)])
        booleans = [value for value in names if isinstance(value, bool)]
        self._booleans = _by_spelling([(w, v) for v in booleans for w in BOOLEAN_WORDS[v]])

        self._has_clear_label = False
        self._has_clear_score = False
        self._ambiguous_cells: list[str] = []

        # A long column of labels has few spellings. A label takes 0.4 µs with this, 3 without.
        self.read = lru_cache(maxsize=256)(self._read)

    def check_numbers(self) -> None:
        """Raise `ValueError` if a number that was read as a label may have been a score."""
        for text in self._ambiguous_cells:
            looks_like_label = self._has_clear_label or text in self._exact
            if self._has_clear_score or not looks_like_label:
                reason = ": it is one level's label and another level's score"
                raise self._error(text, "could be more than one answer", reason)

    def _read(self, text: str) -> Value | None:
        """Return None for a blank. Raise `ValueError` unless it means exactly one answer."""
        spelling = _spelling(text)
        as_label = self._words.get(spelling, set())
        as_score = self._scores.get(spelling, set())
        if text in self._exact:
            as_label = {self._exact[text]}
        elif not text.strip():
            return None
        found = as_label or as_score or self._booleans.get(spelling, set())
        if not found:
            raise self._error(text, "is not an answer")
        if len(found) > 1:
            raise self._error(text, "could be more than one answer")

        if not as_score:
            self._has_clear_label = True
        elif not as_label:
            self._has_clear_score = True
        elif as_label != as_score:
            self._ambiguous_cells.append(text)
        return next(iter(found))

    def _error(self, text: str, problem: str, reason: str = "") -> ValueError:
        return ValueError(
            f"{text[:60]!r} {problem} to {self._question.name}{reason}. "
            f"Write one of: {', '.join(self._exact)}"
        )


def _by_spelling(words: list[tuple[str, Value]]) -> dict[str | float, set[Value]]:
    found: dict[str | float, set[Value]] = {}
    for word, value in words:
        found.setdefault(_spelling(word), set()).add(value)
    return found


def _spelling(text: str) -> str | float:
    """What is left when case, spacing and the ways to write a number are set aside."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    text = text.removeprefix("'")  # It keeps text from being a formula in a spreadsheet.
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    return text
