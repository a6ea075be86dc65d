"""Plotting functions shared by the evaluation report, the study and the demo."""

import io
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike, NDArray

from upcall.events.event import Event
from upcall.util.atomic_write import write_atomically
from upcall_train.plotting.spectrogram import COLOUR_MAP, compute_display_band, compute_spectrogram

# The Okabe-Ito palette, which is colour-blind safe.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_CALL_COLOUR = "#ffffff"
_EVENT_COLOUR = "#4de1ff"
_MARK_COLOUR = "#f0e442"


class Box(Protocol):
    """Time bounds and optional frequency bounds. `Label` and `Event` both implement it."""

    @property
    def start_s(self) -> float: ...
    @property
    def end_s(self) -> float: ...
    @property
    def low_hz(self) -> float | None: ...
    @property
    def high_hz(self) -> float | None: ...


def escape_mathtext(text: str) -> str:
    """Escape `text`, so that Matplotlib does not parse $...$ as mathtext.

    Control characters, which are invalid in SVG, become spaces.
    """
    return re.sub(r"[\x00-\x09\x0b-\x1f]", " ", text).replace("$", r"\$")


def create_figure(
    rows: int = 1, columns: int = 1, width_in: float = 6.0, height_in: float = 4.0
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes in row-major order. It needs no display and no closing."""
    figure = Figure(figsize=(width_in, height_in), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
    return figure, panels


def draw_spectrogram(
    axes: Axes,
    samples: NDArray[np.floating],
    rate_hz: float,
    *,
    start_s: float = 0.0,
    band_hz: tuple[float, float] | None = None,
    calls: Iterable[Box] = (),
    events: Iterable[Event] = (),
    title: str = "",
    legend: bool = True,
) -> None:
    """Draw one channel that begins at `start_s`, with the labelled calls and events within it."""
    end_s = start_s + max(len(samples), 1) / rate_hz
    calls = [call for call in calls if call.end_s >= start_s and call.start_s <= end_s]
    events = [event for event in events if event.end_s >= start_s and event.start_s <= end_s]
    boxes: list[Box] = [*calls, *events]
    tops_hz = [box.high_hz for box in boxes if box.high_hz]
    band_hz = band_hz or compute_display_band(
        float(np.median(tops_hz)) if tops_hz else rate_hz, rate_hz
    )
    call_s = float(np.median([box.end_s - box.start_s for box in boxes])) if boxes else 0.0
    image = compute_spectrogram(samples, rate_hz, band_hz, call_s or 1.0, columns=1200, rows=400)
    low_hz, high_hz = image.low_hz, image.high_hz
    axes.imshow(
        image.brightness, cmap=COLOUR_MAP, vmin=0, vmax=1, origin="lower", aspect="auto",
        extent=(start_s, end_s, low_hz, high_hz),
    )  # fmt: skip
    for call in calls:
        bottom_hz, top_hz = call.low_hz or low_hz, call.high_hz or high_hz
        size = (call.end_s - call.start_s, top_hz - bottom_hz)
        axes.add_patch(
            Rectangle((call.start_s, bottom_hz), *size, fill=False, ec=_CALL_COLOUR, ls="--")
        )
    for event in events:
        _draw_event(axes, event, high_hz)
    axes.set(xlim=(start_s, end_s), ylim=(low_hz, high_hz))
    axes.set(xlabel="Time (s)", ylabel="Frequency (Hz)")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.set_title(escape_mathtext(title), fontsize="medium", loc="left")
    axes.grid(False)
    legend_handles = [Line2D([], [], color=_CALL_COLOUR, ls="--", label="labelled call")] * bool(
        calls
    )
    legend_handles += [Line2D([], [], color=_EVENT_COLOUR, label="detection and score")] * bool(
        events
    )
    if legend and legend_handles:
        axes.legend(
            handles=legend_handles, loc="upper right", ncols=2, facecolor="black",
            labelcolor="white", fontsize="small",
        )  # fmt: skip


def _draw_event(axes: Axes, event: Event, max_hz: float) -> None:
    if event.track:
        times_s = np.linspace(event.start_s, event.end_s, len(event.track))
        axes.plot(times_s, event.track, color=_EVENT_COLOUR, lw=1, marker=".", ms=3)
    else:
        size = (event.end_s - event.start_s, event.high_hz - event.low_hz)
        axes.add_patch(
            Rectangle((event.start_s, event.low_hz), *size, fill=False, ec=_EVENT_COLOUR)
        )
    axes.annotate(
        f"{event.score:.2f}",
        ((event.start_s + event.end_s) / 2, min(event.high_hz, 0.85 * max_hz)),
        xytext=(0, 9), textcoords="offset points", ha="center", color=_EVENT_COLOUR,
        fontsize="small", bbox={"fc": "black", "ec": "none", "alpha": 0.6, "pad": 1},
    )  # fmt: skip


def mark_box(axes: Axes, box: Box, text: str) -> None:
    """Frame `box` on a spectrogram, outside its own outline, and name it in the top left corner."""
    (left_s, right_s), (low_hz, high_hz) = axes.get_xlim(), axes.get_ylim()
    margin_s, margin_hz = 0.025 * (right_s - left_s), 0.04 * (high_hz - low_hz)
    start_s = max(box.start_s - margin_s, left_s)
    end_s = min(box.end_s + margin_s, right_s)
    bottom_hz = max((box.low_hz or low_hz) - margin_hz, low_hz)
    top_hz = min((box.high_hz or high_hz) + margin_hz, high_hz)
    size = end_s - start_s, top_hz - bottom_hz
    axes.add_patch(Rectangle((start_s, bottom_hz), *size, fill=False, ec=_MARK_COLOUR, lw=2))
    axes.text(
        0.02, 0.97, escape_mathtext(text), transform=axes.transAxes, va="top", fontsize="small",
        bbox={"fc": _MARK_COLOUR, "ec": "none", "pad": 2},
    )  # fmt: skip


def draw_precision_recall(
    axes: Axes, curves: Mapping[str, tuple[ArrayLike, ArrayLike]], title: str = ""
) -> None:
    """Draw named curves, each (recall, precision) in descending threshold order."""
    lines = []
    for recall, precision in curves.values():
        # With "steps-pre", the area under a line equals its average precision.
        heights = np.asarray(precision, float)
        steps = np.r_[0.0, recall][: 2 * len(heights)], np.r_[heights[:1], heights]
        lines += axes.plot(*steps, drawstyle="steps-pre")
    axes.set(xlim=(0, 1.01), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
    axes.set_title(escape_mathtext(title), fontsize="medium", loc="left")
    axes.legend(lines, map(escape_mathtext, curves), loc="best", fontsize="small")


def render_png(figure: Figure, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()


def render_svg(figure: Figure) -> bytes:
    """Text is stored as text, so that it stays editable and the viewer supplies missing glyphs."""
    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "upcall"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", metadata={"Creator": None, "Date": None})
    return buffer.getvalue()


def save_png(figure: Figure, path: Path, dpi: int = 130) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(render_png(figure, dpi))
