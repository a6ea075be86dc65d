"""The pre-deployment checks of `upcall doctor`."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from upcall.audio.samples import convert_samples
from upcall.buoy import clock
from upcall.buoy.capture.base import AudioSource
from upcall.buoy.capture.factory import open_source
from upcall.buoy.capture.sound_card import SoundCard, list_input_names
from upcall.buoy.health import system_metrics
from upcall.buoy.health.audio_levels import (
    Levels,
    create_level_meter,
    find_audio_faults,
    read_levels,
)
from upcall.buoy.health.serial_port import describe_serial_port
from upcall.buoy.log import database
from upcall.buoy.log.clip_store import MIN_FREE_BYTES
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Fault, GapReason
from upcall.buoy.model_store import history
from upcall.buoy.runtime.config import RuntimeConfig
from upcall.buoy.settings import Settings, load_settings
from upcall.buoy.state import State
from upcall.buoy.status import query_runtime_status
from upcall.detection.detector import Detector
from upcall.errors import UpcallError
from upcall.model.archive import load_model
from upcall.model.model import Model
from upcall.util.utc import format_unix_time

_CAPTURE_S = 3
_CAPTURE_TIMEOUT_S = 10
_QUIET_DB = -90
_SLOW_SYNC_S = 1.0
_SPEED_TEST_S = 60
_MIN_SPEED = 2


class CheckResult(NamedTuple):
    topic: str
    verdict: Literal["ok", "warning", "FAILED"]
    detail: str


class _DiagnosticChecks:
    def __init__(self, state: State, models: Sequence[str], overrides: dict[str, Any]) -> None:
        self._state, self._model_names, self._overrides = state, models, overrides
        self._settings = Settings(**overrides)
        self._model: Model | None = None
        self._rate_hz: int | None = None
        self._levels: list[Levels] = []

    def check_settings(self) -> Iterator[CheckResult]:
        self._settings = replace(load_settings(self._state), **self._overrides)
        origin = self._state.settings if self._state.settings.exists() else "the defaults"
        yield CheckResult("settings", "ok", f"{self._settings.name}, from {origin}")

    def check_model(self) -> Iterator[CheckResult]:
        active = history.locate_models(self._state, history.read_history(self._state)[0])
        self._model = model = load_model(self._model_names or active)
        RuntimeConfig(model, self._settings).check_labels()
        detail = f"{model.name} ({model.id}) passes its self-test, from {model.backend}"
        if model.targets and model.backend != "native":
            yield CheckResult(
                "model", "warning", f"{detail}: its native code is untrusted or for another target"
            )
        else:
            yield CheckResult("model", "ok", detail)

    def check_device(self) -> Iterator[CheckResult]:
        run = query_runtime_status(self._state)
        if run.running and "source" not in self._overrides:  # It holds the device.
            self._rate_hz = run.rate_hz
            self._levels = [
                Levels(row.level_db, row.peak_db, row.clipped_fraction, row.flat_s)
                for row in [Log(self._state).read_last_health()]
                if row and run.hearing
            ]
            detail = f"{run.source}, in use by upcall run: {run.reason}"
            yield CheckResult("device", "ok" if run.hearing else "FAILED", detail)
            return
        source = open_source(self._settings)
        with closing(source):
            data = _capture_sample(source)
        if not (audio := source.format) or len(data) < audio.bytes_per_s:
            error = source.error or "less than 1 s of audio was received"
            if isinstance(source, SoundCard):
                error += f". Inputs here: {', '.join(map(repr, list_input_names())) or 'none'}"
            raise UpcallError(error)
        self._rate_hz = audio.rate_hz
        samples = np.frombuffer(data, audio.dtype, len(data) // audio.frame_bytes * audio.channels)
        for channel in samples.reshape(-1, audio.channels).T:
            meter = create_level_meter(audio.rate_hz)
            meter.feed(convert_samples(channel))
            self._levels.append(read_levels(meter, audio.rate_hz))
        detail = f"{source.name or '-'}: {audio.channels} x {audio.dtype} at {audio.rate_hz} Hz"
        yield CheckResult("device", "ok", detail)

    def check_levels(self) -> Iterator[CheckResult]:
        for number, levels in enumerate(self._levels, 1):
            if levels.level_db is None:
                continue
            faults = find_audio_faults(levels, {})
            detail = f"channel {number}: {levels.level_db:.0f} dBFS, peak {levels.peak_db:.0f}"
            if Fault.FLAT_LINE in faults:
                yield CheckResult("levels", "FAILED", f"channel {number} is flat: check its wiring")
            elif Fault.CLIPPING in faults:
                yield CheckResult("levels", "FAILED", f"{detail}, clipping: lower the gain")
            elif levels.level_db < _QUIET_DB:
                yield CheckResult("levels", "warning", f"{detail}: is the hydrophone powered?")
            else:
                yield CheckResult("levels", "ok", detail)

    def check_clock(self) -> Iterator[CheckResult]:
        utc_s, trusted = clock.get_utc_time(self._state)
        if utc_s < clock.MIN_UTC_S:
            raise UpcallError(f"{format_unix_time(utc_s)} is in the past: set the clock")
        if trusted:
            yield CheckResult(
                "clock", "ok", f"{format_unix_time(utc_s)}, from NTP, GPS or the controller"
            )
        else:
            yield CheckResult(
                "clock", "warning", f"{format_unix_time(utc_s)}, not synchronised: is it right?"
            )

    def check_disk(self) -> Iterator[CheckResult]:
        state = self._state
        directory = next(
            path for path in (state.directory, *state.directory.absolute().parents) if path.exists()
        )
        with tempfile.TemporaryFile(dir=directory, buffering=0) as test_file:
            start_s = time.monotonic()
            test_file.write(bytes(65_536))
            os.fsync(test_file.fileno())
            sync_s = time.monotonic() - start_s
        free_mb = system_metrics.read_disk_free_mb(directory)
        detail = f"{free_mb:,.0f} MB free, {1000 * sync_s:.0f} ms to sync"
        if free_mb * 1e6 < MIN_FREE_BYTES:
            raise UpcallError(f"{detail}: free some space")
        if free_mb < self._settings.quota_mb:
            yield CheckResult("disk", "warning", f"{detail}: less than quota_mb")
        elif sync_s > _SLOW_SYNC_S:
            yield CheckResult("disk", "warning", f"{detail}: the storage is slow")
        else:
            yield CheckResult("disk", "ok", detail)

    def check_log(self) -> Iterator[CheckResult]:
        if self._state.log.exists():
            log = Log(self._state)
            with log.connect() as db:
                database.check_pages(db)
            detail = f"{sum(1 for _ in log.detections())} detections"
            log.read_effort()
            log.read_health()
            if log.corrupt_rows:
                detail += f"; corrupt rows, which are skipped: {len(log.corrupt_rows)}"
                yield CheckResult("log", "warning", detail)
            else:
                yield CheckResult("log", "ok", f"intact, with {detail}")

    def check_speed(self) -> Iterator[CheckResult]:
        if not self._model:
            return
        rate_hz = self._rate_hz or self._settings.rate_hz or self._model.min_rate_hz
        detector = Detector(self._model, rate_hz)
        noise = np.random.default_rng(0).normal(0, 1000, (10, rate_hz)).astype(np.int16)
        start_s = time.thread_time()
        for second in range(_SPEED_TEST_S):
            detector.feed(noise[second % len(noise)])
        speed = _SPEED_TEST_S / (time.thread_time() - start_s) / max(len(self._levels), 1)
        detail = f"{speed:,.0f} times real time at {rate_hz} Hz, {100 / speed:.2g} % of a core"
        yield CheckResult("speed", "ok" if speed > _MIN_SPEED else "FAILED", detail)


def _capture_sample(source: AudioSource) -> bytearray:
    """Return a few seconds of audio, or what is received before the source fails."""
    data, deadline_s = bytearray(), time.monotonic() + _CAPTURE_TIMEOUT_S
    source.load_libraries()
    for item in source:
        if isinstance(item, bytes):
            data += item
        audio = source.format
        has_enough = audio and len(data) >= _CAPTURE_S * audio.bytes_per_s
        if (
            has_enough
            or item in (GapReason.NO_DEVICE, GapReason.STALLED)
            or time.monotonic() > deadline_s
        ):
            source.stop()
    return data


def run_diagnostics(
    state: State, models: Sequence[str] = (), port: str | None = None, **overrides: Any
) -> Iterator[CheckResult]:
    """Run every check, even after a failure, read-only. `port` is the bridge's serial port."""
    checks = _DiagnosticChecks(state, models, overrides)
    checks_by_topic: dict[str, Callable[[], Iterator[CheckResult]]] = {
        "settings": checks.check_settings,
        "model": checks.check_model,
        "device": checks.check_device,
        "levels": checks.check_levels,
        "clock": checks.check_clock,
        "disk": checks.check_disk,
        "log": checks.check_log,
        "speed": checks.check_speed,
        "port": partial(_check_port, port),
    }
    for topic, run_check in checks_by_topic.items():
        try:
            yield from run_check()
        except (UpcallError, OSError) as error:
            yield CheckResult(topic, "FAILED", str(error))


def _check_port(port: str | None) -> Iterator[CheckResult]:
    if port:
        yield CheckResult("port", "ok", describe_serial_port(Path(port)))
    elif Path("/proc/device-tree/model").exists():  # A board, whose bridge may use the default.
        try:
            yield CheckResult("port", "ok", describe_serial_port(Path("/dev/serial0")))
        except UpcallError as error:
            yield CheckResult("port", "warning", f"{error}. Name another port with --port")
