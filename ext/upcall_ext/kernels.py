"""Typed access to the build of the kernels that suits this processor, such as `kernels.detector`.

All builds give the same bits. A module is imported on first use.
"""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

_HAS_AVX2 = import_module("upcall_ext.portable._cpu").has_avx2
VARIANT = "avx2" if _HAS_AVX2 and not os.environ.get("UPCALL_PORTABLE") else "portable"
__all__ = ["detector", "flat_runs", "level_meter", "moments", "pcm", "resample", "trees", "vmd"]

if TYPE_CHECKING:
    from upcall_ext import _detector as detector
    from upcall_ext import _flat_runs as flat_runs
    from upcall_ext import _level_meter as level_meter
    from upcall_ext import _moments as moments
    from upcall_ext import _pcm as pcm
    from upcall_ext import _resample as resample
    from upcall_ext import _trees as trees
    from upcall_ext import _vmd as vmd
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = globals()[name] = import_module(f"upcall_ext.{VARIANT}._{name}")
        return module
