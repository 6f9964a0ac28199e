"""The `mcp` command."""

import asyncio
from pathlib import Path

import click

from ..._client import AsyncClient
from ..._rubric import Rubric
from .._connect import with_client
from .._help import GroupedCommand
from .._output import FILE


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
