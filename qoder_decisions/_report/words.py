"""Words that the report and the commands share."""

import re

EMULATED = "These answers come from the emulator, which counts shared words. No model judged them."


CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""What could command a terminal, or make it show text in another order."""


def printable(text: str) -> str:
    return CONTROLS.sub(" ", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
