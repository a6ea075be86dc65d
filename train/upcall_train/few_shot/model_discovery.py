"""Recognise and find models that were trained from examples."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from upcall.errors import ModelError
from upcall.model.archive import load_model
from upcall.model.model import Model


def is_example_model(model: Model) -> bool:
    return "examples" in model.trained_on and len(model.classes) == 1


def find_example_models(neighbours: Iterable[Path]) -> list[Model]:
    """Return those in the working directory or beside any of `neighbours`, newest first."""
    directories = {Path.cwd(), *(path.absolute().parent for path in neighbours)}
    dated_models = []
    for path in sorted(path for directory in directories for path in directory.glob("*.upcall")):
        with suppress(ModelError, OSError):
            if is_example_model(model := load_model(path)):
                dated_models.append((path.stat().st_mtime_ns, model))
    return [model for _, model in sorted(dated_models, key=lambda pair: -pair[0])]
