"""A cap on the evaluations that one run may cause."""

import math

from ..._http.operation import Operation


class Budget:
    """Counts each evaluation from before its POST until it is known not to have happened.

    Attributes:
        evaluations: How many evaluations are known to have been caused.
    """

    def __init__(self, limit: int | None) -> None:
        self.evaluations = 0
        self._left = math.inf if limit is None else limit
        self._reserved: dict[Operation, int] = {}

    @property
    def is_used_up(self) -> bool:
        """Whether nothing is left just now. Operations under way may give some back."""
        return self._left < 1

    def reserve(self, operation: Operation) -> bool:
        """Set aside what an operation's next POST could cost, if that is left."""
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
        at_most = operation.evaluations + operation.link.may_be_ours
        self._left += self._reserved.pop(operation, 0) - at_most
