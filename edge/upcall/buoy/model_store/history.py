"""The set of models that a buoy uses, and its earlier sets. One file is replaced to change them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from upcall.buoy.state import State
from upcall.buoy.state_file import CorruptStateFileError, StateFileFormat
from upcall.errors import ModelError, UpcallError
from upcall.model.catalog import DEFAULT_MODEL, read_model_thresholds
from upcall.util.file_lock import acquire_file_lock

_MAX_SETS = 5

type ModelSet = list[str]  # File names in STATE/models, or the default model's name.


def _parse_history(sets: Any) -> list[ModelSet]:
    for model_set in sets:
        if not (
            type(model_set) is list and model_set and all(Path(e).name == e for e in model_set)
        ):
            raise ValueError(f"{model_set!r} is not a list of file names")
    return list(sets)


# Version 1 has one file name where version 2 has a list.
_HISTORY_FILE = StateFileFormat("history", _parse_history, [lambda names: [[n] for n in names]])


def read_history(state: State) -> list[ModelSet]:
    """Return the installed sets, from the active one backwards."""
    return _HISTORY_FILE.read(state.installed) or [[DEFAULT_MODEL]]


def read_usable_history(state: State) -> tuple[list[ModelSet], str]:
    """Return the history and "". If it is unreadable, return a substitute and the error.

    The substitute is the newest set of files in STATE/models, which one install wrote together.
    """
    try:
        return read_history(state), ""
    except (UpcallError, OSError) as error:
        times_ns = {
            path.name: path.stat().st_mtime_ns for path in state.models.glob("[!.]*.upcall")
        }
        newest = sorted(name for name, ns in times_ns.items() if ns == max(times_ns.values()))
        return [newest or [DEFAULT_MODEL]], str(error)


def format_set_name(model_set: ModelSet) -> str:
    return "+".join(entry.removesuffix(".upcall") for entry in model_set)


def locate_models(state: State, model_set: ModelSet) -> list[str | Path]:
    """Return what `load_model` takes for a set."""
    return [entry if entry == DEFAULT_MODEL else state.models / entry for entry in model_set]


def read_installed_thresholds(state: State) -> dict[str, float]:
    """Return each class's own threshold, from the newest set whose manifests can be read."""
    for model_set in read_usable_history(state)[0]:
        with suppress(ModelError):
            tables = map(read_model_thresholds, locate_models(state, model_set))
            return {label: threshold for table in tables for label, threshold in table.items()}
    return read_model_thresholds(DEFAULT_MODEL)


@contextmanager
def edit_history(state: State) -> Iterator[list[ModelSet]]:
    """Yield the history to be edited. It is then stored, and files not in it are removed."""
    with acquire_file_lock(state.models / ".lock", "another install is in progress", timeout_s=30):
        try:
            sets = read_history(state)
        except CorruptStateFileError:
            sets = read_usable_history(state)[0]
        yield sets
        del sets[_MAX_SETS:]
        _HISTORY_FILE.write(state.installed, sets)
        for path in state.models.glob("*.upcall"):
            if not any(path.name in model_set for model_set in sets):
                path.unlink()


def roll_back_models(state: State) -> str:
    """Activate the set before the active one, and return its name."""
    with edit_history(state.check_exists()) as sets:
        if len(sets) < 2:
            raise ModelError(f"{state.directory} has no earlier model to go back to")
        del sets[0]
    return format_set_name(sets[0])
