"""The Cython build. Everything else is declared in pyproject.toml."""

import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("ext/upcall_ext")
# Fused multiply-adds round differently, and the kernels promise the same bits on every processor.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}

# Each kernel is built once per instruction set, from one source; upcall_ext.kernels picks one.
VARIANTS = {"portable": []}
if sysconfig.get_platform().endswith("x86_64"):
    VARIANTS["avx2"] = ["-mavx2"]


def build_extensions(variant: str) -> list[Extension]:
    extensions = [
        Extension(
            f"upcall_ext.{variant}.{source.stem}",
            [str(source)],
            include_dirs=[str(SOURCES / "include")],
            depends=[str(header) for header in SOURCES.glob("include/*.h")],
            extra_compile_args=FLAGS + VARIANTS[variant],
            define_macros=[("Py_LIMITED_API", "0x030D0000")],
            py_limited_api=True,
        )
        for source in sorted(SOURCES.glob("*.pyx"))
    ]
    return cythonize(
        extensions,
        build_dir=f"build/cython/{variant}",
        include_path=["ext"],
        compiler_directives=DIRECTIVES,
    )


setup(
    ext_modules=[kernel for variant in VARIANTS for kernel in build_extensions(variant)],
    options={"bdist_wheel": {"py_limited_api": "cp313"}, "build_ext": {"parallel": 2}},
)
