"""A model in memory: one independent detector for each class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from upcall.errors import ModelError, UpcallError
from upcall.model.feature_schema import list_features
from upcall.model.profile import AnalysisProfile
from upcall.model.tree_ensemble import MAX_LEAF_VALUE, NativeFunction, TreeEnsemble
from upcall.util.validation import check_range
from upcall_ext import kernels

if TYPE_CHECKING:
    from upcall.denoising import Denoiser
    from upcall_ext._detector import ClassDetector

_FILTER_RADIUS_SAMPLES = 64  # An upper bound for all resampling stages, at the lowest rate.


@dataclass(frozen=True, kw_only=True)
class ClassModel:
    """The detector of one kind of call. `trees` see only windows that reach `gate_cut`.

    `context` adds to each candidate's margin, from the audio before it.
    """

    label: str
    profile: AnalysisProfile
    threshold: float
    trees: TreeEnsemble
    gate: TreeEnsemble | None = None
    gate_cut: float = 0.0
    context: TreeEnsemble | None = None
    denoiser: "Denoiser | None" = None
    species: str = ""  # The simulated species that it was first trained on, if any.
    validation: Mapping[str, float] = field(default_factory=dict)
    importance: Mapping[str, float] = field(default_factory=dict)  # Fractions of the total gain.

    def __post_init__(self) -> None:
        if not isinstance(self.label, str):
            raise ModelError(f"label must be text, got {self.label!r}")
        check_range("threshold", self.threshold, 0, 1, error_type=ModelError)
        check_range("cut", self.gate_cut, -MAX_LEAF_VALUE, MAX_LEAF_VALUE, error_type=ModelError)
        for stage, ensemble in self.ensembles.items():
            if ensemble.feature_count != (expected := len(list_features(self.profile, stage))):
                raise ModelError(
                    f"the {stage} of {self.label!r} must have {expected} features, "
                    f"got {ensemble.feature_count}"
                )

    def __repr__(self) -> str:
        band = f"{self.profile.low_hz:g}-{self.profile.high_hz:g} Hz"
        return f"<ClassModel {self.label}: {band}, threshold {self.threshold:.3g}>"

    @property
    def ensembles(self) -> dict[str, TreeEnsemble]:
        """By stage, which is also the attribute's name. The order enters the model id."""
        stages = {"trees": self.trees, "gate": self.gate, "context": self.context}
        return {stage: ensemble for stage, ensemble in stages.items() if ensemble}

    def replace_ensembles(self, **changes: Any) -> "ClassModel":
        """Return a copy in which every ensemble has these field values."""
        ensembles: dict[str, Any] = {
            stage: replace(ensemble, **changes) for stage, ensemble in self.ensembles.items()
        }
        return replace(self, **ensembles)

    def create_kernel(
        self, min_margin: float, returns_context_rows: bool = False
    ) -> "ClassDetector":
        return kernels.detector.ClassDetector(
            self.profile.window_config,
            self.gate.get_tables() if self.gate else None,
            self.gate_cut,
            self.trees.get_tables(),
            self.context.get_tables() if self.context else None,
            min_margin,
            returns_context_rows,
        )

    def _convert_columns_to_s(self, column_count: int) -> float:
        profile = self.profile
        sample_count = column_count * profile.hop_samples + profile.frame_samples
        return sample_count / profile.rate_hz + _FILTER_RADIUS_SAMPLES / profile.min_rate_hz

    @property
    def frame_radius_s(self) -> float:
        """An upper bound on the distance from a column to a sample that affects it."""
        return self._convert_columns_to_s(0)

    @cached_property
    def latency_s(self) -> float:
        columns = self.create_kernel(0).lookahead_columns
        denoising_s = self.denoiser.get_latency_s(self.profile.rate_hz) if self.denoiser else 0
        return self._convert_columns_to_s(columns) + denoising_s

    @cached_property
    def memory_s(self) -> float:
        columns = self.create_kernel(0).lookback_columns
        denoising_s = self.denoiser.get_memory_s(self.profile.rate_hz) if self.denoiser else 0
        return self._convert_columns_to_s(columns) + denoising_s


@dataclass(frozen=True)
class Signature:
    """A signature that verifies, with the exact manifest bytes that it covers."""

    public_key: str
    value: bytes = field(repr=False)
    manifest: bytes = field(repr=False)
    is_trusted: bool


@dataclass(frozen=True)
class Model:
    classes: tuple[ClassModel, ...]
    name: str = "model"
    trained_on: Mapping[str, Any] = field(default_factory=dict)
    libraries: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # By target.
    onnx: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # By file name.
    signature: Signature | None = None
    format_version: int | None = field(default=None, compare=False)  # Of the file it came from.

    def __post_init__(self) -> None:
        if not self.classes:
            raise ModelError("a model needs at least one class")
        for label, count in Counter(self.labels).items():
            if count > 1:
                raise ModelError(
                    f"{self.name} has {count} classes labelled {label!r}: use one model per label"
                )

    def __repr__(self) -> str:
        return f"<Model {self.name}: {', '.join(self.labels)}>"

    @property
    def labels(self) -> list[str]:
        return [class_model.label for class_model in self.classes]

    @property
    def thresholds(self) -> dict[str, float]:
        return {class_model.label: class_model.threshold for class_model in self.classes}

    def resolve_thresholds(self, requested: float | Mapping[str, float] | None) -> dict[str, float]:
        """Return the thresholds by label, with all or some replaced by `requested`."""
        if requested is None:
            return self.thresholds
        if not isinstance(requested, Mapping):
            requested = dict.fromkeys(self.labels, requested)
        for label, threshold in requested.items():
            if label not in self.labels:
                raise UpcallError(
                    f"the model has no class {label!r}, only {', '.join(self.labels)}"
                )
            check_range("threshold", float(threshold), 0, 1)
        return self.thresholds | dict(requested)

    @property
    def latency_s(self) -> float:
        """The longest time from a call's start until `Detector` emits it, over all classes."""
        return max(class_model.latency_s for class_model in self.classes)

    @property
    def memory_s(self) -> float:
        """Audio more than this before a call's start has no effect on its event."""
        return max(class_model.memory_s for class_model in self.classes)

    @property
    def min_rate_hz(self) -> int:
        """The lowest sample rate at which every class is analysed."""
        return max(class_model.profile.min_rate_hz for class_model in self.classes)

    @property
    def denoising_method(self) -> str | None:
        denoisers = (class_model.denoiser for class_model in self.classes)
        return next((denoiser.method for denoiser in denoisers if denoiser), None)

    @property
    def targets(self) -> list[str]:
        return sorted(self.libraries)

    @property
    def backend(self) -> str:
        return (
            "native" if all(class_model.trees.native for class_model in self.classes) else "tables"
        )

    @cached_property
    def id(self) -> str:
        """A digest of all that decides the events. Compiling and renaming leave it unchanged."""
        import hashlib

        digest = hashlib.sha256()
        for class_model in self.classes:
            profile, denoiser = class_model.profile.to_record(), class_model.denoiser
            settings = (class_model.label, profile, class_model.threshold, class_model.gate_cut)
            digest.update(repr((settings, denoiser and denoiser.to_record())).encode())
            for ensemble in class_model.ensembles.values():
                digest.update(repr(ensemble.base_margin).encode())
                digest.update(ensemble.splits + ensemble.leaves)
        return digest.hexdigest()[:16]

    def attach_library(self, library: bytes) -> "Model":
        """Return a copy whose ensembles run from `library`, which the caller must trust."""
        from upcall.model.native_library import get_symbol_name

        classes = []
        for index, class_model in enumerate(self.classes):
            ensembles: dict[str, Any] = {
                stage: replace(
                    ensemble, native=NativeFunction(library, get_symbol_name(index, stage))
                )
                for stage, ensemble in class_model.ensembles.items()
            }
            classes.append(replace(class_model, **ensembles))
        return replace(self, classes=tuple(classes))

    def strip_native_code(self) -> "Model":
        """Return an unsigned copy that runs from its tables."""
        classes = tuple(class_model.replace_ensembles(native=None) for class_model in self.classes)
        return replace(self, classes=classes, libraries={}, signature=None)

    def check_test_vectors(self) -> None:
        for class_model in self.classes:
            for ensemble in class_model.ensembles.values():
                ensemble.check_test_vectors()


def combine_models(models: Sequence[Model], name: str | None = None) -> Model:
    """Return one model with all the classes. Each keeps its native code, but not its signature."""
    if len(models) == 1:
        return models[0]
    return Model(
        tuple(class_model for model in models for class_model in model.classes),
        name or "+".join(model.name for model in models),
        {"models": [model.name for model in models]},
    )
