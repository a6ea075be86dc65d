"""`upcall doctor`."""

import pytest
import soundfile

from tests.support.audio import RATE_HZ, generate_audio
from upcall import UpcallError
from upcall.buoy.diagnostics import run_diagnostics
from upcall.buoy.health.serial_port import describe_serial_port


@pytest.mark.parametrize(
    ("gain", "verdict", "advice"),
    [
        (1, "ok", "-41 dBFS"),
        (0, "FAILED", "flat"),
        (200, "FAILED", "gain"),
        (0.002, "warning", "powered"),
    ],
)
def test_doctor_checks_levels(state, tmp_path, gain, verdict, advice):
    soundfile.write(tmp_path / "a.wav", generate_audio(5) / 32768 * gain, RATE_HZ, "PCM_24")
    results = {
        result.topic: result for result in run_diagnostics(state, source=str(tmp_path / "a.wav"))
    }
    assert (results["levels"].verdict, advice in results["levels"].detail) == (verdict, True)
    assert {results[topic].verdict for topic in ("model", "device", "speed")} == {"ok"}
    assert not state.directory.exists()


def test_doctor_continues_after_failed_check(state, wav):
    state.directory.mkdir()
    state.settings.write_text("rate_hz = 1")
    state.log.write_text("not a database")
    results = list(run_diagnostics(state, [str(wav)], source=str(wav)))
    assert [result.topic for result in results if result.verdict == "FAILED"] == [
        "settings",
        "model",
        "log",
    ]
    assert {"device", "clock", "disk"} < {result.topic for result in results}


@pytest.mark.parametrize(
    ("device", "cause"),
    [("missing", "does not exist"), ("ttyS0", "console"), ("ttyAMA10", "debug")],
)
def test_serial_port_check_names_the_cause(tmp_path, device, cause):
    (tmp_path / "cmdline").write_text("console=ttyS0,115200 root=/dev/mmcblk0p2")
    for name in ("ttyS0", "ttyAMA10", "ttyAMA0"):
        (tmp_path / name).touch()
    (tmp_path / "serial0").symlink_to(device)
    with pytest.raises(UpcallError, match=cause):
        describe_serial_port(tmp_path / "serial0", tmp_path / "cmdline")
    assert "not a console" in describe_serial_port(tmp_path / "ttyAMA0", tmp_path / "cmdline")
