"""Jobs and plain calls against many kinds of service, on a virtual clock."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from random import Random

from tests.queues import into_a_queue, into_a_slow_service, summary
from tests.random_jobs import share_used_by_job
from tests.random_services import BOUNDS, NAMED, distribution, figures_of_seed, figures_on
from tests.scenarios import LIMITS, SITUATIONS, TROUBLES, run_calls_in, run_job_on

from .common import Figure

SEEDS = range(1, 5)  # The tests use seed 0.
SERVICE_SEEDS, JOB_SEEDS = range(40_000, 40_400), range(40_000, 40_048)  # Never used for tuning.
QUEUE_SEEDS = range(60_000, 60_100)


def run_random() -> list[Figure]:
    """Services that are drawn at random: the throttle alone, and then whole jobs."""
    with ProcessPoolExecutor() as pool:
        drawn = list(pool.map(figures_of_seed, SERVICE_SEEDS))
        by_jobs = list(pool.map(share_used_by_job, JOB_SEEDS))
    figures = [Figure("Capacity used, on each service", [one.used for one in drawn], "%")]
    for name, value in distribution(drawn).items():
        lowest, highest = BOUNDS[name]
        figures.append(Figure(name, [value], "%", lowest or highest, at_least=lowest > 0))
    figures.append(Figure("Capacity used by whole jobs", by_jobs, "%"))
    for name, (traits, least_used, most_refused) in NAMED.items():
        rounds = [figures_on(traits, Random(seed)) for seed in SEEDS]
        used, refused = [one.used for one in rounds], [one.refused for one in rounds]
        figures.append(Figure(f"{name}: used", used, "%", least_used, at_least=True))
        figures.append(Figure(f"{name}: refused", refused, "%", most_refused))
    return figures


def run_queues() -> list[Figure]:
    """Plain calls into services that queue, and into ones that are only slow."""
    with ProcessPoolExecutor() as pool:
        queues = list(pool.map(into_a_queue, QUEUE_SEEDS))
        slow = [one.answered for one in pool.map(into_a_slow_service, QUEUE_SEEDS)]
    answered, least, unseen, most = summary(queues)
    return [
        Figure("Answered, of what fits: median", [answered], "%", 90, at_least=True),
        Figure("The same: least", [least], "%", 30, at_least=True),
        Figure("Paid for and never seen: median", [unseen], "%", 5),
        Figure("The same: most", [most], "%", 20),
        Figure("Only slow: answered, of what could be: least", [min(slow)], "%", 100, True),
    ]


def run() -> list[Figure]:
    figures = []
    with ProcessPoolExecutor() as pool:
        for name, limit in (LIMITS | TROUBLES).items():
            used, refused = zip(*pool.map(partial(run_job_on, limit), SEEDS), strict=True)
            figures.append(Figure(f"{name}: used", used, "%", limit.least_used, at_least=True))
            figures.append(Figure(f"{name}: refused", refused, "%", limit.most_refused))
        for name, situation in SITUATIONS.items():
            rounds = list(pool.map(partial(run_calls_in, situation), SEEDS))
            for figure, (lowest, highest) in situation.bounds.items():
                samples = [figures_of_round[figure] for figures_of_round in rounds]
                bound = lowest or highest
                figures.append(Figure(f"{name}: {figure}", samples, "", bound, at_least=lowest > 0))
    return figures
