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
from .._connect import with_client
from .._options import GroupedCommand
from .._output import FILE, IS_WINDOWS, print_line
from .._sample import FAULTS, add_a_month, add_sample_sessions


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8787,
    metavar="N",
    help="0 takes a free one.  [default: 8787]",
)
@click.option(
    "--latency",
    type=click.FloatRange(0),
    default=0,
    metavar="SECONDS",
    help="The time an evaluation takes.",
)
@click.option(
    "--rate-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Evaluations a second.",
)
@click.option(
    "--burst",
    type=click.IntRange(1),
    metavar="N",
    help="Evaluations allowed at once after a pause.",
)
@click.option("--per-minute", type=click.IntRange(1), metavar="N", help="Evaluations a minute.")
@click.option("--max-in-flight", type=click.IntRange(1), metavar="N", help="Evaluations at once.")
@click.option(
    "--clock-offset",
    type=float,
    default=0,
    metavar="SECONDS",
    help="How far records' times are ahead of the Date header.",
)
@click.option("--quota", type=click.IntRange(0), metavar="N", help="Evaluations in all.")
@click.option(
    "--fault-rate",
    type=click.FloatRange(0, 1),
    default=0,
    metavar="SHARE",
    help="How often to lose a reply or fail.",
)
@click.option("--store-refusals", is_flag=True, help="Store a 429 or 402 under its key.")
@click.option("--cancel-on-disconnect", is_flag=True, help="Cancel a run when its caller leaves.")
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
@click.option(
    "--rubric",
    "rubric_file",
    type=FILE,
    help="Add the tool judge, which asks the questions in this JSON or TOML file.",
)
@with_client
def mcp(client: AsyncClient, rubric_file: Path | None) -> None:
    """Serve the tools decide, retrieve and list over MCP, on stdio."""
    from ...integrations.mcp import create_server

    rubric = None
    if rubric_file is not None:
        rubric = Rubric.from_file(rubric_file)
    asyncio.run(create_server(client, rubric=rubric).run_stdio_async())
