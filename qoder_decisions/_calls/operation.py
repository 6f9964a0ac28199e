"""One create, walked along its chain of keys. `_retry` chooses each step; this takes it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from .._errors import (
    NOT_SENT,
    DeadlineExceededError,
    DecisionsError,
    Kind,
    RateLimitError,
    ServiceError,
    kind_of,
)
from .._records import Decision, read_decision
from .._retry import Age, Step, after_failure, after_post, after_read, link_key, may_leave_key
from .._throttle.send_queue import SendQueue
from .._throttle.ticket import Signal, Ticket
from .._wire.replies import failure_of, retrieve_request, usable_id
from .._wire.requests import PreparedQuestions, Request
from .call import Call
from .feedback import Feedback
from .hooks import Finish, call_hook
from .link import Link
from .marker import Marker, age_by_clock

_Result = Decision | DecisionsError


class Turns(Protocol):
    """Where an operation gets the throttle's permission for each POST."""

    @property
    def queue(self) -> SendQueue: ...

    async def take(self, operation: "Operation") -> Ticket | None:
        """Wait for a turn. Return None if the operation should give up instead."""


class Operation:
    """A create. It holds its call and its current key, and asks `turns` before each POST.

    Attributes:
        call: Its deadline and attempts.
        link: Its current key.
        feedback: What tells the throttle about each POST.
        evaluations: How many evaluations it is known to have started.
        counts_replays: Whether `evaluations` must leave out a completed record that is replayed.
        marker: What proves a record old. Without one, it is fetched after the first failure.
        known_failure: The id of a record that was seen to fail before this call.
        last_error: The latest error that it has met.
        gave_up: Whether it ended because it was not allowed to go on.
    """

    def __init__(
        self, call: Call, turns: Turns, questions: PreparedQuestions, body: bytes, link: Link
    ) -> None:
        assert call.key
        self.call, self.link = call, link
        self.feedback = Feedback(call, turns.queue)
        self.evaluations = 0
        self.counts_replays = False
        self.marker: Marker | None = None
        self.known_failure: str | None = None
        self.last_error: DecisionsError | None = None
        self.gave_up = False
        self._key, self._turns = call.key, turns
        self._questions, self._body = questions, body
        self._reevaluations = self._failures = 0
        self._has_asked_for_marker = False
        settings = call.settings
        if settings.retry.max_reevaluations == 0:
            link.number = 0
        elif not link.is_unused:
            owner = settings.credential.identity
            remembered = settings.memory.first_link(owner, call.key, body, call.began)
            link.number = max(link.number, remembered)

    async def run(self, earlier_record: str | None = None) -> Decision:
        """Return the completed Decision, or raise why there is none.

        An `earlier_record` of this request is read first, since its key may have expired.
        """
        queue = self._turns.queue
        queue.calls += 1
        try:
            if earlier_record and (decision := await self._read_earlier(earlier_record)):
                # This run may have started that evaluation. Only a marker can tell.
                self.link.may_be_ours = self.marker is not None
                return await self._finish(decision)
            step = Step.RESEND
            while True:
                if step is Step.READ or step is Step.POLL:
                    step, result = await self._read()
                else:
                    step, result = await self._send()
                if step is Step.RETURN:
                    assert isinstance(result, Decision)
                    return await self._finish(result)
                await self._perform_step(step, result)
        except DeadlineExceededError:
            self.feedback.tell_timeout()
            raise
        finally:
            self.feedback.tell(Signal.NOTHING)
            queue.calls -= 1

    def give_up(self) -> DecisionsError:
        """The error for an operation that may not go on: its last one, if it has had any."""
        self.gave_up = True
        if self.last_error:
            return self.call.final_error(self.last_error)
        if self.call.attempts:
            return self.call.final_error(ServiceError("The evaluation has not ended yet."))
        message = (
            "Nothing was sent: the service is limiting or failing requests, and this one "
            "could not have been answered in time. Try again later, or allow a longer timeout."
        )
        return self.call.final_error(RateLimitError(message, code=NOT_SENT))

    async def _read_earlier(self, decision_id: str) -> Decision | None:
        """Wait for a record to end, and return it if it completed."""
        self.call.decision_id = decision_id
        while True:
            result = await self.call.attempt(*retrieve_request(decision_id))
            step = after_read(result)
            if step is Step.RETURN:
                assert isinstance(result, Decision)
                return result
            if step not in (Step.POLL, Step.RAISE):
                # Which link it belongs to is unknown, so the chain is not moved on.
                self.known_failure = decision_id if step is Step.FAILED else None
                self.call.report("resend")
                return None
            await self._perform_step(step, result)

    async def _send(self) -> tuple[Step, _Result]:
        link, call = self.link, self.call
        self.feedback.tell(Signal.NOTHING)
        self.feedback.ticket = await self._turns.take(self)
        if self.feedback.ticket is None:
            raise self.give_up()
        had_doubt, was_ours = link.may_have_completed, link.may_be_ours
        link.may_have_completed = link.may_be_ours = True
        link.last_post_error = None
        if link.decision_id is None and self._failures:
            call.decision_id = None  # It was the record of the link before.
        try:
            request = Request("POST", "/decisions", self._body)
            result = await call.attempt(request, read_decision, link_key(self._key, link.number))
        finally:
            self._turns.queue.release()
        step = after_post(result)
        if isinstance(result, Decision):
            link.decision_id = call.decision_id = usable_id(result.id)
            self.last_error = None
            return step, result

        link.last_post_error = self.last_error = result
        link.decision_id = result.decision_id or link.decision_id
        call.decision_id = link.decision_id or call.decision_id
        kind = kind_of(result)
        if step is Step.RAISE or link.refused_without_record or kind is Kind.NO_CONNECTION:
            link.may_have_completed, link.may_be_ours = had_doubt, was_ours
        elif kind is Kind.IN_PROGRESS:
            link.may_be_ours = was_ours
        if kind is Kind.BAD_INPUT and result.decision_id not in (None, self.known_failure):
            self.evaluations += 1
        elif result.status_code == 422 and result.decision_id is None:
            link.may_be_ours = True  # Only an evaluation gives a 422, even with no record named.
        if step is Step.RESEND:
            self.feedback.tell_error(result, has_record=False)
        return step, result

    async def _read(self) -> tuple[Step, _Result]:
        link = self.link
        assert link.decision_id
        result = await self.call.attempt(*retrieve_request(link.decision_id))
        step = after_read(result)
        if step is Step.FAILED:
            assert isinstance(result, Decision)
            return await self._after_failure(result)
        if step is Step.RESEND and link.last_post_error:
            self.feedback.tell_error(link.last_post_error, has_record=True)
        return step, result

    async def _after_failure(self, record: Decision) -> tuple[Step, DecisionsError]:
        """Count a failed record, and choose the step that follows it."""
        error = self.last_error = self._error_of(record)
        kind, policy, link = kind_of(error), self.call.settings.retry, self.link
        link.has_failed, link.may_have_completed = True, False
        is_evaluation = link.may_be_ours and kind not in (Kind.QUOTA, Kind.RATE_LIMIT)
        link.may_be_ours = False
        self.evaluations += is_evaluation
        if may_leave_key(kind, policy):
            self._leave_link()
        age = await self._age_of(record, may_fetch_marker=may_leave_key(kind, policy))
        self._failures += 1
        if age is Age.OLD:
            # Then the links before it were old too, unless another caller is just ahead of
            # us. So they leave the count, but the cap gives no re-evaluation back.
            self.evaluations = 0
            if is_evaluation and link.is_charged:  # An earlier call of this run started it.
                self.evaluations = 1
        elif age is not Age.LOOKS_OLD:
            self.feedback.tell_error(error, has_record=True)
        step = after_failure(kind, age, self._reevaluations, policy)
        self._reevaluations += step is Step.REEVALUATE
        if step is not Step.RAISE and (age is Age.LOOKS_OLD or kind is Kind.QUOTA):
            return Step.NEXT_KEY_NOW, error  # It is counted, but there is nothing to wait for.
        return step, error

    def _leave_link(self) -> None:
        settings = self.call.settings
        self.link = Link(self.link.number + 1, is_unused=self.link.is_unused)
        owner = settings.credential.identity
        settings.memory.remember_link(
            owner, self._key, self._body, self.link.number, self.call.began
        )

    async def _age_of(self, record: Decision, *, may_fetch_marker: bool) -> Age:
        """Whether a failed record was there before this call sent its key."""
        call = self.call
        if record.id == self.known_failure:
            return Age.OLD
        hint = age_by_clock(record, call)
        if not self.link.is_unused and self.marker and await self.marker.covers(record, call):
            return Age.OLD
        if self.link.is_unused or self.marker:
            call.settings.memory.trusts_clock &= hint is not Age.LOOKS_OLD
            return Age.NEW
        is_new_402 = hint is Age.NEW and kind_of(failure_of(record)) is Kind.QUOTA
        if may_fetch_marker and not is_new_402 and not self._has_asked_for_marker:
            self._has_asked_for_marker = True
            self.marker = await Marker.fetch(call)
        if self.marker and self.marker.is_later_than(record, call.elapsed):
            return Age.OLD
        # A wrong clock makes every failure look old, so it is believed only once in a call.
        return hint if self._failures == 0 else Age.UNKNOWN

    def _error_of(self, record: Decision) -> DecisionsError:
        error, reply = failure_of(record), self.link.last_post_error
        if reply and kind_of(reply) is not Kind.IN_PROGRESS:
            # The POST's reply knows what the record does not.
            error.status_code = error.status_code or reply.status_code
            error.request_id = reply.request_id
            error.retry_after = reply.retry_after
        return error

    async def _perform_step(self, step: Step, result: _Result) -> None:
        call = self.call
        match step, result:
            case Step.RAISE, DecisionsError() as error:
                raise call.final_error(error)
            case Step.READ, DecisionsError() as error if _asks_to_wait_for_record(error):
                await call.back_off("read", error)
            case Step.READ, _:
                call.report("read")
            case Step.POLL, _:
                await call.wait_to_poll()
            case Step.RESEND, _:
                await call.wait_to_resend(self.link.last_post_error)
            case Step.NEXT_KEY_NOW, _:
                call.report("next_key")
                call.reset_counts()
            case _:
                assert isinstance(result, DecisionsError)
                await call.back_off("next_key", result)
                call.reset_counts()

    async def _finish(self, decision: Decision) -> Decision:
        self.feedback.tell(Signal.WORKING)
        if self.counts_replays and self.link.may_be_ours:
            await self._count(decision)
        if mismatch := self._questions.mismatch(decision):
            raise self.call.final_error(mismatch)
        self.call.report("return")
        if "questions" not in decision.raw:  # Unnamed answers are found through these.
            vars(decision)["questions"] = self._questions.questions
        return decision

    async def _count(self, decision: Decision) -> None:
        """Count a completed record as an evaluation, unless it is a replay."""
        is_new = self.call.settings.memory.is_first_sight(decision.id)
        if self.link.is_unused:
            is_new = True
        elif self.marker:
            with suppress(DeadlineExceededError):  # Counting must not cost the Decision.
                is_new = not await self.marker.covers(decision, self.call)
        else:
            is_new = is_new and age_by_clock(decision, self.call) is not Age.LOOKS_OLD
        self.evaluations += is_new
        self.link.may_be_ours = not (is_new or self.marker)  # Without a marker, it is a guess.


async def run_and_report(
    hook: Callable[[Finish], object],
    prepare: Callable[[], Operation],
    earlier_record: str | None = None,
) -> Decision:
    """Prepare and run an operation, and tell `on_finish` how it ended, however that was."""
    clock = asyncio.get_running_loop().time
    began = clock()
    operation = decision = failure = None
    try:
        operation = prepare()
        operation.counts_replays = True
        decision = await operation.run(earlier_record)
        return decision
    except BaseException as error:
        failure = error
        raise
    finally:
        finish = Finish(
            seconds=clock() - began,
            attempts=operation.call.attempts if operation else 0,
            evaluations=operation.evaluations if operation else 0,
            decision=decision,
            error=failure,
        )
        call_hook("on_finish", hook, finish)


def _asks_to_wait_for_record(error: DecisionsError) -> bool:
    return kind_of(error) is Kind.IN_PROGRESS and bool(error.retry_after)
