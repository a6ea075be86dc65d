"""The evidence record, its range coder and its image."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support.evidence import make_evidence
from tests.support.messages import ADDRESS, make_event
from tests.support.processes import ROOT
from upcall_bridge.wire.evidence_image import get_evidence_file_name, render_evidence_svg
from upcall_bridge.wire.level_coding import decode_levels, encode_levels
from upcall_bridge.wire.messages import count_free_evidence_bytes, decode_message, encode_message
from upcall_bridge.wire.records import Address, Message

EVIDENCE = make_evidence(make_event())


def test_levels_round_trip_at_any_shape_and_density():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = rng.integers(1, 20, 2)
        levels = rng.choice(4, shape, p=rng.dirichlet([0.3] * 4)).tolist()
        assert decode_levels(encode_levels(levels), *shape) == levels


@pytest.mark.parametrize("level", [0, 3])
def test_largest_constant_grid_takes_few_bytes(level):
    levels = [[level] * 64] * 256
    assert len(data := encode_levels(levels)) < 12
    assert decode_levels(data, 256, 64) == levels


@pytest.mark.parametrize(("name", "label", "instance"), [("a", "b", 0), ("n" * 32, "x" * 63, 7)])
def test_longest_evidence_fits_one_message(name, label, instance):
    empty = Message(Address(name, 1), 1, instance=instance)
    coded_levels = b"\xa5" * count_free_evidence_bytes(empty, label)
    message = replace(empty, evidence=replace(EVIDENCE, label=label, coded_levels=coded_levels))
    assert 338 <= len(data := encode_message(message)) <= 340
    assert decode_message(data) == message


def test_specification_lists_evidence_vector():
    listed = re.sub(r"#.*|\s", "", (ROOT / "docs/messages.md").read_text())
    coded_levels = encode_levels([[0, 0, 0], [3, 1, 0], [0, 2, 3], [0, 0, 0]])
    evidence = replace(EVIDENCE, column_count=4, row_count=3, coded_levels=coded_levels)
    assert evidence.decode_grid() == [[0, 3, 0, 0], [0, 1, 2, 0], [0, 0, 3, 0]]
    assert encode_message(Message(ADDRESS, 4, evidence=evidence)).hex() in listed


def test_image_has_low_frequencies_at_the_bottom():
    cells = ElementTree.fromstring(render_evidence_svg(EVIDENCE)).find("{*}g")
    assert cells[2].get("d") == "".join(f"M{47 - i} {19 + i}h1v1h-1z" for i in range(8))


def test_label_cannot_alter_image_or_directory():
    evidence = replace(EVIDENCE, label="../<b>")
    assert render_evidence_svg(evidence) == render_evidence_svg(EVIDENCE)
    assert get_evidence_file_name(evidence) == "20260601T120000.250Z_____b__1.svg"
