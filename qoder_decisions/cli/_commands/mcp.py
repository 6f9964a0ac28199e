"""The `mcp` command."""

import click

from ..._client import AsyncClient
from .._connect import run_with, with_client


@click.command()
@with_client
def mcp(client: AsyncClient) -> None:
    """Serve the tools decide, retrieve and list over MCP, on stdio."""
    from ...integrations.mcp import create_server

    run_with(client, create_server(client).run_stdio_async)
