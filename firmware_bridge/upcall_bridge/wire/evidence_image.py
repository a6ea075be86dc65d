"""Draw evidence as a standalone SVG image. It contains no text from the buoy."""

import math
import re
from collections.abc import Iterator
from itertools import groupby

from upcall.util.utc import format_unix_time
from upcall_bridge.wire.records import Evidence

_LEFT, _TOP, _WIDTH, _HEIGHT = 64, 30, 480, 240
_COLOURS = {1: "#c3cfdd", 2: "#5b7ba3", 3: "#0b1f3a"}
_MAX_TICK_COUNT = 7


def get_evidence_file_name(evidence: Evidence) -> str:
    """Return a name such as `20260601T120000.250Z_upcall_1.svg`: time, class and channel."""
    time_text = re.sub("[-:]", "", format_unix_time(evidence.start_s))
    label = re.sub(r"[^\w-]", "_", evidence.label)
    return f"{time_text}_{label}_{evidence.channel}.svg"


def _list_ticks(low: float, high: float) -> list[tuple[float, float]]:
    """Return round values from `low` to `high`, each with its fraction of that range."""
    min_step = (high - low) / _MAX_TICK_COUNT
    decade = 10 ** math.floor(math.log10(min_step))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= min_step)
    indices = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [(index * step, (index * step - low) / (high - low)) for index in indices]


def _draw_text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'


def _draw_cells(evidence: Evidence) -> Iterator[str]:
    paths = dict.fromkeys(_COLOURS, "")
    for y, row in enumerate(reversed(evidence.decode_grid())):
        x = 0
        for level, cells in groupby(row):
            length = len(list(cells))
            if level:
                paths[level] += f"M{x} {y}h{length}v1h-{length}z"
            x += length
    scale = f"{_WIDTH / evidence.column_count:g} {_HEIGHT / evidence.row_count:g}"
    yield f'<g transform="translate({_LEFT} {_TOP}) scale({scale})" shape-rendering="crispEdges">'
    yield from (f'<path fill="{_COLOURS[level]}" d="{path}"/>' for level, path in paths.items())
    yield "</g>"


def _draw_axes(evidence: Evidence) -> Iterator[str]:
    bottom = _TOP + _HEIGHT
    yield f'<path d="M{_LEFT} {_TOP}h{_WIDTH}v{_HEIGHT}h-{_WIDTH}z" fill="none" stroke="#444"/>'
    for time_s, fraction in _list_ticks(-evidence.lead_s, evidence.duration_s - evidence.lead_s):
        x = _LEFT + fraction * _WIDTH
        yield f'<path d="M{x:.1f} {bottom}v5" stroke="#444"/>'
        yield _draw_text(x, bottom + 19, "middle", f"{time_s:g}")
        if time_s == 0:
            yield f'<path d="M{x:.1f} {_TOP}v{_HEIGHT}" stroke="#d55e00" stroke-dasharray="3 5"/>'
    for frequency_hz, fraction in _list_ticks(evidence.low_hz, evidence.high_hz):
        y = bottom - fraction * _HEIGHT
        yield f'<path d="M{_LEFT} {y:.1f}h-5" stroke="#444"/>'
        yield _draw_text(_LEFT - 8, y + 4, "end", f"{frequency_hz:g}")
    title = f"Seconds from {format_unix_time(evidence.start_s)}"
    yield _draw_text(_LEFT + _WIDTH / 2, bottom + 38, "middle", title)
    yield _draw_text(4, _TOP + _HEIGHT / 2, "start", "Hz")


def _draw_legend(evidence: Evidence) -> Iterator[str]:
    yield _draw_text(_LEFT, 20, "start", "dB above background")
    for level, colour in _COLOURS.items():
        x, level_db = _LEFT + 90 + 80 * level, evidence.floor_db + (level - 1) * evidence.step_db
        yield f'<path d="M{x} 9h12v12h-12z" fill="{colour}"/>'
        yield _draw_text(x + 17, 20, "start", f"&#8805; {level_db:.0f}")


def render_evidence_svg(evidence: Evidence) -> str:
    """Return the image. A dashed line marks the start of the detection."""
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 560 316" width="560" height="316"',
        'font-family="sans-serif" font-size="13"><path d="M0 0h560v316H0z" fill="#fff"/>',
        *_draw_cells(evidence),
        *_draw_axes(evidence),
        *_draw_legend(evidence),
        "</svg>\n",
    ]
    return "\n".join(parts)
