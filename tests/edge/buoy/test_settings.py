import re
from dataclasses import fields

import pytest

from upcall.buoy import control
from upcall.buoy.settings import Settings, change_settings, load_settings
from upcall.errors import UpcallError


def write_settings(state, text):
    state.directory.mkdir(exist_ok=True)
    state.settings.write_bytes(text.encode())


def test_template_has_valid_example_for_every_setting(state):
    change_settings(state)
    assert load_settings(state) == Settings()
    example = re.compile(r"(?m)^# (?=(\w+) = )")
    text = state.settings.read_text()
    assert set(example.findall(text)) == {field.name for field in fields(Settings)}
    write_settings(state, example.sub("", text))
    assert load_settings(state).period_s == 1800


def test_changes_keep_comments_and_can_be_undone(state):
    write_settings(state, "# Our mooring\nversion = 1\nquota_mb = 5  # small card\n")
    control.set_threshold(state, 0.5)
    control.set_threshold(state, 0.9, "upcall")
    control.set_duty_cycle(state, 60, 600)
    thresholds = {"*": 0.5, "upcall": 0.9}
    assert load_settings(state) == Settings(
        threshold=thresholds, listen_s=60, period_s=600, quota_mb=5
    )
    control.set_threshold(state, None)
    control.set_duty_cycle(state, 600, 600)
    assert load_settings(state) == Settings(quota_mb=5)
    assert "# Our mooring" in state.settings.read_text()
    assert "# small card" in state.settings.read_text()


def test_threshold_written_as_a_table_can_still_be_changed_from_shore(state):
    write_settings(state, "quota_mb = 5\n[threshold]\nupcall = 0.5\n")
    control.set_threshold(state, 0.7)
    assert load_settings(state) == Settings(quota_mb=5, threshold=0.7)


def test_invalid_change_does_not_modify_file(state):
    change_settings(state, threshold=0.5)
    with pytest.raises(UpcallError, match="from 0 to 1"):
        control.set_threshold(state, 7)
    assert load_settings(state).threshold == 0.5


def test_bom_crlf_and_capitalised_keys_are_accepted(state):
    write_settings(state, "\ufeffVersion = 1\r\n\r\nThreshold = 0.5\r\n")
    assert load_settings(state) == Settings(threshold=0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 2", "version 2"),
        ("treshold = 0.5", "'treshold' is not one of"),
        ("threshold = 0,5", "line 1"),
        ("threshold = nan", "from 0 to 1"),
        ("threshold = true", "from 0 to 1"),
        ("rate_hz = '48k'", "an integer"),
        ("listen_s = 5", "both"),
        ("listen_s = 50\nperiod_s = 10", "longer than"),
        ("align_duty_cycle = 'yes'", "true or false"),
        ("record_rate_hz = 2000\nchannels = 9", "at most 8"),
        ("record_rate_hz = 96001", "multiple of 10"),
        ("name = 7", "in quotes"),
    ],
)
def test_invalid_settings_error_names_file_and_cause(state, text, cause):
    write_settings(state, text)
    with pytest.raises(UpcallError, match=f"settings.toml: .*{cause}"):
        load_settings(state)


@pytest.mark.parametrize("threshold", [0.7, {"upcall": 0.7}, None])
def test_comment_on_a_changed_line_stays(state, threshold):
    write_settings(state, "threshold = 0.5  # agreed in May\nquota_mb = 5\n")
    change_settings(state, threshold=threshold)
    assert load_settings(state) == Settings(threshold=threshold, quota_mb=5)
    assert "# agreed in May" in state.settings.read_text()


def test_threshold_for_an_unknown_class_is_rejected(state):
    with pytest.raises(UpcallError, match="'rightwhale', only upcall"):
        control.set_threshold(state, 0.8, "rightwhale")
