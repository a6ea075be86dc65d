from datetime import timedelta

import numpy as np

from tests.support import review as support
from upcall.events.effort_file import EffortRow, get_effort_path, write_effort
from upcall.events.writers import write_events
from upcall_train.presence import compute_presence


def read_cells(days):
    cells = (dict(zip(days["columns"], row, strict=True)) for row in days["rows"])
    return {(c["site"], c["day"], c["label"]): (c["result"], c["confirmed_count"]) for c in cells}


def test_calendar_equals_presence_after_random_changes(create_client, tmp_path):
    table, rules, rng = tmp_path / "calls.csv", {"upcall": 2}, np.random.default_rng(0)
    streams = [(site, label) for site in ("east", "west") for label in ("upcall", "humpback")]
    events = [
        support.add_start_utc(
            support.make_event(start_s, label=label, buoy=site, channel=channel), 86400 * day
        )
        for site, label in streams
        for day in (0, 3)
        for start_s, channel in ((0, 1), (0.2, 2), (9, 1))
    ]
    write_events(events, table)
    start, end = (support.MIDNIGHT + timedelta(hours=hours) for hours in (24, 25))
    effort = [EffortRow(label, 3600, buoy=s, start_utc=start, end_utc=end) for s, label in streams]
    write_effort(effort, get_effort_path(table))
    client, api = create_client(table, rules=rules)
    cells = read_cells(client.get(f"{api}/days").json)
    for revision, index in enumerate(rng.permutation(len(events))[:12].tolist()):
        verdict = rng.choice(["accepted", "accepted", "rejected", "unsure"])
        label = "humpback" if revision % 5 == 0 else None
        body = {"ids": [index], "verdict": verdict, "label": label}
        cells |= read_cells(client.post(f"{api}/verdicts?since={revision}", json=body).json["days"])
    drawn = {"ids": [0], "box": [86400, 86401, 100, 200], "label": "upcall"}
    cells |= read_cells(client.post(f"{api}/calls", json=drawn).json["days"])

    expected = {
        (row["site"], str(row["start_utc"].date()), row["label"]): (
            row["result"],
            row["confirmed_count"],
        )
        for row in compute_presence(table, rules=rules).rows.iter_rows(named=True)
    }
    assert cells == expected
    assert cells["east", "2024-03-02", "upcall"] == ("possibly_detected", 1)
    assert len({result for result, _ in cells.values()}) == 5
