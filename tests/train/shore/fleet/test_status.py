from dataclasses import replace

import pytest

from tests.support.fleet import INTERVAL_S, make_heartbeat
from tests.support.messages import ADDRESS, NOON_S, ONE_CALL
from tests.support.shore import store_messages
from upcall.buoy.log.records import Fault
from upcall.errors import UpcallError
from upcall_bridge.wire.records import Address
from upcall_train.shore.fleet.config import load_fleet_config
from upcall_train.shore.fleet.position import Fix, measure_distance_km
from upcall_train.shore.fleet.status import read_statuses

HOUR_S = 3600
KM_PER_DEGREE = 111.195


def list_statuses(store, elapsed_s=0, **settings):
    config = load_fleet_config(store.directory, {"fleet": settings})
    with store.read() as connection:
        return read_statuses(connection, config, NOON_S + elapsed_s)


def store_heartbeats(store, *field_sets, time_s=NOON_S):
    messages = (make_heartbeat(n, time_s, **fields) for n, fields in enumerate(field_sets, 1))
    store_messages(store, *messages, received_s=NOON_S)


def store_iridium_fixes(store, *fixes):
    """Each fix is a distance north of 42 N 70 W and an error radius, in km."""
    for index, (north_km, cep_km) in enumerate(fixes):
        store_messages(
            store, replace(ONE_CALL, sequence=index + 1), received_s=NOON_S,
            session_s=NOON_S - 100 + index, latitude_deg=42 + north_km / KM_PER_DEGREE,
            longitude_deg=-70, cep_km=cep_km,
        )  # fmt: skip


def list_periods(*periods_h, **fields):
    return [{"period_s": period_h * HOUR_S} | fields for period_h in periods_h]


@pytest.mark.parametrize(
    ("field_sets", "expected_interval_h"),
    [
        pytest.param(list_periods(0, 1, 1, 1), 1, id="hourly"),
        pytest.param(list_periods(0, 24), 24, id="daily"),
        pytest.param(list_periods(0, 0.1), 6, id="too few periods"),
        pytest.param(list_periods(0, 1, 1, 1, 1, 90, 1, 70), 1, id="outages"),
        pytest.param(list_periods(0, *[1, 1, 1, 21] * 2, duty_percent=12.5), 21, id="duty cycle"),
        pytest.param(list_periods(0, 1, 1, 1, budget_units=8), 24, id="small budget"),
        pytest.param(
            list_periods(0, 3, 3, 3) + [{"period_s": 60, "command_number": n} for n in range(1, 9)],
            3,
            id="replies to commands",
        ),
    ],
)
def test_silence_timeout_follows_heartbeat_interval(store, field_sets, expected_interval_h):
    store_heartbeats(store, *field_sets)
    assert not list_statuses(store, 2.4 * expected_interval_h * HOUR_S)[0].is_silent
    assert list_statuses(store, 2.6 * expected_interval_h * HOUR_S)[0].is_silent


@pytest.mark.parametrize(("time_s", "is_ahead"), [(100_000, False), (NOON_S + 10**8, True)])
def test_wrong_clock_neither_hides_nor_causes_silence(store, time_s, is_ahead):
    store_heartbeats(store, {}, time_s=time_s)
    assert list_statuses(store)[0].list_problems() == ["clock ahead"] * is_ahead
    assert list_statuses(store, 3 * INTERVAL_S)[0].is_silent


def test_latest_heartbeat_has_highest_sequence_number(store):
    latest, earlier = make_heartbeat(9, 100_000, battery_v=11), make_heartbeat(8, NOON_S)
    store_messages(store, latest, earlier, received_s=NOON_S)
    assert list_statuses(store, min_battery_v=11.5)[0].list_problems() == ["low battery"]


@pytest.mark.parametrize(
    ("fields", "is_deaf"),
    [
        ({}, False),
        ({"faults": Fault.NOT_HEARING}, True),
        ({"effort_s": 0}, True),
        ({"effort_s": 0, "duty_percent": 10}, False),
    ],
)
def test_deafness_allows_for_duty_cycle(store, fields, is_deaf):
    store_heartbeats(store, fields)
    assert list_statuses(store)[0].is_deaf == is_deaf


@pytest.mark.parametrize(
    ("later_fixes", "is_adrift"),
    [
        pytest.param([(9, 4)] * 3, False, id="within the error"),
        pytest.param([(300, 3), (200, 2)], False, id="two outliers"),
        pytest.param([(300, 100)] * 3, False, id="poor fixes"),
        pytest.param([(20, 3), (22, 4), (0, 150), (25, 3)], True, id="adrift"),
    ],
)
def test_iridium_drift_from_first_good_positions(store, later_fixes, is_adrift):
    store_iridium_fixes(store, (500, 90), (80, 3), (1, 3), (0, 3), (-1, 3), (0, 3), *later_fixes)
    (status,) = list_statuses(store)
    assert status.position.station.latitude_deg == 42
    assert status.is_adrift == is_adrift


def test_repeated_post_counts_as_one_fix(store):
    (store.directory / "deployments.csv").write_text("site,latitude,longitude\nnorth-1,42,-70\n")
    for _ in range(3):
        store_iridium_fixes(store, (50, 3))
    (status,) = list_statuses(store)
    assert status.position.drift_km == pytest.approx(50, abs=0.01)
    assert not status.is_adrift


@pytest.mark.parametrize(
    ("table", "expected_problems"),
    [
        ("site,latitude,longitude\nnorth-1,42.05,-70", []),
        ("site,latitude,longitude\nnorth-1,42.1,-70", ["adrift"]),
        ("site,depth_m\nnorth-1,20", ["adrift"]),
        ("site,deployment_platform_type_code\nnorth-1,DRIFTING_BUOY", []),
        ("site,end,latitude,longitude\nnorth-1,2026-05-01,43,-70", []),
    ],
)
def test_gps_drift_from_deployment(store, table, expected_problems):
    (store.directory / "deployments.csv").write_text(table)
    positions = [(0, 0), (42, -70), (42, -70), (42.05, -70)]
    store_heartbeats(store, *({"latitude_deg": a, "longitude_deg": b} for a, b in positions))
    assert list_statuses(store)[0].list_problems() == expected_problems


def test_distance_crosses_antimeridian():
    distance_km = measure_distance_km(Fix(0, 179.5), Fix(0, -179.5))
    assert distance_km == pytest.approx(KM_PER_DEGREE, abs=0.001)


def test_buoys_that_need_attention_come_first(store):
    faults = {"a": 0, "b": Fault.CLIPPING, "c": Fault.NOT_HEARING}
    for number, (name, fault) in enumerate(faults.items()):
        message = make_heartbeat(1, NOON_S, Address(name, number), faults=fault)
        store_messages(store, message, received_s=NOON_S)
    store_messages(store, make_heartbeat(1, 10**6), received_s=10**6)
    assert [status.name for status in list_statuses(store)] == ["north-1", "c", "b", "a"]


def test_replaced_address_is_not_silent(store):
    store_messages(store, make_heartbeat(1, 10**6), received_s=10**6)
    renumbered = make_heartbeat(1, NOON_S, ADDRESS._replace(number=7), faults=Fault.OUTBOX_REPLACED)
    store_messages(store, renumbered, received_s=NOON_S)
    assert [(status.site, status.list_problems()) for status in list_statuses(store)] == [
        ("north-1", ["outbox replaced"]),
        ("north-1", []),
    ]


@pytest.mark.parametrize(
    "settings",
    [{"radius": 1}, {"watch_radius_km": "2"}, {"silent_intervals": 0}, {"rules": {"fin": 0}}],
)
def test_invalid_setting_is_named(tmp_path, settings):
    with pytest.raises(UpcallError, match=f"fleet.{next(iter(settings))}"):
        load_fleet_config(tmp_path, {"fleet": settings})
