"""The emulator's Decisions: their keys, evaluations and records."""

import asyncio
import logging
import math
from collections.abc import Sequence
from hashlib import sha256
from itertools import takewhile

from attrs import define, field

from ._faults import Fault, Faults, Limits
from ._judge import answer, script_name
from ._messages import Incoming, Json, Refusal, Reset, new_id, page, timestamp
from ._rules import read_create, read_key
from ._sessions import Sessions
from ._settings import Settings, drawn

_log = logging.getLogger(__package__)


@define
class StoredRun:
    digest: bytes
    record: Json
    began: float
    failure: Fault | None = None
    event_ids: list[str] = field(factory=list)  # What the judge reads of a Session.


@define
class Scope:
    """What one token can see."""

    runs: dict[str, StoredRun] = field(factory=dict)  # By the record's id, oldest first.
    keys: dict[str, StoredRun] = field(factory=dict)

    def expire(self, now: float, settings: Settings) -> None:
        """Forget what has outlived its lifetime. A key goes with its record."""
        records_last = settings.record_lifetime or math.inf
        _drop_older(self.keys, now - min(settings.key_lifetime or math.inf, records_last))
        _drop_older(self.runs, now - records_last)


def _drop_older(runs: dict[str, StoredRun], before: float) -> None:
    for name in list(takewhile(lambda name: runs[name].began < before, runs)):
        del runs[name]


def outcome_of(run: StoredRun, digest: bytes) -> Json:
    decision_id = run.record["id"]
    if digest != run.digest:
        raise Refusal(409, "The key was used with another body.", "idempotency_key_reused")
    if run.record["status"] == "running":
        raise Refusal(409, "Still running.", "decision_in_progress", decision_id=decision_id)
    if run.failure:
        raise run.failure.refusal(decision_id)
    return run.record


class Decisions:
    """The routes of Decisions."""

    def __init__(self, settings: Settings, sessions: Sessions, faults: Faults) -> None:
        self._settings, self._sessions, self._faults = settings, sessions, faults
        self._unused_answers: set[str] = set()
        self._asked: set[str] = set()

    async def create(self, scope: Scope, limits: Limits, request: Incoming) -> Json:
        settings = self._settings
        key, body = read_key(request), read_create(request)
        digest = sha256(request.body).digest()
        if key in scope.keys:
            return outcome_of(scope.keys[key], digest)

        session = self._sessions.find(body["session_id"]) if "session_id" in body else None
        context = {"messages": session.messages} if session else body["state"]
        refusal = self._admit(limits)
        is_limited = refusal is not None and refusal.kind == "decision_rate_limited"
        if is_limited and settings.refuse_with != 429:
            await self._refuse_at_the_gateway()
        if refusal and not settings.store_refusals:
            await asyncio.sleep(settings.refusal_latency)
            raise refusal.refusal()

        run = StoredRun(digest, self._new_record(body), settings._now())
        run.event_ids = session.judged_ids if session else []
        scope.runs[run.record["id"]] = run
        if key is not None:
            scope.keys[key] = run
        if refusal:
            self._end(run, refusal)
            await asyncio.sleep(settings.refusal_latency)
        else:
            await self._evaluate(run, body, context, len(request.body), limits)
        return outcome_of(run, digest)

    def list(self, scope: Scope, query: dict[str, str]) -> Json:
        records = [run.record for run in reversed(scope.runs.values())]
        if session_id := query.get("session_id"):
            self._sessions.find(session_id)
            records = [record for record in records if record["session_id"] == session_id]
        return page(records, query)

    def _admit(self, limits: Limits) -> Fault | None:
        """Apply the quota and the limits, and take from them if they let the request in."""
        settings = self._settings
        if settings.quota is not None and settings.quota <= 0:
            return Fault("decision_quota_exhausted")
        wait = limits.seconds_to_wait(settings._now())
        if wait is not None:
            retry_after = wait if settings.retry_after == "auto" else settings.retry_after
            return Fault("decision_rate_limited", retry_after=retry_after)
        limits.take()
        if settings.quota is not None:
            settings.quota -= 1
        return None

    async def _refuse_at_the_gateway(self) -> None:
        self._settings.refusals += 1
        await asyncio.sleep(self._settings.refusal_latency)
        if self._settings.refuse_with == "reset":
            raise Reset
        raise Refusal(503, "Service unavailable.")

    async def _evaluate(
        self, run: StoredRun, body: Json, context: Json, size: int, limits: Limits
    ) -> None:
        settings = self._settings
        settings.evaluations += 1
        limits.in_flight += 1
        self._note_unused_answers(body["questions"])
        failure = self._faults.draw("create", stored=True) or self._faults.chosen(body, stored=True)
        if size > settings.context_limit:
            failure = Fault("decision_context_too_large")
        elif "session_id" in body and not run.event_ids:
            failure = Fault("decision_context_unavailable")
        wait = limits.join_queue(settings._now())
        if wait > settings.queue_timeout:
            wait, failure = settings.queue_timeout, Fault("decision_timeout")
        done = asyncio.Event()

        def finish() -> None:
            limits.in_flight -= 1
            self._end(run, failure or self._answer(run, body, context))
            done.set()

        timer = asyncio.get_running_loop().call_later(wait + drawn(settings.latency), finish)
        try:
            await done.wait()
        finally:
            if settings.cancel_on_disconnect and not done.is_set():
                timer.cancel()
                limits.in_flight -= 1
                self._end(run, Fault("decision_cancelled"))

    def _answer(self, run: StoredRun, body: Json, context: Json) -> Fault | None:
        script = self._settings.answers
        try:
            run.record["answers"] = [answer(q, context, script) for q in body["questions"]]
        except Exception as error:
            _log.exception("The emulator's answers raised")
            problem = f"The emulator's answers raised {type(error).__name__}: {error}."
            return Fault("decision_invalid_upstream_response", message=problem)
        if "session_id" in body:
            run.record["context"] |= {
                "anchor_event_id": run.event_ids[-1],
                "first_event_id": run.event_ids[0],
                "last_event_id": run.event_ids[-1],
                "included_segment_count": len(run.event_ids),
                "included_event_count": len(run.event_ids),
            }
        self._settings.completed.append(body)
        return None

    def _new_record(self, body: Json) -> Json:
        return {
            "id": new_id("dec"),
            "session_id": body.get("session_id"),
            "source": "api",
            "status": "running",
            "questions": body["questions"],
            "answers": [],
            "context": {"mode": "state" if "state" in body else "session"},
            "error": None,
            "created_at": self._record_time(),
            "completed_at": None,
            "emulated": True,
        }

    def _end(self, run: StoredRun, failure: Fault | None) -> None:
        run.failure = failure
        run.record["status"] = "failed" if failure else "completed"
        run.record["completed_at"] = self._record_time()
        if failure:
            run.record["error"] = {"code": failure.kind, "message": failure.refusal().message}

    def _record_time(self) -> str:
        seconds = self._settings._now() + drawn(self._settings.clock_offset)
        if self._settings.whole_seconds:
            return timestamp(math.floor(seconds)).replace(".000000", "")
        return timestamp(seconds)

    def _note_unused_answers(self, questions: Sequence[Json]) -> None:
        self._asked.update(question["name"] for question in questions if "name" in question)
        if not callable(script := self._settings.answers):
            instructions = {question["instructions"] for question in questions}
            self._unused_answers |= set(map(script_name, script)) - instructions

    def warn_of_unused_answers(self) -> None:
        if unused := self._unused_answers - self._asked:
            names = ", ".join(map(repr, sorted(unused)))
            asked = ", ".join(map(repr, sorted(self._asked))) or "no named questions"
            _log.warning("The emulator has answers for %s, but was asked only %s.", names, asked)
