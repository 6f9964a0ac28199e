"""The `report` command."""

from pathlib import Path
from typing import Any

import click

from ... import bulk
from ..._report.as_json import as_json
from ..._report.html import write_html
from ..._report.layout import lay_out
from ..._report.markdown import markdown
from ...bulk._safe_write import check_output_path
from .._output import FILE, Exit, console, print_error, print_json, print_line
from .._print_report import print_report
from .._times import parse_duration, parse_moment


def _label_columns(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        question, _sign, column = map(str.strip, pair.partition("="))
        if not question or not column:
            raise click.BadParameter(
                f"{pair!r} must be QUESTION=COLUMN. For a sheet, use --labels."
            )
        if columns.setdefault(question, column) != column:
            raise click.BadParameter(f"{question} is given two columns.")
    return columns


@click.command()
@click.argument("job", type=FILE)
@click.option(
    "--by",
    metavar="COLUMN",
    help="Split by an extra column, such as a Session's template or metadata.KEY, or by day.",
)
@click.option(
    "--since", type=parse_moment, metavar="TIME", help="Cover items from an age (24h) or a date."
)
@click.option("--until", type=parse_moment, metavar="TIME", help="Cover items before this time.")
@click.option("--baseline", type=FILE, metavar="JOB", help="Show the change from this job.")
@click.option(
    "--against",
    type=parse_duration,
    metavar="LENGTH",
    help="Show the change from the period just before --since. Give its length, such as 7d.",
)
@click.option(
    "--labels",
    type=FILE,
    multiple=True,
    metavar="SHEET",
    help="Compare with people's labels, on a sheet from the review command. Repeatable.",
)
@click.option(
    "--encoding",
    default="utf-8",
    metavar="NAME",
    show_default=True,
    help="The encoding of a CSV sheet.",
)
@click.option(
    "--label",
    "label_columns",
    multiple=True,
    callback=_label_columns,
    metavar="QUESTION=COLUMN",
    help="Compare with the labels in an extra column of the input. Repeatable.",
)
@click.option(
    "--assume-random",
    is_flag=True,
    help="Give corrected figures for labels on a random sample that review did not draw.",
)
@click.option(
    "--require",
    "rules",
    multiple=True,
    metavar="RULE",
    help="Exit with 1 if the rule fails: 'NAME.mean>=0.7', 'NAME.VALUE<=10%', "
    "'change(NAME.mean)>=0', 'corrected(NAME.mean)>=0.7', 'agreement(NAME)>=0.8', 'busy<=5', "
    "'coverage>=0.99'. Repeatable. Coverage must be 1 unless a rule says otherwise.",
)
@click.option("--per-group", is_flag=True, help="Apply the rules to each group of --by.")
@click.option(
    "--top",
    type=click.IntRange(0),
    default=10,
    metavar="N",
    help="List N lowest, changed and disagreeing items.  [default: 10]",
)
@click.option("--json", "in_json", is_flag=True, help="Print JSON.")
@click.option("--markdown", "in_markdown", is_flag=True, help="Print Markdown.")
@click.option("--html", type=FILE, help="Also write one self-contained page.")
def report(
    job: Path,
    rules: tuple[str, ...],
    per_group: bool,
    in_json: bool,
    in_markdown: bool,
    html: Path | None,
    **options: Any,
) -> Exit:
    """Summarize a job, finished or not. It needs no token."""
    if in_json and in_markdown:
        raise click.UsageError("Give --json or --markdown, not both.")
    if per_group and options["by"] is None:
        raise click.UsageError("--per-group needs --by.")
    if html:
        check_output_path(html, job, options["baseline"] or job, suffixes=(".html", ".htm"))

    summary = bulk.summarize(job, **options)
    has_labels = any(question.labels for question in summary.questions.values())
    if (options["labels"] or options["label_columns"]) and not has_labels:
        print_error(
            "No completed item in this report has a label. Was the sheet filled in and saved?"
        )
    checks = bulk.check(summary, rules, per_group=per_group)
    laid_out = lay_out(job.name, summary, checks)
    if html:
        write_html(laid_out, html)

    if in_json:
        print_json(as_json(summary, checks))
    elif in_markdown:
        click.echo(markdown(laid_out, console().encoding))
    else:
        print_report(laid_out)
        if html:
            print_line(f"Wrote {html}.")
    if in_json or in_markdown:  # These often go to a file, and the log should still say why.
        for verdict in laid_out.verdicts:
            if not verdict.passed:
                print_error(verdict.text)
    return Exit.DONE if laid_out.passed else Exit.RULE_BROKEN
