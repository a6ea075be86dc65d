"""An evidence record for tests that need no audio."""

from upcall_bridge.wire.level_coding import encode_levels
from upcall_bridge.wire.records import Evidence


def make_evidence(event):
    """Return a 64 by 32 grid that has an upsweep at the start of `event`, a Unix time."""
    levels = [[0] * 32 for _ in range(64)]
    for index in range(8):
        levels[40 + index][4 + index : 7 + index] = [1, 3, 2]
    identity = event.label, event.channel, event.start_s
    return Evidence(*identity, 5, 8, 40, 440, 6, 4, 64, 32, encode_levels(levels))
