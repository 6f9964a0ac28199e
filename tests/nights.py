"""The nightly recipe on an agent that never changes, and whose Sessions come back.

`python -m tests.nights 400` plays so many nights for each habit, on seeds of its own.
"""

import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from qoder_decisions import Session, bulk

from .scenarios import seeded
from .support import DONE
from .virtual import Wire, run, service_of

FIRST_NIGHT, DAY = datetime(2026, 3, 1, 2, 10, tzinfo=UTC), timedelta(days=1)
RULES = ["change(resolved.true)>=0", "coverage>=0.95"]


class Habit(NamedTuple):
    """The shares of Sessions that come back on the next day, and of those that are then fixed."""

    failed_return: float
    resolved_return: float
    fixed: float


HABITS = {
    "none come back": Habit(0, 0, 0),
    "a few failed ones come back fixed": Habit(0.02, 0, 1),
    "all failed ones come back fixed": Habit(1, 0, 1),
    "most come back as they were": Habit(0.8, 0.8, 0),
    "some of each come back": Habit(0.5, 0.2, 0.5),
}


async def _nights(random, job, habit, nights, size):
    verdicts = {}  # What the judge would say of each Session just now.
    turns = Counter()
    wire = Wire(service_of(answers=lambda _, context: verdicts[context["messages"][0]]))
    client, yesterday, failures, past = wire.client(), [], 0, {}
    for night in range(nights + 7):
        end = FIRST_NIGHT + night * DAY
        returns = {False: habit.failed_return, True: habit.resolved_return}
        today = [name for name in yesterday if random.random() < returns[verdicts[name]]]
        for name in today:
            verdicts[name] |= random.random() < habit.fixed
        for number in range(size - len(today)):
            today.append(f"sess_{night}_{number}")
            verdicts[today[-1]] = random.random() < 0.7
        for name in today:
            turns[name] += 1
            wire.service.add_session(name, [name] * turns[name])
        listing = [Session(name, "idle", updated_at=end - random.random() * DAY) for name in today]
        await bulk.run_job(client, listing, questions=[DONE], job=job, keep_earlier=True)
        yesterday = today
        wire.log.clear()

        summary = bulk.summarize(job, since=end - DAY, against=7 * DAY)
        failures += night >= 7 and not all(check.passed for check in bulk.check(summary, RULES))
        past[end] = bulk.summarize(job, since=end - 7 * DAY).questions
    for end, then in past.items():
        assert bulk.summarize(job, since=end - 7 * DAY, until=end).questions == then
    return failures


def failed_nights(habit, nights, size, seed):
    """How often the gate failed. Each night's figure for its week must still be the same."""
    with seeded(seed) as random, TemporaryDirectory() as folder:
        return run(_nights(random, Path(folder, "a.job"), habit, nights, size))


if __name__ == "__main__":
    total = int(sys.argv[1])
    for seed, (title, one) in enumerate(HABITS.items(), 1000):
        failed = failed_nights(one, total, 100, seed)
        print(f"{title}: the gate failed on {failed} of {total} nights")
        assert failed <= total / 20
