"""The emulator's records, and the keys that lead to them."""

import os
from itertools import takewhile

from attrs import define, field

from ._faults import Fault
from ._messages import Json, Refusal


@define
class StoredRun:
    digest: bytes
    record: Json
    began: float
    failure: Fault | None = None
    event_ids: list[str] = field(factory=list)  # What the judge reads of a Session.


@define
class Scope:
    """What one token can see."""

    runs: dict[str, StoredRun] = field(factory=dict)  # By the record's id, oldest first.
    keys: dict[str, StoredRun] = field(factory=dict)

    def expire(self, keys_before: float, records_before: float) -> None:
        """Forget what began before these times. A key goes with its record."""
        _drop_older(self.keys, max(keys_before, records_before))
        _drop_older(self.runs, records_before)


def _drop_older(runs: dict[str, StoredRun], before: float) -> None:
    for name in list(takewhile(lambda name: runs[name].began < before, runs)):
        del runs[name]


def outcome_of(run: StoredRun, digest: bytes) -> Json:
    decision_id = run.record["id"]
    if digest != run.digest:
        raise Refusal(409, "The key was used with another body.", "idempotency_key_reused")
    if run.record["status"] == "running":
        raise Refusal(409, "Still running.", "decision_in_progress", decision_id=decision_id)
    if run.failure:
        raise run.failure.refusal(decision_id)
    return run.record


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(8).hex()}"
