"""Accuracy on the right whale clips, for `tests.benchmarks.accuracy`."""

import tempfile
import zipfile
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import soundfile
from scipy import signal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import upcall
from upcall_train import train
from upcall_train.dataset.loader import Dataset, load_dataset
from upcall_train.evaluation.metrics import DetectionCurve

FOLD_COUNT = 4
LOUD_SNR_DB = 15


@contextmanager
def open_clips(data):
    """Yield the clips in the order in which they were recorded."""
    with tempfile.TemporaryDirectory() as directory:
        with zipfile.ZipFile(data / "right-whale" / "clips.zip") as archive:
            archive.extractall(directory)
        yield sorted(load_dataset(directory).recordings, key=lambda clip: int(clip.path.stem))


def score_clips(model, clips):
    """Return the score and the SNR of each clip's best event."""
    best = {}
    for event in upcall.detect([clip.path for clip in clips], model, threshold=0):
        best[event.file] = max(best.get(event.file, (0, 0)), (event.score, event.snr_db))
    return np.transpose([best.get(str(clip.path), (0, 0)) for clip in clips])


def compute_auc(scores, is_call):
    return DetectionCurve.from_scores(scores, is_call, 1, 1).roc_area


def compute_matched_auc(scores, is_call, clips):
    """Compare only clips whose stationary spectra put the class's odds in the same decile."""
    spectra = [
        np.log(np.median(signal.spectrogram(soundfile.read(c.path)[0], nperseg=64)[2], 1) + 1e-20)
        for c in clips
    ]
    classifier = HistGradientBoostingClassifier(random_state=0)
    odds = cross_val_predict(classifier, np.array(spectra), is_call, method="predict_proba")[:, 1]
    deciles = np.searchsorted(np.quantile(odds, np.arange(1, 10) / 10), odds)
    groups = [g for g in (deciles == n for n in range(10)) if 0 < is_call[g].mean() < 1]
    pair_counts = [is_call[g].sum() * (~is_call[g]).sum() for g in groups]
    return np.average([compute_auc(scores[g], is_call[g]) for g in groups], weights=pair_counts)


def print_auc(title, scores, clips):
    is_call = np.array([bool(clip.calls) for clip in clips])
    print(
        f"\n{title}: ROC AUC {compute_auc(scores, is_call):.3f}, "
        f"{compute_matched_auc(scores, is_call, clips):.3f} with backgrounds matched"
    )


def report_builtin_clips(data):
    with open_clips(data) as clips:
        scores, snrs_db = score_clips("right-whale", clips)
        print_auc("Built-in", scores, clips)
    is_call = np.array([bool(clip.calls) for clip in clips])
    is_missed = scores < upcall.load_model("right-whale").thresholds["upcall"]
    is_loud = is_call & (snrs_db > LOUD_SNR_DB)
    print(
        f"It misses {is_missed[is_call].mean():.1%} of {is_call.sum()} calls, and "
        f"{is_missed[is_loud].mean():.1%} of the {is_loud.sum()} over {LOUD_SNR_DB} dB. "
        f"It accepts {1 - is_missed[~is_call].mean():.1%} of the other clips."
    )


def report_trained_clips(data):
    with open_clips(data) as clips:
        scores = [
            score_clips(train(Dataset(clips[:first] + clips[last:])), clips[first:last])[0]
            for first, last in pairwise(np.linspace(0, len(clips), FOLD_COUNT + 1).astype(int))
        ]
        print_auc("Trained, cross-validated", np.concatenate(scores), clips)
