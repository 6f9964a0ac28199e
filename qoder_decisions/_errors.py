"""The errors, sorted by what the caller does next.

DecisionsError
├── ConfigurationError        fix the client's settings
├── InvalidRequestError       fix the input (also a ValueError)
│   └── KeyReusedError        send the original request, or use a new key
├── AuthenticationError       fix the token
├── PermissionDeniedError     get access
├── NotFoundError             fix the id
│   └── MissingSessionError   leave this Session out
├── QuotaExhaustedError       add quota
├── ContextTooLargeError      shrink the context
├── ContextUnavailableError   wait until the Session has something to judge
├── UnexpectedReplyError      the service broke its contract; repeating will not help
└── TemporaryError            wait, then repeat the call with the error's key
    ├── RateLimitError
    ├── ServiceError
    ├── TransportError
    └── DeadlineExceededError (also a TimeoutError)
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any


class DecisionsError(Exception):
    """The base of every error raised here. A detail that does not apply is None.

    Attributes:
        message: What happened, and what to do about it.
        code: The service's code, such as "decision_timeout". It may add codes at any time.
        status_code: The HTTP status.
        request_id: The id to give to the service's support.
        decision_id: The latest record of the request.
        idempotency_key: Pass this to `create` again to continue the same request.
        retry_after: The seconds that the service asks you to wait.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        status_code: int | None = None,
        request_id: str | None = None,
        decision_id: str | None = None,
        idempotency_key: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.status_code = status_code
        self.request_id = request_id
        self.decision_id = decision_id
        self.idempotency_key = idempotency_key
        self.retry_after = retry_after

    def __str__(self) -> str:
        details = ", ".join(
            f"{name}={value}"
            for name, value in vars(self).items()
            if value is not None and name not in ("message", "path", "__notes__")
        )
        return f"{self.message} ({details})" if details else self.message


class ConfigurationError(DecisionsError, ValueError):
    """A setting is unusable, or the client is closed."""


class InvalidRequestError(DecisionsError, ValueError):
    """The input breaks a rule.

    Attributes:
        path: The place, such as `state.log[3]`, if it was found before sending.
    """

    def __init__(self, message: str, *, path: str | None = None, **details: Any) -> None:
        super().__init__(message, **details)
        self.path = path


class KeyReusedError(InvalidRequestError):
    """The idempotency key already belongs to another request."""


class AuthenticationError(DecisionsError):
    """The token is missing, invalid or expired."""


class PermissionDeniedError(DecisionsError):
    """The token is valid, but may not do this."""


class NotFoundError(DecisionsError):
    """The Decision, Session or cursor does not exist for this token."""


class MissingSessionError(NotFoundError):
    """The service works, and does not have this Session. Jobs and streams check a 404 for that."""


class QuotaExhaustedError(DecisionsError):
    """The account has no decisions left."""


class ContextTooLargeError(DecisionsError):
    """The context and questions exceed the judge's budget."""


class ContextUnavailableError(DecisionsError):
    """The Session holds nothing to judge."""


class UnexpectedReplyError(DecisionsError):
    """A redirect, a broken cursor, or answers that do not fit the questions."""


class TemporaryError(DecisionsError):
    """The call gave up on a temporary fault. Repeat it later with the error's key."""


class RateLimitError(TemporaryError):
    """The service limits the rate. With the code "not_sent", nothing was sent."""


class ServiceError(TemporaryError):
    """The service, or the judge behind it, failed."""


class TransportError(TemporaryError):
    """No readable reply arrived. The request may still have run."""


class DeadlineExceededError(TemporaryError, TimeoutError):
    """The call timed out. The evaluation may still complete."""


IN_PROGRESS = "decision_in_progress"

# These codes are ours, not the service's.
NOT_SENT = "not_sent"  # The call waited in our own queue until it was too late.
NO_CONNECTION = "no_connection"  # No connection could be made, so nothing was sent.
BAD_CONNECTION = "bad_connection_setup"  # The same, and only a change of settings will help.

# A failed record has a code but no HTTP status; this is the one its POST would have had.
STATUS_OF_CODE = {
    "invalid_decision_input": 400,
    "decision_quota_exhausted": 402,
    "idempotency_key_reused": 409,
    IN_PROGRESS: 409,
    "decision_context_too_large": 422,
    "decision_context_unavailable": 422,
    "decision_rate_limited": 429,
    "decision_cancelled": 499,
    "decision_internal_error": 500,
    "decision_context_read_failed": 502,
    "decision_invalid_upstream_response": 502,
    "decision_upstream_error": 502,
    "decision_upstream_unavailable": 503,
    "decision_timeout": 504,
}

_TRY_LATER = ServiceError, "Try again later, with the same idempotency key if there is one."
_FIX_INPUT = InvalidRequestError, "Fix the request before sending it again."
_BY_CODE: dict[str | None, tuple[type[DecisionsError], str]] = {
    "idempotency_key_reused": (
        KeyReusedError,
        "Send the original request, or use a new key. The order of a state's keys counts too, "
        "and a queue or a cache may have sorted them.",
    ),
    "decision_context_too_large": (ContextTooLargeError, "Shorten the state or the questions."),
    "decision_context_unavailable": (
        ContextUnavailableError,
        "Once the Session has messages, judge it with a new key.",
    ),
    IN_PROGRESS: _TRY_LATER,
}
_BY_STATUS: dict[int, tuple[type[DecisionsError], str]] = {
    401: (AuthenticationError, "Check that the token is current and belongs to this region."),
    402: (QuotaExhaustedError, "Add to the account's quota, then try again."),
    403: (PermissionDeniedError, "Check the token's permissions and the Workspace's settings."),
    404: (
        NotFoundError,
        "Check the id: it may be archived, expired or out of this token's scope. "
        "Check that the base URL ends in /api/v1/forward.",
    ),
    407: (InvalidRequestError, "The proxy wants a login. Check HTTP_PROXY and ALL_PROXY."),
    408: _TRY_LATER,
    413: (InvalidRequestError, "Make the request smaller."),
    429: (RateLimitError, "Slow down, or allow a longer timeout."),
}


def service_error(
    status: int | None, code: str | None, message: str, advice: str = "", **details: Any
) -> DecisionsError:
    """Build the error for something the service reported, with this or the usual advice."""
    if status is None or status >= 499:
        kind: tuple[type[DecisionsError], str] = _TRY_LATER
    else:
        kind = _BY_STATUS.get(status) or _BY_CODE.get(code, _FIX_INPUT)
    cls, usual_advice = kind
    advice = advice or usual_advice
    return cls(f"{message.rstrip('. ')}. {advice}", code=code, status_code=status, **details)


def invalid(path: str, problem: str) -> InvalidRequestError:
    """Build the error for an input rule that was found broken before sending."""
    return InvalidRequestError(f"{path} {problem}.", path=path, code="invalid_decision_input")


def no_reply_within(seconds: float) -> TransportError:
    """Build the error for one request that took too long."""
    return TransportError(f"Timeout: no complete reply within {seconds:g} s.")


def misconfigured(name: str, problem: str) -> ConfigurationError:
    """Build the error for a setting that cannot be used."""
    return ConfigurationError(f"{name} {problem}.")


def code_of(error: DecisionsError) -> str:
    """The service's code, or one made of the class's name, such as `not_found`."""
    error_class = NotFoundError if isinstance(error, NotFoundError) else type(error)
    words = re.findall("[A-Z][a-z]+", error_class.__name__.removesuffix("Error"))
    return error.code or "_".join(words).lower()


class Kind(Enum):
    """What an error means. Whatever depends on that is decided by its kind."""

    BAD_INPUT = auto()  # This input cannot be judged: a coded 400, a 413, a 422, no such Session.
    NOT_FOUND = auto()  # A 404. The Session is missing, or the URL is wrong.
    REJECTED = auto()  # A redirect, or a 4xx with no code. It may come from a gateway.
    UNUSABLE = auto()  # The Decision completed, but its answers do not fit the questions.
    FORBIDDEN = auto()  # A 403.
    BAD_SETUP = auto()  # The token, a setting, a certificate or a proxy is wrong.
    QUOTA = auto()  # A 402.
    RATE_LIMIT = auto()  # A 429.
    IN_PROGRESS = auto()  # The evaluation is still running.
    UNAVAILABLE = auto()  # A 503.
    NO_CONNECTION = auto()  # The service could not be reached.
    NO_REPLY = auto()  # The reply was lost, cut or unreadable.
    FAULT = auto()  # Any other 5xx, a 408 or a 499.
    TIMED_OUT = auto()  # The call's deadline passed.

    @property
    def is_temporary(self) -> bool:
        """Whether the same request may work if it is repeated."""
        return self in _TEMPORARY

    @property
    def is_free(self) -> bool:
        """Whether it is a refusal that starts no evaluation, even if it has a record."""
        return self in (Kind.QUOTA, Kind.RATE_LIMIT)

    @property
    def stops_the_run(self) -> bool:
        """Whether it is about the account or the client, so that every item would meet it."""
        return self in (Kind.BAD_SETUP, Kind.FORBIDDEN, Kind.QUOTA)


_TEMPORARY = {
    Kind.RATE_LIMIT,
    Kind.IN_PROGRESS,
    Kind.UNAVAILABLE,
    Kind.NO_CONNECTION,
    Kind.NO_REPLY,
    Kind.FAULT,
    Kind.TIMED_OUT,
}


def kind_of(error: DecisionsError) -> Kind:
    """Classify an error. This is the only place that does."""
    match error:
        case ConfigurationError() | AuthenticationError() | DecisionsError(status_code=407):
            return Kind.BAD_SETUP
        case TransportError() if error.code == BAD_CONNECTION:
            return Kind.BAD_SETUP
        case TransportError() if error.code == NO_CONNECTION:
            return Kind.NO_CONNECTION
        case TransportError():
            return Kind.NO_REPLY
        case DeadlineExceededError():
            return Kind.TIMED_OUT
        case RateLimitError():
            return Kind.RATE_LIMIT
        case TemporaryError() if error.code == IN_PROGRESS:
            return Kind.IN_PROGRESS
        case TemporaryError(status_code=503):
            return Kind.UNAVAILABLE
        case TemporaryError():
            return Kind.FAULT
        case QuotaExhaustedError():
            return Kind.QUOTA
        case PermissionDeniedError():
            return Kind.FORBIDDEN
        case MissingSessionError():
            return Kind.BAD_INPUT
        case NotFoundError():
            return Kind.NOT_FOUND
        case UnexpectedReplyError(decision_id=str()) if error.status_code is None:
            return Kind.UNUSABLE
        case UnexpectedReplyError():
            return Kind.REJECTED
        case InvalidRequestError(code=None, status_code=int(status)) if status not in (413, 422):
            return Kind.REJECTED
    return Kind.BAD_INPUT


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Guard the imports that an extra provides, so that a missing one is named."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs qoder-decisions[{extra}], as {error.name} is not installed. "
            f'In a clone of the project, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
