"""The `run` command: `score` and then `report`, with their flags in a TOML file."""

import io
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import click

from .._rubric import Rubric, named_questions, prepare_questions
from ..bulk._analysis.rules import read_rule
from ..bulk._analysis.tally import Tally
from ..bulk._safe_write import check_output_path
from ..bulk._store.snapshot import snapshot
from ._commands.report import refuse_mistakes, report
from ._commands.score import score
from ._options import CONNECTION_OPTIONS, FILE, switch
from ._output import Exit, print_line


@click.command("run")
@click.argument("file", type=FILE)
@switch("--dry-run", help="Check the file, and say what would be sent.")
@switch("--quiet", help="Print only if the exit status is not 0, as for cron.")
def run_file(file: Path, dry_run: bool, quiet: bool) -> int:
    """Run score and then report, with the settings in a TOML FILE.

    FILE has `job`, and the tables [score] and [report]. Each key there is a flag of that command,
    and `input` names a file to score. Paths start at the folder of FILE.
    """
    job, scoring, reporting = _read(file)
    if "dry-run" in scoring:  # Left in the file, it would keep the alarm silent for ever.
        raise click.UsageError(f"{file}: give --dry-run on the command line, and not as a key.")
    if dry_run:
        scoring["dry-run"] = True
    # To show a Session's messages, the report needs the service that scored it.
    shared = {key: scoring[key] for key in scoring if key.replace("-", "_") in CONNECTION_OPTIONS}
    with chdir(file.parent), _held_output(quiet) as held:
        source = [str(scoring.pop("input"))] if "input" in scoring else []
        first = _parse(score, scoring | {"job": job}, source, file)
        second = _parse(report, shared | reporting, [job], file)
        _refuse_wrong_rules(first.params, second.params)
        with first:
            status: int = score.invoke(first)
        if status in (Exit.DONE, Exit.FAILED) and not dry_run:
            print_line()
            with second:
                status = report.invoke(second)
        if status == Exit.DONE:
            held.truncate(0)
    return status


def _read(file: Path) -> tuple[str, dict[str, Any], dict[str, Any]]:
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise click.UsageError(f"{file} is not TOML in UTF-8: {error}") from None
    match settings:
        case {"job": str(job), "score": dict(scoring), **others} if job.strip():
            reporting = others.pop("report", {})
            if not others and isinstance(reporting, dict) and "job" not in scoring:
                return job, scoring, reporting
    raise click.UsageError(
        f'{file} must have job = "FILE" at its top, and then only the tables [score] and [report].'
    )


def _parse(
    command: click.Command, table: Mapping[str, Any], arguments: list[str], file: Path
) -> click.Context:
    """Let a command's own parameters read the values of its table."""
    options = [param for param in command.params if isinstance(param, click.Option)]
    by_key = {flag[2:]: option for option in options for flag in option.opts if flag[:2] == "--"}
    words: list[str] = []
    for key, value in table.items():
        place, option = f"{file}: [{command.name}] {key}", by_key.get(key)
        values = value if isinstance(value, list) else [value]
        if option is None:
            raise click.UsageError(f"{place} is not a key. The keys are: {', '.join(by_key)}.")
        if not values or any(isinstance(v, dict | list) or not str(v).strip() for v in values):
            raise click.UsageError(f"{place} needs a value.")
        if option.is_flag != isinstance(value, bool):
            wanted = "true or false" if option.is_flag else "text or a number"
            raise click.UsageError(f"{place} must be {wanted}.")
        if len(values) > 1 and not option.multiple:
            raise click.UsageError(f"{place} takes one value, not a list.")
        if option.is_flag:
            words += [f"--{key}"] if value else option.secondary_opts
        else:
            words += [f"--{key}={one}" for one in values]
    return command.make_context(command.name, [*words, "--", *arguments])


def _refuse_wrong_rules(scoring: Mapping[str, Any], reporting: Mapping[str, Any]) -> None:
    """Raise before anything is paid for, if the report could not be made."""
    refuse_mistakes(reporting)
    if scoring["out"]:
        check_output_path(scoring["out"], *reporting["labels"])
    if scoring["rubric"]:
        questions = named_questions(prepare_questions(Rubric.from_file(scoring["rubric"])))
    else:
        with snapshot(scoring["job"]) as view:
            questions = view.questions
    for text in reporting["rules"]:
        read_rule(text, Tally(questions).summaries({})).refuse_without(
            baseline=any(reporting[name] for name in ("baseline", "against", "versus")),
            other_job=bool(reporting["baseline"]),
            labels=bool(reporting["labels"] or reporting["label_columns"]),
        )


@contextmanager
def _held_output(is_held: bool) -> Iterator[io.BytesIO]:
    """Gather all that is printed, and print what is left of it at the end."""
    held = io.BytesIO()
    if not is_held:
        yield held
        return
    text = io.TextIOWrapper(held, "utf-8", "backslashreplace", newline="", write_through=True)
    try:
        with redirect_stdout(text), redirect_stderr(text):
            yield held
    finally:
        sys.stdout.write(held.getvalue().decode())
