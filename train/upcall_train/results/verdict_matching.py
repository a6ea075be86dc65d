"""Match stored verdicts to detections, which may have changed since the review."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from operator import eq
from pathlib import Path
from typing import NamedTuple

import polars as pl

from upcall_train.results.effort_lookup import find_times_and_sites
from upcall_train.results.source import DetectionSource
from upcall_train.results.tables import DETECTION_SCHEMA, build_table, convert_to_row
from upcall_train.results.verdict_store import Verdict, VerdictRecord, VerdictStore

MIN_MATCH_OVERLAP = 0.5  # Two spans with at least this overlap are the same call.
TOLERANCE_S = 0.01  # Allows for rounded times and zero-length detections.
_MIN_PAIRED_SHARE = 0.2  # Of a renamed directory's verdicts. Chance pairs are a few per cent.
_EARLIER_RUN = -1
_KEYS = ("stream", "channel", "detected_as")


class MatchedVerdicts(NamedTuple):
    """`detections` has the source's rows, then one for each verdict that matches none of them.

    `verdicts` is the store's current table, with the `index` of each verdict's row.
    """

    detections: pl.DataFrame
    verdicts: pl.DataFrame
    unmatched: list[VerdictRecord]


def match_verdicts(
    source: DetectionSource,
    detections: pl.DataFrame,
    store: VerdictStore,
    output_directory: Path,
    verdicts: pl.DataFrame,
) -> MatchedVerdicts:
    """`verdicts` is from `store.read_current_table`."""
    saved = verdicts.select("stream").unique()
    saved = saved.filter(~pl.col("stream").is_in(detections["stream"].unique().implode()))
    recordings = {} if saved.is_empty() else source.list_recordings()
    moved = _find_moved_recordings(saved["stream"].to_list(), recordings, output_directory)
    if moved := _drop_other_sites(moved, verdicts, detections):
        verdicts = verdicts.with_columns(pl.col("stream").replace(moved))
    pairs = _pair_by_overlap(verdicts, detections)
    unmatched_subjects = verdicts.join(pairs, on="subject", how="anti")["subject"].to_list()
    if unmatched_subjects and not recordings:
        recordings = source.list_recordings()
    unmatched = [
        _relocate_record(record, moved, recordings, output_directory)
        for record in store.read_latest(unmatched_subjects)
    ]
    rows = (convert_to_row(record.event, record.position) for record in unmatched)
    added = build_table(rows, DETECTION_SCHEMA)
    if (added["file"] != "").any():
        # The new scan may have another time zone or site than the one that was reviewed.
        found = find_times_and_sites(added, source.read_effort())
        added = added.with_columns(found[c].fill_null(added[c]) for c in ("time_s", "site"))
    # An accepted detection of an earlier scan is one call with a new one that overlaps it.
    is_superseded = [r.verdict == Verdict.ACCEPTED and not r.is_drawn for r in unmatched]
    added = added.with_columns(
        run=pl.when(pl.Series(is_superseded, dtype=pl.Boolean)).then(_EARLIER_RUN).otherwise("run")
    )
    added_pairs = pl.DataFrame(
        {"subject": [record.subject for record in unmatched]}, {"subject": pairs.schema["subject"]}
    ).with_row_index(offset=len(detections))
    return MatchedVerdicts(
        pl.concat([detections, added]),
        verdicts.join(pl.concat([pairs, added_pairs.select(pairs.columns)]), on="subject"),
        unmatched,
    )


def _pair_by_overlap(verdicts: pl.DataFrame, detections: pl.DataFrame) -> pl.DataFrame:
    """Pair each `subject` with at most one row `index`: highest overlap first, then newest."""
    length_s = pl.col("end_s") - pl.col("start_s")
    centre_s = pl.col("stream_s") + pl.col("length_s") / 2
    verdicts = verdicts.with_row_index("age_rank").select(
        "subject", "age_rank", *_KEYS, "length_s", centre_s=centre_s
    )
    detections = (
        detections.select("stream", "channel", "stream_s", detected_as="label", length_s=length_s)
        .with_row_index()
        .filter(pl.col("stream").is_in(verdicts["stream"].unique().implode()))
        .select("index", *_KEYS, new_length_s="length_s", new_centre_s=centre_s)
    )
    verdicts, detections = verdicts.sort("centre_s"), detections.sort("new_centre_s")
    distance_s = (pl.col("centre_s") - pl.col("new_centre_s")).abs()
    lengths_s = pl.col("length_s"), pl.col("new_length_s")
    union_s = pl.max_horizontal(pl.mean_horizontal(lengths_s) + distance_s, *lengths_s)
    overlap = (pl.sum_horizontal(lengths_s) - union_s + TOLERANCE_S) / (union_s + TOLERANCE_S)
    rounds = [pl.DataFrame(schema={"subject": verdicts.schema["subject"], "index": pl.UInt32})]
    while len(verdicts) and len(detections):
        pairs = (
            verdicts.join_asof(
                detections, left_on="centre_s", right_on="new_centre_s", by=_KEYS,
                strategy="nearest", check_sortedness=False,
            )
            .drop_nulls("index")
            .select("subject", "index", "age_rank", overlap=overlap)
            .filter(pl.col("overlap") >= MIN_MATCH_OVERLAP)
            .sort("overlap", "age_rank")
            .unique("index", keep="last")
            .select("subject", "index")
        )  # fmt: skip
        if pairs.is_empty():
            break
        rounds.append(pairs)
        verdicts = verdicts.join(pairs, on="subject", how="anti", maintain_order="left")
        detections = detections.join(pairs, on="index", how="anti", maintain_order="left")
    return pl.concat(rounds)


def _relocate_record(
    record: VerdictRecord, moved: dict[str, str], recordings: dict[str, str], output_directory: Path
) -> VerdictRecord:
    """Point a record at its recording's current path."""
    if record.audio != record.position:
        return record
    stream = moved.get(record.position.stream, record.position.stream)
    position = record.position._replace(stream=stream)
    file = recordings.get(stream) or str((output_directory / stream).resolve())
    return replace(
        record, position=position, audio=position, event=replace(record.event, file=file)
    )


def _find_moved_recordings(
    saved: Collection[str], current: Collection[str], output_directory: Path
) -> dict[str, str]:
    """Map saved paths that are not in `current` to the most similar path with the same name."""
    streams_by_name = defaultdict(list)
    for stream in current:
        streams_by_name[stream.rpartition("/")[2]].append(stream)
    moved, missing = {}, []
    for old in set(saved).difference(current):
        candidates, file = streams_by_name[Path(old).name], (output_directory / old).resolve()
        if file.exists():
            candidates = [new for new in candidates if (output_directory / new).resolve() == file]
        elif not candidates:
            missing.append(Path(old))
        similarity = {new: _count_common_suffix_parts(old, new) for new in candidates}
        max_similarity = max(similarity.values(), default=0)
        if len(best := [new for new in similarity if similarity[new] == max_similarity]) == 1:
            moved[old] = best[0]
    # A recording that the source no longer names has moved with the rest of its directory.
    directories = {Path(old).parent: Path(new).parent for old, new in moved.items()}
    for path in missing:
        new_path = directories.get(path.parent, path.parent) / path.name
        if (output_directory / new_path).is_file():
            moved[str(path)] = str(new_path)
    return moved


def _drop_other_sites(
    moved: dict[str, str], verdicts: pl.DataFrame, detections: pl.DataFrame
) -> dict[str, str]:
    """Keep a move to a directory of another name only if its verdicts match detections there.

    Recorders that name files by time alone give the same names at every site.
    """
    renamed = {old: new for old, new in moved.items() if _count_common_suffix_parts(old, new) < 2}
    if not renamed:
        return moved
    verdicts = verdicts.filter(pl.col("stream").is_in(list(renamed)))
    pairs = _pair_by_overlap(verdicts.with_columns(pl.col("stream").replace(renamed)), detections)
    is_paired = pl.col("subject").is_in(pairs["subject"].implode())
    directory = pl.col("stream").cast(pl.String).str.replace("[^/]*$", "")
    refused = set(verdicts.filter(is_paired.mean().over(directory) < _MIN_PAIRED_SHARE)["stream"])
    return {old: new for old, new in moved.items() if old not in refused}


def _count_common_suffix_parts(path: str, other: str) -> int:
    same = map(eq, reversed(Path(path).parts), reversed(Path(other).parts))
    return [*same, False].index(False)
