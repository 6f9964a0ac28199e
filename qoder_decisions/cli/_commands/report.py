"""The `report` command."""

from pathlib import Path

import click
from attrs import asdict

from ... import bulk
from ..._report.html import write_html
from ..._report.layout import lay_out, verdict
from ..._report.markdown import markdown
from ...bulk._safe_write import checked_output
from .._output import FILE, Exit, print_error, print_json, print_line
from .._print_report import print_report


@click.command()
@click.argument("job", type=FILE)
@click.option("--by", metavar="COLUMN", help="Split by a column, or template, identity or source.")
@click.option("--baseline", type=FILE, metavar="JOB", help="Show the change from this job.")
@click.option(
    "--require",
    "rules",
    multiple=True,
    metavar="RULE",
    help="Exit 1 unless it holds: 'NAME.mean>=0.7', 'NAME.VALUE<=0.1', 'coverage>=0.99'. "
    "Repeatable. Coverage must be 1 unless a rule says otherwise.",
)
@click.option(
    "--top",
    type=click.IntRange(0),
    default=10,
    metavar="N",
    help="List N lowest and flipped items.  [default: 10]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown.")
@click.option("--html", type=FILE, help="Also write one self-contained page.")
def report(
    job: Path,
    by: str | None,
    baseline: Path | None,
    rules: tuple[str, ...],
    top: int,
    as_json: bool,
    as_markdown: bool,
    html: Path | None,
) -> Exit:
    """Sum up a job, finished or not. It needs no token."""
    if as_json and as_markdown:
        raise click.UsageError("Give --json or --markdown, not both.")
    if html:
        checked_output(html, job, baseline or job, suffixes=(".html", ".htm"))
    summary = bulk.summarize(job, by=by, baseline=baseline, top=top)
    checks = bulk.check(summary, rules)
    laid_out = lay_out(job.name, summary, checks)
    if html:
        write_html(laid_out, html)
    broken = [check for check in checks if not check.passed]
    if as_json:
        data = asdict(summary)
        data["coverage"] |= {"total": summary.coverage.total, "share": summary.coverage.share}
        print_json(data | {"checks": [asdict(check) for check in checks]})
    elif as_markdown:
        click.echo(markdown(laid_out))
    else:
        print_report(laid_out)
        if html:
            print_line(f"Wrote {html}.")
    for check in broken if as_json or as_markdown else ():
        print_error(verdict(check))
    return Exit.RULE_BROKEN if broken else Exit.DONE
