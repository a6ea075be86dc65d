"""Find the deployment of a recording or a buoy."""

import os
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, tzinfo
from functools import lru_cache
from math import inf
from pathlib import Path, PureWindowsPath

from upcall.errors import TableError

type DeploymentTimeline = list[tuple[float, Deployment]]


@dataclass(frozen=True)
class Deployment:
    """One instrument at one site. `start_s` and `end_s` are Unix times."""

    site: str = ""
    directory: str = ""
    buoy: str = ""
    start_s: float = -inf
    end_s: float = inf
    latitude: float | None = None
    longitude: float | None = None
    depth_m: float | None = None  # Of the hydrophone.
    timezone: tzinfo | None = None
    calibration_db: float | None = None  # dB re 1 uPa of a sample of 1.0.
    pars: Mapping[str, str] = field(default_factory=dict, hash=False)
    line: int = 0  # In the table; 0 for a default.
    is_deployed: bool = True  # False outside the dates of every row for the directory or buoy.


class Deployments:
    """The rows of a deployments table. Without a matching row, a default site is returned."""

    def __init__(self, rows: Iterable[Deployment] = (), path: Path | None = None) -> None:
        self.rows = tuple(rows)
        self.path = path
        self._timelines: dict[tuple[str, str, str], DeploymentTimeline] = {}

    def __iter__(self) -> Iterator[Deployment]:
        return iter(self.rows)

    def find(
        self,
        *,
        file: str | os.PathLike[str] | None = None,
        buoy: str | None = None,
        time: datetime | float | None = None,
        site: str | None = None,
    ) -> Deployment:
        """Return the deployment of a recording or a buoy at `time`, a datetime or Unix time.

        `site` is the name that an earlier command stored, if any. Without `time`, the result has
        only the values that all deployments of the directory or buoy share.
        """
        timeline = self.find_timeline(file=file, buoy=buoy, site=site)
        if time is None:
            return _intersect_values([row for _, row in timeline if row.is_deployed])
        time_s = time.timestamp() if isinstance(time, datetime) else time
        return timeline[bisect_right(timeline, time_s, key=lambda entry: entry[0]) - 1][1]

    def find_timeline(
        self,
        *,
        file: str | os.PathLike[str] | None = None,
        buoy: str | None = None,
        site: str | None = None,
    ) -> DeploymentTimeline:
        """Return (Unix time, the deployment from then on) in order, starting at minus infinity."""
        directory = str(Path(os.path.abspath(file)).parent) if file and not buoy else ""  # noqa: PTH100
        key = directory, buoy or "", site or ""
        if key not in self._timelines:
            self._timelines[key] = self._build_timeline(*key)
        return self._timelines[key]

    def _build_timeline(self, directory: str, buoy: str, site: str) -> DeploymentTimeline:
        name = site or buoy or Path(directory).name
        rows = self._match_rows(directory, buoy, site)
        default = Deployment(name, directory, buoy, is_deployed=not rows)
        timeline: DeploymentTimeline = []
        for time_s in sorted(
            {-inf, *(t for row in rows for t in (row.start_s, row.end_s))} - {inf}
        ):
            # The later start takes precedence, since an end date includes the day of redeployment.
            active = [row for row in rows if row.start_s <= time_s < row.end_s]
            active.sort(key=lambda row: -row.start_s)
            if len(active) > 1 and active[0].start_s == active[1].start_s:
                raise TableError(
                    f"{self.path}: lines {active[0].line} and {active[1].line} both match "
                    f"{buoy or directory or site}: give each its own directory, or a start and end"
                )
            timeline.append((time_s, active[0] if active else default))
        return timeline

    def _match_rows(self, directory: str, buoy: str, site: str) -> list[Deployment]:
        if buoy:
            rows = [row for row in self if _fold_name(row.buoy or row.site) == _fold_name(buoy)]
            rows = [row for row in rows if row.buoy or not row.directory] or rows
        else:
            parts = _split_path(directory)
            ranks = [_rank_match(row.directory or row.site, parts) for row in self]
            best = max(ranks, default=())
            rows = [row for row, rank in zip(self, ranks, strict=True) if rank and rank == best]
            rows = [row for row in rows if row.directory or not row.buoy] or rows
        return rows or [row for row in self if site and _fold_name(row.site) == _fold_name(site)]


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(maxsize=4096)
def _split_path(text: str) -> tuple[str, ...]:
    path = PureWindowsPath(_fold_name(text))  # Accepts both separators.
    return tuple(part for part in path.parts[bool(path.anchor) :] if part not in ("..", "~"))


def _rank_match(pattern: str, parts: tuple[str, ...]) -> tuple[int, ...]:
    """Return a sort key for how well `pattern` names an ancestor in `parts`, or () if it does not.

    An absolute path that does not exist here is from another computer, so its tail may match.
    """
    expected = _split_path(pattern)
    is_foreign = bool(PureWindowsPath(pattern).anchor) and not Path(pattern).exists()
    for length in range(len(expected), 0, -1):
        for end in range(len(parts), length - 1, -1):
            if parts[end - length : end] == expected[-length:]:
                return (1, end, length) if length == len(expected) else (0, length, -end)
        if not is_foreign:
            break
    return ()


def _intersect_values(rows: list[Deployment]) -> Deployment:
    names = [item.name for item in fields(Deployment)]
    shared = [n for n in names if all(getattr(row, n) == getattr(rows[0], n) for row in rows)]
    return Deployment(**{name: getattr(rows[0], name) for name in shared})
