"""What a client remembers from one call to the next. Its size is bounded."""

from collections import OrderedDict
from collections.abc import Hashable
from hashlib import sha256
from typing import NamedTuple

_MOST_KEYS = 10_000
# Once the service has forgotten a chain's first key, other callers start there again. So must we.
_KEY_LIFETIME = 23 * 3600


class _Chain(NamedTuple):
    body_digest: bytes
    link: int
    began: float


class Memory:
    """How far recent keys got along their chains, and which Decisions were seen.

    Attributes:
        trusts_clock: False once a new record has looked old by the `Date` header.
    """

    def __init__(self) -> None:
        self.trusts_clock = True
        self._links: OrderedDict[Hashable, _Chain] = OrderedDict()
        self._seen: OrderedDict[Hashable, None] = OrderedDict()

    def first_link(self, owner: Hashable, key: str, body: bytes, now: float) -> int:
        """The first link of this key and body that is not known to have failed."""
        chain = self._chain(owner, key, body, now)
        return chain.link if chain else 0

    def remember_link(self, owner: Hashable, key: str, body: bytes, link: int, now: float) -> None:
        """Note that every link before `link` has failed."""
        chain = self._chain(owner, key, body, now) or _Chain(sha256(body).digest(), 0, now)
        self._links.pop((owner, key), None)
        self._links[owner, key] = chain._replace(link=max(link, chain.link))
        if len(self._links) > _MOST_KEYS:
            self._links.popitem(last=False)

    def _chain(self, owner: Hashable, key: str, body: bytes, now: float) -> _Chain | None:
        chain = self._links.get((owner, key))
        if chain is None or now - chain.began > _KEY_LIFETIME:
            return None
        return chain if chain.body_digest == sha256(body).digest() else None

    def is_first_sight(self, decision_id: str) -> bool:
        """Note a Decision, and say whether it is new to this client."""
        if decision_id in self._seen:
            return False
        self._seen[decision_id] = None
        if len(self._seen) > _MOST_KEYS:
            self._seen.popitem(last=False)
        return True
