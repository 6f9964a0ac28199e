"""Words that the report and the commands share."""

from .._wire.limits import UNPRINTABLE

EMULATED = "These answers come from the emulator, which counts shared words. No model judged them."


def printable(text: str) -> str:
    return UNPRINTABLE.sub(" ", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
