"""Write a deployments table with a blank cell for each missing value."""

from collections.abc import Collection
from itertools import count
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory

from upcall.deployments import Deployment
from upcall.deployments.columns import PARS_COLUMNS
from upcall.util.table_output import describe_csv_kind, write_csv
from upcall.util.utc import format_unix_time

# The table's own names for PARS columns.
TABLE_NAMES = {
    "deployment_latitude": "latitude",
    "deployment_longitude": "longitude",
    "recording_device_depth_m": "depth_m",
}
_COLUMNS = (
    "site", "directory", "buoy", "start", "end", "latitude", "longitude", "depth_m", "timezone",
    "calibration_db",
)  # fmt: skip
_TEMPLATE_OUTPUT = describe_csv_kind("a deployments table", _COLUMNS)


def _convert_to_row(row: Deployment, pars_columns: list[str]) -> list[object]:
    start, end = (format_unix_time(s) if isfinite(s) else "" for s in (row.start_s, row.end_s))
    return [
        row.site, row.directory, row.buoy, start, end, row.latitude, row.longitude, row.depth_m,
        row.timezone and str(row.timezone), row.calibration_db,
        *(row.pars.get(column) for column in pars_columns),
    ]  # fmt: skip


def write_template(rows: list[Deployment], missing: Collection[str], directory: Path) -> Path:
    """Return the template's path, which is beside `directory`, so it is never submitted.

    An earlier template is kept, since it may be filled in.
    """
    prefix = directory / "pars" if directory.name in ("", "..") else directory
    prefix.parent.mkdir(parents=True, exist_ok=True)
    columns = [c for c in PARS_COLUMNS if c in missing or any(c in row.pars for row in rows)]
    table = [(*_COLUMNS, *columns), *(_convert_to_row(row, columns) for row in rows)]
    paths = (Path(f"{prefix}.deployments{f'-{n}' * (n > 1)}.csv") for n in count(1))
    with TemporaryDirectory(dir=prefix.parent) as temporary_directory:
        template = Path(temporary_directory, "template.csv")
        write_csv(table, template, _TEMPLATE_OUTPUT)
        path = next(p for p in paths if not p.exists() or p.read_bytes() == template.read_bytes())
        return template.replace(path)
