"""Help that groups a command's options."""

from collections.abc import Mapping
from typing import Any

import click

CONNECTION_OPTIONS = ("base_url", "region", "service_account", "timeout", "allow_http", "verbose")


class GroupedCommand(click.Command):
    """Shows its options under `groups`: each title with its options' names, spaces between.

    Options that no group names come first, and those about the connection last.
    """

    def __init__(self, *args: Any, groups: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._groups = {**(groups or {}), "Connection": " ".join(CONNECTION_OPTIONS)}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        records = {option.name: option.get_help_record(ctx) for option in options}
        grouped = {
            title: [records.pop(name, None) for name in names.split()]
            for title, names in self._groups.items()
        }
        for title, rows in {"Options": list(records.values()), **grouped}.items():
            if any(rows):
                with formatter.section(title):
                    formatter.write_dl([row for row in rows if row])
