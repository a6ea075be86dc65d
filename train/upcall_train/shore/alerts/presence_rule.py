"""Alert once when a site's recent day becomes `detected`."""

from pathlib import Path

from upcall.presence import Result
from upcall.util.utc import DAY_S
from upcall_train.shore.alerts.database import AlertDatabase, find_alert_of_day
from upcall_train.shore.alerts.records import Alert, AlertKind
from upcall_train.shore.alerts.settings import AlertSettings
from upcall_train.shore.alerts.verdicts import read_verdict_version
from upcall_train.shore.fleet.config import FleetConfig
from upcall_train.shore.fleet.presence import compute_daily_presence

MAX_AGE_DAYS = 14


class PresenceRule:
    def __init__(
        self, directory: Path, database: AlertDatabase, settings: AlertSettings, config: FleetConfig
    ) -> None:
        self._directory, self._database = directory, database
        self._settings, self._config = settings, config
        self._verdict_version = 0

    def raise_alerts(self, now_s: float) -> bool:
        """Return whether the verdicts have changed, without which no day can become detected."""
        if (version := read_verdict_version(self._directory)) == self._verdict_version:
            return False
        first_day = now_s // DAY_S - MAX_AGE_DAYS
        days = compute_daily_presence(self._directory, self._config, first_day=first_day)
        with self._database.open_transaction() as connection:
            for day in days.filter(result=Result.DETECTED.value).iter_rows(named=True):
                alert = Alert(
                    AlertKind.DAY_DETECTED,
                    day["site"],
                    day["day"] * DAY_S,
                    day["label"],
                    f"{day['confirmed_count']} confirmed",
                    self._settings.is_urgent(day["label"]),
                )
                if not find_alert_of_day(connection, alert):
                    self._database.add_alert(connection, alert, now_s)
        self._verdict_version = version
        return True
