"""A FastAPI service that routes tickets, and keeps each Decision as JSON.

Run it with: uvicorn ticket_router:app
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import Enum
from hashlib import sha256
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel

from qoder_decisions import (
    AsyncClient,
    Decision,
    Rubric,
    TemporaryError,
    choice,
    strip_control,
    yes_no,
)


class Team(Enum):
    BILLING = "billing"
    TECHNICAL = "technical"
    GENERAL = "general"


class Triage(Rubric):
    team = choice("Which team should take this ticket?", Team)
    urgent = yes_no("Is the customer blocked?")


class Ticket(BaseModel):
    id: int
    text: str


class Route(BaseModel):
    team: Team
    urgent: bool
    decision_id: str | None = None
    fallback: bool = False


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, AsyncClient]]:
    async with AsyncClient(timeout=3) as client:
        yield {"decisions": client}


app = FastAPI(lifespan=lifespan)
saved: dict[int, dict[str, Any]] = {}  # Your database goes here.


@app.post("/tickets")
async def route(ticket: Ticket, request: Request) -> Route:
    client: AsyncClient = request.state.decisions
    version = sha256(ticket.text.encode()).hexdigest()[:16]  # An edited ticket is a new request.
    key = f"ticket-{ticket.id}-{version}"
    try:
        verdict = await client.decide(Triage, state=strip_control(ticket), idempotency_key=key)
    except TemporaryError as error:  # Any other, such as a missing token, must be seen.
        logging.warning("Ticket %d goes to the general queue: %s", ticket.id, error)
        return Route(team=Team.GENERAL, urgent=False, fallback=True)
    saved[ticket.id] = verdict.decision.to_dict()
    return Route(team=verdict.team, urgent=verdict.urgent, decision_id=verdict.decision.id)


@app.get("/tickets/{ticket_id}/answers")
async def answers(ticket_id: int) -> Triage:
    """Read a saved Decision. This sends nothing to Qoder."""
    if ticket_id not in saved:
        raise HTTPException(404, "This ticket has no Decision.")
    return Triage(Decision.from_dict(saved[ticket_id]))
