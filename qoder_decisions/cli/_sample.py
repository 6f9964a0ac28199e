"""The model-written sample that the demo and the emulator serve."""

from pathlib import Path

from .. import bulk
from ..testing import Emulator

FAULTS = ("disconnect", "cut_reply", "decision_upstream_error")
SAMPLE = Path(__file__).with_name("sample")


def add_sample_sessions(emulator: Emulator) -> None:
    for number, item in enumerate(sample_tickets(), 1):
        assert isinstance(item.state, dict)
        messages = list(item.state.values())
        emulator.add_session(f"sess_{number}", messages, template=item.columns["agent"])


def sample_tickets() -> bulk.InputFile:
    return bulk.read_items(SAMPLE / "tickets.csv", state_columns=["request", "reply", "follow_up"])
