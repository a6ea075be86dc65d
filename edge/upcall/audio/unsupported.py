"""Recognise audio in formats that are not read, so that it is never skipped silently."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

_OTHER_AUDIO_SUFFIXES = (
    ".aac", ".ac3", ".adx", ".amr", ".ape", ".au", ".caf", ".dff", ".dsf", ".dsg", ".dtg", ".m4a",
    ".miniseed", ".mka", ".mp2", ".mp3", ".mp4", ".mseed", ".oga", ".ogg", ".opus", ".pcm", ".raw",
    ".sac", ".shn", ".snd", ".sph", ".sud", ".tak", ".tta", ".voc", ".w4v", ".wac", ".webm",
    ".wma", ".wv", ".x3", ".x3a",
)  # fmt: skip
_ARCHIVE_NAME = re.compile(r"\.(?:zip|7z|rar|tgz|tar|(?:tar|wav|flac|aiff?)\.(?:gz|bz2|xz|zst))$")
_TEXT_SUFFIXES = (".csv", ".json", ".jsonl", ".log", ".md", ".tsv", ".txt", ".xml")
_READABLE_SIGNATURE = re.compile(
    rb"(?:RIF[FX]|RF64)....WAVE|FORM....AIF[FC]|fLaC|riff\.", re.DOTALL
)
_OTHER_SIGNATURE = re.compile(rb"OggS|wvpk|MAC \D|caff\0|\.snd|ID3[\2-\4]|TTA1|NIST_1A|#!AMR")

_logger = logging.getLogger(__name__)


def warn_of_unread_audio(files: Sequence[Path], recordings: Sequence[Path]) -> None:
    """Log each of `files` that holds audio. `recordings` are the files that will be read."""
    causes = [(file, cause) for file in files if (cause := _diagnose_file(file))]
    stems = {recording.with_suffix("") for recording in recordings} if causes else set()
    converted_files = []
    for file, cause in causes:
        if file.with_suffix("") in stems:
            converted_files.append(file)
        else:
            _logger.warning("%s is skipped: %s", file, cause)
    if converted_files:
        _logger.warning(
            "%d files such as %s are skipped for the WAV, FLAC or AIFF files of the same names",
            len(converted_files),
            converted_files[0],
        )


def _diagnose_file(file: Path) -> str | None:
    name = file.name.lower()
    if name.endswith(_TEXT_SUFFIXES):
        return None
    if _ARCHIVE_NAME.search(name):
        return "archives are not opened: extract any recordings in it"
    signature = _read_signature(file)
    if _READABLE_SIGNATURE.match(signature):
        return "it holds audio, but its extension is not that of WAV, FLAC or AIFF: rename it"
    if name.endswith(_OTHER_AUDIO_SUFFIXES) or _OTHER_SIGNATURE.match(signature):
        return "it is not WAV, FLAC or AIFF: convert it"
    return None


def _read_signature(file: Path) -> bytes:
    try:
        if not file.is_file():  # Reading a pipe or a device could block.
            return b""
        with file.open("rb", buffering=0) as stream:
            return stream.read(12)
    except OSError:
        return b""
