"""What a type checker must see. An ignore that is not needed fails the check."""

from enum import Enum
from typing import Literal, assert_type

from qoder_decisions import (
    AsyncClient,
    Client,
    Decision,
    Question,
    Rubric,
    Session,
    choice,
    score,
    yes_no,
)


class Team(Enum):
    BILLING = "billing"
    TECHNICAL = "technical"


class Triage(Rubric):
    team = choice("Which team?", Team)
    urgent = yes_no("Blocked?")


class Review(Triage):
    quality = score("How good?", {"Bad": 0, "Good": (1, "It works.")})
    tone = choice("Which tone?", ["calm", "cross"])


class Mood(Rubric):
    tone = choice("Which tone?", Literal["calm", "cross"])


assert_type(Mood.from_dict({"tone": "calm"}).tone, Literal["calm", "cross"])


async def awaited(client: AsyncClient) -> None:
    verdict = await client.decide(Review, state={"a": 1})
    assert_type(verdict.team, Team)
    assert_type(verdict.urgent, bool)
    assert_type(verdict.quality, float)
    assert_type(verdict.tone, str)
    assert_type(Review.team, Question[Team])
    assert_type(verdict.decision[Review.team], Team)
    assert_type(verdict.decision["team"], str | bool | float)
    print(verdict.taem)  # type: ignore[attr-defined]
    await client.create(questions=[Review.team, Review.urgent, {"type": "choice"}], session_id="s")
    async for session in client.list_sessions(template_id="t"):
        assert_type(session, Session)
    client.list_sessions(template="t")  # type: ignore[call-arg]


def blocking(client: Client) -> None:
    assert_type(client.with_options(timeout=3).decide(Review, state={"a": 1}).team, Team)
    assert_type(client.retrieve("dec_1"), Decision)
    assert_type(list(client.list()), list[Decision])
    client.create(question=[])  # type: ignore[call-arg]
