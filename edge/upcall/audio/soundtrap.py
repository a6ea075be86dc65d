"""Read a recording's start time from the `.log.xml` file that SoundTrap Host writes beside it."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

LOG_SUFFIX = ".log.xml"
CALIBRATION_TONES_S = 5.0  # By default each recording starts with tones, which end within this.
# The serial number and the time, such as 6075.220210084905.wav, perhaps with a prefix or suffix.
_NAME = re.compile(r"\d{3}\.\d{12}(?!\d)[^/]*$")
_START_ATTRIBUTE = "SamplingStartTimeUTC"
_MAX_ZONE_OFFSET = timedelta(hours=14, minutes=1)
# Early versions of SoundTrap Host format the time by the computer's locale.
_LOCALE_TIME = re.compile(
    r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}) (\d\d?):(\d\d):(\d\d)(?:\s*([ap])\.?\s?m\.?)?", re.IGNORECASE
)


def find_log(file: str) -> str | None:
    """Return the path of the log of the recording `file`, if it has one."""
    path = file.rpartition(".")[0] + LOG_SUFFIX
    return path if os.access(path, os.F_OK) else None  # Unlike stat, it builds no exception.


def is_soundtrap_recording(file: str) -> bool:
    return bool(_NAME.search(file) or find_log(file))


def read_log_start(path: str, name_time: datetime | None) -> datetime:
    """Return the UTC time of the first sample. Raises OSError or ValueError.

    `name_time`, from the recording's name, decides whether the day or the month comes first.
    """
    from xml.etree import ElementTree

    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"invalid XML: {error}") from None
    attributes_by_id: dict[str | None, dict[str, str]] = {}
    for event in root.iter():
        for handler in event.findall("WavFileHandler"):
            attributes_by_id.setdefault(event.get("ID"), {}).update(handler.attrib)
    # The click detector's snippets have a handler of their own, with the suffix "dwv".
    for config in root.iter("CFG"):
        if config.findtext("SUFFIX", "wav").strip().lower() != "wav":
            attributes_by_id.pop(config.get("ID"), None)
    for attributes in attributes_by_id.values():
        if text := attributes.get(_START_ATTRIBUTE):
            fraction = re.fullmatch(r"(\d{1,6}) us", attributes.get("SamplingStartTimeSubS", ""))
            start = _parse_time(text.strip(), name_time)
            return start.replace(microsecond=int(fraction[1])) if fraction else start
    raise ValueError(f"it has no {_START_ATTRIBUTE}")


def _parse_time(text: str, name_time: datetime | None) -> datetime:
    with suppress(ValueError):
        time = datetime.fromisoformat(re.sub(" (UTC|GMT)$", "", text).replace("/", "-"))
        return time.replace(tzinfo=time.tzinfo or UTC)
    candidates = set()
    if match := _LOCALE_TIME.fullmatch(text):
        first, second, year, hour, minute, seconds = map(int, match.groups()[:6])
        if match[7]:
            hour = hour % 12 + (12 if match[7].lower() == "p" else 0)
        for month, day in ((first, second), (second, first)):
            with suppress(ValueError):
                candidates.add(datetime(year, month, day, hour, minute, seconds, tzinfo=UTC))
    if len(candidates) > 1 and name_time:
        reference = name_time.replace(tzinfo=UTC)
        candidates = {time for time in candidates if abs(time - reference) < _MAX_ZONE_OFFSET}
    if len(candidates) != 1:
        raise ValueError(f"{_START_ATTRIBUTE} {text!r} is not an unambiguous time")
    return candidates.pop()
