"""One pass over a job's results, keeping counts and a few examples."""

import bisect
import json
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from attrs import evolve

from ..._errors import invalid
from ..._questions import Question, Value, as_double
from ..._wire.limits import check_whole
from .._columns import as_text, normalize_name
from .._store.reader import Result, Snapshot, snapshot
from .stats import Estimate, correlation, difference, mean, share
from .summary import (
    Change,
    Comparison,
    Coverage,
    Flip,
    Group,
    LowScore,
    QuestionSummary,
    Share,
    Summary,
)

MAX_GROUPS = 1000

_SESSION_COLUMNS = {"identityid": "identity", "sourcetype": "source"}


def summarize(
    job: str | os.PathLike[str],
    *,
    by: str | None = None,
    baseline: str | os.PathLike[str] | None = None,
    top: int = 10,
) -> Summary:
    """Sum up a job, finished or not.

    `by` splits it by a column that rode along, and `baseline` compares it with
    another job. `top` is how many lowest and flipped items to list for each question.
    """
    check_whole(top, "top", 0)
    with ExitStack() as stack:
        view = stack.enter_context(snapshot(job))
        whole = _Tally(view.questions, top)
        split = None if by is None else _Split(by, view.questions)
        pairing = None
        if baseline is not None:
            pairing = _Pairing(stack.enter_context(snapshot(baseline)), view.questions, top)
        counters = [counter for counter in (whole, split, pairing) if counter]
        for result in view.results():
            for counter in counters:
                counter.add(result)
        return Summary(
            whole.coverage(),
            whole.summaries(),
            by,
            split.groups() if split else (),
            pairing.comparison(whole) if pairing else None,
            whole.emulated or bool(pairing and pairing.old.emulated),
        )


class _Tally:
    def __init__(self, questions: Mapping[str, Question[Any]], top: int = 0) -> None:
        self.questions, self.emulated, self._top = questions, False, top
        self.statuses: Counter[str] = Counter()
        self.answers: dict[str, Counter[Any]] = {name: Counter() for name in questions}
        self._codes: Counter[str] = Counter()
        self._lowest: dict[str, list[LowScore]] = {
            name: [] for name, question in questions.items() if question.levels and top
        }

    def add(self, result: Result) -> None:
        self.statuses[result.status] += 1
        self.emulated |= result.emulated
        if result.status == "failed" and result.error:
            self._codes[str(result.error.code)] += 1
        for name, answer in result.answers.items():
            self.answers[name][as_double(answer)] += 1
            lowest = self._lowest.get(name)
            if lowest is not None and (len(lowest) < self._top or float(answer) < lowest[-1].score):
                item = LowScore(result.id, float(answer), result.session_id, result.decision_id)
                bisect.insort(lowest, item, key=lambda low: low.score)
                del lowest[self._top :]

    def coverage(self) -> Coverage:
        completed, failed, pending = (self.statuses[s] for s in ("completed", "failed", "pending"))
        return Coverage(completed, failed, pending, dict(self._codes.most_common()))

    def summaries(self) -> dict[str, QuestionSummary]:
        return {name: self._summary(name, question) for name, question in self.questions.items()}

    def _summary(self, name: str, question: Question[Any]) -> QuestionSummary:
        counts, total = self.answers[name], self.statuses["completed"]
        shares = tuple(
            Share(label, value, counts[value], share(counts[value], total) if total else None)
            for value, label in _labels(question).items()
        )
        average = _on_scale(mean(counts), question) if question.levels and total else None
        lowest = tuple(self._lowest.get(name, ()))
        return QuestionSummary(name, question.type, question.instructions, shares, average, lowest)


class _Split:
    def __init__(self, column: str, questions: Mapping[str, Question[Any]]) -> None:
        self._column, self._questions = column, questions
        self._spellings = normalize_name(column), _SESSION_COLUMNS.get(normalize_name(column))
        self._seen: dict[str, bool] = {}  # Each column's name, and whether it is the one.
        self._tallies: dict[str, _Tally] = {}

    def add(self, result: Result) -> None:
        for name in result.columns.keys() - self._seen.keys():
            self._seen[name] = normalize_name(name) in self._spellings
        fallback = next((v for name, v in result.columns.items() if self._seen[name]), None)
        label = as_text(result.columns.get(self._column, fallback)).strip()
        if label not in self._tallies:
            if len(self._tallies) == MAX_GROUPS:
                raise invalid("by", f"{self._column!r} has more than {MAX_GROUPS:,} values")
            self._tallies[label] = _Tally(self._questions)
        self._tallies[label].add(result)

    def groups(self) -> tuple[Group, ...]:
        if self._tallies and not any(self._seen.values()):
            known = ", ".join(sorted(self._seen)) or "none (see --state-columns)"
            raise invalid(
                "by", f"{self._column!r} is not a column that rode along; there are: {known}"
            )
        tallies = sorted(self._tallies.items())
        return tuple(Group(label, tally.coverage(), tally.summaries()) for label, tally in tallies)


class _Pairing:
    """Looks each item up in the baseline, so that neither job is held in memory."""

    def __init__(
        self, baseline: Snapshot, questions: Mapping[str, Question[Any]], top: int
    ) -> None:
        self._baseline, self._top = baseline, top
        self.old = _Tally(baseline.questions)
        for result in baseline.results():
            self.old.add(result)
        self._pairs: dict[str, Counter[tuple[Any, Any]]] = {
            name: Counter()
            for name, question in questions.items()
            if name in baseline.questions and _offers(question) == _offers(baseline.questions[name])
        }
        self._flips: dict[str, list[Flip]] = {name: [] for name in self._pairs}

    def add(self, result: Result) -> None:
        if not result.answers or not (old := self._baseline.find(result.id)) or not old.answers:
            return
        for name, pairs in self._pairs.items():
            before, after = old.answers[name], result.answers[name]
            pairs[as_double(before), as_double(after)] += 1
            if before != after and len(self._flips[name]) < self._top:
                flip = Flip(result.id, before, after, result.session_id, result.decision_id)
                self._flips[name].append(flip)

    def comparison(self, new: _Tally) -> Comparison:
        return Comparison(
            self.old.coverage(), {name: self._change(name, new) for name in self._pairs}
        )

    def _change(self, name: str, new: _Tally) -> Change:
        question, pairs = new.questions[name], self._pairs[name]
        before, after = self.old.answers[name], new.answers[name]
        average, shares = None, {}
        if before and after:
            # Only the items that both jobs have make their figures move together.
            overlap = pairs.total() / (before.total() * after.total()) ** 0.5
            if question.levels:
                average = difference(mean(after), mean(before), overlap * correlation(pairs))
            for value, label in _labels(question).items():
                hits: Counter[tuple[float, float]] = Counter()
                for (x, y), count in pairs.items():
                    hits[x == value, y == value] += count
                shares[label] = difference(
                    share(after[value], after.total()),
                    share(before[value], before.total()),
                    overlap * correlation(hits, corrected=True),
                )
        flipped = sum(count for (x, y), count in pairs.items() if x != y)
        reworded = question != self.old.questions[name]
        return Change(average, shares, pairs.total(), flipped, tuple(self._flips[name]), reworded)


def _offers(question: Question[Any]) -> tuple[str, set[Value]]:
    return question.type, set(question.values)


def _labels(question: Question[Any]) -> dict[Value, str]:
    """A distinct label for each answer. Levels with one score cannot be told apart."""
    labels: dict[Value, str] = {choice.value: as_text(choice.value) for choice in question.choices}
    for level in question.levels:
        score = float(level.score)
        labels[score] = f"{labels[score]} / {level.label}" if score in labels else level.label
    if len(set(labels.values())) == len(labels):
        return labels
    if question.levels:
        return {score: f"{label} ({score:g})" for score, label in labels.items()}
    return {value: json.dumps(value, ensure_ascii=False) for value in labels}


def _on_scale(estimate: Estimate, question: Question[Any]) -> Estimate:
    if estimate.low is None or estimate.high is None:
        return estimate
    scores = [level.score for level in question.levels]
    return evolve(
        estimate, low=max(estimate.low, min(scores)), high=min(estimate.high, max(scores))
    )
