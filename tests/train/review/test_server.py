import io
import socket
from dataclasses import replace
from math import nan

import numpy as np
import pytest
import soundfile
from PIL import Image

from tests.support import review as support
from upcall.errors import UpcallError
from upcall.events.writers import write_events
from upcall_train.review.server import create_server

ACCEPT_FIRST = {"ids": [0], "verdict": "accepted", "label": None}


def decode_pixels(response):
    return np.asarray(Image.open(io.BytesIO(response.data)))


@pytest.mark.parametrize(
    ("by", "threshold", "expected"),
    [
        ("time", None, [0, 1, 2, 3, 4, 5]),
        ("best", None, [4, 0, 2, 3, 5, 1]),
        ("worst", None, [1, 5, 3, 2, 0, 4]),
        ("threshold", None, [1, 5, 3, 2, 0, 4]),
        ("threshold", 0.58, [3, 2, 5, 1, 0, 4]),
        ("threshold", {"upcall": 0.91}, [0, 4, 2, 3, 5, 1]),
    ],
)
def test_sort_orders(create_client, table, by, threshold, expected):
    client, api = create_client(table, threshold)
    assert np.frombuffer(client.get(f"{api}/order?by={by}").data, "<u4").tolist() == expected


@pytest.mark.parametrize("rate_hz", [500, 2000, 96000])
def test_spectrogram_aligns_with_track_at_file_start(create_client, tmp_path, rate_hz):
    samples = np.c_[
        support.generate_loud_sweeps(4, [], rate_hz),
        support.generate_loud_sweeps(4, [0.25], rate_hz),
    ]
    soundfile.write(tmp_path / "a.wav", samples, rate_hz)
    write_events(
        [support.make_event(0.25, file=str(tmp_path / "a.wav"), channel=2)], tmp_path / "d.csv"
    )
    client, api = create_client(tmp_path / "d.csv")
    (details,) = client.get(f"{api}/detections?id=0").json
    assert (details["span_s"], details["top_hz"]) == (3, 400)
    image = decode_pixels(client.get(f"{api}/spectrogram/0?zoom=1&columns=300"))
    assert (image[:, :74] == 64).all()  # Before the file begins.
    for column, pitch_hz in ((125, 125), (150, 150), (175, 175)):
        levels = image[::-1, column] % 64
        rows = np.flatnonzero(levels == levels.max())
        assert (rows.mean() + 0.5) * 400 / len(image) == pytest.approx(pitch_hz, abs=8)


@pytest.mark.parametrize("speed", [0.5, 2, 16])
def test_playback_speed_scales_duration_and_pitch(create_client, tmp_path, speed):
    times_s = np.arange(10 * support.RATE_HZ) / support.RATE_HZ
    low_frequency_noise = 0.4 + 0.4 * np.sin(2 * np.pi * 5 * times_s)
    soundfile.write(
        tmp_path / "a.wav", low_frequency_noise + 0.01 * np.sin(2 * np.pi * 150 * times_s), 2000
    )
    write_events([support.make_event(4, file=str(tmp_path / "a.wav"))], tmp_path / "d.csv")
    client, api = create_client(tmp_path / "d.csv")
    response = client.get(f"{api}/audio/0?zoom=1&speed={speed}")
    samples, rate_hz = soundfile.read(io.BytesIO(response.data))
    assert len(samples) / rate_hz == pytest.approx(3 / speed, rel=0.01)
    peak_hz = np.abs(np.fft.rfft(samples)).argmax() * rate_hz / len(samples)
    assert peak_hz == pytest.approx(150 * speed, rel=0.01)
    assert samples.std() > 0.2


def test_default_speed_shifts_each_class_to_audible_band(create_client, tmp_path):
    bands_hz = {"fin": (15, 28), "upcall": (100, 200), "moan": (300, 900), "whistle": (9e3, 15e3)}
    calls = [
        support.make_event(1, label=k, low_hz=lo, high_hz=hi) for k, (lo, hi) in bands_hz.items()
    ]
    write_events(calls, tmp_path / "d.csv")
    client, _ = create_client(tmp_path / "d.csv")
    assert [class_scale["speed"] for class_scale in client.get("/review").json["classes"]] == [
        16,
        2,
        1,
        0.5,
    ]


def test_edge_case_detections_render_or_return_422(create_client, table, events, tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.r_[np.zeros(9000), nan], 2000, "FLOAT")
    edge_cases = [
        replace(events[0], low_hz=nan, high_hz=nan, snr_db=nan, track=(), label="bare"),
        replace(events[0], start_s=59.9999, end_s=60.5),
        replace(events[0], start_s=4, end_s=4.5, file=str(tmp_path / "nan.wav")),
        replace(events[0], start_s=70, end_s=71),
        replace(events[0], start_s=72, end_s=73, channel=2),
        replace(events[0], start_s=74, end_s=75, file=str(table)),
        replace(events[0], start_s=76, end_s=77, file="gone.wav"),
    ]
    write_events(edge_cases, table)
    client, api = create_client(table)
    response = client.get(f"{api}/detections", query_string={"id": list(range(7))})
    assert b"NaN" not in response.data
    for details in response.json:
        for path in ("spectrogram", "audio"):
            media_response = client.get(f"{api}/{path}/{details['id']}?zoom=4&columns=64&speed=2")
            assert media_response.status_code == (200 if details["start_s"] < 60 else 422)
    assert np.sum(client.get(f"{api}/timeline").json["counts"]) == 7


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example:8642"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate"}, 403),
    ],
)
def test_other_hosts_and_origins_are_rejected(create_client, table, headers, status):
    client, api = create_client(table)
    for path in ("/review", f"{api}/audio/0?zoom=1&speed=1"):
        assert client.get(path, headers=headers).status_code == status
    assert client.post(f"{api}/verdicts", json=ACCEPT_FIRST, headers=headers).status_code == status
    assert not any(client.get(f"{api}/verdicts").data)


def test_invalid_requests_do_not_change_verdicts(create_client, table):
    client, api = create_client(table)
    for change in ({"ids": [0, 6]}, {"ids": [-1]}, {"ids": "0"}, {"verdict": "no"}, {"label": 1}):
        assert client.post(f"{api}/verdicts", json=ACCEPT_FIRST | change).status_code == 400
    for path in (
        "spectrogram/6?zoom=1&columns=64",
        "spectrogram/0?zoom=nan&columns=64",
        "order?by=x",
    ):
        assert client.get(f"{api}/{path}").status_code == 400
    assert client.get("/static/../server.py").status_code == 404
    assert client.post("/api/of-an-earlier-run/verdicts", json=ACCEPT_FIRST).status_code == 404
    assert not any(client.get(f"{api}/verdicts").data)


def test_server_binds_to_loopback_and_reports_port_in_use(create_client, table):
    app = create_client(table)[0].application
    with create_server(app, 0) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(UpcallError, match="in use"):
        create_server(app, busy.getsockname()[1])


def test_song_and_long_calls_have_their_own_context(create_client, tmp_path):
    lengths_s = {"upcall": 1, "fin": 1, "humpback": 1.5, "minke": 40}
    calls = [support.make_event(1, label=name, end_s=1 + s) for name, s in lengths_s.items()]
    write_events(calls, tmp_path / "d.csv")
    client, api = create_client(tmp_path / "d.csv")
    assert [scale["zoom"] for scale in client.get("/review").json["classes"]] == [4, 32, 8, 2]
    neighbours = client.get(f"{api}/neighbours/0?zoom=4").json
    assert {neighbour["label"] for neighbour in neighbours} == {"fin", "humpback", "minke"}


def test_stale_page_cannot_overwrite_or_undo(create_client, table):
    client, api = create_client(table)
    client.post(f"{api}/verdicts", json=ACCEPT_FIRST | {"page": "a", "revision": 0})
    rejection = {"ids": [1, 0], "verdict": "rejected", "page": "b", "revision": 0}
    assert client.post(f"{api}/verdicts", json=rejection).status_code == 409
    assert client.post(f"{api}/undo", json=rejection).status_code == 409
    assert list(client.get(f"{api}/verdicts").data[:2]) == [1, 0]
    assert client.post(f"{api}/verdicts", json=rejection | {"revision": 1}).status_code == 200
