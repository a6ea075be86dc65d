"""Check all deployments, then write the PARS files or report everything that is missing."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import polars as pl

from upcall.deployments import Deployment, Deployments
from upcall.errors import UpcallError
from upcall.presence import Result, Rules, get_min_confirmed
from upcall.util.output_guard import check_replaceable
from upcall.util.table_output import describe_csv_kind, write_csv
from upcall.util.utc import DAY_S
from upcall_train.presence.calls import merge_calls
from upcall_train.presence.effort import summarize_hours
from upcall_train.presence.observations import Observations
from upcall_train.presence.pars import codes, records, schema
from upcall_train.presence.pars.schema import DETECTION_COLUMNS, METADATA_COLUMNS, Record
from upcall_train.presence.pars.template import TABLE_NAMES, write_template
from upcall_train.presence.periods import build_rows

_COLUMNS_BY_FILENAME = {"metadata.csv": METADATA_COLUMNS, "detectiondata.csv": DETECTION_COLUMNS}
# These follow from another column, so only that one is reported as missing.
_DEPENDENT_COLUMNS = (
    "analysis_organization_code", "analysis_sample_rate_khz", "analysis_sound_source_codes",
)  # fmt: skip
_REQUIRED_ANALYSIS_COLUMNS = [c for c in schema.ANALYSIS_COLUMNS if c not in _DEPENDENT_COLUMNS]

_log = logging.getLogger(__name__)


@dataclass
class _Submission:
    rules: Rules
    accepted_codes: set[str]
    metadata: list[Record] = field(default_factory=list)
    days: list[Record] = field(default_factory=list)
    missing_columns: set[str] = field(default_factory=set)
    sites_by_error: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def add_deployment(self, row: Deployment, effort: pl.DataFrame, days: pl.DataFrame) -> None:
        metadata = records.build_metadata(row, effort)
        self.metadata.append(metadata)
        self._check_record(row, metadata, METADATA_COLUMNS)
        for label in sorted(effort["label"].unique()):
            label_effort = effort.filter(pl.col("label") == label)
            source, call = records.find_species_codes(row, label, label_effort) or ("", "")
            if source == "NONE":
                continue
            analysis = records.build_analysis(
                metadata, label_effort, get_min_confirmed(label, self.rules)
            ) | {"analysis_sound_source_codes": source, "detection_call_type_code": call}
            self._check_record(row, analysis, _REQUIRED_ANALYSIS_COLUMNS)
            if not source:
                self.missing_columns.add("species_codes")
                error = f"species_codes needs {label}=SOURCE:CALL_TYPE, or {label}=none to omit it"
                self.sites_by_error[error].add(row.site)
            label_days = days.filter(pl.col("label") == label)
            self.days.extend(records.build_days(analysis, label_effort, label_days))

    def _check_record(self, row: Deployment, record: Record, columns: Sequence[str]) -> None:
        missing = schema.list_missing_columns(record, columns)
        self.missing_columns.update(missing)
        for error in chain(
            (f"{TABLE_NAMES.get(column, column)} is missing" for column in missing),
            schema.check_values(record, self.accepted_codes),
        ):
            self.sites_by_error[error].add(row.site)

    def list_errors(self) -> Iterator[str]:
        for error, sites in self.sites_by_error.items():
            yield f"{error} ({', '.join(sorted(sites))})"
        for code, count in Counter(row["deployment_code"] for row in self.metadata).items():
            if count > 1:
                self.missing_columns.add("deployment_code")
                yield f"deployment_code {code} is used {count} times: give each row its own"


def write_pars(
    observations: Observations,
    deployments: Deployments,
    rules: Rules,
    directory: Path,
    accepted_codes: Iterable[str] = (),
) -> None:
    """Write daily results for each deployment and each class that was analysed there."""
    kinds = {
        name: describe_csv_kind(f"a PARS {name}", columns[:2])
        for name, columns in _COLUMNS_BY_FILENAME.items()
    }
    for name, kind in kinds.items():
        check_replaceable(directory / name, kind)
    if observations.effort.is_empty():
        raise UpcallError("PARS needs effort, and the sources record none")
    calls = merge_calls(observations.detections, "deployment")
    hours = summarize_hours(observations.effort, "deployment")
    rows = build_rows(calls, hours, observations.tallies, "deployment", DAY_S, rules)
    submission = _Submission(rules, set(map(schema.format_code, accepted_codes)))
    analysed = []
    for index in observations.effort["deployment"].unique().sort():
        effort = observations.effort.filter(pl.col("deployment") == index)
        analysed.append(observations.deployments[index])
        submission.add_deployment(analysed[-1], effort, rows.filter(pl.col("deployment") == index))
    if errors := list(submission.list_errors()):
        table = [*deployments, *(row for row in analysed if not row.line)]
        template = write_template(table, submission.missing_columns, directory)
        raise UpcallError(
            "\n  ".join(["the PARS files were not written:", *errors])
            + f"\nComplete {template}, and pass it as --deployments"
        )
    directory.mkdir(parents=True, exist_ok=True)
    for name, table_rows in zip(kinds, (submission.metadata, submission.days), strict=True):
        columns = _COLUMNS_BY_FILENAME[name]
        cells = ([record.get(column) for column in columns] for record in table_rows)
        write_csv(chain([columns], cells), directory / name, kinds[name])
    _log_notes(submission, rows)


def _log_notes(submission: _Submission, rows: pl.DataFrame) -> None:
    if count := (rows["result"] == Result.UNREVIEWED.value).sum():
        _log.warning("PARS: unreviewed days are NOT_AVAILABLE (%d): review them first", count)
    if count := sum(rows["confirmed_count"].filter(rows["effort_s"] == 0)):
        _log.warning(
            "PARS: confirmed calls on days without effort (%d) are submitted only between "
            "their class's first and last effort",
            count,
        )
    detectors = {str(record["analysis_detector_code"]) for record in submission.days}
    for code in sorted(detectors - codes.DETECTORS - submission.accepted_codes):
        _log.warning("PARS: %s is not a listed detector code: agree it with NOAA", code)
    for record in submission.metadata:
        if record["deployment_platform_type_code"] not in codes.STATIONARY_PLATFORM_TYPES:
            _log.warning("PARS: %s is mobile: add its gpsdata.csv", record["deployment_code"])
