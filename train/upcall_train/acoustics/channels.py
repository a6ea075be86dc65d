"""Select the channel that each label refers to."""

import logging
from dataclasses import replace

import numpy as np

from upcall.errors import AudioError
from upcall.model.profile import USABLE_BANDWIDTH
from upcall_train.acoustics.call_extraction import LabelledChannel, extract_calls
from upcall_train.dataset.loader import Dataset, LabelledRecording
from upcall_train.util import subsample_evenly

_logger = logging.getLogger(__name__)


def _find_clearest_channel(recording: LabelledRecording) -> int:
    full_band = (0.0, USABLE_BANDWIDTH * recording.rate_hz)
    snrs_db = [
        sum(
            snr
            for _, snr in extract_calls(
                LabelledChannel(recording, n + 1), subsample_evenly(recording.calls, 10), full_band
            )
        )
        for n in range(recording.channels)
    ]
    # Labelling tools show the first channel by default, so another needs 3 dB more per call.
    snrs_db[0] += 3 * len(subsample_evenly(recording.calls, 10))
    channel = int(np.argmax(snrs_db)) + 1
    if channel > 1:
        _logger.info("%s: the labels name no channel; the calls are on %d", recording.path, channel)
    return channel


def select_channels(dataset: Dataset, channel: int | None = None) -> list[LabelledChannel]:
    """Return the labelled channels. Labels with no channel use `channel`, or the highest SNR."""
    sources = []
    for recording in dataset.recordings:
        if channel and channel > recording.channels:
            raise AudioError(f"{recording.path} has no channel {channel}: omit --channel")
        labels = [*recording.calls, *recording.noise]
        default_channel = channel or 1
        if not channel and recording.channels > 1 and any(not x.channel for x in recording.calls):
            default_channel = _find_clearest_channel(recording)
        for number in sorted({x.channel or default_channel for x in labels} or {default_channel}):
            calls, noise = (
                [x for x in group if (x.channel or default_channel) == number]
                for group in (recording.calls, recording.noise)
            )
            sources.append(
                LabelledChannel(
                    replace(
                        recording,
                        calls=calls,
                        noise=noise,
                        reviewed=recording.get_reviewed_spans(number),
                    ),
                    number,
                )
            )
    return sources
