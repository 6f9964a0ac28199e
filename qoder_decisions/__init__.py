"""An async-first, typed client for Qoder's Decisions API."""

from . import _pickles
from ._blocking import BlockingPaginator, Client
from ._calls.hooks import Attempt, Finish
from ._calls.paging import Paginator
from ._client import AsyncClient
from ._errors import (
    AuthenticationError,
    ConfigurationError,
    ContextTooLargeError,
    ContextUnavailableError,
    DeadlineExceededError,
    DecisionsError,
    InvalidRequestError,
    KeyReusedError,
    MissingSessionError,
    NotFoundError,
    PermissionDeniedError,
    QuotaExhaustedError,
    RateLimitError,
    ServiceError,
    TemporaryError,
    TransportError,
    UnexpectedReplyError,
)
from ._http.auth import ServiceAccount, TokenProvider
from ._questions import Choice, Level, Question, choice, score, yes_no
from ._records import Answer, Context, Decision, Failure, Message, Page, Session, Template, Turn
from ._retry import RetryPolicy
from ._rubric import Rubric
from ._version import __version__
from ._wire.encoding import strip_control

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
    "Finish",
    "InvalidRequestError",
    "KeyReusedError",
    "Level",
    "Message",
    "MissingSessionError",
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
    "Turn",
    "UnexpectedReplyError",
    "__version__",
    "choice",
    "score",
    "strip_control",
    "yes_no",
]


_pickles.publish(__name__, former_modules=["_auth", "_call", "_encoding", "_paging"])
