"""One create, walked along its retry keys. `_retry` chooses each step; this takes it."""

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
from .._retry import (
    Age,
    Step,
    after_failure,
    after_post,
    after_read,
    is_too_long,
    may_leave_key,
    retry_key,
)
from .._throttle.ticket import Signal, Ticket
from .._wire.replies import failure_of, retrieve_request, usable_id
from .._wire.requests import Request
from .call import Call, Settings
from .facts import NEW_KEY, Earlier, Ending, Order
from .feedback import Feedback
from .hooks import report_finish
from .ledger import Ledger
from .replays import guess_age, list_records
from .turns import StoppedError, Turns

_Result = Decision | DecisionsError

_NOT_SENT_SECONDS = 1.0  # The wait that we advise, if the service has named none.


async def create(
    settings: Settings, order: Order, *, turns: Turns, ledger: Ledger, earlier: Earlier
) -> Ending:
    """Get a Decision, and tell `on_finish` how that ended. The service's errors are returned."""
    call = Call(settings, order.timeout, key=order.key, sleep=turns.sleep)
    operation = None
    result: _Result
    try:
        owner = settings.credential.fixed_identity or await call.identity()
        operation = _Operation(call, owner, order, turns, ledger, earlier)
        result = await operation.run()
    except DecisionsError as error:
        result = error.with_traceback(None)  # The traceback would keep the body alive.
    except BaseException as error:
        evaluations = operation.evaluations if operation else 0
        report_finish(settings.on_finish, error, call.elapsed, call.attempts, evaluations)
        raise
    ending = operation.ending(result) if operation else Ending(result, earlier.key_number)
    if settings.on_finish is not None:
        report_finish(settings.on_finish, result, call.elapsed, call.attempts, ending.evaluations)
    return ending


@define
class _RetryKey:
    """One key of the chain, and what this create has learnt of it.

    Attributes:
        number: Its place in the chain. 0 is the caller's own key.
        text: What is sent.
        record: Its record, once a reply has named one.
        sent_at: When it was first sent.
        may_have_completed: Whether a POST may have run, and was not read as failed.
        post_error: What its last POST gave, unless that was a record.
        has_waited: Whether the wait for its stored 429 is over.
    """

    number: int
    text: str
    record: str | None = None
    sent_at: float | None = None
    may_have_completed: bool = False
    post_error: DecisionsError | None = None
    has_waited: bool = False

    @property
    def was_refused(self) -> bool:
        """Whether its last POST got a 402 or 429 that named no record."""
        if self.post_error is None or self.record:
            return False
        return kind_of(self.post_error).is_free


class _Operation:
    """The state of one create."""

    def __init__(
        self,
        call: Call,
        owner: Hashable,
        order: Order,
        turns: Turns,
        ledger: Ledger,
        earlier: Earlier,
    ) -> None:
        settings = call.settings
        self.call, self._owner, self._queue = call, owner, settings.queues.of(owner)
        self.evaluations = 0
        self._order, self._turns, self._ledger, self._earlier = order, turns, ledger, earlier
        self._feedback = Feedback(call, self._queue, is_suspect=earlier.is_suspect)
        self._knows_all_records = earlier.has_no_unseen_record
        self._may_list, self._has_listed = True, False
        self._reevaluations = self._failures = 0
        self._last_error: DecisionsError | None = None
        self._failed_record: str | None = None
        self._sent_at: float | None = None
        self._gave_up = self._needs_new_key = False
        number = earlier.key_number
        if settings.retry.max_reevaluations == 0:
            number = 0
        elif not earlier.has_no_unseen_record:
            number = max(number, settings.recent_keys.key_number(owner, order, self.call.began))
        self._key = _RetryKey(number, retry_key(order.key, number))

    async def run(self) -> Decision:
        """Return the completed Decision, or raise why there is none."""
        self._queue.calls += 1
        decision = None
        try:
            if self._earlier.record and (decision := await self._read_earlier()):
                return self._finish(decision)
            step, result = await self._send()
            while step is not Step.RETURN:
                await self._perform(step, result)
                is_read = step is Step.READ or step is Step.POLL
                step, result = await (self._read() if is_read else self._send())
            assert isinstance(result, Decision)
            decision = result
            return self._finish(decision)
        except StoppedError:
            raise self._give_up() from None
        except DeadlineExceededError:
            self._feedback.tell_timeout()
            raise
        finally:
            self._queue.calls -= 1
            if decision is None:
                self._let_go()

    def _let_go(self) -> None:
        """Tidy up after a create that has ended with no answer."""
        self._feedback.tell(Signal.NOTHING)
        if self._ledger.is_open(self._key.text) and not self.call.is_bulk:
            self.call.settings.recent_keys.note_uncounted(self._owner, self._key.text)

    def ending(self, result: _Result) -> Ending:
        key = self._key
        if isinstance(result, Decision):
            return Ending(result, key.number, self.evaluations, self._sent_at)
        kind = kind_of(result)
        has_failed_record = result.decision_id is not None and (
            result.decision_id == self._failed_record and key.record in (None, self._failed_record)
        )
        # A 5xx with no code may be a gateway's, in front of a key that has completed.
        is_stored = result is key.post_error and bool(result.code or key.record)
        return Ending(
            result,
            key.number,
            self.evaluations,
            self._sent_at,
            gave_up=self._gave_up,
            may_have_completed=key.may_have_completed or kind is Kind.UNUSABLE,
            has_failed_record=has_failed_record,
            was_refused=key.was_refused,
            needs_new_key=self._needs_new_key,
            may_repeat_for_ever=(
                kind in (Kind.BAD_INPUT, Kind.UNUSABLE)
                or (is_stored and kind in (Kind.FAULT, Kind.UNAVAILABLE))
                or (has_failed_record and key.record is not None)
            ),
        )

    async def _read_earlier(self) -> Decision | None:
        """Wait for the record of an earlier try to end, and return it if it completed."""
        record = self._earlier.record
        assert record
        self._ledger.see([record])
        while self._earlier.may_have_completed:
            self.call.decision_id = record
            result = await self.call.attempt(*retrieve_request(record))
            step = after_read(result)
            if step is Step.RETURN:
                assert isinstance(result, Decision)
                return result
            if step not in (Step.POLL, Step.RAISE):
                # Which retry key it belongs to is unknown, so the chain is not moved on.
                self.call.report("resend")
                break
            await self._perform(step, result)
        return None

    async def _send(self) -> tuple[Step, _Result]:
        key, call = self._key, self.call
        was_open, had_doubt = self._ledger.is_open(key.text), key.may_have_completed
        self._feedback.tell(Signal.NOTHING)
        if self._ledger.open(key.text):
            self._feedback.ticket = self._turns.take_now(self._queue) or await self._wait_for_turn()
        if (ticket := self._feedback.ticket) is None:
            if not was_open:
                self._ledger.release(key.text)
            raise StoppedError
        key.may_have_completed, key.post_error = True, None
        if key.record is None and self._failures:
            call.decision_id = None  # It was the record of the key before.
        self._sent_at = ticket.sent_at
        key.sent_at = self._sent_at if key.sent_at is None else key.sent_at
        request = Request("POST", "/decisions", self._order.body)
        result = await call.attempt(request, read_decision, key.text)
        step = after_post(result)
        if isinstance(result, Decision):
            # A record that has completed is not read again, so any id will do.
            key.record = result.id if step is Step.RETURN else usable_id(result.id)
            call.decision_id = key.record
            self._last_error = None
            return step, result

        key.post_error = self._last_error = result
        key.record = result.decision_id or key.record
        call.decision_id = key.record or call.decision_id
        kind = kind_of(result)
        ran_nothing = step is Step.RAISE or key.was_refused or kind is Kind.NO_CONNECTION
        if ran_nothing:
            key.may_have_completed = had_doubt
        if kind is Kind.BAD_INPUT and (result.decision_id or result.status_code == 422):
            self._count(result.decision_id, None)  # Only an evaluation gives these.
        elif (ran_nothing or kind is Kind.IN_PROGRESS) and not was_open:
            self._ledger.release(key.text)
        if key.record:
            self._ledger.see([key.record])
        if step is Step.RESEND:
            self._feedback.tell_error(result, has_record=False)
        return step, result

    async def _wait_for_turn(self) -> Ticket | None:
        call, key = self.call, self._key
        began = call.clock()
        ticket = await self._turns.take(
            self._queue, call.deadline, call.timeout, is_replay=key.may_have_completed
        )
        if ticket and ticket.is_bulk:  # Its deadline does not run while it waits for its turn.
            call.deadline += call.clock() - began
            call.is_bulk = True
        return ticket

    async def _read(self) -> tuple[Step, _Result]:
        key = self._key
        assert key.record
        result = await self.call.attempt(*retrieve_request(key.record))
        step = after_read(result)
        if step is Step.FAILED:
            assert isinstance(result, Decision)
            return await self._after_failure(result)
        if isinstance(result, RateLimitError) and key.has_waited:
            self._feedback.tell_error(result, has_record=False)
        if step is Step.RESEND and key.post_error:
            self._feedback.tell_error(key.post_error, has_record=True)
        return step, result

    async def _after_failure(self, record: Decision) -> tuple[Step, DecisionsError]:
        """Count a failed record, and choose the step that follows it."""
        error = self._last_error = self._error_of(record)
        kind, policy = kind_of(error), self.call.settings.retry
        age = self._count(record.id, record, is_free=kind.is_free)
        if age is Age.LOOKS_OLD and self._failures:
            age = Age.UNKNOWN  # A wrong clock makes all look old, so it is believed only once.
        self._failures += 1
        self._failed_record, self._key.may_have_completed = record.id, False
        has_waited = self._key.has_waited
        if age in (Age.NEW, Age.UNKNOWN) and not has_waited:
            self._feedback.tell_error(error, has_record=True)
        self._feedback.tell(Signal.NOTHING)
        if may_leave_key(kind, policy):
            self._leave_key()
        step = after_failure(kind, age, self._reevaluations, policy)
        self._reevaluations += step is Step.REEVALUATE
        may_be_old = age is not Age.NEW and not self._has_listed
        if step is Step.REEVALUATE or (step is not Step.RAISE and may_be_old):
            await self._list_records_after(record)
        if step is not Step.RAISE and (has_waited or age is Age.LOOKS_OLD or kind is Kind.QUOTA):
            return Step.NEXT_KEY_NOW, error  # It is counted, but there is nothing to wait for.
        return step, error

    def _count(
        self, record_id: str | None, record: Decision | None, *, is_free: bool = False
    ) -> Age:
        """Close the key, whose record has ended, and say whether that record was there before."""
        key, ledger, recent = self._key.text, self._ledger, self.call.settings.recent_keys
        is_first_sight = record is None or recent.is_first_sight(record.id)
        if ledger.existed_before(record_id, key):
            age = Age.OLD
        else:
            age = self._guess_age(record) if is_first_sight else Age.LOOKS_OLD
        if is_free or age is Age.OLD:
            ledger.release(key)
        else:
            ledger.charge(key, looks_like_replay=age is Age.LOOKS_OLD)
        # A plain call also reports what an earlier one has started, and never saw.
        was_missed = is_first_sight and recent.is_uncounted(self._owner, key)
        self.evaluations += not is_free and (was_missed or age in (Age.NEW, Age.UNKNOWN))
        return age

    def _guess_age(self, record: Decision | None) -> Age:
        call, sent_at = self.call, self._key.sent_at
        if self._knows_all_records:
            return Age.NEW
        if record is None or sent_at is None:
            return Age.UNKNOWN
        return guess_age(record, call.reply, call.clock() - sent_at)

    async def _list_records_after(self, record: Decision) -> None:
        """If others have been here, the records of the next retry keys follow this one."""
        if self._may_list and not self._earlier.has_no_unseen_record:
            is_whole = await list_records(self.call, self._ledger, newer_than=record.id)
            self._may_list, self._has_listed = is_whole is not None, True
            self._knows_all_records = bool(is_whole)

    def _leave_key(self) -> None:
        settings, number = self.call.settings, self._key.number + 1
        self._key = _RetryKey(number, retry_key(self._order.key, number))
        settings.recent_keys.remember(self._owner, self._order, number, self.call.began)

    def _error_of(self, record: Decision) -> DecisionsError:
        error, reply = failure_of(record), self._key.post_error
        if reply and kind_of(reply) is not Kind.IN_PROGRESS:
            # The POST's reply knows what the record does not.
            error.status_code = error.status_code or reply.status_code
            error.request_id = reply.request_id
            error.retry_after = reply.retry_after
        return error

    async def _perform(self, step: Step, result: _Result) -> None:
        call = self.call
        match step, result:
            case Step.RAISE, DecisionsError() as error:
                raise call.final_error(error)
            case Step.READ, DecisionsError() as error if _asks_to_wait_for_record(error):
                await call.back_off("read", error)
            case Step.READ, RateLimitError() as error if self._may_read_later(error):
                await self._wait_to_read(error)
            case Step.READ, _:
                call.report("read")
            case Step.POLL, _:
                await call.wait_to_poll()
            case Step.RESEND, RateLimitError() as error if self._may_change_key(error):
                self._check_may_retry(error)
                await call.back_off("next_key", error)
                self._needs_new_key = True
                raise call.final_error(error)
            case Step.RESEND, _:
                self._check_may_retry(self._key.post_error)
                await call.wait_to_resend(self._key.post_error)
            case Step.NEXT_KEY_NOW, _:
                call.report("next_key")
                call.reset_counts()
            case _:
                assert isinstance(result, DecisionsError)
                self._check_may_retry(result)
                await call.back_off("next_key", result)
                call.reset_counts()

    def _may_read_later(self, error: DecisionsError) -> bool:
        """Whether a stored 429 may be new, and there is time to wait it out."""
        is_old = self._ledger.existed_before(error.decision_id, self._key.text)
        return not is_old and not is_too_long(error.retry_after, self.call.remaining / 2)

    async def _wait_to_read(self, error: DecisionsError) -> None:
        """Reads may share the limit. So a stored 429 is read only in the next turn."""
        self._feedback.tell_error(error, has_record=True)
        self._check_may_retry(error)
        await self.call.back_off("read", error)
        self._feedback.ticket = self._turns.take_now(self._queue) or await self._wait_for_turn()
        if self._feedback.ticket is None:
            raise StoppedError
        self._key.has_waited = True

    def _may_change_key(self, error: DecisionsError) -> bool:
        """A gateway's bare 429 is never stored. The service's own may be, with no record."""
        key = self._key
        has_cost_nothing = not (key.may_have_completed or self.evaluations)
        return bool(self._earlier.may_change_key and error.code and has_cost_nothing)

    def _check_may_retry(self, error: DecisionsError | None) -> None:
        if error and not self._turns.may_retry(error):
            raise self.call.final_error(error)

    def _finish(self, decision: Decision) -> Decision:
        self._feedback.tell_answer()
        if self._earlier is NEW_KEY:  # No other call has had its key, and this one ends here.
            self.evaluations += 1
        else:
            self._count(decision.id, decision)
        if mismatch := self._order.questions.mismatch(decision):
            self.call.decision_id = usable_id(decision.id)
            raise self.call.final_error(mismatch)
        self.call.report("return")
        if "questions" not in decision.raw:  # Unnamed answers are found through these.
            vars(decision)["questions"] = self._order.questions.questions
        return decision

    def _give_up(self) -> DecisionsError:
        """The error for a create that may not go on: its last one, if it has had any."""
        self._gave_up = True
        error = self._last_error
        if error is None and self.call.attempts:
            error = ServiceError("The evaluation has not ended yet.")
        elif error is None:
            error = RateLimitError(
                "Nothing was sent: the service is limiting or failing requests, and this one "
                "could not have been answered in time. Try again later, or allow a longer timeout.",
                code=NOT_SENT,
                retry_after=_NOT_SENT_SECONDS,
            )
        wait = self._queue.throttle.retry_after(self.call.clock(), is_bulk=self.call.is_bulk)
        error.retry_after = wait or error.retry_after
        return self.call.final_error(error)


def _asks_to_wait_for_record(error: DecisionsError) -> bool:
    return kind_of(error) is Kind.IN_PROGRESS and bool(error.retry_after)
