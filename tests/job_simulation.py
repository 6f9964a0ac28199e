"""Whole jobs through random nights. Run: python -m tests.job_simulation 10000"""

import asyncio
import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from qoder_decisions import bulk
from qoder_decisions.testing._faults import Fault
from qoder_decisions.testing._service import Service

from .scenarios import seeded
from .simulation import play
from .support import DONE
from .virtual import EPOCH, Wire, now, run

HOUR = 3600
KEY_LIFETIME, RECORD_LIFETIME = 24 * HOUR, 60 * HOUR
ON_THE_WIRE = ["lose_request", "disconnect", "lose_reply", "cut_reply", "error_after_success"]
# An item that meets one of these in three small runs is failed, so only two runs have them.
OUTAGES_LIKE_BAD_ROWS = ["decision_upstream_error", 502, "lose_request", "silence"]
OTHER_OUTAGES = [503, "decision_upstream_unavailable", 404]


def check(seed):
    """Play one schedule. An AssertionError names the promise that it broke."""
    blocks_reads = seed % 4 == 2  # Not a random draw, which would change every pinned schedule.
    with seeded(seed) as random, TemporaryDirectory() as folder:
        try:
            run(_Schedule(random, Path(folder, "a.job"), blocks_reads).play())
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


class _Service(Service):
    """It notes each completion, and whether an earlier one could have been had instead."""

    def __attrs_post_init__(self):
        super().__attrs_post_init__()
        self.runs_by_text, self.saved_ids, self.paid_twice = {}, set(), []

    def _answer(self, run, body, context):
        if "breaks the judge" in context["text"]:
            return Fault(context["code"])
        for earlier in self.runs_by_text.setdefault(context["text"], []):
            age = run.began - earlier.began
            can_be_read = earlier.record["id"] in self.saved_ids and age < RECORD_LIFETIME
            if age < KEY_LIFETIME or can_be_read:
                self.paid_twice.append(context["text"])
        self.runs_by_text[context["text"]].append(run)
        return super()._answer(run, body, context)


class _Schedule:
    def __init__(self, random, job, blocks_reads):
        self.random, self.job, self.blocks_reads = random, job, blocks_reads
        self.service = _Service(
            clock=lambda: EPOCH + now(),
            latency=lambda: random.choice([0.1, 1, 1, 8]) * random.random(),
            rate_limit=random.choice([None, None, 3]),
            store_refusals=random.random() < 0.5,
            cancel_on_disconnect=random.random() < 0.5,
            clock_offset=random.choice([0, 0, -7, 8 * HOUR]),
            key_lifetime=KEY_LIFETIME,
            record_lifetime=RECORD_LIFETIME,
            seed=random.getrandbits(32),
        )
        self.states = {f"i{n}": {"text": f"row {n}"} for n in range(random.randint(3, 24))}
        for name in random.sample(sorted(self.states), random.randint(0, 3)):
            self.states[name] = self._bad_state(name)
        self.answers = {}  # The Decision that each text was first seen to have.
        self.doubtful_outages = 0

    def _bad_state(self, name):
        code = self.random.choice(
            [
                "decision_upstream_error",
                "decision_invalid_upstream_response",
                "decision_context_too_large",
            ]
        )
        return {"text": self.random.choice([f"{name} breaks the judge", "\x00"]), "code": code}

    async def play(self):
        for _ in range(self.random.randint(2, 5)):
            await self._night()
            self._check_the_file()
            self._edit_the_input()
            self.service.advance(self.random.choice([0, 0, 60, 25 * HOUR]))
        self.service.quota = None
        for _ in range(4):
            status = await self._run()
            self._check_the_file()
        assert status.pending == 0, "the job did not end once the faults did"

    async def _night(self):
        random, service = self.random, self.service
        options = {
            "concurrency": random.choice([1, 3, 400]),
            "limit": random.choice([None, None, None, 5]),
            "retry_failed": random.random() < 0.25,
            "patience": random.choice([10, 300]),
            "max_evaluations": random.choice([None, None, None, 6]),
            "stop": asyncio.Event(),
        }
        service.quota = random.choice([None, None, None, 4])
        service.fault_rates = dict.fromkeys(ON_THE_WIRE, random.choice([0, 0.05]))
        if not options["retry_failed"]:  # That flag may change a key in doubt after these.
            service.fault_rates |= dict.fromkeys([402, 429], random.choice([0, 0.25]))
        if self.blocks_reads:
            service.inject(503, on="read", times=random.choice([0, 3, 3000]))
        before = service.evaluations
        outage = asyncio.create_task(self._outage())
        job = asyncio.create_task(self._run(**options))
        ending = random.choice([job.cancel, options["stop"].set, None, None])
        if ending:
            await asyncio.wait([job], timeout=random.choice([0.1, 2, 10]) * random.random())
            ending()
        await asyncio.wait([job])
        outage.cancel()
        if not job.cancelled():
            job.result()
        await asyncio.sleep(10)
        service.clear_faults()
        most = options["max_evaluations"] or math.inf
        assert service.evaluations - before <= most, "a run spent more than it was allowed"

    async def _outage(self):
        faults = [None, None, *OTHER_OUTAGES]
        if self.doubtful_outages < 2:
            faults += OUTAGES_LIKE_BAD_ROWS
        fault = self.random.choice(faults)
        self.doubtful_outages += fault in OUTAGES_LIKE_BAD_ROWS
        if fault:
            await asyncio.sleep(3 * self.random.random())
            self.service.clear_faults()
            self.service.inject(fault, times=math.inf)
            await asyncio.sleep(self.random.choice([5, 60, 240]) * self.random.random())
            self.service.clear_faults()

    async def _run(self, **options):
        wire = Wire(self.service, lambda: 0.02 * self.random.random())
        rows = [bulk.Item(name, state=state) for name, state in self.states.items()]
        return await bulk.run_job(wire.client(), rows, questions=[DONE], job=self.job, **options)

    def _edit_the_input(self):
        name = self.random.choice(sorted(self.states))
        edit = self.random.choice(["none", "none", "change", "add", "reverse"])
        if edit == "change":
            self.states[name] = {"text": f"{name}, edit {self.random.randint(1, 2)}"}
        elif edit == "add":
            self.states[f"{name}+"] = {"text": f"{name}+"}
        elif edit == "reverse":
            self.states = dict(reversed(self.states.items()))

    def _check_the_file(self):
        assert not self.service.paid_twice, "an item completed twice"
        for result in bulk.read_results(self.job) if self.job.exists() else ():
            state = self.states[result.id]
            self.service.saved_ids.add(result.decision_id)
            if "code" in state:
                assert result.status != "completed", "a bad row has an answer"
                continue
            assert result.status != "failed", "an outage failed an item"
            if result.status == "completed":
                own = [run.record["id"] for run in self.service.runs_by_text[state["text"]]]
                assert result.decision_id in own, "an item has another's answer"
                self.answers.setdefault(state["text"], result.decision_id)
            if state["text"] in self.answers:
                assert result.decision_id == self.answers[state["text"]], "an outcome was lost"


if __name__ == "__main__":
    play(check, int(sys.argv[1]))
