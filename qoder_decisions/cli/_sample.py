"""The model-written sample that the demo and the emulator serve."""

import re
from datetime import UTC, date, datetime, time, timedelta
from itertools import product
from pathlib import Path
from random import Random

from .. import bulk
from ..testing import Emulator

FAULTS = ("disconnect", "cut_reply", "decision_upstream_error")
SAMPLE = Path(__file__).with_name("sample")

_DAYS, _BAD_DAYS, _SESSIONS_A_DAY = 30, 9, 6  # The last is for each template and team.
_TEAM_WORDS = {"billing": "charge|refund|invoice|card", "technical": "error|crash|export|webhook"}


def add_sample_sessions(emulator: Emulator) -> None:
    for number, item in enumerate(sample_tickets(), 1):
        assert isinstance(item.state, dict)
        messages = list(item.state.values())
        emulator.add_session(f"sess_{number}", messages, template=item.columns["agent"])


def sample_tickets() -> bulk.InputFile:
    return bulk.read_items(SAMPLE / "tickets.csv", state_columns=["request", "reply", "follow_up"])


def add_a_month(emulator: Emulator) -> None:
    """Add Sessions that repeat the tickets. Version 8 of one template is bad at billing."""
    random, now = Random(0), datetime.now(UTC)
    midnight = datetime.combine(date.today(), time.min).astimezone()
    chats = [list(item.state.values()) for item in sample_tickets() if isinstance(item.state, dict)]
    groups = product(range(_DAYS), ("support", "sales"), _TEAM_WORDS, range(_SESSIONS_A_DAY))
    for number, (age, template, team, _) in enumerate(groups, 100):
        is_new = template == "support" and age < _BAD_DAYS
        goes_well = random.random() < (0.3 if is_new and team == "billing" else 0.82)
        of_team = [chat for chat in chats if re.search(_TEAM_WORDS[team], chat[0])]
        chat = random.choice([one for one in of_team if ("thanks" in one[-1].lower()) == goes_well])
        start = midnight - timedelta(days=age)
        emulator.add_session(
            f"sess_{number}",
            chat,
            template=template,
            template_version=8 if is_new else 7,
            title=chat[0],
            updated_at=start + random.random() * min(timedelta(days=1), now - start),
        )
