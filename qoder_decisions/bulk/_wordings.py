"""A job's questions. An answer belongs to one question, exactly as it was worded."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from .._questions import Question, read_question
from .._wire.encoding import encode
from .._wire.requests import PreparedQuestions


class Wording(NamedTuple):
    """One question as the job sends it.

    Attributes:
        number: Its row in the job file.
        answer_key: What its answers are stored under. Spellings such as 1 and 1.0 share one.
        encoded: Its bytes.
    """

    number: int
    answer_key: str
    encoded: bytes

    @property
    def question(self) -> Question[Any]:
        return read_question(json.loads(self.encoded))


class Wordings:
    """Every wording that a job has had.

    Attributes:
        rubric: The numbers of the current ones, in order.
    """

    def __init__(self, wordings: Iterable[Wording], rubric: Sequence[int]) -> None:
        self.rubric = tuple(rubric)
        self._by_number = {wording.number: wording for wording in wordings}
        self.prepared = cache(self._prepare)

    def __getitem__(self, number: int) -> Wording:
        return self._by_number[number]

    def find(self, encoded: bytes, *, same_bytes: bool = False) -> Wording | None:
        """Return the newest wording that asks the same as this one, if there is one."""
        question = Wording(0, "", encoded).question
        for wording in reversed(self._by_number.values()):
            if wording.encoded == encoded or (not same_bytes and wording.question == question):
                return wording
        return None

    def add(self, encoded: bytes) -> Wording:
        number, same = len(self._by_number) + 1, self.find(encoded)
        self._by_number[number] = Wording(number, same.answer_key if same else str(number), encoded)
        return self._by_number[number]

    def lacking(self, answer_keys: Collection[str]) -> tuple[int, ...]:
        """Return the current wordings that an item with these answers has yet to be asked."""
        return tuple(n for n in self.rubric if self._by_number[n].answer_key not in answer_keys)

    def former(self) -> Iterator[Wording]:
        """Yield the earlier wordings of current questions. A score on another scale is none."""
        current = {self[number].question.name: self[number] for number in self.rubric}
        for old in self._by_number.values():
            new = current.get(old.question.name, old)
            are_choices = not (old.question.levels or new.question.levels)
            keeps_answers = set(old.question.values) <= set(new.question.values)
            if (are_choices or keeps_answers) and old.answer_key != new.answer_key:
                yield old

    def _prepare(self, numbers: tuple[int, ...]) -> PreparedQuestions:
        encoded = b",".join(self._by_number[number].encoded for number in numbers)
        return PreparedQuestions.read(b"[%b]" % encoded)


def each_encoded(questions: bytes) -> list[bytes]:
    """Split the bytes of a list of questions."""
    return [encode(question, "questions", validate=False) for question in json.loads(questions)]
