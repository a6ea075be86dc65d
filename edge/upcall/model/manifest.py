"""Convert a model to and from the members of its archive, using literal keys."""

from collections.abc import Mapping
from typing import Any

from upcall.model.feature_schema import list_feature_names
from upcall.model.model import ClassModel, Model
from upcall.model.profile import AnalysisProfile
from upcall.model.tree_ensemble import TreeEnsemble
from upcall.util.format_version import UnsupportedVersionError, migrate

type Manifest = dict[str, Any]

# Version 2 only adds optional keys, whose absence means what version 1 did.
_MIGRATIONS = [lambda manifest: manifest | {"format_version": 2}]
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate_manifest(manifest: Manifest, source: object) -> Manifest:
    return migrate(manifest, manifest["format_version"], _MIGRATIONS, source)


def build_manifest(model: Model) -> Manifest:
    return {
        "format_version": FORMAT_VERSION,
        "classes": [_build_class_record(class_model) for class_model in model.classes],
        "trained_on": dict(model.trained_on),
    }


def _build_class_record(class_model: ClassModel) -> dict[str, Any]:
    return {
        "label": class_model.label,
        "threshold": class_model.threshold,
        "profile": class_model.profile.to_record(),
        "denoiser": class_model.denoiser and class_model.denoiser.to_record(),
        "feature_names": list_feature_names(class_model.profile),
        **(
            {"context_feature_names": list_feature_names(class_model.profile, "context")}
            if class_model.context
            else {}
        ),
        "forests": {
            stage: {
                "depth": ensemble.depth,
                "features": ensemble.feature_count,
                "base": ensemble.base_margin,
            }
            for stage, ensemble in class_model.ensembles.items()
        },
        "cut": class_model.gate_cut,
        "species": class_model.species,
        "validation": dict(class_model.validation),
        "importance": dict(class_model.importance),
    }


def build_binary_members(model: Model) -> dict[str, bytes]:
    members = {}
    for index, class_model in enumerate(model.classes):
        for stage, ensemble in class_model.ensembles.items():
            members[f"{index}/{stage}.splits"] = ensemble.splits
            members[f"{index}/{stage}.leaves"] = ensemble.leaves
            members[f"{index}/{stage}.vectors"] = ensemble.vectors
            members[f"{index}/{stage}.booster"] = ensemble.booster
    members |= {f"native/{target}": library for target, library in model.libraries.items()}
    return members | {f"onnx/{name}": graph for name, graph in model.onnx.items()}


def parse_model(manifest: Manifest, members: Mapping[str, bytes], name: str) -> Model:
    """Build a model from a migrated manifest. Malformed input raises the built-in errors too."""
    classes = tuple(
        _parse_class(record, members, index) for index, record in enumerate(manifest["classes"])
    )
    libraries, graphs = (
        {key.removeprefix(prefix): data for key, data in members.items() if key.startswith(prefix)}
        for prefix in ("native/", "onnx/")
    )
    return Model(classes, name, dict(manifest["trained_on"]), libraries, graphs)


def _parse_class(record: Mapping[str, Any], members: Mapping[str, bytes], index: int) -> ClassModel:
    profile = AnalysisProfile.from_record(record["profile"])
    _check_feature_names(record["feature_names"], list_feature_names(profile))
    if "context" in record["forests"]:
        expected = list_feature_names(profile, "context")
        _check_feature_names(record["context_feature_names"], expected)
    ensembles = {
        stage: TreeEnsemble(
            depth=sizes["depth"],
            feature_count=sizes["features"],
            base_margin=sizes["base"],
            splits=members[f"{index}/{stage}.splits"],
            leaves=members[f"{index}/{stage}.leaves"],
            vectors=members[f"{index}/{stage}.vectors"],
            booster=members[f"{index}/{stage}.booster"],
        )
        for stage, sizes in record["forests"].items()
    }
    denoiser = None
    if record["denoiser"]:
        from upcall.denoising import Denoiser

        denoiser = Denoiser.from_record(record["denoiser"])
    return ClassModel(
        label=record["label"],
        profile=profile,
        threshold=record["threshold"],
        trees=ensembles["trees"],
        gate=ensembles.get("gate"),
        gate_cut=record["cut"],
        context=ensembles.get("context"),
        denoiser=denoiser,
        species=str(record["species"]),
        validation={key: float(value) for key, value in record["validation"].items()},
        importance={key: float(value) for key, value in record["importance"].items()},
    )


def _check_feature_names(stored: list[str], expected: list[str]) -> None:
    if stored != expected:
        unknown = ", ".join(name for name in stored if name not in expected)
        raise UnsupportedVersionError(
            f"the model uses features that this release does not compute "
            f"({unknown or 'in another order'}): upgrade upcall"
        )
