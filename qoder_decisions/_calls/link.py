"""One key of a chain, and what is known of it."""

from attrs import define

from .._errors import DecisionsError, Kind, kind_of


@define
class Link:
    """One key of the chain, and what is known of it.

    Attributes:
        number: Its place in the chain. 0 is the caller's own key.
        decision_id: Its record, once a reply has named one.
        is_unused: Whether it is certain that nobody sent it before this call.
        has_failed: Whether its record was read as failed.
        may_have_completed: Whether a POST may have run, and was not read as failed.
        may_be_ours: Whether a POST of this call may have started its evaluation.
        is_charged: Whether the run's budget has counted it for an earlier call that saw no result.
        last_post_error: What its last POST gave, unless that was a record.
    """

    number: int = 0
    decision_id: str | None = None
    is_unused: bool = False
    has_failed: bool = False
    may_have_completed: bool = False
    may_be_ours: bool = False
    is_charged: bool = False
    last_post_error: DecisionsError | None = None

    @property
    def refused_without_record(self) -> bool:
        """Whether the last reply was a 402 or 429 with no `decision_id`."""
        error = self.last_post_error
        if error is None or self.decision_id:
            return False
        return kind_of(error) in (Kind.QUOTA, Kind.RATE_LIMIT)
