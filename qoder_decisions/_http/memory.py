"""What a client remembers from one call to the next. Its size is bounded."""

from collections import OrderedDict
from collections.abc import Hashable
from hashlib import sha256

_MOST_KEYS = 10_000


class Memory:
    """How far recent keys got along their chains, and which Decisions were seen.

    Attributes:
        trusts_clock: False once a new record has looked old by the `Date` header.
    """

    def __init__(self) -> None:
        self.trusts_clock = True
        self._links: OrderedDict[Hashable, tuple[bytes, int]] = OrderedDict()
        self._seen: OrderedDict[Hashable, None] = OrderedDict()

    def first_link(self, owner: Hashable, key: str, body: bytes) -> int:
        """The first link of this key and body that is not known to have failed."""
        entry = self._links.get((owner, key))
        if entry is None or entry[0] != sha256(body).digest():
            return 0
        return entry[1]

    def remember_link(self, owner: Hashable, key: str, body: bytes, link: int) -> None:
        """Note that every link before `link` has failed."""
        link = max(link, self.first_link(owner, key, body))
        self._links.pop((owner, key), None)
        self._links[owner, key] = sha256(body).digest(), link
        if len(self._links) > _MOST_KEYS:
            self._links.popitem(last=False)

    def is_first_sight(self, decision_id: str) -> bool:
        """Note a Decision, and say whether it is new to this client."""
        if decision_id in self._seen:
            return False
        self._seen[decision_id] = None
        if len(self._seen) > _MOST_KEYS:
            self._seen.popitem(last=False)
        return True
