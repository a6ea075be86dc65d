"""Load a compiled model's library. The caller has checked its signature."""

import ctypes
import platform
import sys
import tempfile
from functools import cache
from pathlib import Path


def get_host_target() -> str:
    """Return the name under which a model file holds the library for this machine."""
    machine = platform.machine().lower()
    if machine.startswith(("arm", "aarch64")):
        # A 32-bit system may run on a 64-bit kernel, which is what `machine` names.
        machine = "aarch64" if sys.maxsize > 2**32 else "armv7"
    return machine if sys.platform == "linux" else f"{machine}-{sys.platform}"


def get_symbol_name(index: int, stage: str) -> str:
    """Return the name of the C function `float (const float *row)` for one ensemble."""
    return f"upcall_{stage}_{index}"


@cache  # A library is never unloaded, so it is loaded only once.
def _load_library(code: bytes) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="upcall-") as directory:
        path = Path(directory) / "model.so"
        path.write_bytes(code)
        return ctypes.CDLL(str(path))


def get_function_address(code: bytes, symbol: str) -> int:
    function = getattr(_load_library(code), symbol)
    return int(ctypes.cast(function, ctypes.c_void_p).value or 0)
