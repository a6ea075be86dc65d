import pytest

from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Clip, Detection, Run, Timestamp
from upcall.buoy.log.writer import LogWriter, repair_log
from upcall.events.event import Event


@pytest.mark.parametrize("table", ["runs", "effort", "health", "clock_steps", "losses"])
def test_repair_keeps_detections_if_another_table_definition_is_corrupt(state, table):
    event = Event(1.0, 2.0, 80.0, 190.0, "upcall", 0.9, 7.5)
    clip = Clip(b"audio", 0.5)
    with LogWriter(state, Run("card")) as writer:
        (detection_id,) = writer.write([Detection(Timestamp(1.8e9), event, clip=clip)])
    content = state.log.read_bytes()
    state.log.write_bytes(content.replace(f"TABLE {table} (".encode(), f"TABLE {table} )".encode()))

    assert repair_log(state)

    log = Log(state)
    assert [(row.id, row.event.score) for row in log.detections()] == [(detection_id, 0.9)]
    assert log.clip(detection_id) == clip
