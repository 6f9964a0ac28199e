"""Jobs and plain calls against many kinds of service, on a virtual clock."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.scenarios import LIMITS, SITUATIONS, run_calls_in, run_job_on

from .common import Figure

SEEDS = range(1, 5)  # The tests use seed 0.


def run() -> list[Figure]:
    figures = []
    with ProcessPoolExecutor() as pool:
        for name, limit in LIMITS.items():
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
