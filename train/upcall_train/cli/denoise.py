import logging
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from upcall.errors import LabelError
from upcall.util.extras import require_extra

if TYPE_CHECKING:
    from upcall.denoising.files import KnownCalls

log = logging.getLogger(__name__)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _read_known_calls(source: Path, labels: Path | None) -> "KnownCalls | None":
    """Read `labels`, or else any usable labels beside `source`."""
    from upcall_train.acoustics.call_intervals import read_known_calls

    try:
        return read_known_calls(source, labels)
    except LabelError as error:
        if labels:
            raise
        log.warning("The labels beside %s are not used: %s", source.name, error)
        return None


@click.command("denoise")
@click.argument("source", metavar="IN", type=_FILE)
@click.option("-o", "--output", required=True, type=Path, help="The .wav or .flac file to write.")
@click.option(
    "--method",
    required=True,
    type=click.Choice(["subtraction", "wiener", "emd", "eemd", "vmd"], case_sensitive=False),
)
@click.option(
    "--band",
    "band_hz",
    type=(float, float),
    metavar="LOW_HZ HIGH_HZ",
    help="The calls' band: emd, eemd and vmd keep the modes with most energy in it. "
    "[default: the labels' band, or else all frequencies]",
)
@click.option(
    "--labels",
    type=_FILE,
    help="Labels of the calls, between which the noise is measured. [default: those beside IN]",
)
@click.option("--no-labels", is_flag=True, help="Ignore labels: use a running noise estimate.")
@click.option("--jobs", type=click.IntRange(1, 1024), help="Cores to use. [default: all]")
@click.option("--seed", type=int, help="For the noise that eemd adds. [default: 0]")
@click.option("--window-s", type=float, help="FFT length; blocks scale with it. [default: 0.128]")
@click.option("--noise-s", type=float, help="Span of the running noise estimate. [default: 16]")
@click.option("--oversubtraction", type=float, help="The paper's alpha. [default: 4]")
@click.option("--floor", type=float, help="The paper's beta. [default: 0.02]")
@click.option("--smoothing-frames", type=int, help="The paper's k. [default: 2]")
@click.option("--residue", type=float, help="The paper's residual threshold. [default: 0.1]")
@click.option("--modes", type=int, help="Modes to compute. [default: emd 10, eemd 7, vmd 5]")
@click.option("--keep", type=int, help="Maximum modes to keep. [default: emd 3, eemd 3, vmd 2]")
@click.option(
    "--min-band-fraction",
    type=float,
    help="Minimum fraction of a kept mode's energy inside the band. [default: 0.5]",
)
@click.option("--sifts", type=int, help="Sifts for each mode of emd and eemd. [default: 10]")
@click.option("--trials", type=int, help="Size of eemd's ensemble. [default: 100]")
@click.option(
    "--trial-noise", type=float, help="Noise added by eemd, in standard deviations. [default: 0.1]"
)
@click.option("--iterations", type=int, help="Maximum vmd iterations. [default: 300]")
@click.option("--penalty", type=float, help="Bandwidth penalty of vmd. [default: 2000]")
def command(
    source: Path,
    output: Path,
    labels: Path | None,
    no_labels: bool,
    jobs: int | None,
    **parameters: Any,
) -> None:
    """Remove the noise from a recording, by one of five methods."""
    from dataclasses import replace

    from upcall.denoising import Denoiser
    from upcall.denoising.files import denoise_file

    if labels and no_labels:
        raise click.UsageError("give --labels or --no-labels, not both")
    denoiser = Denoiser(**{name: value for name, value in parameters.items() if value is not None})
    uses_labels = denoiser.is_spectral or not denoiser.band_hz
    calls = None
    # Without the extra, spectral methods and vmd still work, but labels cannot be read.
    if uses_labels and not no_labels and (labels or find_spec("xgboost")):
        with require_extra("train"):
            calls = _read_known_calls(source, labels)
    if denoiser.is_spectral:
        log.info("Noise: %s.", "measured between the calls" if calls else "a running estimate")
    else:
        denoiser = replace(denoiser, band_hz=denoiser.band_hz or (calls.band_hz if calls else None))
        if denoiser.band_hz:
            log.info("Keeping the modes with most energy from %.0f to %.0f Hz.", *denoiser.band_hz)
        else:
            log.info(
                "Keeping the strongest modes, which may be noise: set the call band with --band."
            )
    denoise_file(source, output, denoiser, calls.spans if calls else None, jobs, progress=True)
    log.info("Wrote %s", output)
