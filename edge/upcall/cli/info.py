import json
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from upcall.model.model import ClassModel, Model


def _summarize_class(class_model: "ClassModel") -> dict[str, Any]:
    profile = class_model.profile
    return {
        "threshold": class_model.threshold,
        "latency_s": round(class_model.latency_s, 2),
        "features": f"{profile.feature_set} ({class_model.trees.feature_count})",
        "rate_hz": profile.rate_hz,
        "band_hz": f"{profile.low_hz:g} to {profile.high_hz:g}",
        "call_s": f"{profile.min_duration_s:g} to {profile.max_duration_s:g}",
        "window_s": round(profile.window_s, 3),
        "trees": f"{class_model.trees.tree_count} of depth {class_model.trees.depth}",
        "context_s": round(profile.window_config.context_windows * profile.step_s)
        if class_model.context
        else 0,
        "built_in_base": class_model.species,
        "validation": dict(class_model.validation),
        "top_features": dict(list(class_model.importance.items())[:8]),
    }


def summarize_model(model: "Model") -> dict[str, Any]:
    """Return what `info` and `train` print about a model."""
    return {
        "id": model.id,
        "latency_s": round(model.latency_s, 2),
        "min_rate_hz": model.min_rate_hz,
        "denoiser": model.denoising_method,
        "native_targets": model.targets,
        "signer": model.signature and model.signature.public_key,
        "trusted": bool(model.signature and model.signature.is_trusted),
        "runs_from": model.backend,
        "trained_on": dict(model.trained_on),
        "classes": {
            class_model.label: _summarize_class(class_model) for class_model in model.classes
        },
    }


def format_tree(tree: dict[str, Any], indent: str = "") -> str:
    """Format nested dictionaries as indented lines."""
    lines = []
    for name, value in tree.items():
        if isinstance(value, dict):
            lines += [f"{indent}{name}:", format_tree(value, indent + "  ")] if value else []
            continue
        if isinstance(value, list):
            value = ", ".join(map(str, value))
        lines.append(f"{indent}{name}: {'none' if value in (None, '') else value}")
    return "\n".join(lines)


@click.command("info")
@click.argument("model", default="right-whale")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(model: str, as_json: bool) -> None:
    """Describe a model: classes, latency, validation, signature."""
    from upcall.model.archive import load_model
    from upcall.model.manifest import FORMAT_VERSION

    loaded = load_model(model)
    tree = {
        "name": loaded.name,
        "format_version": loaded.format_version or FORMAT_VERSION,
    } | summarize_model(loaded)
    click.echo(json.dumps(tree, indent=1) if as_json else format_tree(tree))
