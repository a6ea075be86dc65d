import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import SMALL_MODEL, make_replacer, rewrite_member
from upcall import load_model
from upcall.errors import UpcallError
from upcall.model.archive import save_model
from upcall.model.catalog import BUILT_IN, resolve_model_path


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_ins_are_small_simulated_and_saved_unchanged(name, tmp_path):
    model = load_model(name)
    save_model(model, tmp_path / f"{name}.upcall")
    assert load_model(tmp_path / f"{name}.upcall") == model
    assert resolve_model_path(name).stat().st_size < 1_000_000
    assert model.trained_on["audio"] == "simulated"


@pytest.mark.parametrize(
    ("name", "transform", "cause"),
    [
        (
            "manifest.json",
            make_replacer(b'"format_version": 1', b'"format_version": 99'),
            "newer.*upgrade",
        ),
        (
            "manifest.json",
            make_replacer(b'"pool": 1', b'"pool": 9'),
            "lines_per_bin must be .* got 9",
        ),
        ("manifest.json", make_replacer(b"ridge_slope", b"ridge_slant"), "features"),
        ("manifest.json", lambda _: b"[]", "corrupt"),
        ("0/trees.leaves", lambda _: None, "lacks"),
        ("0/trees.leaves", lambda data: data[:-4], "length"),
        ("0/trees.leaves", lambda data: data[4:] + data[:4], "test vectors"),
        ("0/trees.splits", lambda data: data[:12] + b"\xff" * 4 + data[16:], "index must be below"),
    ],
)
def test_invalid_model_is_rejected_with_cause(tmp_path, name, transform, cause):
    with pytest.raises(UpcallError, match=cause):
        load_model(rewrite_member(SMALL_MODEL, tmp_path / "bad.upcall", name, transform))


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_corruption_at_any_offset_is_rejected_or_harmless(tmp_path_factory, fraction, is_truncated):
    data = bytearray(SMALL_MODEL.read_bytes())
    offset = int(fraction * len(data))
    data[offset:] = b"" if is_truncated else bytes([data[offset] ^ 0x55]) + data[offset + 1 :]
    path = tmp_path_factory.getbasetemp() / SMALL_MODEL.name
    path.write_bytes(data)
    try:
        model = load_model(path)
    except UpcallError:
        return
    assert model == load_model(SMALL_MODEL)


def test_info_reports_latency(cli):
    assert json.loads(cli("info", "right-whale", "--json").stdout)["latency_s"] == pytest.approx(
        load_model().latency_s, abs=0.01
    )
    assert "one of right-whale, " in cli("info", "nothing", check=False).stderr
