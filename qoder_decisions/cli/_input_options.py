"""The options that say how to read an input file."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import click

from .. import bulk
from .._rubric import Rubric, named_questions, prepare_questions
from ..bulk._columns import normalize_name
from ..bulk._input.formats import FORMATS
from ..bulk._store.schema import FORMAT_VERSION
from ..bulk._store.snapshot import snapshot
from ._output import print_line

INPUT = click.Path(allow_dash=True, path_type=Path)
INPUT_OPTION_NAMES = (
    "id_column",
    "state_columns",
    "encoding",
    "strip_control",
    "format",
    "header",
    "sheet",
    "quotes",
    "all_rows",
)

_OPTIONS = (
    click.option(
        "--id-column", metavar="NAME", help="The column that identifies a row.  [default: id]"
    ),
    click.option(
        "--state-columns",
        multiple=True,
        metavar="A,B",
        help="Send only these columns, in this order; a.b is a nested field.",
    ),
    click.option("--encoding", metavar="NAME", help="The input's encoding.  [default: utf-8]"),
    click.option("--strip-control", is_flag=True, help="Remove terminal codes from states."),
    click.option(
        "--format",
        type=click.Choice(FORMATS, case_sensitive=False),
        metavar="NAME",
        help=f"If the input's name does not tell: {', '.join(FORMATS)}.",
    ),
    click.option(
        "--header", type=click.IntRange(0), metavar="N", help="The header's line; 0 for none."
    ),
    click.option(
        "--sheet", metavar="NAME", help="The workbook's sheet, or the JSON object's array, to read."
    ),
    click.option(
        "--quotes",
        type=click.Choice(["csv", "text"]),
        help="Whether quotes enclose cells, or are plain text.",
    ),
    click.option(
        "--all-rows", is_flag=True, help="Also score rows that look like totals or units."
    ),
)

_LABEL_WORDS = ("label", "gold", "expected")
_ROWS_TO_FIND_LABELS = 100


def with_input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `INPUT_OPTION_NAMES` lists to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_input(
    source: Path, options: Mapping[str, Any], *, job: Path, rubric: type[Rubric]
) -> bulk.InputFile:
    """Open the input with the options that were given, and say how it is read."""
    columns = split_names(options.get("state_columns", ()))
    items = bulk.read_items(source, **{**options, "state_columns": columns})
    items = items._for_job(_first_format(job))
    print_line(items.description)
    if labels := _columns_like_labels(items, rubric):
        print_line(
            f"Warning: the judge will be sent {', '.join(labels)}, which may hold the right "
            "answers. The judge could copy them, and would seem better than it is. "
            "Name the columns to send with --state-columns.",
            "yellow",
        )
    return items


def split_names(values: Iterable[str]) -> list[str]:
    """The names in a repeated option, each of which may list several with commas."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _first_format(job: Path) -> int:
    try:
        with snapshot(job) as view:
            return int(view.first_format)
    except bulk.JobError:  # It is a new job, or the runner will say what is wrong with it.
        return FORMAT_VERSION


def _columns_like_labels(items: bulk.InputFile, rubric: type[Rubric]) -> list[str]:
    """The sent columns with a name such as `resolved`, `Gold label` or `vars.expected`."""
    words = [*_LABEL_WORDS, *named_questions(prepare_questions(rubric))]
    any_word = "|".join(re.escape(normalize_name(word)) for word in words)
    like_label = re.compile(rf"(.*\.)?(human|true)?({any_word}){{1,2}}(s|answer|output)?")
    found = set()
    for item in islice(items, _ROWS_TO_FIND_LABELS):
        for path in _paths(item.state, levels=3):
            if like_label.fullmatch(normalize_name(path)):
                found.add(path)
    return sorted(found)


def _paths(value: object, levels: int) -> Iterator[str]:
    if isinstance(value, dict) and levels:
        for name, field in value.items():
            yield name
            for path in _paths(field, levels - 1):
                yield f"{name}.{path}"
