"""The order of a session's changes, by which pages stay current and conflicts are detected."""

from collections.abc import Sequence
from dataclasses import dataclass

from upcall.errors import UpcallError


class StaleEditError(UpcallError):
    """A page tried to change a verdict whose current value it has not shown."""


@dataclass(frozen=True)
class Editor:
    """Who makes a change. `page` identifies a browser tab that has shown up to `revision`."""

    analyst: str = ""
    is_authenticated: bool = False
    page: str = ""
    revision: int | None = None


class ChangeLog:
    """The revision is the number of changes since the session was opened."""

    def __init__(self) -> None:
        self._indices: list[int] = []
        self._last_changes: dict[int, tuple[int, str]] = {}

    @property
    def revision(self) -> int:
        return len(self._indices)

    def append(self, index: int, editor: Editor) -> None:
        self._indices.append(index)
        self._last_changes[index] = self.revision, editor.page

    def list_changed(self, since_revision: int) -> list[int]:
        return list(dict.fromkeys(self._indices[since_revision:]))

    def check_current(self, indices: Sequence[int], editor: Editor) -> None:
        for index in indices:
            revision, page = self._last_changes.get(index, (0, ""))
            if editor.revision is not None and revision > editor.revision and page != editor.page:
                raise StaleEditError("another page has changed these verdicts, as now shown")
