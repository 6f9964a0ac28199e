"""The time that `import qoder_decisions` takes, beside `import aiohttp`."""

import os
import subprocess
import sys

from .common import Figure, ratios

ROUNDS = 21


def run() -> list[Figure]:
    rounds = [(_seconds("qoder_decisions"), _seconds("aiohttp")) for _ in range(ROUNDS + 1)]
    ours, floor = zip(*rounds[1:], strict=True)  # The first round writes the bytecode.
    return [Figure("import ÷ import aiohttp", ratios(ours, floor), "×", 1.5)]


def _seconds(module: str) -> float:
    code = f"from time import perf_counter as t; s = t(); import {module}; print(t() - s)"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))
