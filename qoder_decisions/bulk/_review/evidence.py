"""What was judged, as text for a person."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeGuard

from ..._blocking import Client, async_side, portal_for
from ..._client import AsyncClient
from ..._errors import ConfigurationError
from .._columns import as_text
from .._store.snapshot import Snapshot, Version
from .messages import JudgedSession, read_transcripts, turn

NEEDS_TOKEN = "The messages of Sessions come from the service. Set QODER_ACCESS_TOKEN"

Evidence = dict[int, dict[str, str]]
"""For each version's number, what was judged, as text by column."""


def read_evidence(
    view: Snapshot, versions: Sequence[Version], client: AsyncClient | Client | None
) -> Evidence:
    """A state comes from the job, and a Session's messages from the service."""
    evidence: Evidence = {}
    sessions = {}
    for version in versions:
        state, result = view.state_of(version) or {}, version.result
        evidence[version.number] = {name: _readable(value) for name, value in state.items()}
        if result.session_id:
            context = view.context_of(version)
            sessions[version.number] = JudgedSession(result.session_id, result.decision_id, context)
    if sessions:
        if client is None:
            raise ConfigurationError(f"{NEEDS_TOKEN}, or in Python give a client.")
        read = partial(read_transcripts, async_side(client), sessions, view.base_url)
        for number, transcript in portal_for(client).call(read).items():
            evidence[number]["messages"] = transcript
    return evidence


def _readable(value: object) -> str:
    """A chat as a chat, and other nested data as indented lines."""
    if not _has_parts(value):
        return as_text(value)
    if isinstance(value, dict):
        parts = [_field(name, item) for name, item in value.items()]
    elif all(isinstance(item, dict) and isinstance(item.get("role"), str) for item in value):
        return "\n\n".join(map(_message, value))
    else:
        parts = [f"• {_readable(item)}" for item in value]
    return "\n".join(part.replace("\n", "\n  ") for part in parts)


def _message(message: dict[str, Any]) -> str:
    """The judge has read its other fields too, so they follow its text."""
    others = {name: value for name, value in message.items() if name not in ("role", "content")}
    lines = [_readable(message.get("content")), _readable(others or None)]
    return turn(message["role"], "\n".join(filter(None, lines)))


def _field(name: str, value: object) -> str:
    if _has_parts(value):
        return f"{name}:\n{_readable(value)}"
    return f"{name}: {as_text(value)}"


def _has_parts(value: object) -> TypeGuard[dict[str, Any] | list[Any]]:
    return isinstance(value, dict | list) and len(value) > 0
