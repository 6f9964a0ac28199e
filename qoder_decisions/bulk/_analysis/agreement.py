"""One question's answers beside people's labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..._questions import Question, Value, as_double
from .._answers import answer_names
from .._store.snapshot import Result
from . import stats
from .sampling import Sampling
from .summary import AgreementChange, Conflict, Corrected, Disagreement, Flip, LabelSummary


class LabelTally:
    """Counts each pair of an answer and a label, and keeps `top` examples of each kind.

    Attributes:
        out_of_date: The ids whose labels are not used, as they may be about other content.
    """

    def __init__(self, name: str, question: Question[Any], top: int) -> None:
        self._name, self._question, self._top = name, question, top
        self._pairs: Counter[tuple[Any, Any]] = Counter()
        self._disagreements: list[Disagreement] = []
        self.out_of_date: list[str] = []
        # The items that the labels were drawn from, by the judge's answer and then the label.
        self._population: defaultdict[Any, Counter[Any]] = defaultdict(Counter)
        self._people_agree: Counter[bool] = Counter()
        self._conflicts: list[Conflict] = []
        # Whether the baseline's answer and this job's agree with the label.
        self._both_agree: Counter[tuple[bool, bool]] = Counter()
        self._fixed: list[Flip] = []
        self._broken: list[Flip] = []

    def add_to_population(self, result: Result, label: Value | None) -> None:
        """Count one of the items that the labels were drawn from, labelled or not."""
        self._population[as_double(result.answers[self._name])][label] += 1

    def add(self, result: Result, labels: Sequence[Value]) -> None:
        """Count an item with one label from each person. The first one counts."""
        answer, label = result.answers[self._name], labels[0]
        self._pairs[as_double(answer), label] += 1
        if as_double(answer) != label and len(self._disagreements) < self._top:
            item = Disagreement(result.id, answer, label, result.session_id, result.decision_id)
            self._disagreements.append(item)
        if len(labels) > 1:
            self._people_agree[len(set(labels)) == 1] += 1
        if len(set(labels)) > 1:
            conflict = Conflict(result.id, tuple(labels), result.session_id, result.decision_id)
            self._conflicts.append(conflict)

    def add_pair(self, old: Result, new: Result, label: Value) -> None:
        """Count a labelled item that the baseline has answered too."""
        before, after = old.answers[self._name], new.answers[self._name]
        agreed, agrees = as_double(before) == label, as_double(after) == label
        self._both_agree[agreed, agrees] += 1
        examples = self._fixed if agrees else self._broken
        if agreed != agrees and len(examples) < self._top:
            examples.append(Flip(new.id, before, after, new.session_id, new.decision_id))

    def summary(self, sampling: Sampling) -> LabelSummary | None:
        names, pairs = answer_names(self._question), self._pairs
        count, twice = pairs.total(), self._people_agree.total()
        if not count:
            return None
        agreed = sum(pairs[value, value] for value in names)
        problem = sampling.problem
        if all(labels.keys() == {None} for labels in self._population.values()):
            problem = "no item of the first sheet's selection has a label"
        return LabelSummary(
            count=count,
            agreement=stats.share(agreed, count),
            kappa=stats.kappa(pairs),
            confusion={
                names[answer]: {names[label]: pairs[answer, label] for label in names}
                for answer in names
            },
            disagreements=tuple(self._disagreements),
            disagreement_count=count - agreed,
            corrected=None if problem else self._corrected(names, sampling),
            why_not_corrected=problem,
            skipped=sampling.skipped,
            judged_again=len(self.out_of_date),
            out_of_date=tuple(self.out_of_date[: self._top]),
            labelled_twice=twice,
            people_agreement=stats.share(self._people_agree[True], twice) if twice else None,
            conflicts=tuple(self._conflicts),
        )

    def change(self) -> AgreementChange | None:
        both, count = self._both_agree, self._both_agree.total()
        if not count:
            return None
        before, after = stats.sides(both)
        return AgreementChange(
            count=count,
            before=stats.share(before[True], count),
            after=stats.share(after[True], count),
            change=stats.share_change(True, before, after, both),
            fixed=tuple(self._fixed),
            fixed_count=both[False, True],
            broken=tuple(self._broken),
            broken_count=both[True, False],
        )

    def _corrected(self, names: Mapping[Value, str], sampling: Sampling) -> Corrected:
        shares = {}
        for wanted, name in names.items():
            strata = self._strata(stats.worth_of(names, wanted))
            shares[name] = stats.corrected_mean(strata, stats.ZERO_TO_ONE)
        mean = None
        if self._question.levels:
            scores = {value: float(value) for value in names}
            mean = stats.corrected_mean(self._strata(scores), stats.Scale(scores.values()))
        judged = {names[answer]: labels.total() for answer, labels in self._population.items()}
        span = sampling.span
        return Corrected(
            shares, mean, judged, span.since, span.until, sampling.reach, sampling.only_where
        )

    def _strata(self, worth: Mapping[Value, float]) -> list[stats.Stratum]:
        strata = []
        for answer, labels in self._population.items():
            worths: Counter[float] = Counter()
            for label in labels.keys() - {None}:
                worths[worth[label]] += labels[label]
            strata.append(stats.Stratum(worth[answer], labels.total(), worths))
        return strata
