"""Plain calls into services that are drawn at random: some queue, and some are only slow."""

import asyncio
from statistics import median
from typing import NamedTuple

from .scenarios import SIGMA, Calls, seeded
from .virtual import now, run

SECONDS = 120


class Drawn(NamedTuple):
    """What was drawn, and two percentages.

    Attributes:
        answered: Of the calls that could have been answered.
        unseen: The evaluations that were paid for and never seen.
    """

    about: str
    answered: float
    unseen: float


def into_a_queue(seed, most_rate=20):
    """A queue of 1 to 20 a second, 0.7 to 3 times as many calls, and a deadline of 3 to 30 s."""

    async def play(random):
        rate, load = most_rate ** random.random(), random.uniform(0.7, 3)
        timeout = 3 * 10 ** random.random()
        calls = Calls(random, queue_rate=rate)
        await calls.arrive(load * rate, SECONDS, timeout)
        await asyncio.sleep(60)
        answered, paid = sum(ok for _, ok in calls.results), calls.service.evaluations
        fitting = min(len(calls.results), SECONDS * rate)
        about = f"{rate:.1f} a second, load {load:.1f}, deadline {timeout:.0f} s"
        return Drawn(about, min(100 * answered / fitting, 100), 100 * (paid - answered) / paid)

    with seeded(seed) as random:
        return run(play(random))


def into_a_slow_service(seed, most_rate=20):
    """No queue. Answers take 20 to 90% of the deadline: always, as a median, or after a while."""

    async def play(random):
        rate, timeout = most_rate ** random.random(), 3 * 10 ** random.random()
        kind = random.choice(["even", "long tail", "slower later"])
        share = random.uniform(0.2, 0.5 if kind == "long tail" else 0.9)

        drawn = []

        def latency():
            if kind == "long tail":
                return share * timeout * random.lognormvariate(0, SIGMA)
            is_slow = kind == "even" or now() > SECONDS / 3
            return (share if is_slow else 0.1) * timeout * random.uniform(0.9, 1.1)

        calls = Calls(random)
        calls.service.latency = lambda: drawn.append(latency()) or drawn[-1]
        await calls.arrive(rate, SECONDS, timeout)
        answered = sum(ok for _, ok in calls.results)
        about = f"{rate:.1f} a second, {kind}, {share:.0%} of {timeout:.0f} s"
        # A call that was sent and takes longer than the whole deadline is no loss of ours.
        lost = len(calls.results) - answered - sum(seconds > timeout - 0.03 for seconds in drawn)
        return Drawn(about, 100 - 100 * max(lost, 0) / len(calls.results), 0)

    with seeded(seed) as random:
        return run(play(random))


def summary(queues):
    """The median and the least that were answered, and the median and the most that were unseen."""
    answered, unseen = [one.answered for one in queues], [one.unseen for one in queues]
    return median(answered), min(answered), median(unseen), max(unseen)
