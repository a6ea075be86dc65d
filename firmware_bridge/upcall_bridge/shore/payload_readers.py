"""Extract payloads from .sbd files, hexadecimal text, portal exports, NMEA logs and stores."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from upcall_bridge.errors import MessageError
from upcall_bridge.shore import saved_posts
from upcall_bridge.shore.database.export import read_stored_payloads
from upcall_bridge.shore.database.store import is_store
from upcall_bridge.shore.payload import PayloadResult
from upcall_bridge.wire import messages, nmea

_SUFFIXES = (".sbd", ".hex", ".nmea")
# Other programs also use these, so in a directory a file of another format is skipped.
_GENERIC_SUFFIXES = (".bin", ".eml", ".json", ".jsonl", ".form")
_UNKNOWN_FORMAT = "not an upcall message, in binary or hexadecimal"
_MAX_FILE_BYTES = 200_000_000
_FILE_TOO_LARGE = f"the file exceeds {_MAX_FILE_BYTES // 10**6} MB: split it"
_HEX = re.compile(r"(?:0x)?((?:[0-9a-f]{2}[ :]?)++)[\s\"',;]*", re.I)
_HEADER = re.compile(r"(?:^|[,;\t|])[ \"]*(?:payload|data|hex)[ \"]*(?=[,;\t|]|$)", re.I)
_MAX_TITLE_LINES = 20
_MAX_ROW_LINES = 20
_MAX_LINE_LENGTH = 10_000


def find_payloads(sources: Iterable[str | os.PathLike[str]]) -> Iterator[PayloadResult]:
    """Each source is a file, a directory, "-" for standard input, or one message in hexadecimal."""
    for source in (os.fspath(path) for path in sources):
        if source == "-":
            yield from parse_payloads("standard input", sys.stdin.buffer.read(_MAX_FILE_BYTES + 1))
        elif os.path.isdir(source):  # noqa: PTH112 (Path's raises on a long name)
            yield from _read_directory(Path(source))
        elif _HEX.fullmatch(source) and len(source) >= 20 and not os.path.lexists(source):
            yield _parse_hex(f"{source[:16]}...", source)
        else:
            yield from _read_file(Path(source))


def _read_directory(directory: Path) -> Iterator[PayloadResult]:
    if is_store(directory):
        yield from read_stored_payloads(directory)
        return
    suffixes, file_count = _SUFFIXES + _GENERIC_SUFFIXES, 0
    for path in sorted(
        path for path in directory.rglob("[!.]*") if path.suffix.lower() in suffixes
    ):
        results = list(_read_file(path))
        is_foreign = any(result.error_message == _UNKNOWN_FORMAT for result in results)
        if path.suffix.lower() in _SUFFIXES or not is_foreign:
            file_count += 1
            yield from results
    if not file_count:
        error_message = f"the directory has no {', '.join(suffixes)} file with a message"
        yield PayloadResult(str(directory), error_message=error_message)


def _read_file(path: Path) -> Iterator[PayloadResult]:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > _MAX_FILE_BYTES:
                yield PayloadResult(str(path), error_message=_FILE_TOO_LARGE)
                return
            data = file.read()
    except OSError as error:
        yield PayloadResult(str(path), error_message=error.strerror or str(error))
    else:
        yield from parse_payloads(str(path), data)


def parse_payloads(location: str, data: bytes) -> Iterator[PayloadResult]:
    """Yield the payloads in one file's content."""
    if len(data) > _MAX_FILE_BYTES:
        yield PayloadResult(location, error_message=_FILE_TOO_LARGE)
        return
    if not data or (data[0] >> 4 == messages.MARK and len(data) <= messages.MAX_MESSAGE_BYTES):
        yield PayloadResult(location, data)
        return
    text = data.decode(json.detect_encoding(data), errors="replace")
    text = re.sub(r"\r\n?", "\n", text)
    lines = text.split("\n")
    if parse_saved := saved_posts.select_parser(text):
        yield from parse_saved(location, text)
    elif nmea.PART_START in text:
        yield from _parse_sentences(location, lines)
    elif header_indices := [
        n for n, line in enumerate(lines[:_MAX_TITLE_LINES]) if _HEADER.search(line)
    ]:
        yield from _parse_table(location, lines, header_indices[0])
    elif any(_HEX.fullmatch(_strip_cell(line)) and len(line) >= 20 for line in lines):
        for line_number, line in enumerate(map(_strip_cell, lines), 1):
            if line and not line.startswith("#"):
                yield _parse_hex(f"{location}, line {line_number}", line)
    else:
        yield PayloadResult(location, error_message=_UNKNOWN_FORMAT)


def _strip_cell(line: str) -> str:
    return line.strip(" \t\"',;\xa0\x1a\ufeff")


def _parse_hex(location: str, text: str) -> PayloadResult:
    if match := _HEX.fullmatch(text):
        return PayloadResult(location, bytes.fromhex(match[1].replace(":", "")))
    return PayloadResult(location, error_message="expected hexadecimal, with two digits per byte")


def _split_row(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:_MAX_LINE_LENGTH]], delimiter=delimiter), [])
    return [_strip_cell(cell).lower() for cell in cells]


def _iterate_rows(
    lines: list[str], start: int, delimiter: str, column_count: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row from index `start`.

    A quoted cell spans lines only if that completes a row and no line is a full row by itself,
    so that a stray quote in a text column cannot consume the following rows.
    """
    while start < len(lines):
        cells, stop = _split_row(lines[start], delimiter), start + 1
        if len(cells) < column_count and lines[start].count('"') % 2:
            for last in range(stop, min(start + _MAX_ROW_LINES, len(lines))):
                if len(_split_row(lines[last], delimiter)) >= column_count:
                    break
                joined = _split_row(" ".join(lines[start : last + 1]), delimiter)
                if len(joined) == column_count:
                    cells, stop = joined, last + 1
                    break
        yield start + 1, cells
        start = stop


def _parse_table(location: str, lines: list[str], header_index: int) -> Iterator[PayloadResult]:
    """Parse a table with a Payload column, as RockBLOCK's portal exports it."""
    delimiter = max(",;\t|", key=lines[header_index].count)
    names = _split_row(lines[header_index], delimiter)
    for line_number, row in _iterate_rows(lines, header_index + 1, delimiter, len(names)):
        cells = dict(zip(names, row, strict=False))
        text = cells.get("payload") or cells.get("data") or cells.get("hex")
        # A mailbox check has no payload, and MT rows are what was sent to the buoy.
        if text and cells.get("direction") != "mt" and text not in names:
            yield _parse_hex(f"{location}, line {line_number}", text)


def _parse_sentences(location: str, lines: list[str]) -> Iterator[PayloadResult]:
    assembler = nmea.SentenceAssembler()
    for line_number, line in enumerate(lines, 1):
        try:
            if nmea.PART_START in line and (payload := assembler.feed(line)):
                yield PayloadResult(f"{location}, line {line_number}", payload)
        except MessageError as error:
            yield PayloadResult(f"{location}, line {line_number}", error_message=str(error))
    for sequence in assembler.list_incomplete():
        yield PayloadResult(location, error_message=f"message {sequence} lacks a sentence")
