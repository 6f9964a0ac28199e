"""One public call: its deadline, its attempts, and the waits between them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar

from attrs import field, frozen

from .._errors import IN_PROGRESS, DeadlineExceededError, DecisionsError, TemporaryError
from .._records import Decision
from .._retry import RetryPolicy, backoff, checked_seconds, counts_as_resend, poll_gap
from .._wire.replies import Reply, failure_of, read, retrieve_request
from .._wire.requests import Request
from .auth import Credential
from .transport import Transport

T = TypeVar("T")
Next = Literal["return", "raise", "refresh", "read", "poll", "resend", "next_key"]

log = logging.getLogger("qoder_decisions")


@frozen(kw_only=True)
class Attempt:
    """One HTTP attempt and what follows it. It holds no token and no state.

    `number` counts from 1 within the call, `elapsed` is the seconds since the call
    began, and `wait` the seconds until the `next` step.
    """

    method: str
    path: str
    number: int
    elapsed: float
    status_code: int | None
    code: str | None
    request_id: str | None
    decision_id: str | None
    idempotency_key: str | None
    next: Next
    wait: float


@frozen
class Settings:
    """What a client gives each of its calls."""

    transport: Transport
    credential: Credential
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    retry: RetryPolicy
    on_attempt: Callable[[Attempt], object] | None


class Call:
    """The state of one call, from its first attempt to its deadline."""

    key: str | None = None
    decision_id: str | None = None
    reply: Reply | None = None
    _request: Request
    _error: DecisionsError | None = None
    _attempts = _resends = _waits = _polls = 0
    _refreshed = False

    def __init__(self, settings: Settings, timeout: float | None) -> None:
        self.settings = settings
        self._timeout = settings.timeout if timeout is None else checked_seconds(timeout, "timeout")
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock()

    @property
    def elapsed(self) -> float:
        return self._clock() - self._began

    @property
    def remaining(self) -> float:
        return self._began + self._timeout - self._clock()

    async def in_time(self, wait: Awaitable[T]) -> T:
        """Await something until the deadline at most. Every wait of a call goes through here."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self.remaining):
                return await wait
        advice = "Repeat the call with this idempotency key to pick it up." if self.key else ""
        raise DeadlineExceededError(
            f"No result within {self._timeout:g} s. {advice}".rstrip(),
            request_id=self.reply.request_id if self.reply else None,
            decision_id=self.decision_id,
            idempotency_key=self.key,
        )

    async def fetch(self, request: Request, parse: Callable[[Any], T]) -> T:
        """Get something, through passing faults."""
        while isinstance(result := await self.attempt(request, parse), DecisionsError):
            if not isinstance(result, TemporaryError):
                raise self.failing(result)
            await self.before_resend(result)
        self.report("return")
        return result

    async def poll(self, decision_id: str) -> Decision:
        """Read one record until it ends."""
        self.decision_id = decision_id
        while True:
            result = await self.attempt(*retrieve_request(decision_id))
            if isinstance(result, DecisionsError):
                if not isinstance(result, TemporaryError):
                    raise self.failing(result)
            elif result.status == "failed":
                raise self.failing(failure_of(result))
            elif result.status == "completed":
                self.report("return")
                return result
            await self.before_poll()

    async def attempt(
        self, request: Request, parse: Callable[[Any], T], key: str | None = None
    ) -> T | DecisionsError:
        """Make one attempt, and a second if the first token of this call to be refused renews."""
        settings = self.settings
        self._request, self.reply, self._error = request, None, None
        self._attempts += 1
        token: str | DecisionsError | None = settings.credential.fixed
        if token is None:
            token = await self.in_time(settings.credential.ask())
        if isinstance(token, DecisionsError):
            self._error = token
            return token
        headers = {**settings.headers, "Authorization": f"Bearer {token}"}
        if key is not None:
            headers["Idempotency-Key"] = key
        seconds = settings.retry.attempt_timeout
        sending = settings.transport.send(request, headers, seconds)
        # A timer costs a tenth of a call, so none is set if the attempt's own must fire first.
        bounded = seconds < self.remaining and settings.transport.has_free_slot()
        reply = await (sending if bounded else self.in_time(sending))
        if not isinstance(reply, Reply):
            self._error = reply
            return reply
        self.reply = reply
        result = read(reply, parse, token)
        if isinstance(result, DecisionsError):
            self._error = result
            if reply.status == 401 and not self._refreshed and settings.credential.discard(token):
                self._refreshed = True
                self.report("refresh")
                return await self.attempt(request, parse, key)
        return result

    async def before_resend(self, error: DecisionsError | None) -> None:
        if counts_as_resend(error):
            self._resends += 1
        if error is None or error.code == IN_PROGRESS:
            await self.before_poll("resend", error)
        elif self._resends > self.settings.retry.max_resends:
            raise self.failing(error)
        else:
            await self.back_off("resend", error)

    async def back_off(self, step: Next, error: DecisionsError) -> None:
        """Wait after an error, or raise it if the wait cannot fit in the deadline."""
        wait = backoff(self.settings.retry, self._waits, self._asked(error), self.remaining)
        if wait >= self.remaining:
            raise self.failing(error)
        self._waits += 1
        self.report(step, wait)
        await self.in_time(self.pause(wait))

    async def before_poll(self, step: Next = "poll", error: DecisionsError | None = None) -> None:
        error = error or self._error
        if error and self._asked(error):
            return await self.back_off(step, error)
        wait = poll_gap(self.settings.retry, self._polls, self.remaining)
        self._polls += 1
        self.report(step, wait)
        return await self.in_time(self.pause(wait))

    def _asked(self, error: DecisionsError) -> float:
        """The longer Retry-After: that of the error, or of a read that came after it."""
        return max(error.retry_after or 0, (self._error and self._error.retry_after) or 0)

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def failing(self, error: DecisionsError) -> DecisionsError:
        """Mark the error that ends the call with its key and record."""
        self.report("raise")
        error.idempotency_key = self.key
        error.decision_id = error.decision_id or self.decision_id
        return error

    def report(self, step: Next, wait: float = 0.0) -> None:
        """Tell the log and the hook about the last attempt."""
        level = logging.DEBUG if step == "return" else logging.INFO
        hook = self.settings.on_attempt
        if hook is None and not log.isEnabledFor(level):
            return
        attempt = Attempt(
            method=self._request.method,
            path=self._request.path.partition("?")[0],
            number=self._attempts,
            elapsed=self.elapsed,
            status_code=self.reply.status if self.reply else None,
            code=self._error.code if self._error else None,
            request_id=self.reply.request_id if self.reply else None,
            decision_id=self.decision_id,
            idempotency_key=self.key,
            next=step,
            wait=wait,
        )
        outcome = f"{attempt.status_code or 'no reply'} {attempt.code or ''}".rstrip()
        plan = f"{step} in {wait:.2f} s" if wait else step
        log.log(
            level, "%s %s: %s; %s", attempt.method, attempt.path, outcome, plan,
            extra={"attempt": attempt},
        )  # fmt: skip
        if hook is not None:
            try:
                hook(attempt)
            except Exception:  # A broken hook must not cost the caller a paid Decision.
                log.exception("on_attempt raised")
