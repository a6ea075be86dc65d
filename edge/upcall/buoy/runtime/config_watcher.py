"""Load the settings and the installed models, and load them again when their files change."""

import logging
import threading
from dataclasses import replace
from typing import Any

from upcall.buoy.log.records import NO_FAULT, Fault
from upcall.buoy.model_store.installer import load_active_model
from upcall.buoy.runtime.config import RuntimeConfig
from upcall.buoy.settings import (
    Settings,
    parse_settings,
    read_settings_text,
    save_last_good_settings,
)
from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall.model.model import Model
from upcall.util.file_watcher import FileWatcher

_logger = logging.getLogger(__name__)


def _get_capture_settings(settings: Settings) -> tuple[object, ...]:
    return settings.source, settings.rate_hz, settings.channels, settings.sample_format


class ConfigWatcher:
    """Holds the current `config` and its `faults`. Safe to call from several threads.

    `settings` are those that the run started with, and `is_fallback` is True if they are the last
    good ones. Each of `overrides` replaces a setting until its line in the file changes.
    """

    def __init__(
        self,
        state: State,
        settings: Settings,
        overrides: dict[str, Any],
        rate_hz: int | None,
        *,
        is_fallback: bool,
    ) -> None:
        self.faults = NO_FAULT
        self._state, self._overrides, self._rate_hz = state, dict(overrides), rate_hz
        self._started_settings = self._stored_settings = settings
        self._is_file_invalid, self._is_capture_confirmed = is_fallback, False
        self._lock = threading.Lock()
        self._settings_watcher = FileWatcher(state.settings)
        self._fallback_watcher = FileWatcher(state.last_good_settings)
        self._model_watcher = FileWatcher(state.installed)
        self.config = RuntimeConfig(self._load_model(), replace(settings, **overrides))
        if "threshold" in overrides:
            self.config.check_labels()
        self._check_settings()

    def confirm_capture(self, rate_hz: int) -> RuntimeConfig:
        """Record that the source delivers audio at `rate_hz`, and return a config that suits it."""
        with self._lock:
            if rate_hz != self._rate_hz:
                self._rate_hz = rate_hz
                self.config = replace(self.config, model=self._load_model())
            self._is_capture_confirmed = True
            self._save_if_good()
            return self.config

    def reload_changes(self) -> RuntimeConfig | None:
        """Return the new config if a file has changed."""
        with self._lock:
            previous = self.config
            if self._model_watcher.has_changed():
                try:
                    self.config = replace(self.config, model=self._load_model())
                    _logger.info(
                        "Now using %s (%s).", self.config.model.name, self.config.model.backend
                    )
                except UpcallError as error:
                    _logger.warning("%s", error)
                    self._set_fault(Fault.MODEL_FAILED, True)
            if self._settings_watcher.has_changed():
                self._reload_settings(is_fallback=False)
            if self._fallback_watcher.has_changed() and self._is_file_invalid:
                self._reload_settings(is_fallback=True)  # A command has changed the copy.
            if self.config is previous:
                return None
            self._check_settings()
            return self.config

    def _load_model(self) -> Model:
        model, errors = load_active_model(self._state, self._rate_hz)
        self._set_fault(Fault.MODEL_FAILED, bool(errors))
        if errors:
            _logger.warning("%s. Using %s.", errors[0], model.name)
        return model

    def _reload_settings(self, *, is_fallback: bool) -> None:
        path = self._state.last_good_settings if is_fallback else self._state.settings
        try:
            settings = parse_settings(read_settings_text(path), path)
        except UpcallError as error:
            _logger.warning("%s. The last good settings stay.", error)
            self._is_file_invalid = True
            self._set_fault(Fault.BAD_SETTINGS, True)
            return
        previous, current = self._stored_settings.to_record(), settings.to_record()
        self._overrides = {k: v for k, v in self._overrides.items() if previous[k] == current[k]}
        self._stored_settings, self._is_file_invalid = settings, is_fallback
        self.config = replace(self.config, settings=replace(settings, **self._overrides))
        self._save_if_good()

    def _save_if_good(self) -> None:
        """Keep the file if it is valid and names the source that is known to work."""
        if self._is_file_invalid or not self._is_capture_confirmed:
            return
        try:
            text = read_settings_text(self._state.settings)
            settings = parse_settings(text, self._state.settings)
        except UpcallError:
            return
        if _get_capture_settings(settings) == _get_capture_settings(self._started_settings):
            save_last_good_settings(self._state, text)

    def _check_settings(self) -> None:
        self._set_fault(Fault.BAD_SETTINGS, self._is_file_invalid)
        try:
            self.config.check_labels()
        except UpcallError as error:
            _logger.warning("%s", error)
            self._set_fault(Fault.BAD_SETTINGS, True)

    def _set_fault(self, fault: Fault, is_set: bool) -> None:
        self.faults = self.faults | fault if is_set else self.faults & ~fault
