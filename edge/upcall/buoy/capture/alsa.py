"""Ask ALSA which sample formats a device has. PortAudio converts formats without reporting it."""

import ctypes
import re

_STREAM_CAPTURE, _NONBLOCK, _FORMAT_S16_LE = 1, 1, 2  # From alsa/pcm.h.


def lacks_16_bit_format(device_name: str) -> bool:
    """Return whether the device that PortAudio calls `device_name` opens and has no S16_LE."""
    hardware = re.search(r"\((hw:\d+,\d+)\)$", device_name)
    pcm_name = (hardware[1] if hardware else device_name).encode()
    alsa = ctypes.CDLL("libasound.so.2")
    pcm = ctypes.c_void_p()
    if alsa.snd_pcm_open(ctypes.byref(pcm), pcm_name, _STREAM_CAPTURE, _NONBLOCK) < 0:
        return False
    try:
        parameters = ctypes.create_string_buffer(alsa.snd_pcm_hw_params_sizeof())
        return bool(
            alsa.snd_pcm_hw_params_any(pcm, parameters) >= 0
            and alsa.snd_pcm_hw_params_test_format(pcm, parameters, _FORMAT_S16_LE) < 0
        )
    finally:
        alsa.snd_pcm_close(pcm)
