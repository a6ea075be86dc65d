"""What release 0.1.0 stored opens whole, and gives the results that it gave."""

import csv
import io
import json
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import soundfile

from tests.support.audio import run_detector
from tests.support.bridge import start_modem
from tests.support.models import FORMAT_V1
from upcall import load_model, save_model, signing
from upcall.buoy.log import Log
from upcall.buoy.log.database import LOG_FORMAT
from upcall.buoy.model_store.history import read_history
from upcall.buoy.settings import Settings, load_settings
from upcall.buoy.state import State
from upcall.detection.feature_extractor import compute_window_features
from upcall.model.feature_schema import list_feature_names
from upcall.model.native_library import get_host_target
from upcall.model.profile import AnalysisProfile
from upcall.scan import Scan
from upcall.util.sqlite import open_database
from upcall_bridge.service.outbox_file import OUTBOX_FORMAT, open_outbox
from upcall_bridge.shore.message_store import decode_messages

EXPECTED = FORMAT_V1 / "expected"
SAMPLES, _ = soundfile.read(FORMAT_V1 / "audio.flac", dtype="int16")


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("UPCALL_HOME", str(tmp_path / "keys"))
    signing.add_trusted_key((FORMAT_V1 / "signer.txt").read_text())
    return State(shutil.copytree(FORMAT_V1 / "state", tmp_path / "state"))


def assert_same_columns(text, expected_name):
    """Later releases may only add columns, at the end."""
    expected = list(csv.reader(io.StringIO((EXPECTED / expected_name).read_text())))
    assert [row[: len(expected[0])] for row in csv.reader(io.StringIO(text))] == expected


@pytest.mark.parametrize("name", ["rising", "falling", "either", "paper"])
def test_every_feature_keeps_its_name_and_exact_value(name):
    with np.load(EXPECTED / "features.npz") as stored:
        profile = AnalysisProfile.from_record(json.loads(str(stored[f"{name}_profile"])))
        assert list_feature_names(profile) == list(stored[f"{name}_names"])
        np.testing.assert_array_equal(
            compute_window_features(SAMPLES, profile)[1][::4], stored[name]
        )


@pytest.mark.parametrize("name", ["right-whale", "signed", "paper-wiener"])
def test_model_keeps_its_id_and_events(name):
    model = load_model(FORMAT_V1 / f"{name}.upcall")
    expected = json.loads((EXPECTED / "models.json").read_text())[name]
    assert [model.id, model.latency_s, model.memory_s] == [
        expected[key] for key in ("id", "latency_s", "memory_s")
    ]
    for rate_hz in (2000, 8000, 48_000):
        events = run_detector(model, np.repeat(SAMPLES, rate_hz // 2000), rate_hz, threshold=0.01)
        assert expected["events"][str(rate_hz)] == [
            [e.start_s, e.end_s, e.low_hz, e.high_hz, e.label, e.score, e.snr_db, list(e.track)]
            for e in events
        ]


def test_signed_model_keeps_its_signature_when_saved_or_installed(cli, state, tmp_path):
    save_model(load_model(FORMAT_V1 / "signed.upcall"), tmp_path / "signed.upcall")
    assert (tmp_path / "signed.upcall").read_bytes() == (FORMAT_V1 / "signed.upcall").read_bytes()
    info = json.loads(cli("info", tmp_path / "signed.upcall", "--json").stdout)
    expected = json.loads((EXPECTED / "info.json").read_text())
    assert info["classes"]["upcall"].items() >= expected.pop("classes")["upcall"].items()
    expected["runs_from"] = "native" if get_host_target() == "x86_64" else "tables"
    assert info.items() >= expected.items()


@pytest.mark.parametrize("is_migrated", [False, True])
def test_log_exports_the_same_tables(cli, state, is_migrated):
    if is_migrated:
        cli("log", state.directory, "--repair")
    before = state.log.read_bytes()
    tables = {
        "detections": [],
        "effort": ["--effort"],
        "health": ["--health"],
        "presence": ["--presence=daily"],
    }
    for name, options in tables.items():
        assert_same_columns(cli("log", state.directory, *options).stdout, f"log-{name}.csv")
    assert all(Log(state).clip(detection.id) for detection in Log(state).detections())
    assert state.log.read_bytes() == before
    assert not state.quarantine.exists()


@pytest.mark.parametrize(
    ("name", "database_format"), [("log", LOG_FORMAT), ("outbox", OUTBOX_FORMAT)]
)
def test_interrupted_migration_leaves_version_1(state, name, database_format):
    def migrate_and_fail(connection):
        database_format.migrations[0](connection)
        raise KeyboardInterrupt

    def dump_database():
        with closing(sqlite3.connect(path)) as connection:
            return list(connection.iterdump())

    path = getattr(state, name)
    before = dump_database()
    with pytest.raises(KeyboardInterrupt):
        open_database(
            path, type(database_format)("", [migrate_and_fail], database_format.application_id)
        )
    assert dump_database() == before


def test_settings_and_installed_model_are_kept(cli, state):
    assert load_settings(state) == Settings(
        name="north-1", heartbeat_hours=12, daily_budget_units=60, threshold={"upcall": 0.3}
    )
    assert read_history(state) == [["signed-4c5a9677.upcall"], ["right-whale"]]
    cli("run", state.directory, "--source", FORMAT_V1 / "audio.flac")
    assert Log(state).count_detections() == 75 + 9
    assert Log(state).read_last_health().faults == 0


def test_outbox_keeps_its_address_and_delivers_every_detection_once(cli, state, tmp_path):
    with open_outbox(state) as outbox:
        assert (outbox.count_pending(), len(outbox.list_queued_messages())) == (29, 1)
        assert sum(charge.units for charge in outbox.list_charges(0)) == 15
    with start_modem(tmp_path / "modem") as modem:
        for index, name in enumerate(["obeyed-command.sbd", "command.sbd"]):
            shutil.copy(FORMAT_V1 / name, modem.mailbox / f"{index}.sbd")
        link = "--link=iridium", f"--port={modem.port}", "--speed=20"
        assert "it is a replay" in cli("bridge", state.directory, *link, "--once").stderr
    store = decode_messages([modem.received, *FORMAT_V1.glob("messages/0*.sbd")])
    assert list(map(str, store.group_by_buoy())) == ["north-1@db59a5"]
    assert sum(len(message.detections) for message in store.messages.values()) == 75
    assert len(store.list_events()) == 75
    assert load_settings(state).period_s == 1800


def test_messages_decode_to_the_same_tables(cli, tmp_path):
    cli("shore", FORMAT_V1 / "messages", "-o", tmp_path / "shore.csv")
    for name in ("shore.csv", "shore.heartbeats.csv", "shore.tallies.csv"):
        assert_same_columns((tmp_path / name).read_text(), name)


def test_scan_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    """The audio is silent, so the events can only come from the checkpoint."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("hour.flac", np.zeros(3600 * 2000, np.int16), 2000)
    os.utime("hour.flac", ns=(0, 0))
    checkpoint = tmp_path / "scan.resume"
    checkpoint.write_text(
        (FORMAT_V1 / "scan.resume").read_text().replace("/tmp/site", str(tmp_path))
    )
    with Scan("hour.flac", FORMAT_V1 / "signed.upcall") as scan:
        assert len(list(scan.events(checkpoint))) == 9
