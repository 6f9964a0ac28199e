"""The report's intervals: against SciPy and statsmodels, and by seeded simulation."""

from collections import Counter
from random import Random

import pytest
from scipy import stats as scipy
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from qoder_decisions.bulk._analysis import stats
from qoder_decisions.bulk._analysis.stats import Scale, Stratum

UNIT, ONE_TO_FIVE = Scale([0, 0.5, 1]), Scale(range(1, 6))
NO_PAIRS = Counter()

# How likely each score is.
TOP_HEAVY = {0: 0.05, 0.5: 0.10, 1: 0.85}
NEARLY_ALWAYS = {0: 0.05, 1: 0.95}
COIN = {0: 0.5, 1: 0.5}
EVEN = dict.fromkeys(range(1, 6), 0.2)

# How often each pair of the judge's score and a person's occurs. These are made up.
FAIR_JUDGE = {(1, 1): 36, (1, 0.5): 4, (1, 0): 8, (0, 0): 37, (0, 0.5): 4, (0, 1): 7}
FAIR_JUDGE |= {(0.5, 0.5): 1, (0.5, 0): 2, (0.5, 1): 1}
RARE_ANSWER = {(1, 1): 30, (1, 0): 10, (0, 1): 20, (0, 0): 1940}
NEAR_PERFECT_JUDGE = {(1, 1): 1600, (0, 1): 30, (0, 0): 370}


def ends(estimate):
    return pytest.approx((estimate.low, estimate.high), abs=1e-5)


def rounded(estimate):
    return tuple(round(part, 4) for part in (estimate.value, estimate.low, estimate.high))


def drawn(random, weights, count):
    return random.choices(list(weights), weights.values(), k=count)


def scores(count, seed):
    return Random(seed).choices([0, 0.5, 1], k=count)


def paired_change(pairs, scale):
    old, new = (Counter(side) for side in zip(*pairs, strict=True))
    return stats.mean_change(old, new, Counter(pairs), scale)


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(("count", "total"), [(0, 1), (1, 1), (3, 10), (0, 50), (990, 1000)])
def test_shares(count, total):
    assert proportion_confint(count, total, method="wilson") == ends(stats.share(count, total))


@pytest.mark.parametrize("count", [*range(1, 14), 30, 5000])
def test_a_mean_has_the_t_interval_of_its_padded_scores(count):
    values = scores(count, 1)
    low, high = scipy.ttest_1samp([*values, 0, 1], 0).confidence_interval()
    assert (max(low, 0), min(high, 1)) == ends(stats.mean(Counter(values), UNIT))


@pytest.mark.parametrize("count", [12, 30, 5000])
def test_the_same_items_have_the_t_interval_of_their_padded_moves(count):
    pairs = list(zip(scores(count, 1), scores(count, 2), strict=True))
    moves = [new - old for old, new in pairs]
    largest = max(map(abs, moves))
    interval = scipy.ttest_1samp([*moves, largest, -largest], 0).confidence_interval()
    assert interval == ends(paired_change(pairs, UNIT))


def test_worked_examples():
    assert rounded(stats.mean({1: 10}, UNIT)) == (1, 0.7333, 1)
    assert rounded(paired_change([(1, 1)] * 10, Scale([0, 1]))) == (0, -0.2709, 0.2709)

    pairs = [(5, 5)] * 3 + [(4, 5)] * 3 + [(4, 4), (2, 4), (2, 4), (2, 2)]
    old, new = (Counter(side) for side in zip(*pairs, strict=True))
    assert rounded(stats.mean(new, ONE_TO_FIVE)) == (4.4, 3.3171, 5)
    assert rounded(paired_change(pairs, ONE_TO_FIVE)) == (0.7, -0.1566, 1.3232)
    assert rounded(stats.mean_change(old, new, NO_PAIRS, ONE_TO_FIVE)) == (0.7, -0.6668, 1.8334)

    strata = [Stratum(1, 950, {1: 30}), Stratum(0, 50, {})]
    assert rounded(stats.corrected_mean(strata, UNIT)) == (0.95, 0.8602, 1)


@pytest.mark.parametrize("levels", [[3], [-1e300, 1e300], [0, 1e-300]])
def test_odd_scales(levels):
    scale, counts = Scale(levels), dict.fromkeys(levels, 2)
    change = stats.mean_change(counts, counts, {(levels[0], levels[-1]): 1}, scale)
    assert -scale.width <= change.low <= change.value == 0 <= change.high <= scale.width
    mean = stats.mean(counts, scale)
    assert (scale.low, scale.high) == pytest.approx((mean.low, mean.high), rel=0.3)


def test_kappa():
    table = [[20, 3, 1], [4, 11, 0], [2, 5, 9]]
    pairs = Counter({(i, j): n for i, row in enumerate(table) for j, n in enumerate(row)})
    assert stats.kappa(pairs) == pytest.approx(cohens_kappa(table).kappa)
    assert stats.kappa(Counter({("yes", "yes"): 30})) is None


@pytest.mark.no_cover
@pytest.mark.parametrize("count", [5, 10, 30, 200])
@pytest.mark.parametrize("weights", [TOP_HEAVY, NEARLY_ALWAYS, COIN, EVEN])
def test_a_mean_covers_the_truth(weights, count):
    random, scale = Random(0), Scale(weights)
    truth = sum(score * weight for score, weight in weights.items())
    samples = [Counter(drawn(random, weights, count)) for _ in range(2000)]
    assert sum(covers(stats.mean(sample, scale), truth) for sample in samples) / 2000 >= 0.93


@pytest.mark.no_cover
@pytest.mark.parametrize("labels", [30, 50, 100, 200])
@pytest.mark.parametrize(
    ("table", "answer"),
    [
        (FAIR_JUDGE, None),
        (FAIR_JUDGE, 1),
        (FAIR_JUDGE, 0.5),
        (RARE_ANSWER, 1),
        (NEAR_PERFECT_JUDGE, 1),
    ],
    ids=["mean", "share", "missed answer", "rare answer", "near-perfect judge"],
)
def test_a_corrected_figure_covers_the_truth(table, answer, labels):
    def worth(score):
        return score if answer is None else float(score == answer)

    random, covered, runs = Random(0), 0, 1000
    truth = sum(worth(label) * weight for (_, label), weight in table.items()) / sum(table.values())
    for _ in range(runs):
        items = drawn(random, table, 500)
        sizes = Counter(judge for judge, _ in items)
        labelled = {judge: Counter() for judge in sizes}
        for judge, label in items[:labels]:
            labelled[judge][worth(label)] += 1
        strata = [Stratum(worth(judge), size, labelled[judge]) for judge, size in sizes.items()]
        covered += covers(stats.corrected_mean(strata, UNIT), truth)
    assert covered / runs >= 0.93


@pytest.mark.no_cover
@pytest.mark.parametrize(
    ("before", "after", "shared"),
    [(5, 5, 0), (30, 30, 0), (500, 10, 0), (10, 10, 10), (50, 50, 50), (200, 100, 60)],
)
@pytest.mark.parametrize("weights", [TOP_HEAVY, EVEN])
def test_a_rule_on_change_seldom_fails_when_nothing_changed(weights, before, after, shared):
    random, scale, top, runs = Random(0), Scale(weights), max(weights), 1000
    failures = Counter()
    for _ in range(runs):
        old, new = drawn(random, weights, before), drawn(random, weights, after)
        for index in range(shared):  # The judge repeats itself on four items in five.
            if random.random() < 0.8:
                new[index] = old[index]
        counts = Counter(old), Counter(new), Counter(zip(old[:shared], new, strict=False))
        changes = {
            "mean": stats.mean_change(*counts, scale),
            "top": stats.share_change(top, *counts),
        }
        for name, change in changes.items():
            failures[f"change({name})>=0"] += change.high < 0
            failures[f"change({name})<=0"] += change.low > 0
    assert max(failures.values()) / runs <= 0.05, failures


@pytest.mark.parametrize(("rate", "count"), [(0.015, 10), (0.05, 3), (0.005, 30), (0.15, 20)])
def test_a_rare_answer_in_a_few_items_is_seldom_taken_for_a_change(rate, count):
    old = Counter(rare=round(3000 * rate), usual=round(3000 * (1 - rate)))
    chance = 0
    for seen in range(count + 1):
        change = stats.share_change("rare", old, Counter(rare=seen, usual=count - seen), NO_PAIRS)
        if not covers(change, 0):
            chance += scipy.binom.pmf(seen, count, rate)
    assert chance <= 0.05


def test_a_real_fall_is_caught():
    random, caught = Random(0), 0
    for _ in range(500):
        old = drawn(random, dict.fromkeys(range(2, 6), 1), 50)
        pairs = [(score, score - (random.random() < 0.2)) for score in old]
        caught += paired_change(pairs, ONE_TO_FIVE).high < 0
    assert caught / 500 >= 0.9


@pytest.mark.no_cover
def test_paired_shares_cover_the_truth_95_times_in_100():
    random, covered = Random(0), 0
    for _ in range(3000):
        pairs = drawn(random, {(1, 1): 0.5, (0, 0): 0.3, (0, 1): 0.15, (1, 0): 0.05}, 60)
        old, new = (Counter(side) for side in zip(*pairs, strict=True))
        covered += covers(stats.share_change(1, old, new, Counter(pairs)), 0.1)
    assert 0.94 < covered / 3000 < 0.98
