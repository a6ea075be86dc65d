"""The messages whose bytes docs/messages.md lists, and an event factory."""

from upcall.events.event import Event
from upcall_bridge.wire.records import Address, ClassStatus, Heartbeat, Message, Tally

NOON_S = 1_780_315_200  # 2026-06-01 12:00 UTC
ADDRESS = Address("north-1", 0x3FA9C2)
TRACK = (100, 104, 111, 121, 135, 153, 175, 200)


def make_event(start_s=NOON_S + 0.25, score=0.9, label="upcall"):
    return Event(start_s, start_s + 1.1, 90, 210, label, score, 12.5, TRACK)


ONE_CALL = Message(ADDRESS, 1, (make_event(),))
FLOOD = Message(
    ADDRESS,
    2,
    (Event(NOON_S + 60, NOON_S + 60.8, 15, 25, "fin", 0.6, 3, channel=2), make_event(NOON_S + 90)),
    (Tally("upcall", 300, NOON_S, NOON_S + 3600, 0.7),),
    clock_unset=True,
)
HEARTBEAT = Message(
    ADDRESS,
    3,
    heartbeat=Heartbeat(
        time_s=NOON_S,
        period_s=21_600,
        effort_s=21_540,
        detections=302,
        noise_dbfs=-41.5,
        faults=0x0004,
        model=0x0123456789ABCDEF,
        threshold=0.5,
        budget_units=100,
        spent_units=3,
        command_number=NOON_S * 1000,
        command_outcome=1,
        battery_v=12.6,
        latitude_deg=42.35,
        longitude_deg=-70.3,
        classes=(ClassStatus("upcall", 0.5, 21_540, 96.5, is_calibrated=True),),
    ),
)
VECTORS = (ONE_CALL, FLOOD, HEARTBEAT)
