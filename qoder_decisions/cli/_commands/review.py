"""The `review` command."""

from pathlib import Path
from typing import Any

import click

from ... import bulk
from ..._client import AsyncClient
from ..._report.words import count
from ...bulk._answers import describe_answers
from ...bulk._review.sheet import SIZE
from ...bulk._store.snapshot import snapshot
from .._connect import with_optional_client
from .._options import GroupedCommand, with_selection
from .._output import FILE, command_line, exit_on_stop_signals, print_line


@click.command(cls=GroupedCommand)
@click.argument("job", type=FILE)
@click.option("--out", type=FILE, required=True, metavar="SHEET", help="An .xlsx or .csv file.")
@click.option(
    "--size",
    type=click.IntRange(1),
    default=SIZE,
    metavar="N",
    help=f"How many items to draw. A larger N extends the same draw.  [default: {SIZE}]",
)
@with_selection
@with_optional_client
@exit_on_stop_signals()
def review(job: Path, out: Path, size: int, client: AsyncClient | None, **selection: Any) -> None:
    """Draw random items for a person to label, to check the judge against.

    The sheet never shows the judge's answers. It costs no evaluation, and needs a token
    only to read the messages of Sessions.
    """
    rows = bulk.review(job, out, size=size, client=client, **selection)
    print_line(f"Wrote {count(rows, 'item')} to {out}.", "bold")
    if rows < size:
        print_line("That is every completed item of the selection.")
    _print_questions(job)
    print_line()
    print_line("Fill it in from the top down, and do not skip the hard ones.")
    print_line(f"Next: {command_line('report', job, '--labels', out)}")


def _print_questions(job: Path) -> None:
    with snapshot(job) as view:
        for name, question in view.questions.items():
            print_line()
            print_line(f"{name}: {question.instructions}", "cyan")
            answers = describe_answers(question)
            width = max(map(len, answers))
            for answer, description in answers.items():
                print_line(f"  {answer:{width}}  {description}".rstrip())
