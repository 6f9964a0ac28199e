"""A cap on the evaluations that one run may cause."""

import math

from ..._calls.operation import Operation


class Budget:
    """Counts each evaluation from before its POST until it is known not to have happened.

    Attributes:
        evaluations: How many evaluations are known to have been caused.
    """

    def __init__(self, limit: int | None) -> None:
        self.evaluations = 0
        self._left = math.inf if limit is None else limit
        self._reserved: dict[Operation, int] = {}
        self._in_doubt: set[tuple[str | None, int]] = set()  # Keys that were charged, unseen.
        self._has_limit = limit is not None

    @property
    def is_used_up(self) -> bool:
        """Whether nothing is left just now. Operations under way may give some back."""
        return self._left < 1

    def reserve(self, operation: Operation) -> bool:
        """Set aside what an operation's next POST could cost, if that is left."""
        if _key_of(operation) in self._in_doubt:  # One key can be evaluated only once.
            self._in_doubt.remove(_key_of(operation))
            self._reserved[operation] = self._reserved.get(operation, 0) + 1
            operation.link.may_be_ours = True
            operation.link.is_charged = True
        needed = operation.evaluations + 1
        more = needed - self._reserved.get(operation, 0)
        if more > self._left:
            return False
        self._left -= more
        self._reserved[operation] = needed
        return True

    def settle(self, operation: Operation) -> None:
        """Take back what an operation that has ended cannot have used."""
        self.evaluations += operation.evaluations
        if operation.evaluations and _key_of(operation) in self._in_doubt:
            self._in_doubt.remove(_key_of(operation))  # Its record was read, with no new POST.
            self._left += 1
        at_most = operation.evaluations
        if operation.link.may_be_ours:
            at_most += 1
        self._left += self._reserved.pop(operation, 0) - at_most
        if operation.link.may_be_ours and self._has_limit:
            self._in_doubt.add(_key_of(operation))


def _key_of(operation: Operation) -> tuple[str | None, int]:
    return operation.call.key, operation.link.number
