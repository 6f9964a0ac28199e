"""Idempotency keys that let a framework repeat a step without paying again."""

from collections.abc import Sequence
from hashlib import sha256

from .._rubric import Questions, prepare_questions
from .._wire.encoding import encode

KEY_PREFIX = "qoder-step-"

Step = Sequence[str] | None
"""Names that stay the same when a framework repeats a step, and differ in any other run."""


def key_for(step: Step, questions: Questions, state: object) -> str | None:
    """The key for one request in one step. With no step it is None, which means a random key.

    The request's bytes are part of the key, so changed input never reuses one. A saved
    run may be resumed by a later release, so the recipe must not change.
    """
    if step is None:
        return None
    parts = (
        encode(step, "step", validate=False),
        prepare_questions(questions).encoded,
        encode(state, "state", validate=False),
    )
    return KEY_PREFIX + sha256(b"".join(parts)).hexdigest()
