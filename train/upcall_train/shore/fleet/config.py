"""The [fleet] section of a store's settings, and its deployments table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

from upcall.deployments import Deployments
from upcall.errors import UpcallError
from upcall.presence import Rules
from upcall_train.results.shore_store import read_store_deployments

_MINIMUMS = {"silent_intervals": 1, "watch_radius_km": 0, "min_battery_v": 0}


@dataclass(frozen=True)
class FleetConfig:
    deployments: Deployments = field(default_factory=Deployments)
    rules: Rules = field(default_factory=dict)
    silent_intervals: float = 2.5
    watch_radius_km: float = 2
    min_battery_v: float = 0


def load_fleet_config(directory: Path, settings: Mapping[str, Any]) -> FleetConfig:
    """`settings` is the content of the settings.toml in the store `directory`."""
    if not isinstance(section := settings.get("fleet", {}), dict):
        raise UpcallError(f"settings.toml: fleet must be a table, got {section!r}")
    for key, value in section.items():
        if key == "rules":
            _validate_rules(value)
        elif key not in _MINIMUMS:
            raise UpcallError(
                f"settings.toml: fleet.{key} is unknown: the keys are rules, {', '.join(_MINIMUMS)}"
            )
        elif type(value) not in (int, float) or not _MINIMUMS[key] <= value < inf:
            raise UpcallError(
                f"settings.toml: fleet.{key} must be a number of at least {_MINIMUMS[key]}, "
                f"got {value!r}"
            )
    return FleetConfig(read_store_deployments(directory), **section)


def _validate_rules(rules: object) -> None:
    if not isinstance(rules, dict) or any(type(n) is not int or n < 1 for n in rules.values()):
        raise UpcallError(
            f"settings.toml: fleet.rules must map labels to integers of at least 1, got {rules!r}"
        )
