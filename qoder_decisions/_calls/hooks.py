"""What the hooks and the log are told. None of it holds a token or a state."""

import logging
from collections.abc import Callable
from typing import Literal, TypeVar

from attrs import frozen

from .._portal import run_soon_in_caller
from .._records import Decision

T = TypeVar("T")
Next = Literal["return", "raise", "refresh", "read", "poll", "resend", "next_key"]

log = logging.getLogger("qoder_decisions")


@frozen(kw_only=True)
class Attempt:
    """One HTTP request and what follows it, as `on_attempt` gets it.

    Attributes:
        method: "POST" or "GET".
        path: The path under the base URL, without its query.
        number: Which request of the call it is, from 1.
        elapsed: The seconds since the call began.
        status_code: The reply's status, or None if no reply came.
        code: The error's code, if it has one.
        request_id: The reply's id.
        decision_id: The latest record that the call is about.
        idempotency_key: The call's key.
        next: What the call does next: "return", "raise", "refresh" (the token), "read" (a
            record), "poll" (it again), "resend" (the same key) or "next_key".
        wait: The seconds until it does that.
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


@frozen(kw_only=True)
class Finish:
    """How one create ended, as `on_finish` gets it.

    Attributes:
        seconds: How long it took, with all of its waits.
        attempts: How many HTTP requests it made.
        evaluations: How many evaluations it is known to have started, failed ones included.
            A replay is not one, if the client can tell that it is a replay. An evaluation
            whose call ended without its reply counts for the call that gets it.
        decision: The completed Decision, or None.
        error: What it raised, or None. After a cancellation, that is `CancelledError`.
    """

    seconds: float
    attempts: int
    evaluations: int
    decision: Decision | None
    error: BaseException | None


def call_hook(name: str, hook: Callable[[T], object], value: T) -> None:
    """Call a user's hook. A broken one must not cost the caller a paid Decision."""

    def call() -> None:
        try:
            hook(value)
        except Exception:
            log.exception("%s raised", name)

    run_soon_in_caller(call)


def report_finish(
    hook: Callable[[Finish], object] | None,
    result: Decision | BaseException,
    seconds: float = 0.0,
    attempts: int = 0,
    evaluations: int = 0,
) -> None:
    """Tell `on_finish`, if there is one, how a create ended."""
    if hook is None:
        return
    finish = Finish(
        seconds=seconds,
        attempts=attempts,
        evaluations=evaluations,
        decision=result if isinstance(result, Decision) else None,
        error=None if isinstance(result, Decision) else result,
    )
    call_hook("on_finish", hook, finish)


def log_attempt(level: int, attempt: Attempt) -> None:
    outcome = f"{attempt.status_code or 'no reply'} {attempt.code or ''}".rstrip()
    plan: str = attempt.next
    if attempt.wait:
        plan += f" in {attempt.wait:.2f} s"
    details = attempt.method, attempt.path, outcome, plan
    log.log(level, "%s %s: %s; %s", *details, extra={"attempt": attempt})
