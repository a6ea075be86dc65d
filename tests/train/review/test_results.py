from dataclasses import replace

import pytest

from upcall.events.effort_file import EffortRow, get_effort_path, write_effort
from upcall.events.writers import write_events
from upcall_train.results import read_results
from upcall_train.review import Verdict, open_review


@pytest.mark.parametrize(
    ("old", "new"), [("\n", "\r\n"), (",", ";"), ("\n", "\n\n"), ("file,", "Calls\nFILE,")]
)
def test_resaved_table_gives_the_same_results_during_a_review(table, events, old, new):
    write_events([replace(event, site="=north") for event in events], table)
    write_effort([EffortRow("upcall", 60, events[0].file, site="=north")], get_effort_path(table))
    with open_review(table) as review:
        review.set_verdict([1], Verdict.ACCEPTED, "moan")
        expected = read_results(table).detections
        table.write_text(table.read_text().replace(old, new))
        assert read_results(table).detections.rows() == expected.rows()
    assert expected.select("site", "label", "verdict").row(1) == ("=north", "moan", "accepted")
