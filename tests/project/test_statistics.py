"""The report's intervals, against SciPy and statsmodels."""

from collections import Counter
from random import Random

import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from qoder_decisions.bulk._analysis.stats import correlation, difference, mean, share


def ends(estimate):
    return pytest.approx((estimate.low, estimate.high), abs=1e-5)


def scores(count, seed):
    return [0, 1, *Random(seed).choices([0, 0.25, 1], k=count - 2)]


@pytest.mark.parametrize(("count", "total"), [(0, 1), (1, 1), (3, 10), (0, 50), (990, 1000)])
def test_shares(count, total):
    assert proportion_confint(count, total, method="wilson") == ends(share(count, total))
    assert confint_proportions_2indep(count, total, 7, 20, method="newcomb") == ends(
        difference(share(count, total), share(7, 20), 0)
    )


@pytest.mark.parametrize("count", [*range(2, 14), 30, 5000])
def test_means(count):
    new, old = scores(count, 1), scores(count, 2)[::-1]
    assert stats.ttest_1samp(new, 0).confidence_interval() == ends(mean(Counter(new)))
    r = correlation(Counter(zip(new, old, strict=True)))
    paired = difference(mean(Counter(new)), mean(Counter(old)), r)
    assert stats.ttest_rel(new, old).confidence_interval() == ends(paired)


def test_means_of_separate_items_are_a_little_wider_than_welchs():
    new, old = scores(40, 1), scores(90, 2)
    low, high = stats.ttest_ind(new, old, equal_var=False).confidence_interval()
    ours = difference(mean(Counter(new)), mean(Counter(old)), 0)
    assert 1 < (ours.high - ours.low) / (high - low) < 1.03


def test_paired_shares_cover_the_truth_95_times_in_100():
    random, covered = Random(0), 0
    cells = {(1, 1): 0.5, (0, 0): 0.3, (1, 0): 0.15, (0, 1): 0.05}
    for _ in range(3000):
        pairs = Counter(random.choices(list(cells), cells.values(), k=60))
        new, old = (share(sum(p[side] * n for p, n in pairs.items()), 60) for side in (0, 1))
        change = difference(new, old, correlation(pairs, corrected=True))
        covered += change.low <= 0.1 <= change.high
    assert 0.94 < covered / 3000 < 0.98
