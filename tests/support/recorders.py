"""Write files as HARP, AudioMoth and SoundTrap recorders do."""

import struct
from pathlib import Path

import numpy as np

from tests.support.audio import RATE_HZ


def build_chunk(name, body):
    return name + struct.pack("<I", len(body)) + body


def build_format_chunk(rate_hz, channels=1):
    fields = 1, channels, rate_hz, 2 * channels * rate_hz, 2 * channels, 16
    return build_chunk(b"fmt ", struct.pack("<HHIIHH", *fields))


def write_wav(path, header_chunks, samples):
    body = b"WAVE" + b"".join(header_chunks) + build_chunk(b"data", samples.tobytes())
    Path(path).write_bytes(build_chunk(b"RIFF", body))
    return str(path)


def build_harp_chunk(raw_files, version=1):
    """`raw_files` holds (start time, int16 samples) pairs."""
    channels = raw_files[0][1][0].size
    extra = bytes(4 * channels if version == 2 else 0)
    body = struct.pack("<B35xH18x", version, len(raw_files)) + extra
    offset = 52 + len(body) + len(raw_files) * (32 + len(extra))
    for time, samples in raw_files:
        clock = time.year - 2000, *time.timetuple()[1:6], time.microsecond // 1000
        body += struct.pack("<6BH4IB7x", *clock, offset, samples.nbytes, 0, RATE_HZ, 1) + extra
        offset += samples.nbytes
    return build_chunk(b"harp", body)


def write_harp(path, raw_files, version=1, format_rate_hz=RATE_HZ):
    samples = np.concatenate([samples for _, samples in raw_files])
    format_chunk = build_format_chunk(format_rate_hz, samples[0].size)
    return write_wav(path, [format_chunk, build_harp_chunk(raw_files, version)], samples)


def build_gap_marker(block_count):
    """Return the 256 samples that replace `block_count` blocks of 256 quiet samples."""
    bits = [1 if block_count >> bit & 1 else -1 for bit in range(32)]
    return np.array(bits + [0] * 224, np.int16)


def write_audiomoth(path, parts, comment):
    """`parts` holds int16 samples, and the block count of each gap."""
    samples = np.concatenate([build_gap_marker(p) if isinstance(p, int) else p for p in parts])
    info = b"INFO" + build_chunk(b"ICMT", comment.encode().ljust(384, b"\0"))
    info += build_chunk(b"IART", b"AudioMoth 0123456789ABCDEF".ljust(32, b"\0"))
    return write_wav(path, [build_format_chunk(RATE_HZ), build_chunk(b"LIST", info)], samples)


def write_soundtrap_log(recording, start_text, microseconds=0):
    Path(recording).with_suffix(".log.xml").write_text(f"""<?xml version="1.0"?>
<ST>
<CFG ID="3" FTYPE="wav"><SUFFIX> dwv </SUFFIX></CFG>
<CFG ID="4" FTYPE="wav"><SUFFIX> wav </SUFFIX></CFG>
<PROC_EVENT ID="3"><WavFileHandler SamplingStartTimeUTC="2001-01-01T00:00:00"/></PROC_EVENT>
<PROC_EVENT ID="4"><WavFileHandler SamplingStartTimeUTC="{start_text}"/></PROC_EVENT>
<PROC_EVENT ID="4"><WavFileHandler SamplingStartTimeSubS="{microseconds} us"/></PROC_EVENT>
</ST>
""")
