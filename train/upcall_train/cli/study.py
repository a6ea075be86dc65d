from pathlib import Path
from typing import Any

import click

from upcall.util.extras import require_extra
from upcall_train.cli.label_options import label_options

_DIRECTORY = click.Path(file_okay=False, path_type=Path)


@click.command("study")
@click.argument("train_dir", type=_DIRECTORY)
@click.argument("test_dir", type=_DIRECTORY)
@click.option("-o", "--output", required=True, type=_DIRECTORY, help="Output directory.")
@click.option("--quick", is_flag=True, help="A trial run on a few minutes of the audio.")
@click.option(
    "--frame-s",
    type=click.FloatRange(0.02, 300),
    help="Length of the frames. [default: 1, or the calls' length if over 2]",
)
@click.option(
    "--sample",
    type=click.IntRange(1),
    help="Test calls for EEMD, at about 20 s each; EMD gets ten times as many. [default: 8]",
)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0)
@click.option("--jobs", type=click.IntRange(1, 1024), help="Cores to use. [default: all]")
@label_options
@require_extra("study")
def command(train_dir: Path, test_dir: Path, output: Path, **options: Any) -> None:
    """Repeat the paper's experiments on two labelled directories."""
    from upcall_train.study.plots import DISPLAY_NAMES
    from upcall_train.study.run import study

    results = study(train_dir, test_dir, output, progress=True, **options)
    click.echo(f"{'':20}{'frame F1':>10}{'event F1':>10}{'event AP':>10}")
    for name, method in results["sizes"][-1]["methods"].items():
        frames, events = method["frames"], method["events"]
        metrics = frames["f1"], events["f1"], events["average_precision"]
        click.echo(f"{DISPLAY_NAMES[name]:20}" + "".join(f"{value:10.3f}" for value in metrics))
    click.echo(f"Wrote {output / 'report.html'} and results.json", err=True)
