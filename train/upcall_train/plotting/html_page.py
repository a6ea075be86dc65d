"""A self-contained HTML page of text, tables and figures. All input is HTML-escaped."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from markupsafe import Markup
from matplotlib.figure import Figure

from upcall.util.atomic_write import write_atomically
from upcall.util.output_guard import OutputKind, check_replaceable
from upcall_train.plotting.figures import render_png, render_svg

REPORT_OUTPUT = OutputKind(
    "an upcall report", rb"<!doctype html>.*'none'; img-src data:; style-src"
)

_CSS_DPI = 96
_DOCUMENT = Markup("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline';
               script-src {script_source}">
<title>{title}</title>
<style>{style}</style>
<h1>{title}</h1>
{body}
{script}
</html>
""")


def _format_values(template: str, values: Iterable[object]) -> Markup:
    return Markup().join(Markup(template).format(value) for value in values)


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return "-" if value != value else f"{value:.3f}"
    return "-" if value is None else value


def _read_resource(name: str) -> Markup:
    return Markup((files("upcall_train.plotting") / name).read_text("utf-8"))


class HtmlPage:
    """Call the `add_*` methods in document order, then `write`."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._parts: list[Markup] = []
        self._has_save_buttons = False

    def add_heading(self, text: str) -> None:
        self._parts.append(Markup("<h2>{}</h2>").format(text))

    def add_text(self, text: str) -> None:
        self._parts.append(Markup("<p>{}</p>").format(text))

    def add_summary(self, summary: Mapping[str, object]) -> None:
        """Add a row of named summary values."""
        card = Markup("<div><dt>{}</dt><dd>{}</dd></div>")
        cards = Markup().join(
            card.format(name, _format_cell(value)) for name, value in summary.items()
        )
        self._parts.append(Markup("<dl>{}</dl>").format(cards))

    def add_table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], highlight: int | None = None
    ) -> None:
        """Floats get three decimals, and None and NaN a dash. `highlight` is a row index."""
        lines = [Markup("<tr>{}</tr>").format(_format_values("<th>{}</th>", header))]
        for index, row in enumerate(rows):
            line = Markup('<tr class="chosen">{}</tr>' if index == highlight else "<tr>{}</tr>")
            lines.append(line.format(_format_values("<td>{}</td>", map(_format_cell, row))))
        self._parts.append(Markup("<table>{}</table>").format(Markup("\n").join(lines)))

    def add_figure(self, figure: Figure, caption: str) -> None:
        template = Markup(
            '<figure><img alt="{0}" width="{1}" src="data:image/png;base64,{2}">'
            "<figcaption>{0}</figcaption></figure>"
        )
        width_px = round(_CSS_DPI * figure.get_figwidth())
        # Two image pixels per CSS pixel are sharp on a high-density display.
        encoded = b64encode(render_png(figure, 2 * _CSS_DPI)).decode()
        self._parts.append(template.format(caption, width_px, encoded))

    def add_vector_figure(self, figure: Figure, caption: str, file_stem: str) -> None:
        """Add a figure with buttons that save it as `file_stem`.svg and `file_stem`.png."""
        template = Markup(
            '<figure data-file-stem="{3}">'
            '<img alt="{0}" width="{1}" src="data:image/svg+xml;base64,{2}"><figcaption>{0} '
            '<button value="svg">Save SVG</button> <button value="png">Save PNG</button>'
            "</figcaption></figure>"
        )
        width_px = round(_CSS_DPI * figure.get_figwidth())
        encoded = b64encode(render_svg(figure)).decode()
        self._parts.append(
            template.format(caption, width_px, encoded, re.sub(r"[^\w-]+", "_", file_stem))
        )
        self._has_save_buttons = True

    def write(self, path: Path) -> None:
        script = _read_resource("save_figure.js")
        digest = b64encode(sha256(script.encode()).digest()).decode()
        html = _DOCUMENT.format(
            title=self._title,
            style=_read_resource("page.css"),
            body=Markup("\n").join(self._parts),
            script=Markup("<script>{}</script>").format(script) if self._has_save_buttons else "",
            script_source=Markup("'sha256-{}'").format(digest),
        )
        check_replaceable(path, REPORT_OUTPUT)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(html, "utf-8", errors="replace")
