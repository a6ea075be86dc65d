"""`upcall run`: assemble the source, the audio loop and their threads."""

import logging
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any

from upcall.audio.filename_time import parse_start_time
from upcall.buoy import clock
from upcall.buoy.capture.base import AudioSource
from upcall.buoy.capture.factory import open_source
from upcall.buoy.health.monitor import measure_system_health
from upcall.buoy.health.system_metrics import release_free_memory
from upcall.buoy.log import database
from upcall.buoy.log.background_writer import BackgroundLogWriter
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Record, Run
from upcall.buoy.model_store.installer import install_models
from upcall.buoy.runtime.audio_loop import AudioLoop
from upcall.buoy.runtime.config_watcher import ConfigWatcher
from upcall.buoy.runtime.detection_printer import DetectionPrinter
from upcall.buoy.runtime.supervisor import Supervisor
from upcall.buoy.runtime.systemd import notify_systemd
from upcall.buoy.settings import (
    Settings,
    create_settings_file,
    load_last_good_settings,
    load_usable_settings,
)
from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall.events.event import Event
from upcall.model.archive import ModelSource, list_model_sources, load_model
from upcall.util.file_lock import acquire_file_lock
from upcall.util.sqlite import DATABASE_ERRORS

if TYPE_CHECKING:
    from upcall.buoy.recording.recorder import Recorder

_logger = logging.getLogger(__name__)


def run_buoy(
    state: State,
    models: Sequence[ModelSource] = (),
    *,
    audio: AudioSource | None = None,
    start: datetime | None = None,
    timezone: tzinfo | None = None,
    report: Callable[[Iterator[Event]], object] | None = None,
    **overrides: Any,
) -> None:
    """Listen until the source ends, or SIGTERM or SIGINT arrives. Call it from the main thread.

    `models` are installed first. `overrides` replace settings, and `audio` the source they name.
    `start` makes the run a replay that began then. `report` is given the detections, each once
    it is on the disk, in a thread of its own.
    """
    settings, source, settings_error = _open_configured_source(state, audio, overrides)
    source.is_replay |= start is not None
    with ExitStack() as stack:
        stack.callback(source.close)
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: source.stop()))
        stack.enter_context(
            acquire_file_lock(state.lock, f"another `upcall run` is using {state.directory}")
        )
        _check_log_version(state)
        create_settings_file(state)
        rate_hz = source.format.rate_hz if source.format else None
        if models:
            install_models(state, list(map(load_model, list_model_sources(models))), rate_hz)
        watcher = ConfigWatcher(
            state, settings, overrides, rate_hz, is_fallback=bool(settings_error)
        )
        config = watcher.config
        release_free_memory()
        source.load_libraries()
        if source.is_replay:
            offset = _choose_replay_offset(state, source, start, timezone)
        else:
            offset = clock.read_offset(state)
        run = Run(source.name, config.settings.name, clock.get_boot_id(), rate_hz, source.is_replay)
        if recorder := _start_recorder(state, config.settings, source):
            stack.callback(recorder.close)  # After the log is closed, which matters more.
        writer = BackgroundLogWriter(state, run, config.settings.quota_mb)
        if report:
            stack.callback(DetectionPrinter(Log(state), writer, report).close, source)
        stack.callback(writer.close)

        def submit_records(records: list[Record]) -> None:
            nonlocal run
            if source.format and not run.rate_hz:  # A sound card's rate is known once it opens.
                run = replace(run, rate_hz=source.format.rate_hz)
                records.insert(0, run)
            writer.submit(records)

        loop = AudioLoop(
            source,
            config,
            offset,
            None if source.is_replay else clock.get_uptime_s,
            submit_records,
            measure_system_health(state.directory, watcher.faults),
            watcher.confirm_capture,
            recorder,
        )
        stack.callback(Supervisor(state, source, loop, watcher, writer, offset, recorder).stop)
        notify_systemd("READY=1")
        stack.callback(notify_systemd, "STOPPING=1")
        _logger.info("Listening to %s with %s.", source.name or "standard input", config.model.name)
        loop.run()


def _open_configured_source(
    state: State, audio: AudioSource | None, overrides: dict[str, Any]
) -> tuple[Settings, AudioSource, str]:
    """Return the stored settings, their source, and the error if they are the last good ones."""
    settings, error_message = load_usable_settings(state)
    effective = replace(settings, **overrides)
    try:
        source = audio or open_source(effective)
    except UpcallError as error:
        if "source" in overrides or not state.last_good_settings.exists():
            raise
        settings, error_message = load_last_good_settings(state), str(error)
        source = open_source(replace(settings, **overrides))
    if error_message:
        _logger.warning("%s. Using the last good settings.", error_message)
    return settings, source, error_message


def _start_recorder(state: State, settings: Settings, source: AudioSource) -> "Recorder | None":
    if not settings.record_rate_hz:
        return None
    from upcall.buoy.recording.directory import RecordingDirectory
    from upcall.buoy.recording.recorder import Recorder
    from upcall.buoy.recording.writer import RecordingWriter

    directory = RecordingDirectory(state.recordings, settings.record_quota_mb * 1e6)
    return Recorder(RecordingWriter(directory, settings.record_rate_hz), is_replay=source.is_replay)


def _check_log_version(state: State) -> None:
    """Refuse a log of a later release. The writer handles every other problem."""
    with suppress(*DATABASE_ERRORS, OSError), database.open_for_reading(state.log) as connection:
        database.check_header(connection, state.log)


def _choose_replay_offset(
    state: State, source: AudioSource, start: datetime | None, timezone: tzinfo | None
) -> clock.ClockOffset:
    """Return when a replay began: `start`, the time in its name, or after all logged effort."""
    if start := start or parse_start_time(source.name, timezone):
        return clock.ClockOffset(start.timestamp(), True)
    start_s = time.time()
    with suppress(database.LogError):
        if last := Log(state).read_last_effort():
            start_s = max(start_s, last.span[1])
    _logger.info("The recording's time is not known, so it starts now: --start would set it.")
    return clock.ClockOffset(start_s, False)
