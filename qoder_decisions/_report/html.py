"""A report as one HTML page, with no scripts and no network requests."""

from pathlib import Path

import jinja2

from ..bulk._safe_write import atomic_write
from .parts import Report


def write_html(report: Report, path: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with atomic_write(path) as file:
        file.writelines(templates.get_template("report.html").generate(report=report))
