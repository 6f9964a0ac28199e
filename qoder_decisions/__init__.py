"""An async-first, typed client for Qoder's Decisions API."""

from ._auth import ServiceAccount, TokenProvider
from ._blocking import BlockingPaginator, Client
from ._call import Attempt
from ._client import AsyncClient
from ._encoding import strip_control
from ._errors import (
    AuthenticationError,
    ConfigurationError,
    ContextTooLargeError,
    ContextUnavailableError,
    DeadlineExceededError,
    DecisionsError,
    InvalidRequestError,
    KeyReusedError,
    NotFoundError,
    PermissionDeniedError,
    QuotaExhaustedError,
    RateLimitError,
    ServiceError,
    TemporaryError,
    TransportError,
    UnexpectedReplyError,
)
from ._paging import Paginator
from ._questions import Choice, Level, Question, choice, score, yes_no
from ._records import Answer, Context, Decision, Failure, Page, Session, Template
from ._retry import RetryPolicy
from ._rubric import Rubric
from ._version import __version__

__all__ = [
    "Answer",
    "AsyncClient",
    "Attempt",
    "AuthenticationError",
    "BlockingPaginator",
    "Choice",
    "Client",
    "ConfigurationError",
    "Context",
    "ContextTooLargeError",
    "ContextUnavailableError",
    "DeadlineExceededError",
    "Decision",
    "DecisionsError",
    "Failure",
    "InvalidRequestError",
    "KeyReusedError",
    "Level",
    "NotFoundError",
    "Page",
    "Paginator",
    "PermissionDeniedError",
    "Question",
    "QuotaExhaustedError",
    "RateLimitError",
    "RetryPolicy",
    "Rubric",
    "ServiceAccount",
    "ServiceError",
    "Session",
    "Template",
    "TemporaryError",
    "TokenProvider",
    "TransportError",
    "UnexpectedReplyError",
    "__version__",
    "choice",
    "score",
    "strip_control",
    "yes_no",
]
