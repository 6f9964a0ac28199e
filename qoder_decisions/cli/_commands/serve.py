"""The commands that run a server: `emulate` and `mcp`."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ..._client import AsyncClient
from ..._report.words import EMULATED, count
from ..._rubric import Rubric
from ...testing import Emulator
from .._options import FILE, GroupedCommand, from_one, from_zero, seconds, switch, with_client
from .._output import IS_WINDOWS, print_line
from .._sample import FAULTS, add_a_month, add_sample_sessions

_ABOVE_ZERO, _SHARE = click.FloatRange(0, min_open=True), click.FloatRange(0, 1)


@click.command()
@from_zero("--port", type=click.IntRange(0, 65535), default=8787, help="0 takes a free one.")
@seconds("--latency", type=click.FloatRange(0), default=0, help="The time an evaluation takes.")
@click.option("--rate-limit", type=_ABOVE_ZERO, metavar="N", help="Evaluations a second.")
@from_one("--burst", help="Evaluations allowed at once after a pause.")
@from_one("--per-minute", help="Evaluations a minute.")
@from_one("--max-in-flight", help="Evaluations at once.")
@seconds("--clock-offset", default=0, help="How far records' times are ahead of the Date header.")
@from_zero("--quota", help="Evaluations in all.")
@click.option("--fault-rate", type=_SHARE, default=0, metavar="SHARE", help="Requests that fail.")
@switch("--store-refusals", help="Store a 429 or 402 under its key.")
@switch("--cancel-on-disconnect", help="Cancel a run when its caller leaves.")
def emulate(fault_rate: float, **settings: Any) -> None:
    """Run the emulator on this machine. It has sample Sessions, and takes any token or id."""
    emulator = Emulator(fault_rates=dict.fromkeys(FAULTS, fault_rate / len(FAULTS)), **settings)
    add_sample_sessions(emulator)
    add_a_month(emulator)

    async def serve() -> None:
        async with emulator:
            click.echo(_lines_to_paste(emulator.base_url))
            print_line(f"{EMULATED} Ctrl-C stops it.", "yellow")
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
    print_line(f"Ran {count(emulator.evaluations, 'evaluation')}.")


def _lines_to_paste(url: str) -> str:
    if not IS_WINDOWS:
        return f"export QODER_FORWARD_BASE_URL={url} QODER_ACCESS_TOKEN=any"
    return (
        f'In PowerShell:\n$env:QODER_FORWARD_BASE_URL="{url}"; $env:QODER_ACCESS_TOKEN="any"\n'
        f'In cmd.exe:\nset "QODER_FORWARD_BASE_URL={url}" && set "QODER_ACCESS_TOKEN=any"'
    )


@click.command(cls=GroupedCommand)
@click.option("--rubric", type=FILE, help="Add the tool judge, which asks this file's questions.")
@with_client
def mcp(client: AsyncClient, rubric: Path | None) -> None:
    """Serve the tools decide, retrieve and list over MCP, on stdio."""
    from ...integrations.mcp import create_server

    questions = Rubric.from_file(rubric) if rubric else None
    asyncio.run(create_server(client, rubric=questions).run_stdio_async())
