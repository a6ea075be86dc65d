"""Add the alerts' page and workers to the shore service."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from upcall_train.shore.alerts.database import AlertDatabase
from upcall_train.shore.alerts.detection_rule import DetectionRule
from upcall_train.shore.alerts.dispatcher import Dispatcher
from upcall_train.shore.alerts.page import create_blueprint
from upcall_train.shore.alerts.presence_rule import PresenceRule
from upcall_train.shore.alerts.settings import parse_alert_settings
from upcall_train.shore.alerts.status_rule import StatusRule
from upcall_train.shore.fleet.config import load_fleet_config
from upcall_train.shore.service import ShoreService


def register_alerts(service: ShoreService) -> None:
    settings = parse_alert_settings(service.settings, service.directory)
    config = load_fleet_config(service.directory, service.settings)
    names = [destination.name for destination in settings.destinations]
    database = service.exit_stack.enter_context(closing(AlertDatabase(service.directory, names)))
    service.app.register_blueprint(create_blueprint(database))
    add_worker = partial(_add_worker, service)
    detection_rule = DetectionRule(service.store, database, settings, config.deployments)
    add_worker("detection alerts", detection_rule.raise_alerts, interval_s=10)
    # These two read the whole fleet, so they do not run for every message or verdict.
    presence_rule = PresenceRule(service.directory, database, settings, config)
    add_worker("presence alerts", presence_rule.raise_alerts, min_interval_s=2)
    status_rule = StatusRule(service.store, database, config)
    add_worker("status alerts", status_rule.raise_alerts, min_interval_s=5)
    for destination in settings.destinations:
        dispatcher = Dispatcher(database, destination, settings.digest_interval_s)
        add_worker(destination.name, dispatcher.send_next)


def _add_worker(
    service: ShoreService,
    name: str,
    step: Callable[[float], bool],
    interval_s: float = 1,
    min_interval_s: float = 0,
) -> None:
    """`step` takes the Unix time, and returns whether it may have left work for any worker."""
    next_run_s = 0.0

    def run_step() -> None:
        nonlocal next_run_s
        if time.monotonic() >= next_run_s:
            next_run_s = time.monotonic() + min_interval_s
            if step(time.time()):
                service.wake_workers()

    service.add_worker(name, run_step, interval_s)
