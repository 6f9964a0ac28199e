"""What a client remembers from one call to the next. Its size is bounded."""

from collections import OrderedDict
from collections.abc import Hashable
from hashlib import sha256
from typing import Any, NamedTuple

from .create_types import CreateRequest

_MOST_KEYS = 10_000
# Once the service has forgotten a chain's first key, other callers start there again. So must we.
_KEY_LIFETIME = 23 * 3600


class _Chain(NamedTuple):
    body_digest: bytes
    key_number: int
    began: float


class RecentKeys:
    """How far recent keys got along their retry keys, and which records they led to."""

    def __init__(self) -> None:
        self._chains: OrderedDict[Hashable, _Chain] = OrderedDict()
        self._seen: OrderedDict[Hashable, None] = OrderedDict()
        self._uncounted: OrderedDict[Hashable, None] = OrderedDict()

    def key_number(self, owner: Hashable, request: CreateRequest, now: float) -> int:
        """The first retry key of a request that is not known to have failed."""
        chain = self._chain(owner, request, now)
        return chain.key_number if chain else 0

    def remember(
        self, owner: Hashable, request: CreateRequest, key_number: int, now: float
    ) -> None:
        """Note that every retry key before `key_number` has failed."""
        chain = self._chain(owner, request, now) or _Chain(sha256(request.body).digest(), 0, now)
        furthest = max(key_number, chain.key_number)
        self._chains[owner, request.key] = chain._replace(key_number=furthest)
        self._chains.move_to_end((owner, request.key))
        _trim(self._chains)

    def _chain(self, owner: Hashable, request: CreateRequest, now: float) -> _Chain | None:
        chain = self._chains.get((owner, request.key))
        if chain is None or now - chain.began > _KEY_LIFETIME:
            return None
        return chain if chain.body_digest == sha256(request.body).digest() else None

    def is_first_sight(self, decision_id: str) -> bool:
        """Note a record, and say whether it is new to this client."""
        if decision_id in self._seen:
            return False
        self._seen[decision_id] = None
        _trim(self._seen)
        return True

    def note_uncounted(self, owner: Hashable, key: str) -> None:
        """Note a key whose call has ended before its evaluation could be counted."""
        self._uncounted[owner, key] = None
        _trim(self._uncounted)

    def is_uncounted(self, owner: Hashable, key: str) -> bool:
        return (owner, key) in self._uncounted


def _trim(memory: OrderedDict[Hashable, Any]) -> None:
    if len(memory) > _MOST_KEYS:
        memory.popitem(last=False)
