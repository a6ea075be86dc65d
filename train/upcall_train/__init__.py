"""The workstation: labels, simulation, fitting, compiling and evaluation."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from upcall_train.compiler.compiler import compile_model as compile_model
    from upcall_train.evaluation.evaluator import evaluate as evaluate
    from upcall_train.few_shot.dispatch import train as train
    from upcall_train.presence.summary import compute_presence as compute_presence
    from upcall_train.simulation.archive import simulate_archive as simulate_archive
    from upcall_train.simulation.recordings import simulate as simulate

# Imported on first use, so that `upcall --help` works without the workstation's libraries.
_EXPORTED_FROM = {
    "compile_model": "compiler.compiler",
    "compute_presence": "presence.summary",
    "evaluate": "evaluation.evaluator",
    "simulate": "simulation.recordings",
    "simulate_archive": "simulation.archive",
    "train": "few_shot.dispatch",
}
__all__ = list(_EXPORTED_FROM)


def __getattr__(name: str) -> object:
    if name not in _EXPORTED_FROM:
        raise AttributeError(f"module 'upcall_train' has no attribute {name!r}")
    return getattr(import_module(f"upcall_train.{_EXPORTED_FROM[name]}"), name)


def __dir__() -> list[str]:
    return __all__
