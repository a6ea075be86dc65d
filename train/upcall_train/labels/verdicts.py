"""Interpret a column in which an analyst accepted or rejected each row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

from upcall.errors import LabelError
from upcall.tables.cells import Row
from upcall_train.labels.column_names import normalize_column_name
from upcall_train.labels.label import NOISE
from upcall_train.labels.rows import LabelledRow
from upcall_train.labels.table import LabelTable

_NEGATED_NAMES = {"rejected", "reject", "falsepositive", "falsealarm", "isfalsepositive"}
# In these columns, "no" may mean that the row has not been checked.
_PROGRESS_NAMES = {"validated", "verified", "confirmed", "review", "manualreview", "status"}
_ACCEPTING = (
    "y yes 1 true t tp truepositive correct valid accept accepted a confirmed verified good "
    "ok keep positive present detected call ✓ ✔"
)
_REJECTING = (
    "n no 0 -1 false fp falsepositive falsealarm incorrect invalid wrong reject rejected bad "
    "discard negative absent noise notdetected notacall nocall ✗ ✘"
)
_UNSURE = "? u unsure uncertain unknown maybe possible possibly possiblydetected probable"
_UNCHECKED = "na n/a nan none null - unchecked unreviewed pending"


class Verdict(Enum):
    ACCEPTED = auto()
    REJECTED = auto()
    UNSURE = auto()


_VERDICTS_BY_WORD = {
    word: verdict
    for verdict, words in zip(Verdict, (_ACCEPTING, _REJECTING, _UNSURE), strict=True)
    for word in words.split()
}


def apply_verdicts(
    table: LabelTable, entries: list[LabelledRow]
) -> tuple[list[LabelledRow], list[LabelledRow]]:
    """Return the rows with a verdict, rejected ones as noise, and the undecided rows."""
    if not table.has_field("verdict"):
        return entries, []
    decided, undecided = [], []
    verdicts = _parse_verdicts(table, [entry.row for entry in entries])
    for entry, verdict in zip(entries, verdicts, strict=True):
        if verdict is Verdict.ACCEPTED:
            decided.append(entry)
        elif verdict is Verdict.UNSURE:
            undecided.append(entry)
        else:
            name = verdict if isinstance(verdict, str) else NOISE
            decided.append(entry._replace(label=replace(entry.label, label=name)))
    if undecided and not decided:
        raise LabelError(
            f"{table.get_name('verdict')!r} neither accepts nor rejects any row: "
            "to read the rows as calls, pass --column verdict=none"
        )
    return decided, undecided


def _parse_verdicts(table: LabelTable, rows: Sequence[Row]) -> list[Verdict | str]:
    """Return each row's verdict, or the class that the analyst assigned to it."""
    codes = table.columns.layout.verdicts if table.columns.layout else {}
    cells = [table.get_cell(row, "verdict").removesuffix(".0") for row in rows]
    cells = [codes.get(cell, cell) for cell in cells]
    words_by_cell = {cell: _normalize_word(cell) for cell in set(cells)}
    name = table.get_name("verdict")
    verdicts = _interpret_words(
        set(words_by_cell.values()), normalize_column_name(name) in _NEGATED_NAMES
    )
    if verdicts is None:
        if any(words_by_cell.values()):
            table.log_info(f"{name!r} is ignored, because it has no verdict such as yes or no")
        return [Verdict.ACCEPTED] * len(rows)
    if (
        normalize_column_name(name) in _PROGRESS_NAMES
        and set(words_by_cell.values()) <= {"0", "n", "no", "false"}
        and "verdict" not in table.columns.overrides
    ):
        raise LabelError(
            f"every row has {cells[0]!r} in {name!r}, which may mean rejected or unchecked: pass "
            f'--column "verdict={name}" to read them as noise, or --column verdict=none as calls'
        )
    descriptions = [
        f"{count} rows with {word or 'no value'!r} are {_describe_verdict(verdicts[word])}"
        for word, count in Counter(words_by_cell[cell] for cell in cells).most_common(10)
    ]
    table.log_info(f"by {name!r}, {', '.join(descriptions)}; --column verdict=none ignores it")
    return [verdicts[words_by_cell[cell]] for cell in cells]


def _normalize_word(cell: str) -> str:
    word = cell.casefold().rstrip(".") if len(cell) < 4 else normalize_column_name(cell)
    return "" if word in _UNCHECKED.split() else word


def _describe_verdict(verdict: Verdict | str) -> str:
    if isinstance(verdict, str):
        return f"calls of the class {verdict!r}"
    return dict(zip(Verdict, ("calls", "noise", "excluded"), strict=True))[verdict]


def _interpret_words(words: set[str], is_negated: bool) -> dict[str, Verdict | str] | None:
    """Map a column's distinct `words` to verdicts. Return None if none is a verdict."""
    known = {word: _VERDICTS_BY_WORD[word] for word in words if word in _VERDICTS_BY_WORD}
    if words - {""} == {"x"} and "" in words:  # A check mark.
        known = {"x": Verdict.ACCEPTED}
    elif Verdict.REJECTED not in known.values() and (
        Verdict.ACCEPTED in known.values() or words - {""} == {"f"}
    ):
        # Beside "n", these would be species codes, for fin and right whales.
        known |= dict.fromkeys(words & {"f", "r", "x"}, Verdict.REJECTED)
    if not known:
        return None
    if is_negated:
        opposites = {Verdict.ACCEPTED: Verdict.REJECTED, Verdict.REJECTED: Verdict.ACCEPTED}
        known = {word: opposites.get(verdict, verdict) for word, verdict in known.items()}
    verdicts: dict[str, Verdict | str] = dict(known)
    codes = words - known.keys() - {""}
    has_acceptance = Verdict.ACCEPTED in known.values()
    for code in codes:
        if has_acceptance:
            verdicts[code] = Verdict.UNSURE
        else:
            verdicts[code] = Verdict.ACCEPTED if len(codes) == 1 else code
    # If the analyst marked only rejections, the blank rows are the calls.
    is_blank_unchecked = (has_acceptance or bool(codes)) and not is_negated
    verdicts[""] = Verdict.UNSURE if is_blank_unchecked else Verdict.ACCEPTED
    return verdicts
