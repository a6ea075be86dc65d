"""Detect whale calls and other underwater transients."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from upcall.denoising import denoise as denoise
    from upcall.detection.detector import Detector as Detector
    from upcall.errors import UpcallError as UpcallError
    from upcall.events.event import Event as Event
    from upcall.model.archive import load_model as load_model
    from upcall.model.archive import save_model as save_model
    from upcall.model.model import Model as Model
    from upcall.scan import detect as detect
    from upcall.waveform import moments as moments

# Imported on first use, so that the bridge and `upcall status` never load NumPy.
_EXPORTED_FROM = {
    "Detector": "detection.detector",
    "Event": "events.event",
    "Model": "model.model",
    "UpcallError": "errors",
    "denoise": "denoising",
    "detect": "scan",
    "load_model": "model.archive",
    "moments": "waveform",
    "save_model": "model.archive",
}
__all__ = list(_EXPORTED_FROM)


def __getattr__(name: str) -> object:
    if name not in _EXPORTED_FROM:
        raise AttributeError(f"module 'upcall' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"upcall.{_EXPORTED_FROM[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
