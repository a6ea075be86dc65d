"""The version 1 fixtures, and altered copies of model files."""

import zipfile
from dataclasses import replace
from pathlib import Path

from upcall import load_model

FORMAT_V1 = Path(__file__).parents[1] / "data" / "format_v1"
# Tests that depend on exact scores use this model, because the built-in ones are retrained.
RIGHT_WHALE_MODEL = FORMAT_V1 / "right-whale.upcall"
SMALL_MODEL = FORMAT_V1 / "small.upcall"


def rewrite_member(source, path, name, transform):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            data = transform(old.read(member)) if member == name else old.read(member)
            if data is not None:
                new.writestr(member, data)
    return path


def make_replacer(old, new):
    return lambda data: data.replace(old, new)


def relabel_model(source, label, **profile_changes):
    """Return a model of one class under another label and name."""
    model = load_model(source).strip_native_code()
    [class_model] = model.classes
    profile = replace(class_model.profile, **profile_changes)
    return replace(model, classes=(replace(class_model, label=label, profile=profile),), name=label)
