"""One public call: its deadline, its attempts, and the waits between them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from attrs import field, frozen

from .._errors import (
    NOT_SENT,
    ConfigurationError,
    DeadlineExceededError,
    DecisionsError,
    Kind,
    TransportError,
    kind_of,
    no_reply_within,
)
from .._http.auth import Credential
from .._http.transport import Transport
from .._records import Decision
from .._retry import RetryPolicy, backoff, is_too_long, poll_gap
from .._throttle.permit import Signal, signal_of
from .._throttle.send_queue import SendQueue, SendQueues
from .._wire.limits import checked_timeout
from .._wire.replies import Reply, failure_of, read, retrieve_request
from .._wire.requests import Request
from .hooks import Attempt, Finish, Next, call_hook, log, log_attempt
from .recent_keys import RecentKeys

T = TypeVar("T")

_TIMER_PRECISION = 0.02  # The event loop may run a timer early by so many seconds.
_SPARE_TOKEN_SECONDS = 1.0
_CLOSED_MEANWHILE = (
    "The client was closed while this call was under way. "
    "Repeat it on an open client, with the same idempotency key if there is one."
)


@frozen
class Settings:
    """What a client gives each of its calls."""

    transport: Transport
    credential: Credential
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    retry: RetryPolicy
    on_attempt: Callable[[Attempt], object] | None
    on_finish: Callable[[Finish], object] | None
    queues: SendQueues
    recent_keys: RecentKeys
    read_queue: SendQueue | None = None  # Paces the many reads of a job or a stream.


class Call:
    """The state of one call, from its first attempt to its deadline.

    Attributes:
        key: The idempotency key of a create.
        decision_id: The latest record that the call is about.
        deadline: When it must end, in the event loop's time.
        attempts: How many requests it has made.
        is_bulk: Whether it has had a permit as an item of a job or a stream.
        reply: The reply to the last of them, if one came.
    """

    def __init__(
        self,
        settings: Settings,
        timeout: float | None,
        key: str | None = None,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.settings = settings
        self.timeout = settings.timeout if timeout is None else checked_timeout(timeout)
        self.clock = asyncio.get_running_loop().time
        self.began = self.clock()
        self.deadline = self.began + self.timeout
        self.key = key
        self.decision_id: str | None = None
        self.attempts = 0
        self.is_bulk = False
        self.reply: Reply | None = None
        self._sleep = sleep
        self._unreported: Request | None = None  # The last request, until the hook hears of it.
        self._error: DecisionsError | None = None  # What the last attempt gave.
        self._last_error: DecisionsError | None = None  # The same, unless the deadline cut it.
        self._resends = self._waits = self._polls = 0
        self._has_renewed_token = False
        self._began_closed = settings.transport.closed
        self._spare_token: tuple[str | DecisionsError, float] | None = None  # And until when.

    @property
    def elapsed(self) -> float:
        return self.clock() - self.began

    @property
    def remaining(self) -> float:
        return self.deadline - self.clock()

    def had_no_time(self) -> DecisionsError:
        """The error for a timeout such as `deadline - now` that had passed when the call began."""
        message = f"Nothing was sent, since the timeout of {self.timeout:g} s had passed."
        return self.final_error(DeadlineExceededError(message, code=NOT_SENT))

    async def within_deadline(self, wait: Awaitable[T]) -> T:
        """Await something, and raise `DeadlineExceededError` if the deadline comes first."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self.deadline):
                return await wait
        raise self.timed_out()

    def timed_out(self) -> DecisionsError:
        """The error for a call whose deadline has passed. It names the last failure."""
        message = f"No result within {self.timeout:g} s."
        if self._last_error:
            message += f" The last error was: {self._last_error}."
        if self.key:
            message += " Repeat the call with this idempotency key to continue the same request."
        request_id = self.reply.request_id if self.reply else None
        return self.final_error(DeadlineExceededError(message, request_id=request_id))

    async def fetch(self, request: Request, parse: Callable[[Any], T]) -> T:
        """Get something, through temporary faults."""
        if self.timeout <= 0:
            raise self.had_no_time()
        attempt = self._paced_attempt if self.settings.read_queue else self.attempt
        while isinstance(result := await attempt(request, parse), DecisionsError):
            if not kind_of(result).is_temporary:
                raise self.final_error(result)
            await self.wait_to_resend(result)
        self.report("return")
        return result

    async def _paced_attempt(
        self, request: Request, parse: Callable[[Any], T]
    ) -> T | DecisionsError:
        queue, policy = self.settings.read_queue, self.settings.retry
        assert queue
        permit = await self.within_deadline(queue.wait(policy, None, is_bulk=True))
        assert permit
        signal, retry_after = Signal.NOTHING, 0.0
        try:
            result = await self.attempt(request, parse)
            signal = Signal.WORKING
            if isinstance(result, DecisionsError) and kind_of(result).is_temporary:
                signal, retry_after = signal_of(result, has_record=False), result.retry_after or 0
            return result
        finally:
            queue.learn(permit, signal, retry_after, policy)

    async def poll(self, decision_id: str) -> Decision:
        """Read one record until it ends."""
        self.decision_id = decision_id
        if self.timeout <= 0:
            raise self.had_no_time()
        while True:
            result = await self.attempt(*retrieve_request(decision_id))
            if isinstance(result, DecisionsError):
                if not kind_of(result).is_temporary:
                    raise self.final_error(result)
            elif result.status == "failed":
                raise self.final_error(failure_of(result))
            elif result.status == "completed":
                self.report("return")
                return result
            await self.wait_to_poll()

    async def attempt(
        self, request: Request, parse: Callable[[Any], T], key: str | None = None
    ) -> T | DecisionsError:
        """Make one attempt. After the call's first 401, make another with a new token."""
        settings = self.settings
        credential = settings.credential
        self._unreported, self.reply, self._error = request, None, None
        self.attempts += 1
        token = credential.fixed or await self._token()
        if isinstance(token, DecisionsError):
            self._error = self._last_error = token
            return token

        if request.body is None:
            await self._wait_out_retry_after(credential.identity_of(token))
        headers = {**settings.headers, "Authorization": f"Bearer {token}"}
        if key is not None:
            headers["Idempotency-Key"] = key
        seconds = min(settings.retry.attempt_timeout, request.max_seconds)
        reply = await settings.transport.send(request, headers, seconds, self.deadline)
        if isinstance(reply, Reply):
            self.reply = reply
            result = read(reply, parse, token)
        elif isinstance(reply, DeadlineExceededError):
            self._last_error = reply
            raise self.timed_out()
        elif isinstance(reply, ConfigurationError) and self._was_closed_meanwhile():
            raise self.final_error(TransportError(_CLOSED_MEANWHILE))
        else:
            result = reply or self._silence(seconds)
        if not isinstance(result, DecisionsError):
            self._last_error = None
            return result

        self._error = self._last_error = result
        if result.status_code == 401 and not self._has_renewed_token and credential.discard(token):
            self._has_renewed_token = True
            self.report("refresh")
            return await self.attempt(request, parse, key)
        return result

    def _was_closed_meanwhile(self) -> bool:
        return self.settings.transport.closed and not self._began_closed

    async def identity(self) -> Hashable:
        """Whose limits and keys apply. The token that shows it serves the next attempt too."""
        credential = self.settings.credential
        token = credential.fixed or await self._token()
        self._spare_token = token, self.clock() + _SPARE_TOKEN_SECONDS
        return credential.identity_of(token)

    async def _token(self) -> str | DecisionsError:
        spare, self._spare_token = self._spare_token, None
        if spare and self.clock() < spare[1]:
            return spare[0]
        return await self.within_deadline(self.settings.credential.ask())

    async def _wait_out_retry_after(self, identity: Hashable) -> None:
        """Reads may share the limit, so they wait with the creates, if they have the time."""
        throttle = self.settings.queues.of(identity).throttle
        wait = throttle.retry_after(self.clock(), is_bulk=self.is_bulk)
        if 0 < wait < self.remaining / 2:
            await self._sleep(wait)

    def _silence(self, seconds: float) -> DecisionsError:
        """The error for an attempt that ran out of time. Raise if the whole call has."""
        if self.remaining < _TIMER_PRECISION:
            raise self.timed_out()
        return no_reply_within(seconds)

    def reset_counts(self) -> None:
        """Give the call all of its resends again, and poll at short gaps again."""
        self._resends = self._polls = 0

    async def wait_to_resend(self, error: DecisionsError | None) -> None:
        """Wait before sending the same request again, or raise if it has had its resends."""
        if error is None or kind_of(error) is Kind.IN_PROGRESS:
            await self.wait_to_poll("resend", error)
            return
        if kind_of(error) is not Kind.RATE_LIMIT:
            self._resends += 1
        if self._resends > self.settings.retry.max_resends:
            raise self.final_error(error)
        await self.back_off("resend", error)

    async def back_off(self, step: Next, error: DecisionsError) -> None:
        """Wait after an error, or raise it if the wait cannot fit in the deadline."""
        wait = backoff(self.settings.retry, self._waits, self._retry_after(error), self.remaining)
        if is_too_long(wait, self.remaining):
            raise self.final_error(error)
        self._waits += 1
        await self._wait(step, wait)

    async def wait_to_poll(self, step: Next = "poll", error: DecisionsError | None = None) -> None:
        """Wait before looking at a running evaluation again."""
        error = error or self._error
        if error and self._retry_after(error):
            await self.back_off(step, error)
            return
        wait = poll_gap(self.settings.retry, self._polls, self.remaining)
        self._polls += 1
        await self._wait(step, wait)

    async def _wait(self, step: Next, seconds: float) -> None:
        self.report(step, seconds)
        await self.within_deadline(self._sleep(seconds))

    def _retry_after(self, error: DecisionsError) -> float:
        """The longer Retry-After: that of the error, or of a read that came after it."""
        latest = self._error or error
        return max(error.retry_after or 0, latest.retry_after or 0)

    def final_error(self, error: DecisionsError) -> DecisionsError:
        """Mark the error that ends the call with its key and record."""
        self.report("raise")
        error.idempotency_key = self.key
        error.decision_id = error.decision_id or self.decision_id
        return error

    def report(self, step: Next, wait: float = 0.0) -> None:
        """Tell the log and the hook about the last attempt, unless they know of it."""
        request, self._unreported = self._unreported, None
        level = logging.DEBUG if step == "return" else logging.INFO
        hook = self.settings.on_attempt
        if request is None or (hook is None and not log.isEnabledFor(level)):
            return
        attempt = Attempt(
            method=request.method,
            path=request.path.partition("?")[0],
            number=self.attempts,
            elapsed=self.elapsed,
            status_code=getattr(self.reply, "status", None),
            code=getattr(self._error, "code", None),
            request_id=getattr(self.reply, "request_id", None),
            decision_id=self.decision_id,
            idempotency_key=self.key,
            next=step,
            wait=wait,
        )
        log_attempt(level, attempt)
        if hook is not None:
            call_hook("on_attempt", hook, attempt)
