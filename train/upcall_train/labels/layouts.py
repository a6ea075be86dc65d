"""Declarations of the table layouts that annotation tools write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from upcall_train.labels.column_names import normalize_column_name


@dataclass(frozen=True)
class Layout:
    """The columns and conventions of one tool's tables.

    A header matches if it has every name of one of `signatures`. `columns` lists the names of each
    field in order of preference. In both, "|" separates names. A layout with no header has no
    signatures, and its `columns` are 1-based numbers.
    """

    name: str
    signatures: tuple[str, ...]
    columns: Mapping[str, str]
    band_scale: float = 1.0  # To hertz.
    first_channel: int = 1
    date_order: str | None = None  # Applies only if several orders fit the recordings.
    uses_recording_clock: bool = False  # The tool derives clock times from the recordings' names.
    allows_blank_end: bool = False
    verdicts: Mapping[str, str] = field(default_factory=dict)  # Codes, as the equivalent words.

    def get_column_names(self, field_name: str) -> list[str]:
        return self.columns[field_name].split("|")


RAVEN = Layout(
    "Raven",
    ("Selection|Begin Time (s)", "Begin File|Begin Time (s)", "Begin File|File Offset (s)"),
    {
        "file": "Begin Path|Begin File",
        "start": "Begin Time (s)",
        "end": "End Time (s)",
        "duration": "Delta Time (s)",
        "offset": "File Offset (s)",
        "start_sample": "Beg File Samp (samples)",
        "end_sample": "End File Samp (samples)",
        "clock": "Begin Date Time|Begin Clock Time",
        "date": "Begin Date",
        "low": "Low Freq (Hz)",
        "high": "High Freq (Hz)",
    },
    uses_recording_clock=True,
)
DCLDE = Layout("DCLDE 2015", (), {"site": "2", "label": "3", "clock": "4", "end_clock": "5"})
SONIC_VISUALISER = Layout("Sonic Visualiser", (), {"start": "1", "duration": "3", "label": "4"})

LAYOUTS = (
    RAVEN,
    Layout(
        "APLOSE, BioDCASE",
        ("annotator|start_datetime|end_datetime", "dataset|filename|annotator"),
        {
            "file": "filename",
            "start": "start_time",
            "end": "end_time",
            "clock": "start_datetime",
            "end_clock": "end_datetime",
            "low": "min_frequency|low_frequency|start_frequency",
            "high": "max_frequency|high_frequency|end_frequency",
            "label": "annotation|label",
            "is_box": "is_box|type",
            "id": "annotation_id",
            "replaced_id": "is_update_of_id",
        },
        uses_recording_clock=True,
    ),
    Layout(
        "PAMGuard",
        ("UTC|UTCMilliseconds", "UTC|UID", "UTC|f1|f2"),
        {
            "clock": "UTC",
            "milliseconds": "UTCMilliseconds",
            "end_clock": "EventEnd|EndTime",
            "duration": "Duration",
            "low": "f1",
            "high": "f2",
            "channel_bitmap": "ChannelBitmap",
            "label": "Label|Species|eventType",
        },
        uses_recording_clock=True,
    ),
    Layout(
        "Triton",
        ("Input file|Start time|Species Code", "Input file|Start time|Event Number"),
        {
            "file": "Input file",
            "start": "Start time",
            "end": "End time",
            "label": "Species Code|Call",
        },
        allows_blank_end=True,
        date_order="mdy",
        uses_recording_clock=True,
    ),
    Layout(
        "LFDCS",
        ("start time|Mahalanobis distance", "start time|start fractional second"),
        {
            "start": "start time",
            "fraction": "start fractional second",
            "end": "end time",
            "duration": "Duration",
            "low": "Min freq",
            "high": "Max freq",
            "label": "Call type",
            "verdict": "Manual species code|Manual species",
        },
        date_order="mdy",
        uses_recording_clock=True,
        verdicts={"9999": "correct", "-9999": "incorrect", "0": "unknown", "-32767": ""},
    ),
    Layout(
        "PAMlab",
        ("Soundfile|Left time (sec)",),
        {
            "file": "Soundfile",
            "start": "Left time (sec)",
            "end": "Right time (sec)",
            "low": "Bottom freq (Hz)",
            "high": "Top freq (Hz)",
            "label": "Species|Call type",
        },
        first_channel=0,
    ),
    Layout(
        "warbleR",
        ("sound.files|selec", "sound.files|bottom.freq"),
        {
            "file": "sound.files",
            "start": "start",
            "end": "end",
            "low": "bottom.freq",
            "high": "top.freq",
        },
        band_scale=1000.0,
    ),
    Layout(
        "Kaleidoscope",
        ("IN FILE|OFFSET|DURATION",),
        {"file": "IN FILE", "start": "OFFSET", "duration": "DURATION", "label": "MANUAL ID"},
        first_channel=0,
    ),
    DCLDE,
    SONIC_VISUALISER,
)

_SIGNATURES = [
    ({normalize_column_name(name) for name in signature.split("|")}, layout)
    for layout in LAYOUTS
    for signature in layout.signatures
]


def find_layout(header: Sequence[str]) -> Layout | None:
    """Return the first layout that `header` matches, or None."""
    names = {normalize_column_name(name) for name in header}
    return next((layout for signature, layout in _SIGNATURES if signature <= names), None)
