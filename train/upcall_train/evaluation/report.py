"""Render an evaluation as one HTML page: metrics, curves, misses and false alarms."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from upcall.audio import Recording
from upcall.events.event import Event
from upcall_train.evaluation.evaluator import Evaluation
from upcall_train.evaluation.matching import match_events
from upcall_train.evaluation.scoring import ClassResult
from upcall_train.evaluation.summary import build_comparison_tables, describe_intervals
from upcall_train.labels import Label
from upcall_train.plotting.figures import (
    create_figure,
    draw_precision_recall,
    draw_spectrogram,
    escape_mathtext,
    mark_box,
)
from upcall_train.plotting.html_page import HtmlPage
from upcall_train.plotting.spectrogram import compute_display_band

_WIDTH_IN = 11.0
_MAX_GALLERY_PANELS = 9
_MAX_PLOTTED_FEATURES = 15
_SNR_BIN_COUNT = 6
_THRESHOLDS = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.01)


class _Error(NamedTuple):
    subject: Label | Event
    kind: str
    annotation: str


def write_report(evaluation: Evaluation, path: str | Path) -> None:
    model = evaluation.model
    page = HtmlPage(f"Evaluation of {model.name}")
    audio = "clips, each of which counts once" if evaluation.is_clips else "reviewed recordings"
    page.add_text(f"Model {model.id} on {evaluation.hours:.3g} hours of {audio}.")
    for header, *rows in build_comparison_tables(evaluation).values():
        page.add_heading(f"{header[0]}: comparison")
        page.add_table(["Metric", *header[1:]], rows)
        page.add_text(describe_intervals(evaluation))
    for key, result in evaluation.classes.items():
        page.add_heading(f"{key}: metrics")
        _add_metrics(page, result)
        if result.calls:
            _add_curves(page, result)
        _add_thresholds(page, key, result)
        _add_misses(page, key, result)
        _add_false_alarms(page, key, result)
    page.write(Path(path))


def _get_call_scores(result: ClassResult) -> NDArray[np.float64]:
    """Return the score of the event matched to each call, or -1 if there is none."""
    scores = np.full(len(result.calls), -1.0)
    for event, call in zip(result.events, result.matches, strict=True):
        if call is not None:
            scores[call] = event.score
    return scores


def _add_metrics(page: HtmlPage, result: ClassResult) -> None:
    metrics = result.figures
    summary: dict[str, object] = {"Labelled calls": len(result.calls)}
    summary["Threshold"] = float(result.model.threshold)
    if result.calls:
        names = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
        names |= {"average_precision": "Average precision", "roc_area": "ROC AUC"}
        summary |= {name: metrics[key] for key, name in names.items() if key in metrics}
    page.add_summary(summary | {"False alarms per hour": f"{metrics['false_per_hour']:.1f}"})


def _add_curves(page: HtmlPage, result: ClassResult) -> None:
    curve, metrics = result.curve, result.figures
    figure, (precision, alarms) = create_figure(1, 2, _WIDTH_IN, 3.8)
    name = f"average precision {curve.average_precision:.3f}"
    draw_precision_recall(
        precision, {name: (curve.recall, curve.precision)}, "Precision and recall"
    )
    precision.plot(metrics["recall"], metrics["precision"], "o", clip_on=False)
    alarms.plot(np.r_[0, curve.false_per_hour], np.r_[0, curve.recall], drawstyle="steps-post")
    alarms.plot(metrics["false_per_hour"], metrics["recall"], "o", clip_on=False)
    alarms.set_xscale("symlog", linthresh=1, linscale=0.4)
    alarms.xaxis.set_major_formatter("{x:g}")
    alarms.set(xlim=(0, max(alarms.get_xlim()[1], 10)), ylim=(0, 1.02))
    alarms.set(xlabel="False alarms per hour", ylabel="Recall")
    alarms.set_title("Recall against false alarms", fontsize="medium", loc="left")
    page.add_figure(figure, "Every threshold. The dot is the one in use.")

    figure, (snr_axes, importance) = create_figure(1, 2, _WIDTH_IN, 3.8)
    _draw_recall_by_snr(snr_axes, result)
    _draw_importance(importance, result)
    page.add_figure(
        figure,
        "Left: calls found at the threshold in use, out of those labelled. "
        "Right: the features with the highest total gain in training.",
    )


def compute_recall_by_snr(result: ClassResult) -> list[tuple[str, int, int]]:
    """Return (name, detected count, labelled count) for each SNR bin that has calls."""
    snrs_db = np.array(result.call_snrs_db)
    is_detected = _get_call_scores(result) >= result.model.threshold
    has_snr = np.isfinite(snrs_db)
    groups = {"unknown": ~has_snr}
    if has_snr.any():
        step_db = 3 * max(int(np.ceil(np.ptp(snrs_db[has_snr]) / _SNR_BIN_COUNT / 3)), 1)
        floors_db = step_db * np.floor(snrs_db / step_db)
        lows_db = np.unique(floors_db[has_snr]).astype(int)
        groups = {f"{low} to\n{low + step_db}": floors_db == low for low in lows_db} | groups
    return [
        (name, int(is_detected[g].sum()), int(g.sum())) for name, g in groups.items() if g.any()
    ]


def _draw_recall_by_snr(axes: Axes, result: ClassResult) -> None:
    groups = compute_recall_by_snr(result)
    bars = axes.bar(
        [name for name, _, _ in groups],
        [detected_count / labelled_count for _, detected_count, labelled_count in groups],
    )
    axes.bar_label(
        bars,
        [f"{detected_count}/{labelled_count}" for _, detected_count, labelled_count in groups],
        padding=2,
    )
    axes.set(ylim=(0, 1.1), xlabel="SNR of the call (dB)", ylabel="Recall")
    axes.tick_params("x", labelsize="small")
    axes.set_title("Recall by SNR", fontsize="medium", loc="left")
    axes.xaxis.grid(False)


def _draw_importance(axes: Axes, result: ClassResult) -> None:
    gain_fractions = result.model.importance
    names = nlargest(_MAX_PLOTTED_FEATURES, gain_fractions, key=gain_fractions.__getitem__)[::-1]
    axes.barh(
        [escape_mathtext(name) for name in names], [100 * gain_fractions[name] for name in names]
    )
    axes.set(xlabel="Fraction of total gain (%)")
    axes.tick_params("y", labelsize="small")
    axes.set_title("Feature importance", fontsize="medium", loc="left")
    axes.yaxis.grid(False)


def _add_thresholds(page: HtmlPage, key: str, result: ClassResult) -> None:
    curve, active_threshold = result.curve, result.model.threshold
    notes = dict.fromkeys(_THRESHOLDS, "")
    if curve.best_f1:
        # Round down, so that the printed threshold does not exceed the event's score.
        notes[np.floor(1e6 * curve.thresholds[curve.f1.argmax()]) / 1e6] = " (best F1 here)"
    notes[active_threshold] = " (in use)"
    thresholds = sorted(notes, reverse=True)
    rows = []
    for threshold in thresholds:
        metrics = curve.get_metrics_at(threshold)
        detected_count = metrics["recall"] * curve.call_count
        false_alarms = metrics["false_per_hour"] * curve.hours
        rows.append((
            f"{threshold:g}{notes[threshold]}", round(detected_count), round(false_alarms),
            f"{metrics['false_per_hour']:.1f}",
            metrics["precision"] if detected_count + false_alarms else None,
            *((metrics["recall"], metrics["f1"]) if curve.call_count else (None, None)),
        ))  # fmt: skip
    page.add_heading(f"{key}: thresholds")
    header = "Threshold", "Calls found", "False alarms", "Per hour", "Precision", "Recall", "F1"
    page.add_table(header, rows, highlight=thresholds.index(active_threshold))
    page.add_text("A threshold chosen from this table tends to do less well on other audio.")


def _add_misses(page: HtmlPage, key: str, result: ClassResult) -> None:
    scores, snrs_db = _get_call_scores(result), np.nan_to_num(result.call_snrs_db, nan=-np.inf)
    missed = [i for i in np.lexsort((-snrs_db, scores)) if scores[i] < result.model.threshold]
    page.add_heading(f"{key}: misses ({len(missed)})")
    panels = [
        _Error(
            result.calls[i],
            "missed call",
            f"scored {scores[i]:.3f}" if scores[i] >= 0 else "no candidate",
        )
        for i in missed[:_MAX_GALLERY_PANELS]
    ]
    _add_gallery(page, result, panels, "Missed calls, the lowest score first.")


def _add_false_alarms(page: HtmlPage, key: str, result: ClassResult) -> None:
    pairs = zip(result.events, result.matches, strict=True)
    false_alarms = [e for e, call in pairs if call is None and e.score >= result.model.threshold]
    page.add_heading(f"{key}: false alarms ({len(false_alarms)})")
    repeats = find_second_detections(result, false_alarms)
    if repeats:
        page.add_text(f"Second detections of a call that was already found: {len(repeats)}.")
    panels = [
        _Error(
            event,
            "false alarm: second detection of one call" if index in repeats else "false alarm",
            f"scored {event.score:.3f}",
        )
        for index, event in nlargest(
            _MAX_GALLERY_PANELS, enumerate(false_alarms), key=lambda pair: pair[1].score
        )
    ]
    caption = "False alarms, the highest score first. Some may be calls that the labels lack."
    _add_gallery(page, result, panels, caption)


def find_second_detections(result: ClassResult, false_alarms: Sequence[Event]) -> set[int]:
    """Return the indices of the `false_alarms` that match a call which another event took."""
    calls = defaultdict(list)
    for call in result.calls:
        calls[call.file, call.channel or 1].append(call)
    return {
        index
        for index, event in enumerate(false_alarms)
        if match_events([event], calls[event.file, event.channel]) != [None]
    }


def _add_gallery(
    page: HtmlPage, result: ClassResult, panels: Sequence[_Error], caption: str
) -> None:
    if not panels:
        page.add_text("None at the threshold in use.")
        return
    rows = -(-len(panels) // 3)
    figure, all_axes = create_figure(rows, 3, _WIDTH_IN, 2.6 * rows)
    for axes, error in zip(all_axes, panels, strict=False):
        _draw_error_panel(axes, result, error)
    for axes in all_axes[len(panels) :]:
        axes.set_axis_off()
    page.add_figure(
        figure,
        f"{caption} The thick yellow frame marks the error. "
        "Dashed boxes are labelled calls, and blue lines detections.",
    )


def _draw_error_panel(axes: Axes, result: ClassResult, error: _Error) -> None:
    subject, kind, annotation = error
    profile, channel = result.model.profile, subject.channel or 1
    centre_s, radius_s = (subject.start_s + subject.end_s) / 2, 1.5 * profile.window_s
    with Recording(subject.file) as audio:
        rate_hz = audio.rate_hz
        first = max(round((centre_s - radius_s) * rate_hz), 0)
        samples = audio.read(first, round((centre_s + radius_s) * rate_hz))[:, channel - 1]
        channel_suffix = f", channel {channel}" if audio.channels > 1 else ""
    channel_key = subject.file, channel
    events = [
        event
        for event, call in zip(result.events, result.matches, strict=True)
        if (event.file, event.channel) == channel_key
        and (call is not None or event.score >= result.model.threshold)
    ]
    draw_spectrogram(
        axes, samples, rate_hz, start_s=first / rate_hz, events=events,
        band_hz=compute_display_band(profile.high_hz, rate_hz),
        calls=[call for call in result.calls if (call.file, call.channel) == channel_key],
        title=f"{Path(subject.file).name[-36:]}\n"
        f"at {subject.start_s:.1f} s{channel_suffix}, {annotation}",
        legend=False,
    )  # fmt: skip
    mark_box(axes, subject, kind)
