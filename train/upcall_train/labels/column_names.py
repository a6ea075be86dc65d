"""Recognised column names and their units."""

import re
from functools import lru_cache
from typing import NamedTuple

TIME_FIELDS = ("start", "end", "duration", "time", "offset")
BAND_FIELDS = ("low", "high")

# In order of preference. Spaces, punctuation and case are ignored.
_NAMES = {
    "file": "beginpath filepath path file filename beginfile audiofile audiofilename audiopath "
    "soundfile soundfiles soundfilename wavfile wavfilename wavname wav recording recordingname "
    "recordingfile audio fname infile inputfile",
    "offset": "fileoffset offsetinfile",
    "start": "start starttime begintime begin onset onsettime timestart timebegin tstart callstart "
    "startoffset timeminoffset tmin timemin mintime xmin t0 from lefttime",
    "end": "end endtime stop stoptime offsettime timeend tend callend endoffset timemaxoffset "
    "finish tmax timemax maxtime xmax t1 to until till righttime",
    "duration": "duration deltatime dur length calllength callduration len",
    "time": "time calltime peaktime centertime centretime midtime middle detectiontime timestamp "
    "position t seconds",
    "low": "low lowfreq lowfrequency minfreq minfrequency freqmin frequencymin fmin minf flow "
    "freqlow frequencylow lowerfreq lowerfrequency bottomfreq lofreq "
    "startfrequency startfreq beginfreq",
    "high": "high highfreq highfrequency maxfreq maxfrequency freqmax frequencymax fmax maxf fhigh "
    "freqhigh frequencyhigh upperfreq upperfrequency topfreq hifreq "
    "endfrequency endfreq stopfreq",
    "label": "label labels annotation annotations class classname classification species calltype "
    "commonname speciescode speciesname soundsource soundtype category call type tag tags sound "
    "signaltype manualid",
    "start_sample": "startsample startsamples beginsample onsetsample begfilesampsamples",
    "end_sample": "endsample endsamples stopsample offsetsample endfilesampsamples",
    "clock": "startdatetime begindatetime datetimestart startdateandtime starttimestamp "
    "beginclocktime startclocktime datetime dateandtime utc clocktime timeofday",
    "end_clock": "enddatetime stopdatetime datetimeend enddateandtime endtimestamp endclocktime",
    "date": "startdate begindate date day",
    "end_date": "enddate stopdate",
    "site": "site sitename siteid station stationid",
    "verdict": "verdict validation valid isvalid validated verification verified correct iscorrect "
    "accepted accept confirmed truepositive tp rejected reject falsepositive isfalsepositive "
    "falsealarm manualreview review reviewstatus decision keep presence present detected status",
    "annotator": "annotator annotatorid annotatorname analyst observer operator labeler labeller "
    "annotatedby createdby author user username reviewer rater initials person",
    "is_box": "isbox granularity",
    "channel": "channel chan ch",
    "selection": "selection",
    "view": "view",
    "score": "score confidence probability",
    "snr": "snrdb snr",
    "utc": "startutc",
    "buoy": "buoy",
    "track": "track",
    "level": "leveldb",
    "level_unit": "levelunit",
}
_FIELD_BY_NAME = {
    name: (field, rank)
    for field, names in _NAMES.items()
    for rank, name in enumerate(names.split())
}
_TIME_UNITS = {
    1.0: "s sec secs second seconds hhmmss hmmss mmss",
    0.001: "ms msec millis milliseconds",
    60.0: "min mins minutes",
    3600.0: "h hours",
}
_BAND_UNITS = {1.0: "hz", 1000.0: "khz"}
_ZONE = r"(?:utc|gmt)\d{0,4}|local"
_ZONE_AFFIX = re.compile(rf"^(?:{_ZONE})|(?:{_ZONE})$")
# The field that a name denotes if it also states a time zone, as in "Start time (UTC)".
_FIELDS_WITH_ZONE = {"start": "clock", "time": "clock", "end": "end_clock"} | {
    field: field for field in ("clock", "end_clock", "date", "end_date")
}


class ColumnMatch(NamedTuple):
    field: str
    rank: int
    scale: float  # To seconds or hertz.


def normalize_column_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@lru_cache(maxsize=4096)
def match_column_name(name: str) -> ColumnMatch | None:
    """Return the field and unit scale that a column name denotes, or None."""
    text = normalize_column_name(name)
    if text in _FIELD_BY_NAME and not name.lower().endswith("(min)"):
        return ColumnMatch(*_FIELD_BY_NAME[text], 1.0)
    for fields, units in ((TIME_FIELDS, _TIME_UNITS), (BAND_FIELDS, _BAND_UNITS)):
        for scale, spellings in units.items():
            for unit in spellings.split():
                for stem in (text.removesuffix(unit), text.removesuffix(f"in{unit}")):
                    if stem != text and _FIELD_BY_NAME.get(stem, ("",))[0] in fields:
                        return ColumnMatch(*_FIELD_BY_NAME[stem], scale)
    field, rank = _FIELD_BY_NAME.get(_ZONE_AFFIX.sub("", text), ("", 0))
    if field in _FIELDS_WITH_ZONE:
        return ColumnMatch(_FIELDS_WITH_ZONE[field], 2 * rank + ("local" in text), 1.0)
    return None


def is_unit(cell: str) -> bool:
    units = (*_TIME_UNITS.values(), *_BAND_UNITS.values())
    return any(normalize_column_name(cell) in spellings.split() for spellings in units)


def get_unit_scale(name: str, field: str) -> float:
    """Return the factor to seconds or hertz that the last word of `name` implies."""
    last_word = re.findall(r"[a-z]+", name.lower())[-1:]
    units = _BAND_UNITS if field in BAND_FIELDS else _TIME_UNITS if field in TIME_FIELDS else {}
    return next(
        (s for s, spellings in units.items() if set(last_word) & set(spellings.split())), 1.0
    )
