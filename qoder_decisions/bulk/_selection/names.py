"""Finding a question or an extra column by the name that a user has typed."""

from .._columns import is_path, normalize_name, with_nested_fields
from .._store.snapshot import Result, Snapshot

_SESSION_COLUMNS = {"identityid": "identity", "sourcetype": "source"}


def question_named(wanted: str, view: Snapshot) -> str | None:
    """The name of the one question that is meant, in any spelling."""
    if wanted in view.questions:
        return wanted
    found = [name for name in view.questions if normalize_name(name) == normalize_name(wanted)]
    return found[0] if len(found) == 1 else None


class ExtraColumn:
    """An extra column in any spelling, or a field `a.b` inside one. Some items may lack it.

    Attributes:
        name: The name as the user typed it.
        seen: The names of all the columns that have gone by.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.seen: set[str] = set()
        self._spellings = normalize_name(name), _SESSION_COLUMNS.get(normalize_name(name))
        self._matches: list[str] = []

    @property
    def was_found(self) -> bool:
        return bool(self._matches)

    def value_in(self, result: Result) -> object:
        columns = result.columns
        if is_path(self.name) and self.name not in columns:
            columns = with_nested_fields(columns, [self.name])
        if not self.seen.issuperset(columns):
            new = {name for name in columns if name not in self.seen}
            self.seen |= new
            self._matches += sorted(n for n in new if normalize_name(n) in self._spellings)
        if self.name in columns:
            return columns[self.name]
        for name in self._matches:
            if name in columns:
                return columns[name]
        return None

    def is_unknown_in(self, view: Snapshot) -> bool:
        """Whether the job has items, and none of them has this column."""
        has_items = False
        for version in view.every_version():
            self.value_in(version.result)
            if self.was_found:
                return False
            has_items = True
        return has_items

    def not_found(self) -> str:
        known = ", ".join(sorted(self.seen)) or "none (see --state-columns)"
        return f"{self.name!r} is not an extra column; there are: {known}"
