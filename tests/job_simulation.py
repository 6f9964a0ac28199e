"""Whole jobs through random nights. Run: python -m tests.job_simulation 10000

Each schedule must keep the promises about money. The promises about failed items are shares, so
they are checked on the sum of all schedules.
"""

import asyncio
import logging
import math
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from qoder_decisions import bulk
from qoder_decisions.testing import Emulator

from .scenarios import seeded
from .simulation import draw_clock
from .support import DONE
from .virtual import EPOCH, Wire, now, run

HOUR = 3600
KEY_LIFETIME, RECORD_LIFETIME = 24 * HOUR, 60 * HOUR
ON_THE_WIRE = ["lose_request", "disconnect", "lose_reply", "cut_reply", "error_after_success"]
OUTAGES = ["decision_upstream_error", "decision_upstream_unavailable", "lose_request", "silence"]
OUTAGES += [404, 502, 503]
OF_BAD_ROWS = ["decision_upstream_error", "decision_invalid_upstream_response", 502]


def check(seed):
    """Play one schedule, and return its counts. An AssertionError names a broken promise."""
    with seeded(seed) as random, TemporaryDirectory() as folder:
        try:
            return run(_Schedule(random, Path(folder, "a.job")).play())
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def check_failures(counts):
    """Hold the sum of many schedules to the bounds on failed items."""
    assert counts["good failed"] <= counts["good"] / 2000, "too many good items were failed"
    assert counts["bad failed at once"] >= 0.95 * counts["bad"], "bad rows were left pending"
    assert counts["spent on bad"] <= 6 * counts["bad and evaluated"], "bad rows cost too much"


class _Service(Emulator):
    """It counts each text's evaluations, and notes a completion that a replay could have saved."""

    def __attrs_post_init__(self):
        super().__attrs_post_init__()
        self.runs_by_text, self.saved_ids, self.paid_twice = {}, set(), []
        self.spent = Counter()
        self._real_evaluate, self._decisions._evaluate = self._decisions._evaluate, self._evaluate
        self._real_answer, self._decisions._answer = self._decisions._answer, self._answer

    async def _evaluate(self, run, body, context, *others):
        self.spent[context["text"]] += 1
        await self._real_evaluate(run, body, context, *others)

    def _answer(self, run, body, context):
        for earlier in self.runs_by_text.setdefault(context["text"], []):
            age = run.began - earlier.began
            can_be_read = earlier.record["id"] in self.saved_ids and age < RECORD_LIFETIME
            if age < KEY_LIFETIME or can_be_read:
                self.paid_twice.append(context["text"])
        self.runs_by_text[context["text"]].append(run)
        return self._real_answer(run, body, context)


class _Schedule:
    def __init__(self, random, job):
        self.random, self.job = random, job
        self.service = _Service(
            clock=lambda: EPOCH + now(),
            latency=lambda: random.choice([0.1, 1, 1, 8]) * random.random(),
            rate_limit=random.choice([None, None, 3, 20]),
            read_limit=random.choice([None, None, 5]),
            store_refusals=random.random() < 0.5,
            cancel_on_disconnect=random.random() < 0.5,
            clock_offset=draw_clock(random),
            key_lifetime=KEY_LIFETIME,
            record_lifetime=RECORD_LIFETIME,
            seed=random.getrandbits(32),
        )
        self.run_id = random.choice([None, "nightly"])
        size = int(300 ** random.random())
        self.states = {f"i{n}": {"text": f"row {n}"} for n in range(size)}
        self._spoil_rows(round(size * random.choice([0, 0.1]) * random.random()))
        self.answers = {}  # The Decision that each text was first seen to have.
        self.statuses, self.wrongly_failed, self.counts = {}, set(), Counter()

    def _spoil_rows(self, count):
        names = list(self.states)
        scattered = self.random.sample(names, count)
        choices = [scattered, scattered, names[:count], names[len(names) - count :]]
        for name in self.random.choice(choices):
            self.states[name] = {"text": f"bad {name}", "fault": self.random.choice(OF_BAD_ROWS)}
        if self.random.random() < 0.2:
            self.states["huge"] = {"text": "huge", "fault": "decision_context_too_large"}
            self.states["broken"] = {"text": "\x00", "fault": None}

    async def play(self):
        if self.random.random() < 0.5:
            await self._healthy_night()
        for _ in range(self.random.randint(1, 4)):
            self._edit_the_input()
            await self._night()
            self._check_the_file()
            self.service.advance(self.random.choice([0, 0, 60, 25 * HOUR]))
        await self._last_nights()
        good = sum("fault" not in state for state in self.states.values())
        return self.counts + Counter({"good": good, "good failed": len(self.wrongly_failed)})

    async def _healthy_night(self):
        await self._run(patience=600)
        self._check_the_file()
        for result in bulk.read_results(self.job):
            state = self.states[result.id]
            assert "fault" in state or result.status == "completed", "bad rows blocked a good one"
            if state.get("fault") in OF_BAD_ROWS:
                self.counts["bad"] += 1
                self.counts["bad failed at once"] += result.status == "failed"
            if str(state.get("fault")) in OF_BAD_ROWS:  # Only these are evaluated.
                self.counts["bad and evaluated"] += 1
                self.counts["spent on bad"] += self.service.spent[state["text"]]

    async def _night(self):
        random, service = self.random, self.service
        options = {
            "concurrency": random.choice([1, 3, 400, 400]),
            "limit": random.choice([None, None, None, 5]),
            "retry_failed": random.random() < 0.25,
            "patience": random.choice([10, 300]),
            "max_evaluations": random.choice([None, None, 6, 50]),
            "stop": asyncio.Event(),
        }
        service.quota = random.choice([None, None, None, 4])
        service.fault_rates = dict.fromkeys(ON_THE_WIRE, random.choice([0, 0.05]))
        if not options["retry_failed"]:  # That flag may change a paid key after these.
            service.fault_rates |= dict.fromkeys([402, 429], random.choice([0, 0, 0.25]))
        service.inject(503, on="read", times=random.choice([0, 0, 0, 3, 3000]))
        before, settled = service.spent.copy(), self._settled_texts(options["retry_failed"])
        trouble = asyncio.create_task(random.choice([self._outage, self._random_failures])())
        job = asyncio.create_task(self._run(**options))
        ending = random.choice([job.cancel, options["stop"].set, None, None])
        if ending:
            await asyncio.wait([job], timeout=random.choice([0.1, 2, 10]) * random.random())
            ending()
        await asyncio.wait([job])
        trouble.cancel()
        if not job.cancelled():
            job.result()
        await asyncio.sleep(10)
        service.clear_faults()
        spent = service.spent - before
        most = options["max_evaluations"] or math.inf
        assert spent.total() <= most, "a run spent more than it was allowed"
        assert not settled & set(spent), "an item that had ended was paid for again"

    async def _outage(self):
        fault = self.random.choice(OUTAGES)
        await asyncio.sleep(self.random.choice([0, 3, 30]) * self.random.random())
        self.service.inject(fault, times=math.inf)
        if self.random.random() < 0.3 and not str(fault).startswith("decision_"):
            self.service.inject(fault, on="read", times=math.inf)
        await asyncio.sleep(self.random.choice([5, 60, 240]) * self.random.random())
        self._end_faults()

    async def _random_failures(self):
        share = self.random.choice([0, 1, self.random.random(), self.random.random()])
        await asyncio.sleep(self.random.choice([0, 0, 10]) * self.random.random())
        self.service.fault_rates = {**self.service.fault_rates, "decision_upstream_error": share}
        await asyncio.sleep(self.random.choice([10, 120, HOUR]))
        self._end_faults()

    def _end_faults(self):
        """End the service's faults. Bad rows stay bad."""
        self.service.clear_faults()
        self.service.fault_for = lambda body: body["state"].get("fault")

    async def _last_nights(self):
        self.service.quota = None
        for _ in range(5):
            status = await self._run(patience=30)
            self._check_the_file()
            if not status.pending:
                return
        pending = [r.id for r in bulk.read_results(self.job) if r.status == "pending"]
        assert all("fault" in self.states[name] for name in pending), "a good item did not end"
        assert len(pending) > 1, "a bad row that was alone did not end"

    async def _run(self, **options):
        self.service.fault_for = lambda body: body["state"].get("fault")
        wire = Wire(self.service, lambda: 0.02 * self.random.random())
        rows = [bulk.Item(name, state=state) for name, state in self.states.items()]
        options |= {"questions": [DONE], "job": self.job, "run_id": self.run_id}
        return await bulk.run_job(wire.client(), rows, **options)

    def _edit_the_input(self):
        name = self.random.choice(sorted(self.states))
        edit = self.random.choice(["none", "none", "change", "add", "reverse", "rename"])
        if edit == "change":
            self.states[name] = {"text": f"{name}, edit {self.random.randint(1, 2)}"}
        elif edit == "add":
            self.states[f"{name}+"] = {"text": f"{name}, number {len(self.states)}"}
        elif edit == "reverse":
            self.states = dict(reversed(self.states.items()))
        elif edit == "rename":
            self.states = {f"new {name}": state for name, state in self.states.items()}

    def _settled_texts(self, retry_failed):
        ended = ["completed"] if retry_failed else ["completed", "failed"]
        return {text for text, status in self.statuses.items() if status in ended}

    def _check_the_file(self):
        assert not self.service.paid_twice, "an item completed twice"
        for result in bulk.read_results(self.job) if self.job.exists() else ():
            state = self.states[result.id]
            text = state["text"]
            self.statuses[text] = result.status
            self.service.saved_ids.add(result.decision_id)
            if "fault" in state:
                assert result.status != "completed", "a bad row has an answer"
            elif result.status == "failed":
                self.wrongly_failed.add(text)
            elif result.status == "completed":
                own = [run.record["id"] for run in self.service.runs_by_text[text]]
                assert result.decision_id in own, "an item has another's answer"
                self.answers.setdefault(text, result.decision_id)
            if text in self.answers:
                assert result.decision_id == self.answers[text], "an outcome was lost"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    seeds = range(*map(int, sys.argv[1:]))
    with ProcessPoolExecutor() as pool:
        total = sum(pool.map(check, seeds, chunksize=20), Counter())
    print(", ".join(f"{name}: {count:,}" for name, count in sorted(total.items())))
    check_failures(total)
    print(f"{len(seeds):,} schedules kept every promise.")
