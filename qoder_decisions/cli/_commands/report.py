"""The `report` command."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ... import bulk
from ..._client import AsyncClient
from ..._report import lay_out
from ..._report.forms import as_json, markdown, write_html
from ..._report.item_lists import with_evidence, with_items
from ...bulk._safe_write import check_output_path
from ...bulk._selection import selected
from ...bulk._selection.conditions import split_condition
from ...bulk._selection.time_range import TimeRange
from ...bulk._store.snapshot import snapshot
from .._options import (
    FILE,
    GroupedCommand,
    from_zero,
    parse_duration,
    repeatable,
    switch,
    with_optional_client,
    with_selection,
)
from .._output import (
    Exit,
    command_line,
    console,
    print_error,
    print_json,
    print_line,
    print_verbatim,
)
from .._print_report import print_report
from .._progress import exit_on_stop_signals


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


@click.command(
    cls=GroupedCommand,
    groups={
        "Compare": "baseline against versus",
        "People's labels": "labels label_columns encoding assume_random",
        "Rules": "rules per_group",
        "Output": "html with_state in_json in_markdown top",
    },
)
@click.argument("job", type=FILE)
@with_selection
@repeatable(
    "--by",
    metavar="NAME",
    help="Split by an extra column, a question, day or week. Repeat it for crossed groups.",
)
@repeatable(
    "--versus",
    metavar="NAME=VALUE",
    help="Show the change from this job's items that match this, in place of --where on NAME.",
)
@click.option("--baseline", type=FILE, metavar="JOB", help="Show the change from this job.")
@click.option(
    "--against",
    type=parse_duration,
    metavar="LENGTH",
    help="Show the change from the period just before --since. Give its length, such as 7d.",
)
@repeatable(
    "--labels",
    type=FILE,
    metavar="SHEET",
    help="Compare with people's labels, on a sheet from the review command. Repeatable.",
)
@click.option("--encoding", metavar="NAME", help="The encoding of a CSV sheet.  [default: utf-8]")
@repeatable(
    "--label",
    "label_columns",
    callback=_label_columns,
    metavar="QUESTION=COLUMN",
    help="Compare with the labels in an extra column of the input. Repeatable.",
)
@switch(
    "--assume-random",
    help="Give corrected figures for labels on a random sample that review did not draw.",
)
@repeatable(
    "--require",
    "rules",
    metavar="RULE",
    help='Exit with 1 if the rule fails: "NAME.mean>=0.7", "NAME.VALUE<=10%", '
    '"drop(NAME.VALUE)<=5%", "rise(NAME.mean)<=0.1", '
    '"change(NAME.mean)>=0", "corrected(NAME.mean)>=0.7", "agreement(NAME)>=0.8", '
    '"kappa(NAME)>=0.6", "change(agreement(NAME))>=0", "completed>=400", "shared>=95%", '
    '"busy<=5", "coverage>=0.99". Repeatable. Coverage must be 1 unless a rule says otherwise.',
)
@switch("--per-group", help="Apply the rules to each group of --by.")
@from_zero("--top", default=10, help="List N items of each kind, in full tables.")
@switch("--json", "in_json", help="Print JSON.")
@switch("--markdown", "in_markdown", help="Print Markdown.")
@click.option("--html", type=FILE, help="Also write one self-contained page.")
@switch("--with-state", help="On the page, show what was judged of each listed item.")
@with_optional_client
@exit_on_stop_signals()
def report(
    job: Path,
    rules: tuple[str, ...],
    per_group: bool,
    in_json: bool,
    in_markdown: bool,
    html: Path | None,
    with_state: bool,
    client: AsyncClient | None,
    **options: Any,
) -> Exit:
    """Summarize a job, finished or not. It needs a token only to show the messages of Sessions."""
    refuse_mistakes(click.get_current_context().params)
    summary = bulk.summarize(job, **options)
    has_labels = any(question.labels for question in summary.questions.values())
    if (options["labels"] or options["label_columns"]) and not has_labels:
        print_error(
            "No completed item in this report has a label for its present content. "
            "Was the sheet filled in and saved?"
        )
    checks = bulk.check(summary, rules, per_group=per_group)
    with ExitStack() as stack:
        conditions = options["where"], options["since"], options["until"]
        selection = stack.enter_context(selected(job, *conditions))
        laid_out = lay_out(job.name, summary, checks)
        page = laid_out = with_items(laid_out, summary, checks, selection, options["top"])
        if with_state:
            baseline = options["baseline"] and stack.enter_context(snapshot(options["baseline"]))
            page = with_evidence(laid_out, summary, selection, options["top"], client, baseline)
    if html:
        write_html(page, html)

    if in_json:
        print_json(as_json(summary, checks))
    elif in_markdown:
        print_verbatim(markdown(laid_out, console().encoding))
    else:
        top_source = click.get_current_context().get_parameter_source("top")
        print_report(laid_out, is_brief=top_source is ParameterSource.DEFAULT)
        if any(laid_out.listed()):
            command = command_line("show", job)
            print_line(f"To read items: {command} ID, or --where in place of ID.", "dim")
        if html:
            print_line(f"Wrote {html}.")
    if in_json or in_markdown:  # These often go to a file, and the log should still say why.
        for result in laid_out.results:
            if not result.passed:
                print_error(result.text)
    return Exit.DONE if laid_out.passed else Exit.RULE_BROKEN


def refuse_mistakes(options: Mapping[str, Any]) -> None:
    """Raise for what is wrong with the options, whatever the job holds."""
    if options["in_json"] and options["in_markdown"]:
        raise click.UsageError("Give --json or --markdown, not both.")
    if options["per_group"] and not (options["by"] and options["rules"]):
        raise click.UsageError("--per-group needs --by and --require.")
    span = TimeRange.of(options["since"], options["until"])
    if options["against"] is not None:
        span.before(options["against"])
    for text in (*options["where"], *options["versus"]):
        split_condition(text)
    if html := options["html"]:
        job = options["job"]
        check_output_path(html, job, options["baseline"] or job, suffixes=(".html", ".htm"))
    elif options["with_state"]:
        raise click.UsageError("--with-state goes with --html. In a terminal, use show.")
