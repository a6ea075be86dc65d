from dataclasses import replace

import pytest

from tests.support.messages import ADDRESS, FLOOD, HEARTBEAT, ONE_CALL, VECTORS, make_event
from tests.support.tables import parse_csv
from upcall_bridge.shore.message_store import decode_messages
from upcall_bridge.shore.reports import summarize_store
from upcall_bridge.wire import nmea
from upcall_bridge.wire.messages import encode_message
from upcall_bridge.wire.records import Address

A, B, C = (encode_message(message).hex() for message in VECTORS)


def test_files_become_detections_heartbeats_and_tallies(cli, tmp_path):
    for number, text in enumerate([C, B, A, A]):
        (tmp_path / f"300234_{number}.SBD").write_bytes(bytes.fromhex(text))
    process = cli("shore", tmp_path, "-o", tmp_path / "calls.csv")
    assert "Duplicate messages dropped: 1" in process.stderr
    assert "Gap" not in process.stderr

    rows = parse_csv((tmp_path / "calls.csv").read_text())
    assert [(row["start_utc"], row["start_s"], row["label"], row["buoy"]) for row in rows] == [
        ("2026-06-01T12:00:00.250Z", "43200.25", "upcall", "north-1"),
        ("2026-06-01T12:01:00.000Z", "43260.0", "fin", "north-1"),
        ("2026-06-01T12:01:30.000Z", "43290.0", "upcall", "north-1"),
    ]
    (heartbeat,) = parse_csv((tmp_path / "calls.heartbeats.csv").read_text())
    expected = {"effort_s": "21540", "faults": "clipping", "model": "0123456789abcdef"}
    assert heartbeat.items() >= (expected | {"address": str(ADDRESS), "battery_v": "12.6"}).items()
    (tally,) = parse_csv((tmp_path / "calls.tallies.csv").read_text())
    assert (tally["label"], tally["count"], tally["best_score"]) == ("upcall", "300", "0.7")


@pytest.mark.parametrize(
    "content",
    [
        f"{A}\n{B}\n{C}".encode(),
        f'# June\r\n\r\n0x{A.upper()}\r\n  {bytes.fromhex(B).hex(" ")}\r\n"{C}"\r\n'.encode(
            "utf-8-sig"
        ),
        f"{A}\r{B}\r{C}\r".encode("utf-16"),
        f'June\n\nDirection;Payload;Text\nMO;{A};"x\nMO;;\nMT;c1;\nMO;{B};\nMO;{C}'.encode(),
        f'Device,Payload,Note,Size\n"a\nb",{A},,1\n"c\n\nd",{B},"e,1\n,{C},f",1'.encode(),
        f'Size,Device,Direction,Payload\n1,"a\nb",MO,{A}\n1,,MO,{B}\n1,,MO,{C}'.encode(),
        b"".join(
            line for message in VECTORS for line in nmea.encode_sentences(encode_message(message))
        ),
    ],
    ids=["plain", "typed", "utf-16", "portal", "stray-quotes", "multiline-cell", "nmea"],
)
def test_each_input_format_gives_same_messages(tmp_path, content):
    (tmp_path / "in.txt").write_bytes(content)
    assert decode_messages([tmp_path / "in.txt"]) == decode_messages([A, B, C])
    assert len(decode_messages([A, B, C]).group_by_buoy()[ADDRESS]) == 3


def test_corrupt_inputs_are_reported_and_others_are_decoded(cli, tmp_path):
    (tmp_path / "cut.sbd").write_bytes(encode_message(FLOOD)[:-5])
    (tmp_path / "empty.sbd").touch()
    (tmp_path / "other.sbd").write_bytes(b"\x01\xff\x00 some other tracker")
    process = cli(
        "shore", tmp_path, tmp_path / "gone.sbd", "-", input=f"{A}\n{B[:-1]}\n{C}", check=False
    )
    assert (process.returncode, len(process.stdout.splitlines())) == (1, 2)
    for location in ("cut.sbd: ", "empty.sbd: ", "other.sbd: ", "gone.sbd: ", "input, line 2: "):
        assert location in process.stderr
    assert "missing messages: 2\n" in process.stderr


def test_lost_sentence_affects_only_its_message(tmp_path):
    lines = [line for message in VECTORS for line in nmea.encode_sentences(encode_message(message))]
    (tmp_path / "log").write_bytes(b"".join([lines[0][:30], b"\n", *lines[1:]]))
    store = decode_messages([tmp_path / "log"])
    assert [message.sequence for message in store.group_by_buoy()[ADDRESS]] == [2, 3]
    assert "message 1 lacks a sentence" in store.errors[-1]


def test_buoys_with_same_name_are_distinguished():
    addresses = [ADDRESS, Address("north-1", 1), Address("south", 2)]
    sent = [replace(ONE_CALL, address=address) for address in addresses]
    sent += [replace(HEARTBEAT, sequence=sequence) for sequence in (5, 7)]
    store = decode_messages([encode_message(message).hex() for message in sent])
    assert [e.buoy for e in store.list_events()] == [
        "north-1@000001",
        "north-1@3fa9c2",
        "south",
    ]
    (gap,) = [line for line in summarize_store(store) if "Gap" in line]
    assert gap.endswith(": 2 to 4, 6")


def test_spreadsheet_formulas_in_names_are_escaped(cli, tmp_path):
    tallies = (replace(FLOOD.tallies[0], label="=2"),)
    message = replace(
        HEARTBEAT, address=Address("=1", 1), detections=(make_event(),), tallies=tallies
    )
    cli("shore", encode_message(message).hex(), "-o", tmp_path / "out.csv")
    rows = [row for path in tmp_path.iterdir() for row in parse_csv(path.read_text())]
    assert len(rows) == 3 + 6  # The heartbeat has six hours of effort.
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_input_and_previous_output_are_not_overwritten(cli, tmp_path):
    path = tmp_path / "messages.csv"
    path.write_text(A)
    assert cli("shore", path, "-o", path, check=False).returncode == 1
    assert cli("shore", tmp_path / "gone", "-o", path, check=False).returncode == 1
    assert path.read_text() == A


def test_cloned_buoys_are_reported_and_distinguished():
    clone = replace(ONE_CALL, detections=(make_event(score=0.5),), instance=0xAB12)
    store = decode_messages([A, encode_message(clone).hex()])
    assert {event.buoy for event in store.list_events()} == {"north-1", "north-1@3fa9c2/ab12"}
    assert any("Conflict" in line for line in summarize_store(store))


def test_detection_sent_in_two_messages_is_one_row():
    store = decode_messages([A, encode_message(replace(ONE_CALL, sequence=2)).hex()])
    assert len(store.list_events()) == 1
