"""The errors, sorted by what the caller does next.

DecisionsError
├── ConfigurationError        fix the client's settings
├── InvalidRequestError       fix the input (also a ValueError)
│   └── KeyReusedError        send the original request, or use a new key
├── AuthenticationError       fix the token
├── PermissionDeniedError     get access
├── NotFoundError             fix the id
├── QuotaExhaustedError       top up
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
from typing import Any


class DecisionsError(Exception):
    """The base of every error raised here. A detail that does not apply is None.

    Passing `idempotency_key` to `create` again picks the same operation up.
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
    """The input breaks a rule. `path` names the place, if it was found before sending."""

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


class QuotaExhaustedError(DecisionsError):
    """The account has no decisions left."""


class ContextTooLargeError(DecisionsError):
    """The context and questions exceed the judge's budget."""


class ContextUnavailableError(DecisionsError):
    """The Session holds nothing to judge."""


class UnexpectedReplyError(DecisionsError):
    """A redirect, a broken cursor, or answers that do not fit the questions."""


class TemporaryError(DecisionsError):
    """The call gave up on a fault that may pass."""


class RateLimitError(TemporaryError):
    """The service asks for a slower pace."""


class ServiceError(TemporaryError):
    """The service, or the judge behind it, failed."""


class TransportError(TemporaryError):
    """No readable reply arrived. The request may still have run."""


class DeadlineExceededError(TemporaryError, TimeoutError):
    """The call's deadline passed. The evaluation may still complete."""


IN_PROGRESS = "decision_in_progress"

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
    "idempotency_key_reused": (KeyReusedError, "Send the original request, or use a new key."),
    "decision_context_too_large": (ContextTooLargeError, "Shorten the state or the questions."),
    "decision_context_unavailable": (
        ContextUnavailableError,
        "Once the Session has messages, judge it with a new key.",
    ),
    IN_PROGRESS: _TRY_LATER,
}
_BY_STATUS: dict[int, tuple[type[DecisionsError], str]] = {
    401: (AuthenticationError, "Check that the token is current and belongs to this region."),
    402: (QuotaExhaustedError, "Top up the quota, then try again."),
    403: (PermissionDeniedError, "Check the token's permissions and the Workspace's settings."),
    404: (
        NotFoundError,
        "Check the id and the base URL; it may be archived, expired or out of this token's scope.",
    ),
    408: _TRY_LATER,
    413: (InvalidRequestError, "Keep the request under 1 MiB."),
    429: (RateLimitError, "Slow down, or allow a longer timeout."),
}


def service_error(
    status: int | None, code: str | None, message: str, **details: Any
) -> DecisionsError:
    """Build the error for something the service reported, with advice on what to do."""
    if status is None or status >= 499:
        kind: tuple[type[DecisionsError], str] = _TRY_LATER
    else:
        kind = _BY_STATUS.get(status) or _BY_CODE.get(code, _FIX_INPUT)
    cls, advice = kind
    return cls(f"{message.rstrip('. ')}. {advice}", code=code, status_code=status, **details)


def invalid(path: str, problem: str) -> InvalidRequestError:
    """Build the error for an input rule that was found broken before sending."""
    return InvalidRequestError(f"{path} {problem}.", path=path, code="invalid_decision_input")


# These are about the account or the client, so every other item would meet them too.
STOPS_THE_RUN = (
    AuthenticationError | ConfigurationError | PermissionDeniedError | QuotaExhaustedError
)


def code_of(error: DecisionsError) -> str:
    """The service's code, or one made of the class's name, such as `not_found`."""
    words = re.findall("[A-Z][a-z]+", type(error).__name__.removesuffix("Error"))
    return error.code or "_".join(words).lower()
