"""The features that each ensemble of a class sees, as the kernels declare them."""

from functools import lru_cache

from upcall.model.profile import AnalysisProfile
from upcall_ext import kernels
from upcall_ext.parameters import FeatureInfo

# The features of each stage. The main trees also see those of the gate.
_INPUT_STAGES = {"gate": ("gate",), "trees": ("gate", "trees"), "context": ("context",)}


@lru_cache(maxsize=256)
def list_features(profile: AnalysisProfile, stage: str = "trees") -> tuple[FeatureInfo, ...]:
    features = kernels.detector.list_features(profile.window_config)
    return tuple(feature for feature in features if feature.stage in _INPUT_STAGES[stage])


def list_feature_names(profile: AnalysisProfile, stage: str = "trees") -> list[str]:
    return [feature.name for feature in list_features(profile, stage)]
