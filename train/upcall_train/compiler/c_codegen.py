"""Generate C source for a model's trees."""

from collections.abc import Iterable
from importlib import resources

import numpy as np

from upcall.model import native_library
from upcall.model.model import Model
from upcall.model.tree_ensemble import SPLIT_DTYPE


def _format_floats(values: Iterable[np.float32]) -> list[str]:
    return [f"{float(value).hex()}f" for value in values]


def generate_c_source(model: Model) -> str:
    """Return the trees as constants for the extension's predictor. No user text enters it."""
    lines = [resources.files("upcall_ext").joinpath("include/tree_predictor.h").read_text()]
    for index, class_model in enumerate(model.classes):
        for stage, ensemble in class_model.ensembles.items():
            splits = np.frombuffer(ensemble.splits, SPLIT_DTYPE)
            pairs = zip(_format_floats(splits["threshold"]), splits["feature"], strict=True)
            leaves = _format_floats(np.frombuffer(ensemble.leaves, "<f4"))
            lines += [
                f"float {native_library.get_symbol_name(index, stage)}(const float *row) {{",
                f"static const Split splits[] = {{{','.join(f'{{{t},{f}}}' for t, f in pairs)}}};",
                f"static const float leaves[] = {{{','.join(leaves)}}};",
                f"return traverse_trees(splits, leaves, {ensemble.tree_count}, {ensemble.depth}, "
                f"{ensemble.feature_count}, {float(ensemble.base_margin).hex()}f, row);\n}}",
            ]
    return "\n".join(lines)
