"""One create. It is three loops, one inside the other, as docs/contributing/calls.md has it:

run:            for each retry key, until a record has completed
_resolve_key:       POST the key, until a reply names its record
_poll_record:           GET that record, until it has ended
"""

from collections.abc import Hashable

from attrs import define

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
from .._retry import is_too_long, retry_key
from .._throttle.permit import Permit, Signal
from .._wire.replies import failure_of, retrieve_request, usable_id
from .._wire.requests import Request
from .call import Call, Settings
from .cost import Cost, EvaluationBudget, Origin
from .create_types import RANDOM_KEY, Cause, CreateRequest, CreateResult, PriorState
from .hooks import report_finish
from .limiter import Limiter, StoppedError, ThrottleReporter

_NOT_SENT_SECONDS = 1.0  # The wait that we advise, if the service has named none.
_FAILED_FOR_GOOD = (
    "This idempotency key has failed for good, since max_reevaluations is 0. "
    "Use a new key, or allow a re-evaluation."
)


async def create(
    settings: Settings,
    request: CreateRequest,
    limiter: Limiter,
    budget: EvaluationBudget,
    prior: PriorState,
) -> CreateResult:
    """Get a Decision, and tell `on_finish` how that ended. The service's errors are returned."""
    call = Call(settings, request.timeout, request.key, limiter.sleep)
    running = None
    try:
        if call.timeout <= 0:
            raise call.had_no_time()
        owner = settings.credential.fixed_identity or await call.identity()
        running = _Create(call, owner, request, limiter, budget, prior)
        ended = await running.run()
    except DecisionsError as error:
        error = error.with_traceback(None)  # The traceback would keep the body alive.
        ended = CreateResult(error, prior.key_number, cause=Cause.OTHER)
        if running:
            ended = running.result_of(error)
    except BaseException as error:
        evaluations = running.cost.evaluations if running else 0
        report_finish(settings.on_finish, error, call.elapsed, call.attempts, evaluations)
        raise
    if hook := settings.on_finish:
        report_finish(hook, ended.result, call.elapsed, call.attempts, ended.evaluations)
    return ended


@define
class _RetryKey:
    """One key of the chain, and what this create has learnt of it.

    Attributes:
        number: Its place in the chain. 0 is the caller's own key.
        text: What is sent.
        record_id: Its record, once a reply has named one.
        first_sent_at: When it was first sent.
        maybe_completed: Whether a POST may have run, and was not read as failed.
        post_error: What its last POST gave, unless that was a record.
        has_waited: Whether the wait for its stored 429 is over.
    """

    number: int
    text: str
    record_id: str | None = None
    first_sent_at: float | None = None
    maybe_completed: bool = False
    post_error: DecisionsError | None = None
    has_waited: bool = False

    @property
    def was_refused(self) -> bool:
        """Whether its last POST got a 402 or 429 that named no record."""
        if self.post_error is None or self.record_id:
            return False
        return kind_of(self.post_error).is_free


class _Create:
    """The state of one create.

    Attributes:
        cost: What it has cost so far.
    """

    def __init__(
        self,
        call: Call,
        owner: Hashable,
        request: CreateRequest,
        limiter: Limiter,
        budget: EvaluationBudget,
        prior: PriorState,
    ) -> None:
        settings = call.settings
        self.cost = Cost(call, owner, budget, prior.knows_all_records)
        self._call, self._owner, self._request = call, owner, request
        self._limiter, self._budget, self._prior = limiter, budget, prior
        self._queue = settings.queues.of(owner)
        self._reporter = ThrottleReporter(call, self._queue, prior.is_suspect)
        self._last_error: DecisionsError | None = None
        self._failed_record_id: str | None = None
        self._sent_at: float | None = None
        self._cause: Cause | None = None
        number = prior.key_number
        if settings.retry.max_reevaluations == 0:
            number = 0
        elif not prior.knows_all_records:
            number = max(number, settings.recent_keys.key_number(owner, request, call.began))
        self._key = _RetryKey(number, retry_key(request.key, number) if number else request.key)

    async def run(self) -> CreateResult:
        """Send each retry key in order. Return the completed Decision, or raise."""
        self._queue.calls += 1
        try:
            if self._prior.record and (record := await self._read_prior_record(self._prior.record)):
                return self._accept(record)
            reevaluations = 0
            while True:
                record = await self._resolve_key(self._key)
                if record.status == "completed":
                    return self._accept(record)
                if await self._move_to_next_key(self._key, record, reevaluations):
                    reevaluations += 1
        except BaseException as error:
            if isinstance(error, DeadlineExceededError):
                self._reporter.report_timeout()
            self._reporter.release()
            self.cost.leave_open(self._key.text)
            if isinstance(error, StoppedError):
                raise self._not_allowed() from None
            raise
        finally:
            self._queue.calls -= 1

    async def _resolve_key(self, key: _RetryKey) -> Decision:
        """POST one key until it leads to a record that has completed or failed."""
        call = self._call
        while True:
            reply = await self._post(key)
            if isinstance(reply, Decision):
                if reply.status == "completed":
                    return reply
                if key.record_id is None:  # Its id cannot be put into a URL.
                    await call.wait_to_resend(None)
                    continue
                call.report("read")
            elif _names_a_record(reply):
                await self._wait_to_read(key, reply)
            elif kind_of(reply).is_temporary:
                await self._wait_to_resend(key, reply)
                continue
            else:
                raise call.final_error(reply)

            assert key.record_id
            if record := await self._poll_record(key.record_id):
                return record
            if key.post_error:
                self._reporter.report_error(key.post_error, has_record=True)
                self._hand_back_to_job(key.post_error)
            await call.wait_to_resend(key.post_error)

    async def _poll_record(self, record_id: str) -> Decision | None:
        """GET a record until it has completed or failed. Return None if it may not be read."""
        call = self._call
        while True:
            reply = await call.attempt(*retrieve_request(record_id))
            if isinstance(reply, Decision):
                if reply.status in ("completed", "failed"):
                    return reply
            elif kind_of(reply) in (Kind.FORBIDDEN, Kind.NOT_FOUND):
                return None
            elif not kind_of(reply).is_temporary:
                raise call.final_error(reply)
            elif isinstance(reply, RateLimitError) and self._key.has_waited:
                self._reporter.report_error(reply, has_record=False)
            await call.wait_to_poll()

    async def _move_to_next_key(self, key: _RetryKey, record: Decision, reevaluations: int) -> bool:
        """Move on from a failed record. Return whether the next key counts as a re-evaluation."""
        call, limit = self._call, self._call.settings.retry.max_reevaluations
        error, origin = self._settle_failure(key, record)
        kind = kind_of(error)
        if kind is Kind.BAD_INPUT:
            raise call.final_error(error)
        if limit == 0:
            raise call.final_error(self._error_of(key, record, _FAILED_FOR_GOOD))
        self._take_next_key()

        is_reevaluation = origin is not Origin.KNOWN_REPLAY and kind is not Kind.RATE_LIMIT
        if is_reevaluation:
            # A 402 may be from before Credits were added. That is worth one more try.
            is_out_of_quota = kind is Kind.QUOTA and (origin is Origin.NEW or reevaluations > 0)
            if is_out_of_quota or reevaluations >= limit:
                raise call.final_error(error)
        if is_reevaluation or (origin is not Origin.NEW and self.cost.listed is None):
            await self.cost.learn_records_after(record.id)

        is_replay = origin in (Origin.KNOWN_REPLAY, Origin.LIKELY_REPLAY)
        if is_replay or key.has_waited or kind is Kind.QUOTA:
            call.report("next_key")
        else:
            self._hand_back_to_job(error)
            await call.back_off("next_key", error)
        call.reset_counts()
        return is_reevaluation

    async def _read_prior_record(self, record_id: str) -> Decision | None:
        """Return the record of an earlier try, if it may have completed and did."""
        self._budget.add_known([record_id])
        if not self._prior.maybe_completed:
            return None
        self._call.decision_id = record_id
        record = await self._poll_record(record_id)
        if record and record.status == "completed":
            return record
        self._call.report("resend")  # Its retry key is unknown, so the chain is not moved on.
        return None

    async def _post(self, key: _RetryKey) -> Decision | DecisionsError:
        """Send a key once, if the budget and the limiter allow it, and note what came back."""
        call, budget = self._call, self._budget
        was_open, was_maybe_completed = budget.is_open(key.text), key.maybe_completed
        self._reporter.release()
        permit = None
        if budget.open(key.text):
            permit = self._limiter.take_now(self._queue) or await self._wait_for_permit()
        if permit is None:
            if not was_open:
                budget.release(key.text)
            raise StoppedError

        self._reporter.permit, self._sent_at = permit, permit.sent_at
        key.maybe_completed, key.post_error = True, None
        if key.first_sent_at is None:
            key.first_sent_at = permit.sent_at
        if key.record_id is None and self._failed_record_id:
            call.decision_id = None  # It was the record of the key before.
        post = Request("POST", "/decisions", self._request.body)
        reply = await call.attempt(post, read_decision, key.text)
        if isinstance(reply, Decision):
            # A record that has completed is not read again, so any id will do.
            key.record_id = reply.id if reply.status == "completed" else usable_id(reply.id)
            call.decision_id, self._last_error = key.record_id, None
            return reply

        key.post_error = self._last_error = reply
        key.record_id = reply.decision_id or key.record_id
        call.decision_id = key.record_id or call.decision_id
        kind = kind_of(reply)
        is_final = not (kind.is_temporary or _names_a_record(reply))
        ran_nothing = is_final or key.was_refused or kind is Kind.NO_CONNECTION
        if ran_nothing:
            key.maybe_completed = was_maybe_completed
        if kind is Kind.BAD_INPUT and (reply.decision_id or reply.status_code == 422):
            # Only an evaluation gives these.
            self.cost.settle(key.text, key.first_sent_at, reply.decision_id)
        elif (ran_nothing or kind is Kind.IN_PROGRESS) and not was_open:
            budget.release(key.text)
        if key.record_id:
            budget.add_known([key.record_id])
        return reply

    async def _wait_for_permit(self) -> Permit | None:
        call = self._call
        began = call.clock()
        permit = await self._limiter.take(self._queue, call, is_replay=self._key.maybe_completed)
        if permit and permit.is_bulk:  # Its deadline does not run while it waits for a permit.
            call.deadline += call.clock() - began
            call.is_bulk = True
        return permit

    async def _wait_to_read(self, key: _RetryKey, error: DecisionsError) -> None:
        """Wait before reading the record that an error names, if the error asks for that."""
        call, kind = self._call, kind_of(error)
        if kind is Kind.IN_PROGRESS and error.retry_after:
            await call.back_off("read", error)
            return
        is_replay = self._budget.is_known_replay(error.decision_id, key.text)
        is_new_429 = kind is Kind.RATE_LIMIT and not is_replay
        if not is_new_429 or is_too_long(error.retry_after, call.remaining / 2):
            call.report("read")
            return
        # Reads may share the limit, so this one waits for a permit too.
        self._reporter.report_error(error, has_record=True)
        self._hand_back_to_job(error)
        await call.back_off("read", error)
        self._reporter.permit = self._limiter.take_now(self._queue) or await self._wait_for_permit()
        if self._reporter.permit is None:
            raise StoppedError
        key.has_waited = True

    async def _wait_to_resend(self, key: _RetryKey, error: DecisionsError) -> None:
        """Wait after a temporary error that names no record."""
        self._reporter.report_error(error, has_record=False)
        self._hand_back_to_job(error)
        # A gateway's bare 429 is never stored. The service's own, with a code, may be.
        may_be_stored = isinstance(error, RateLimitError) and error.code
        has_cost_nothing = not (key.maybe_completed or self.cost.evaluations)
        if may_be_stored and has_cost_nothing and self._prior.may_change_key:
            await self._call.back_off("next_key", error)
            self._cause = Cause.NEEDS_NEW_KEY
            raise self._call.final_error(error)
        await self._call.wait_to_resend(error)

    def _hand_back_to_job(self, error: DecisionsError) -> None:
        """Raise the error if a job will try this item again by itself, among its other items."""
        if not self._limiter.may_retry(error):
            raise self._call.final_error(error)

    def _settle_failure(self, key: _RetryKey, record: Decision) -> tuple[DecisionsError, Origin]:
        """Count a failed record, and report it to the throttle unless it is a replay."""
        error = self._last_error = self._error_of(key, record)
        is_free = kind_of(error).is_free
        origin = self.cost.settle(key.text, key.first_sent_at, record.id, record, is_free=is_free)
        if origin is Origin.LIKELY_REPLAY and self._failed_record_id:
            origin = Origin.UNKNOWN  # With a wrong clock all look old, so trust it only once.
        self._failed_record_id, key.maybe_completed = record.id, False
        if origin in (Origin.NEW, Origin.UNKNOWN) and not key.has_waited:
            self._reporter.report_error(error, has_record=True)
        self._reporter.release()
        return error, origin

    def _take_next_key(self) -> None:
        call, number = self._call, self._key.number + 1
        self._key = _RetryKey(number, retry_key(self._request.key, number))
        call.settings.recent_keys.remember(self._owner, self._request, number, call.began)

    def _error_of(self, key: _RetryKey, record: Decision, advice: str = "") -> DecisionsError:
        error, reply = failure_of(record, advice), key.post_error
        if reply and kind_of(reply) is not Kind.IN_PROGRESS:
            # The POST's reply knows what the record does not.
            error.status_code = error.status_code or reply.status_code
            error.request_id = reply.request_id
            error.retry_after = reply.retry_after
        return error

    def _accept(self, decision: Decision) -> CreateResult:
        """Count a completed Decision, and check that it answers the questions."""
        key, questions = self._key, self._request.questions
        self._reporter.report(Signal.WORKING)
        if self._prior is RANDOM_KEY:  # No other call has had its key, and this one ends here.
            self.cost.evaluations += 1
        else:
            self.cost.settle(key.text, key.first_sent_at, decision.id, decision)
        if mismatch := questions.mismatch(decision):
            self._call.decision_id = usable_id(decision.id)
            raise self._call.final_error(mismatch)
        self._call.report("return")
        if "questions" not in decision.raw:  # Unnamed answers are found through this lazy field.
            vars(decision)["questions"] = questions.questions
        return CreateResult(decision, key.number, self.cost.evaluations, self._sent_at)

    def _not_allowed(self) -> DecisionsError:
        """Return the error for a create that may not go on: its last one, if it has had any."""
        call, error = self._call, self._last_error
        is_unpaid = self._prior.may_change_key and not self._key.maybe_completed
        self._cause = Cause.REFUSED if self._key.was_refused and is_unpaid else Cause.NOT_ALLOWED
        if error is None and call.attempts:
            error = ServiceError("The evaluation has not ended yet.")
        elif error is None:
            error = RateLimitError(
                "Nothing was sent: the service is limiting or failing requests, and this one "
                "could not have been answered in time. Try again later, or allow a longer timeout.",
                code=NOT_SENT,
                retry_after=_NOT_SENT_SECONDS,
            )
        wait = self._queue.throttle.retry_after(call.clock(), is_bulk=call.is_bulk)
        error.retry_after = wait or error.retry_after
        return call.final_error(error)

    def result_of(self, error: DecisionsError) -> CreateResult:
        """Describe how the create ended with an error."""
        key = self._key
        maybe_completed = key.maybe_completed or kind_of(error) is Kind.UNUSABLE
        cause = self._cause or self._cause_of(error)
        return CreateResult(
            error, key.number, self.cost.evaluations, self._sent_at, maybe_completed, cause
        )

    def _cause_of(self, error: DecisionsError) -> Cause:
        key, kind = self._key, kind_of(error)
        if key.was_refused:
            return Cause.REFUSED
        if error.decision_id is not None and error.decision_id == self._failed_record_id:
            return Cause.KEY_FAILED if key.record_id else Cause.RECORD_FAILED
        if kind in (Kind.BAD_INPUT, Kind.UNUSABLE):
            return Cause.STORED_ERROR
        # A 5xx with no code may be a gateway's, in front of a key that has completed.
        came_from_service = error is key.post_error and (error.code or key.record_id)
        if came_from_service and kind in (Kind.FAULT, Kind.UNAVAILABLE):
            return Cause.STORED_ERROR
        return Cause.OTHER


def _names_a_record(error: DecisionsError) -> bool:
    """Tell whether an error leads to a record that decides what follows."""
    kind = kind_of(error)
    return bool(error.decision_id) and (kind.is_temporary or kind is Kind.QUOTA)
