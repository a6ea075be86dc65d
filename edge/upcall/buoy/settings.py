"""The buoy's settings: one commented TOML file, and a copy of the last valid one."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall.events.levels import CALIBRATION_RANGE_DB
from upcall.util.atomic_write import write_atomically
from upcall.util.file_lock import acquire_file_lock
from upcall.util.format_version import check_format_version
from upcall.util.validation import check_range

FORMAT_VERSION = 1
OTHER_CLASSES = "*"
SAMPLE_FORMATS = ("int16", "int32", "float32")
_TEMPLATE_PATH = Path(__file__).with_name("settings.toml")
_RANGES = {
    "rate_hz": (100, 512_000),
    "channels": (1, 32),
    "threshold": (0, 1),
    "calibration_db": CALIBRATION_RANGE_DB,
    "listen_s": (1, 604_800),
    "period_s": (1, 604_800),
    "quota_mb": (0, 10_000_000),
    "record_rate_hz": (250, 512_000),
    "record_quota_mb": (1, 10_000_000),
    "daily_clip_mb": (0, 100_000),
    "daily_budget_units": (2, 65_535),
    "heartbeat_hours": (0.0001, 168),
    "quiet_minutes": (0, 10_080),
    "batch_minutes": (0, 10_080),
}
_INTEGER_KEYS = ("rate_hz", "channels", "record_rate_hz", "daily_budget_units")
_MAX_NAME_BYTES = 32


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The template file explains each setting."""

    name: str = field(default_factory=lambda: os.uname().nodename[:_MAX_NAME_BYTES])
    source: str = "default"
    rate_hz: int | None = None
    channels: int = 1
    sample_format: str = "int16"
    threshold: float | dict[str, float] | None = None
    calibration_db: float | None = None
    listen_s: float | None = None
    period_s: float | None = None
    align_duty_cycle: bool = False
    quota_mb: float = 1000
    record_rate_hz: int | None = None
    record_quota_mb: float = 10_000
    daily_clip_mb: float = 10
    daily_budget_units: int = 100
    heartbeat_hours: float = 6
    quiet_minutes: float = 60
    batch_minutes: float = 30
    evidence: bool | list[str] = True

    def __post_init__(self) -> None:
        for key, value in self.to_record().items():
            is_per_class = key == "threshold" and isinstance(value, dict)
            for item in value.values() if is_per_class else [value]:
                _check_value(key, item)
        if len(self.name.encode()) > _MAX_NAME_BYTES:
            raise UpcallError(f"name is longer than {_MAX_NAME_BYTES} bytes")
        if self.sample_format not in SAMPLE_FORMATS:
            raise UpcallError(f"sample_format must be one of {', '.join(SAMPLE_FORMATS)}")
        if (self.listen_s is None) != (self.period_s is None):
            raise UpcallError("a duty cycle needs both listen_s and period_s")
        if (self.listen_s or 0) > (self.period_s or 0):
            raise UpcallError(f"listen_s is {self.listen_s}, longer than period_s")
        if self.record_rate_hz:
            _check_flac_limits(self.record_rate_hz, self.channels)

    def to_record(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "source": self.source,
            "rate_hz": self.rate_hz,
            "channels": self.channels,
            "sample_format": self.sample_format,
            "threshold": self.threshold,
            "calibration_db": self.calibration_db,
            "listen_s": self.listen_s,
            "period_s": self.period_s,
            "align_duty_cycle": self.align_duty_cycle,
            "quota_mb": self.quota_mb,
            "record_rate_hz": self.record_rate_hz,
            "record_quota_mb": self.record_quota_mb,
            "daily_clip_mb": self.daily_clip_mb,
            "daily_budget_units": self.daily_budget_units,
            "heartbeat_hours": self.heartbeat_hours,
            "quiet_minutes": self.quiet_minutes,
            "batch_minutes": self.batch_minutes,
            "evidence": self.evidence,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Missing keys take their defaults, and an unknown key is an error."""
        defaults = cls().to_record()
        if unknown := [key for key in record if key not in defaults]:
            raise UpcallError(f"{unknown[0]!r} is not one of {', '.join(defaults)}")
        values = defaults | dict(record)
        return cls(
            name=values["name"],
            source=values["source"],
            rate_hz=values["rate_hz"],
            channels=values["channels"],
            sample_format=values["sample_format"],
            threshold=values["threshold"],
            calibration_db=values["calibration_db"],
            listen_s=values["listen_s"],
            period_s=values["period_s"],
            align_duty_cycle=values["align_duty_cycle"],
            quota_mb=values["quota_mb"],
            record_rate_hz=values["record_rate_hz"],
            record_quota_mb=values["record_quota_mb"],
            daily_clip_mb=values["daily_clip_mb"],
            daily_budget_units=values["daily_budget_units"],
            heartbeat_hours=values["heartbeat_hours"],
            quiet_minutes=values["quiet_minutes"],
            batch_minutes=values["batch_minutes"],
            evidence=values["evidence"],
        )

    @property
    def thresholds_by_label(self) -> dict[str, float]:
        """The `threshold` setting as a table, in which OTHER_CLASSES is the default."""
        if isinstance(self.threshold, dict):
            return self.threshold
        return {} if self.threshold is None else {OTHER_CLASSES: self.threshold}

    def sends_evidence_for(self, label: str) -> bool:
        return self.evidence if isinstance(self.evidence, bool) else label in self.evidence

    def resolve_thresholds(self, model_thresholds: Mapping[str, float]) -> dict[str, float]:
        """Return the threshold in force for each class of a model."""
        table = self.thresholds_by_label
        return {
            label: table.get(label, table.get(OTHER_CLASSES, threshold))
            for label, threshold in model_thresholds.items()
        }


def _check_flac_limits(rate_hz: int, channels: int) -> None:
    if channels > 8:
        raise UpcallError(f"channels must be at most 8 with record_rate_hz, got {channels}")
    if rate_hz > 65_535 and rate_hz % 10:
        raise UpcallError(f"record_rate_hz above 65535 must be a multiple of 10, got {rate_hz}")


def _check_value(key: str, value: Any) -> None:
    if key == "evidence":
        is_label_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if not (is_label_list or isinstance(value, bool)):
            raise UpcallError(f"evidence must be true, false or a list of classes, got {value!r}")
    elif key == "align_duty_cycle":
        if not isinstance(value, bool):
            raise UpcallError(f"{key} must be true or false, got {value!r}")
    elif key not in _RANGES:
        if not isinstance(value, str) or not value:
            raise UpcallError(f"{key} must be text, in quotes, got {value!r}")
    elif value is not None:
        check_range(key, value, *_RANGES[key], is_integer=key in _INTEGER_KEYS)


def _parse_record(text: str) -> dict[str, Any]:
    return {key.lower(): value for key, value in tomllib.loads(text).items()}


def parse_settings(text: str, path: Path) -> Settings:
    try:
        record = _parse_record(text)
        check_format_version(record.pop("version", FORMAT_VERSION), FORMAT_VERSION, "it")
        return Settings.from_record(record)
    except (ValueError, UpcallError) as error:
        raise UpcallError(f"{path}: {error}") from error


def read_settings_text(path: Path) -> str:
    """Return the text of `path`, or of the template if there is no such file."""
    try:
        return (path if path.exists() else _TEMPLATE_PATH).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UpcallError(f"{path} is not UTF-8: save it again in that encoding") from error
    except OSError as error:
        raise UpcallError(f"{path}: {error.strerror}") from error


def load_settings(state: State) -> Settings:
    """Return the settings in STATE, or the defaults if it has none."""
    return parse_settings(read_settings_text(state.settings), state.settings)


def load_last_good_settings(state: State) -> Settings:
    """Return the last valid settings. Without a copy, keep the file's valid lines."""
    path = state.last_good_settings
    if path.exists():
        with suppress(UpcallError):
            return parse_settings(read_settings_text(path), path)
    entries: dict[str, Any] = {}
    with suppress(OSError):
        for line in state.settings.read_text("utf-8-sig", errors="replace").splitlines():
            with suppress(ValueError):
                entries |= _parse_record(line)
    record: dict[str, Any] = {}
    for key in entries:
        keys = ("listen_s", "period_s") if key in ("listen_s", "period_s") else (key,)
        with suppress(UpcallError):
            record = Settings.from_record(record | {k: entries.get(k) for k in keys}).to_record()
    return Settings.from_record(record)


def load_usable_settings(state: State) -> tuple[Settings, str]:
    """Return the settings and "", or the last good ones and the error if the file is invalid.

    A buoy that has never run raises the error instead, because an operator is present.
    """
    try:
        return load_settings(state), ""
    except UpcallError as error:
        if not state.has_run():
            raise
        return load_last_good_settings(state), str(error)


def create_settings_file(state: State) -> None:
    """Write the template if STATE has no settings. A full disk is ignored."""
    if not state.settings.exists():
        with suppress(OSError), write_atomically(state.settings) as temporary_path:
            temporary_path.write_bytes(_TEMPLATE_PATH.read_bytes())


def save_last_good_settings(state: State, text: str) -> None:
    """Keep `text` for a start at which the settings file is invalid. A full disk is ignored."""
    path = state.last_good_settings
    with suppress(OSError):
        if not path.exists() or path.read_bytes() != text.encode():
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(text, "utf-8")


def change_settings(state: State, **changes: object) -> None:
    """Set values by key, or unset them with None. Comments stay, and a missing file is created.

    The last good copy changes too, so that a command still works while the file is invalid.
    """
    from upcall.buoy.settings_editor import edit_settings_text

    error_message = f"{state.settings} is being changed by another process"
    with acquire_file_lock(state.directory / ".settings.lock", error_message, timeout_s=10):
        errors = []
        paths = [state.settings, *filter(Path.exists, [state.last_good_settings])]
        for path in paths:
            try:
                text = edit_settings_text(read_settings_text(path), changes, path)
                parse_settings(text, path)
            except UpcallError as error:
                errors.append(error)
                continue
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(text, "utf-8")
        if len(errors) == len(paths):
            raise errors[0]
