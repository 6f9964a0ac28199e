"""One question's answers beside people's labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from ..._questions import Question, Value, as_double
from .._store.reader import Result
from . import stats
from .answers import answer_names
from .draw import Sampling
from .summary import Corrected, Disagreement, LabelSummary


class LabelTally:
    """Counts each pair of an answer and a label, and keeps the first `top` that differ."""

    def __init__(self, question: Question[Any], top: int) -> None:
        self._question, self._top = question, top
        self._counts: defaultdict[tuple[Any, Any], int] = defaultdict(int)
        self._disagreements: list[Disagreement] = []
        self._judged_again = 0

    @property
    def pairs(self) -> Counter[tuple[Any, Any]]:
        return Counter(self._counts)

    def add(self, result: Result, answer: Value, label: Value, was_judged_again: bool) -> None:
        if was_judged_again:
            self._judged_again += 1
        judged = as_double(answer)
        self._counts[judged, label] += 1
        if judged != label and len(self._disagreements) < self._top:
            item = Disagreement(result.id, answer, label, result.session_id, result.decision_id)
            self._disagreements.append(item)

    def summary(self, answers: Counter[Any], sampling: Sampling) -> LabelSummary:
        """`answers` counts the judge's answers to all items, labelled or not."""
        names, pairs = answer_names(self._question), self.pairs
        count = pairs.total()
        agreed = sum(pairs[value, value] for value in names)
        confusion = {
            names[answer]: {names[label]: pairs[answer, label] for label in names}
            for answer in names
        }
        return LabelSummary(
            count=count,
            agreement=stats.share(agreed, count),
            kappa=stats.kappa(pairs),
            confusion=confusion,
            disagreements=tuple(self._disagreements),
            disagreement_count=count - agreed,
            corrected=None if sampling.problem else self._corrected(answers, names),
            why_not_corrected=sampling.problem,
            skipped=sampling.skipped,
            judged_again=self._judged_again,
        )

    def _corrected(self, answers: Counter[Any], names: Mapping[Value, str]) -> Corrected:
        shares = {}
        for wanted, name in names.items():
            worth = {value: float(value == wanted) for value in names}
            shares[name] = stats.corrected_mean(self._strata(answers, worth), stats.ZERO_TO_ONE)
        if not self._question.levels:
            return Corrected(shares, None)
        scores = {value: float(value) for value in names}
        mean = stats.corrected_mean(self._strata(answers, scores), stats.Scale(scores.values()))
        return Corrected(shares, mean)

    def _strata(self, answers: Counter[Any], worth: Mapping[Value, float]) -> list[stats.Stratum]:
        labels = {answer: Counter[float]() for answer in answers}
        for (answer, label), count in self._counts.items():
            labels[answer][worth[label]] += count
        return [stats.Stratum(worth[a], size, labels[a]) for a, size in answers.items()]
