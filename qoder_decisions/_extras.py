"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Guard the imports that an extra provides, so that a missing one is named."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs qoder-decisions[{extra}], as {error.name} is not installed. "
            f'In a clone of the project, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
