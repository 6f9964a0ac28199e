"""The counts of one set of items, and a few examples. The items themselves are not kept."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from ..._questions import Question, Value, as_double
from .._answers import answer_names
from .._items import unknown_among
from .._store.snapshot import Result, Version
from . import stats
from .agreement import LabelTally
from .labels import Labelled
from .sampling import Sampling
from .summary import Change, Comparison, Coverage, Flip, LowScore, QuestionSummary, Share

_LOWEST, _HIGHEST = -1, 1


class Tally:
    """The figures of a job, a group or a baseline. It keeps `top` examples of each kind."""

    def __init__(self, questions: Mapping[str, Question[Any]], top: int = 0) -> None:
        self.questions, self._top = questions, top
        self.emulated = False
        self.has_ids = True
        self._labels = {name: LabelTally(name, asked, top) for name, asked in questions.items()}
        # These two are updated for every item, which takes a Counter twice as long.
        self._answers = {name: defaultdict[Value, int](int) for name in questions}
        self._statuses: defaultdict[str, int] = defaultdict(int)
        self._codes: Counter[str] = Counter()
        self._not_asked: Counter[str] = Counter()
        # Heaps whose first entry is the next to go: the least extreme, and of those the oldest.
        self._extremes: dict[tuple[str, int], list[Any]] = {
            (name, end): []
            for name, question in questions.items()
            for end in (_LOWEST, _HIGHEST)
            if question.levels and top
        }
        self._clusters: dict[str, list[Mapping[str, Value]]] = {}  # The answers of one id.
        self._shared = 0
        self._pairs = {name: Counter[tuple[Any, Any]]() for name in questions}
        self._flips: dict[str, list[Flip]] = {name: [] for name in questions}

    def add(self, version: Version, old: Result | None = None) -> None:
        """Count an item. `old` is the baseline's result for it, if the two are a pair."""
        result = version.result
        if old:
            self._add_pair(old, result)
        self._statuses[result.status] += 1
        self.emulated |= result.emulated
        if result.status == "failed" and result.error:
            self._codes[str(result.error.code)] += 1
        if len(result.answers) < len(self.questions) and result.status == "completed":
            self._not_asked.update(self.questions.keys() - result.answers.keys())
        for name, answer in result.answers.items():
            self._answers[name][answer] += 1
        if version.may_repeat:
            self._clusters.setdefault(result.id, []).append(result.answers)
        for (name, end), kept in self._extremes.items():
            if name in result.answers and not version.copy:
                score = end * float(result.answers[name])
                if len(kept) < self._top:
                    heapq.heappush(kept, (score, version.age_order, version.member, result))
                elif score >= kept[0][0]:
                    heapq.heappushpop(kept, (score, version.age_order, version.member, result))

    def _add_pair(self, old: Result, new: Result) -> None:
        self._shared += 1
        for name in old.answers.keys() & new.answers.keys():
            before, after = old.answers[name], new.answers[name]
            self._pairs[name][as_double(before), as_double(after)] += 1
            if before != after and len(self._flips[name]) < self._top:
                flip = Flip(new.id, before, after, new.session_id, new.decision_id)
                self._flips[name].append(flip)

    def add_labels(self, item: Labelled, old: Result | None, *, is_in_population: bool) -> None:
        """Count an item's labels. `old` is the baseline's result for it."""
        result = item.version.result
        for name in result.answers:
            tally, labels = self._labels[name], item.labels.get(name)
            if is_in_population:
                tally.add_to_population(result, labels[0] if labels else None)
            if item.version.copy:
                continue
            if labels:
                tally.add(result, labels)
            elif name in item.out_of_date:
                tally.out_of_date.append(result.id)
            if labels and old and name in old.answers:
                tally.add_pair(old, result, labels[0])

    def coverage(self, busy: Collection[str | None] = ()) -> Coverage:
        """`busy` has the status of each Session that was left for later."""
        unknown = len(unknown_among(busy))
        return Coverage(
            completed=self._statuses["completed"],
            failed=self._statuses["failed"],
            pending=self._statuses["pending"],
            failed_by_code=dict(self._codes.most_common()),
            busy=len(busy) - unknown,
            unknown=unknown,
        )

    def summaries(self, samplings: Mapping[str, Sampling]) -> dict[str, QuestionSummary]:
        return {
            name: self._summary(name, samplings.get(name, Sampling())) for name in self.questions
        }

    def compare(self, baseline: "Tally", tests: int = 1, *, is_a_job: bool) -> Comparison:
        """The changes from a baseline. Their intervals hold for so many `tests` at once."""
        changes = {
            name: self._change(name, baseline, tests)
            for name, question in self.questions.items()
            if name in baseline.questions and _same_answers(question, baseline.questions[name])
        }
        shared = self._shared if is_a_job else None
        return Comparison(baseline.coverage(), changes, shared, baseline.has_ids)

    def _counts(self, name: str) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for answer, count in self._answers[name].items():
            counts[as_double(answer)] += count
        return counts

    def _effect(self, name: str, answer: Value | None = None) -> float:
        """The design effect for the share of an answer, or with None for the mean."""
        worth = stats.worth_of(answer_names(self.questions[name]), answer)
        counts = [(worth.get(value, 0), count) for value, count in self._counts(name).items()]
        return stats.design_effect(counts, stats.clusters_of(self._clusters.values(), name, worth))

    def _extreme(self, name: str, end: int) -> tuple[LowScore, ...]:
        return tuple(
            LowScore(result.id, float(result.answers[name]), result.session_id, result.decision_id)
            for *_, result in sorted(self._extremes.get((name, end), ()), reverse=True)
        )

    def _summary(self, name: str, sampling: Sampling) -> QuestionSummary:
        question, counts = self.questions[name], self._counts(name)
        shares = []
        for value, label in answer_names(question).items():
            estimate = None
            if counts:
                estimate = stats.share(counts[value], counts.total(), self._effect(name, value))
            shares.append(Share(label, value, counts[value], estimate))
        mean = None
        if question.levels and counts:
            mean = stats.mean(counts, stats.Scale(answer_names(question)), self._effect(name))
        return QuestionSummary(
            name=name,
            type=question.type,
            instructions=question.instructions,
            shares=tuple(shares),
            mean=mean,
            lowest=self._extreme(name, _LOWEST),
            highest=self._extreme(name, _HIGHEST),
            labels=self._labels[name].summary(sampling),
            not_asked=self._not_asked[name],
        )

    def _change(self, name: str, baseline: "Tally", tests: int) -> Change:
        question, pairs = self.questions[name], self._pairs[name]
        old, new = baseline._counts(name), self._counts(name)
        mean, shares = None, {}
        if old and new:
            if question.levels:
                scale = stats.Scale(answer_names(question))
                effects = baseline._effect(name), self._effect(name)
                mean = stats.mean_change(old, new, pairs, scale, effects)
                mean = stats.among_many(mean, tests, scale.width)
            for value, label in answer_names(question).items():
                effects = baseline._effect(name, value), self._effect(name, value)
                change = stats.share_change(value, old, new, pairs, effects)
                shares[label] = stats.among_many(change, tests)
        return Change(
            mean=mean,
            shares=shares,
            paired=pairs.total(),
            flipped=sum(count for (before, after), count in pairs.items() if before != after),
            flips=tuple(self._flips[name]),
            reworded=question != baseline.questions[name],
            agreement=self._labels[name].change(),
        )


def _same_answers(first: Question[Any], second: Question[Any]) -> bool:
    return first.type == second.type and set(first.values) == set(second.values)
