from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from upcall.util.extras import require_extra
from upcall_train.cli.label_options import label_options

if TYPE_CHECKING:
    from upcall_train.labels import LabelOptions


@click.command("labels")
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@click.option("--labels", "table", metavar="FILE", help="A label table for the directory's audio.")
@click.option("-o", "--output", metavar="FILE", help="Output file.  [default: standard output]")
@label_options
@require_extra("train")
def command(
    path: Path, table: str | None, output: str | None, label_options: "LabelOptions"
) -> None:
    """Parse labels and print them as CSV.

    FILE is a Raven table, Audacity labels, a CSV or other text table, or an .xlsx workbook.
    Given a labelled directory, this shows what `train` and `evaluate` would use.
    """
    from upcall_train.labels import NOISE, read_labels, write_labels

    inputs = [Path(name).resolve() for name in (path, table) if name]
    if (
        output
        and Path(output).is_file()
        and any(map(Path(output).resolve().is_relative_to, inputs))
    ):
        raise click.UsageError(f"{output} is part of the input: choose another name for -o")
    if path.is_dir() or table:
        from upcall_train.dataset.loader import load_dataset

        recordings = load_dataset(path, table, label_options).recordings
        labels = [
            label for recording in recordings for label in (*recording.calls, *recording.noise)
        ]
    else:
        labels = read_labels(path, label_options)
    if labels and not labels[0].file:
        from upcall_train.labels.recording_index import find_sibling_recording, get_recording_name

        file = audio.name if (audio := find_sibling_recording(path)) else get_recording_name(path)
        labels = [replace(label, file=file) for label in labels]
    write_labels(labels, output)
    counts = Counter(label.label for label in labels)
    noise_count = counts.pop(NOISE, 0)
    classes = ", ".join(f"{name} {count}" for name, count in counts.most_common(20))
    click.echo(
        f"calls: {counts.total()}{f' ({classes})' * bool(counts)}; noise spans: {noise_count}; "
        f"recordings: {len({label.file for label in labels})}",
        err=True,
    )
