"""Identify label formats that are not supported, so that errors can name them."""

import re
from pathlib import Path

from upcall.errors import LabelError
from upcall.events.effort_file import EFFORT_COLUMNS
from upcall.tables.cells import read_bytes

_EXPORT_TABLE = "export the labels as CSV or as a Raven selection table"
_SAVE_SPREADSHEET = "save it as .xlsx or CSV"
_FORMATS_BY_SUFFIX = {
    ".xls": ("Excel 97 (.xls)", _SAVE_SPREADSHEET),
    ".xlsb": ("Excel binary (.xlsb)", _SAVE_SPREADSHEET),
    ".ods": ("OpenDocument (.ods)", _SAVE_SPREADSHEET),
    ".numbers": ("Apple Numbers", _SAVE_SPREADSHEET),
    ".svl": ("Sonic Visualiser XML", "export the annotation layer as CSV"),
    ".sv": ("Sonic Visualiser session", "export the annotation layer as CSV"),
    ".aup3": ("Audacity project", "export the labels as text"),
    ".eaf": ("ELAN XML", _EXPORT_TABLE),
    ".jams": ("JAMS", _EXPORT_TABLE),
    ".textgrid": ("Praat TextGrid", _EXPORT_TABLE),
    ".sqlite3": ("SQLite", "export the table of annotations as CSV"),
    ".pgdf": ("PAMGuard binary", "export the database's table of annotations as CSV"),
    ".rds": ("R data", _EXPORT_TABLE),
    ".rdata": ("R data", _EXPORT_TABLE),
}
_BINARY_SIGNATURES = {
    b"SQLite format 3": "SQLite",
    b"MATLAB ": "MATLAB",
    b"\x89HDF": "HDF5",
    b"CDF\x01": "NetCDF",
    b"CDF\x02": "NetCDF",
    b"PAR1": "Parquet",
    b"\x93NUMPY": "NumPy",
    b"%PDF": "PDF",
    b"\xd0\xcf\x11\xe0": "Office 97 (.xls, .doc)",
    b"\x1f\x8b": "gzip",
}
_TEXT_PATTERNS = {
    "JSON": re.compile(r'\{\s*["}]|\[\s*(?:[\[\]{"]|[-\d.]+\s*,)'),
    "RTF": re.compile(r"\{\\rtf"),
    "HTML": re.compile(r"<(?:!doctype html|html|table)", re.IGNORECASE),
    "XML": re.compile(r"<(?:[?!]|[\w:]+(?:\s+[\w:]+=|>\s*<))"),
    "Praat TextGrid": re.compile(r'File type = "ooTextFile'),
}
# These formats also store recorder metadata and settings.
_GENERAL_SUFFIXES = (".json", ".xml", ".mat", ".h5", ".parquet", ".sqlite", ".db")
_LABEL_WORDS = re.compile(rb"annotation|label", re.IGNORECASE)
_SAMPLE_BYTES = 65_536


def read_label_bytes(path: Path) -> bytes:
    """Return the content of `path`, unless its suffix or signature is of an unsupported format."""
    if unsupported := _FORMATS_BY_SUFFIX.get(path.suffix.lower()):
        raise _build_format_error(*unsupported)
    data = read_bytes(path)
    for signature, name in _BINARY_SIGNATURES.items():
        if data.startswith(signature):
            raise _build_format_error(name)
    return data


def check_text_format(text: str) -> None:
    start = text[:1000].lstrip()
    if set(EFFORT_COLUMNS) <= set(re.findall(r"\w+", start.partition("\n")[0].lower())):
        raise LabelError("this is an effort file, which lists no calls: use the detections file")
    for name, pattern in _TEXT_PATTERNS.items():
        if pattern.match(start):
            raise _build_format_error(name)


def _build_format_error(name: str, remedy: str = _EXPORT_TABLE) -> LabelError:
    return LabelError(f"the {name} format is not supported: {remedy}")


def is_unsupported_label_file(path: Path) -> bool:
    """Return whether `path` probably contains labels in an unsupported format."""
    if path.suffix.lower() not in _GENERAL_SUFFIXES or not path.is_file():
        return path.suffix.lower() in _FORMATS_BY_SUFFIX
    with path.open("rb") as stream:
        return bool(_LABEL_WORDS.search(bytes(Path(path.name)) + stream.read(_SAMPLE_BYTES)))
