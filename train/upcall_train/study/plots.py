"""Plots for the study report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from upcall.audio import Recording
from upcall.events.event import Event
from upcall_train.dataset.loader import Dataset
from upcall_train.plotting.figures import create_figure, draw_precision_recall, draw_spectrogram
from upcall_train.study.denoiser_experiment import SCORING_MOMENTS
from upcall_train.study.frame_grid import FrameGrid
from upcall_train.study.metrics import Json

DISPLAY_NAMES = {
    "energy": "Band energy",
    "mfcc": "MFCC",
    "cnn": "CNN",
    "paper": "Moments after VMD",
    "moments": "Moments, no VMD",
    "upcall": "upcall's default",
    "none": "None",
    "subtraction": "Subtraction",
    "wiener": "Wiener",
    "emd": "EMD",
    "eemd": "EEMD",
    "vmd": "VMD",
}
_WIDTH_IN = 10
_EXAMPLE_FRAMES = 40


def _draw_curves(axes: Axes, summaries: Mapping[str, Json], title: str = "") -> None:
    curves = {
        f"{DISPLAY_NAMES.get(name, name)} ({summary['average_precision']:.2f})": summary["curve"]
        for name, summary in summaries.items()
    }
    draw_precision_recall(axes, curves, title)


def _set_title(axes: Axes, title: str) -> None:
    axes.set_title(title, fontsize="medium", loc="left")


def plot_training_sizes(results: Sequence[Json]) -> Figure:
    panels = [("frames", key) for key in ("precision", "recall", "f1")] + [("events", "f1")]
    figure, all_axes = create_figure(1, len(panels), _WIDTH_IN, 3.8)
    names = [DISPLAY_NAMES[name] for name in results[0]["methods"]]
    for axes, (level, key) in zip(all_axes, panels, strict=True):
        for i, size in enumerate(results):
            positions = np.arange(len(names)) + 0.4 * (i - (len(results) - 1) / 2)
            values = [method[level][key] for method in size["methods"].values()]
            label = f"trained on {size['minutes']:.0f} min" if axes is all_axes[0] else None
            axes.bar_label(
                axes.barh(positions, values, 0.38, label=label), fmt=" %.2f", size="small"
            )
        axes.set_yticks(range(len(names)), names if axes is all_axes[0] else [])
        axes.set(xlim=(0, 1.2), xticks=(0, 0.5, 1), ylim=(len(names) - 0.5, -0.5))
        _set_title(axes, f"{level[:-1].title()} {key.replace('f1', 'F1')}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_event_curves(methods: Json) -> Figure:
    figure, (axes,) = create_figure(width_in=7)
    _draw_curves(axes, {name: method["events"] for name, method in methods.items()})
    return figure


def plot_example(data: Dataset, detections: Mapping[str, list[Event]], grid: FrameGrid) -> Figure:
    """Plot the segment with the most calls, once per method."""
    span_s, best = _EXAMPLE_FRAMES * grid.frame_s, (0, 0.0, data.recordings[0])
    for recording in (recording for recording in data.recordings if recording.calls):
        starts_s = np.array([call.start_s for call in recording.calls]) - grid.frame_s
        counts = np.searchsorted(starts_s, starts_s + 0.9 * span_s) - np.arange(len(starts_s))
        if counts.max() > best[0]:
            best = int(counts.max()), max(float(starts_s[counts.argmax()]), 0), recording
    _, start_s, recording = best
    with Recording(recording.path) as audio:
        samples = audio.read(*(round(s * grid.rate_hz) for s in (start_s, start_s + span_s)))[:, 0]
    figure, all_axes = create_figure(len(detections), 1, _WIDTH_IN, 2.6 * len(detections))
    for axes, (name, events) in zip(all_axes, detections.items(), strict=True):
        draw_spectrogram(
            axes, samples, grid.rate_hz, start_s=start_s, calls=recording.calls,
            title=DISPLAY_NAMES[name],
            band_hz=(0, min(1.8 * grid.high_hz, grid.rate_hz / 2)),
            events=[event for event in events if Path(event.file) == recording.path],
        )  # fmt: skip
    return figure


def plot_moment_curves(moments: Json) -> Figure:
    figure, all_axes = create_figure(1, len(moments), _WIDTH_IN)
    for axes, (name, summaries) in zip(all_axes, moments.items(), strict=True):
        _draw_curves(axes, summaries, DISPLAY_NAMES[name])
    return figure


def plot_shap_values(summary: Json) -> Figure:
    figure, (axes,) = create_figure(width_in=8, height_in=3.4)
    names = sorted(summary, key=lambda name: summary[name]["mean_size"])
    for row, name in enumerate(names):
        shap_values, ranks = summary[name]["effects"], summary[name]["ranks"]
        heights = row + np.random.default_rng(0).uniform(-0.3, 0.3, len(shap_values))
        scatter = axes.scatter(
            shap_values, heights, 7, ranks, cmap="cool", vmin=0, vmax=1, linewidths=0
        )
    axes.axvline(0, color="grey", lw=1)
    axes.set_yticks(range(len(names)), [f"{n} ({summary[n]['mean_size']:.2f})" for n in names])
    axes.set_xlabel("SHAP value: effect on the log odds of a call")
    figure.colorbar(scatter, label="The moment's value").set_ticks([0, 1], labels=["low", "high"])
    return figure


def plot_precision_by_snr(levels: Sequence[Json]) -> Figure:
    figure, all_axes = create_figure(1, 2, _WIDTH_IN)
    titles = {"moments": "The moments after VMD, by frame", "methods": "The methods, by event"}
    snrs_db = [level["snr_db"] for level in levels]
    for axes, (kind, title) in zip(all_axes, titles.items(), strict=True):
        for name in levels[0][kind]:
            values = [level[kind][name]["average_precision"] for level in levels]
            axes.plot(snrs_db, values, marker="o", ms=4, label=DISPLAY_NAMES.get(name, name))
        axes.set(xlabel="SNR (dB)", xticks=snrs_db, ylabel="Average precision", ylim=(0, 1.02))
        axes.legend(fontsize="small")
        _set_title(axes, title)
    return figure


def plot_curves_by_snr(levels: Sequence[Json]) -> Figure:
    figure, all_axes = create_figure(2, len(levels) // 2, _WIDTH_IN, 6.4)
    for axes, level in zip(all_axes, levels, strict=True):
        _draw_curves(axes, level["moments"], f"{level['snr_db']} dB")
    return figure


def format_sample_name(sample: Json) -> str:
    kind = "Sample" if "emd" in sample["methods"] else "All"
    return f"{kind}: {sample['calls']} calls, {sample['frames']:,} frames"


def plot_snr_distributions(samples: Sequence[Json]) -> Figure:
    figure, all_axes = create_figure(1, len(samples), _WIDTH_IN)
    for axes, sample in zip(all_axes, samples, strict=True):
        axes.boxplot([m["snr_db"] for m in sample["methods"].values()], flierprops={"ms": 3})
        axes.set_xticks(
            axes.get_xticks(), [DISPLAY_NAMES[m] for m in sample["methods"]], rotation=40
        )
        axes.sharey(all_axes[0])
        _set_title(axes, format_sample_name(sample))
    all_axes[0].set_ylabel("SNR (dB)")
    return figure


def plot_denoised_curves(samples: Sequence[Json]) -> Figure:
    figure, all_axes = create_figure(
        len(samples), len(SCORING_MOMENTS), _WIDTH_IN, 3.2 * len(samples)
    )
    panels = [(sample, moment) for sample in samples for moment in SCORING_MOMENTS]
    for axes, (sample, moment) in zip(all_axes, panels, strict=True):
        summaries = {name: method[moment] for name, method in sample["methods"].items()}
        _draw_curves(axes, summaries, f"By {moment}. {format_sample_name(sample)}")
    return figure
