"""Open the audio source that the settings name."""

from pathlib import Path

from upcall.audio import AUDIO_SUFFIXES
from upcall.buoy.capture.base import AudioFormat, AudioSource
from upcall.buoy.capture.file import FileSource
from upcall.buoy.capture.pipe import PipeSource
from upcall.buoy.capture.sound_card import SoundCard
from upcall.buoy.settings import Settings
from upcall.errors import AudioError


def open_source(settings: Settings) -> AudioSource:
    """Open `settings.source`. A sound card need not be present yet."""
    name, path = settings.source, Path(settings.source)
    if name == "-":
        if settings.rate_hz is None:
            raise AudioError("raw samples do not state their rate: give --rate, or set rate_hz")
        audio_format = AudioFormat(settings.rate_hz, settings.channels, settings.sample_format)
        return PipeSource(0, audio_format)
    if path.is_file() or "/" in name or path.suffix.lower() in AUDIO_SUFFIXES:
        return FileSource(path)
    return SoundCard(settings)
