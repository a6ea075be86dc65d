"""Find model files by name, and read their thresholds without NumPy."""

import json
import os
import zipfile
import zlib
from pathlib import Path

from upcall.errors import ModelError

DEFAULT_MODEL = "right-whale"
_OTHER_SPECIES = ("humpback", "fin", "sei", "blue", "minke")
BUILT_IN = (DEFAULT_MODEL, "southern-right-whale", *_OTHER_SPECIES)
BUILT_IN_SETS = {"north-atlantic": (DEFAULT_MODEL, *_OTHER_SPECIES)}
MANIFEST_NAME = "manifest.json"
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError)

type ModelName = str | os.PathLike[str]


def expand_model_name(name: ModelName) -> tuple[ModelName, ...]:
    """Return the members of a built-in set, or else `name` alone."""
    return (name,) if Path(name).is_file() else BUILT_IN_SETS.get(str(name), (name,))


def resolve_model_path(name: ModelName) -> Path:
    """Return the file for a path or for a built-in model's name."""
    if Path(name).is_file():
        return Path(name)
    if str(name) in BUILT_IN:
        return Path(__file__).parent / "builtin" / f"{name}.upcall"
    choices = ", ".join([*BUILT_IN, *BUILT_IN_SETS])
    raise ModelError(f"{name}: no such model: name a .upcall file or one of {choices}")


def read_model_thresholds(name: ModelName) -> dict[str, float]:
    """Return each class's own threshold, by label. Only the manifest is read."""
    path = resolve_model_path(name)
    try:
        with zipfile.ZipFile(path) as archive:
            classes = json.loads(archive.read(MANIFEST_NAME))["classes"]
        return {str(record["label"]): float(record["threshold"]) for record in classes}
    except (*ZIP_ERRORS, OSError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: corrupt or not a model ({error})") from error
