"""Find and read audio files, including truncated ones and those with unfinished headers."""

from upcall.audio.discovery import AUDIO_SUFFIXES, Paths, find_audio, list_paths, walk_directory
from upcall.audio.recording import Recording
from upcall.audio.timeline import Timeline, read_timeline

__all__ = [
    "AUDIO_SUFFIXES",
    "Paths",
    "Recording",
    "Timeline",
    "find_audio",
    "list_paths",
    "read_timeline",
    "walk_directory",
]
