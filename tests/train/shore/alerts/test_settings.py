import re
import tomllib
from pathlib import Path

import pytest

from tests.support.processes import ROOT
from upcall.errors import UpcallError
from upcall_train.shore.alerts.settings import parse_alert_settings

EMAIL = {"host": "smtp.example.org", "from": "upcall@example.org", "to": ["a@example.org"]}
LOGIN = {"username": "upcall", "password": "SECRET"}


def parse_table(table):
    return parse_alert_settings({"alerts": table}, Path())


def test_documented_example_is_valid():
    example = re.search("```toml\n(.*?)```", (ROOT / "docs/alerts.md").read_text(), re.DOTALL)[1]
    destinations = parse_table(tomllib.loads(example)["alerts"]).destinations
    assert [destination.name for destination in destinations] == [
        "analyst@example.org",
        "duty@example.org",
        "webhook team",
    ]


def test_typed_variants_give_distinct_recipients():
    email = EMAIL | {"to": " a@example.org; b@example.org, a@example.org,", "security": "TLS "}
    first, second = parse_table({"email": email}).destinations
    assert (first.name, second.name, first.server.port) == ("a@example.org", "b@example.org", 465)


@pytest.mark.parametrize(("values", "expected"), [({}, "starttls"), ({"port": 465}, "tls")])
def test_default_security_follows_port(values, expected):
    (destination,) = parse_table({"email": EMAIL | LOGIN | values}).destinations
    assert destination.server.security == expected
    assert "SECRET" not in repr(destination)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"emails": {}}, r"emails under \[alerts\] .* one of the keys"),
        ({"digest_minutes": "30"}, "digest_minutes .* an integer"),
        ({"digest_minutes": -1}, r"in \[0, 1440\], got -1"),
        ({"ca_file": "missing.crt"}, "ca_file .* PEM"),
        ({"email": EMAIL | {"to": []}}, "to under .* like name@example.org"),
        ({"email": EMAIL | {"to": ["a@example.org\nBcc: b"]}}, "like name@example.org"),
        ({"email": EMAIL | {"host": "smtp.example.org:587"}}, "no scheme or port"),
        ({"email": EMAIL | {"password": "SECRET"}}, "together with username"),
        ({"email": EMAIL | LOGIN | {"security": "none"}}, "to protect the password"),
        ({"webhooks": {"url": "https://example.org/SECRET"}}, r"\[alerts.webhooks.NAME\]"),
        ({"webhooks": {"a": {"url": "example.org/SECRET"}}}, "https://HOST/PATH"),
        ({"webhooks": {"a": {"url": "https://example.org:SECRET/"}}}, "https://HOST/PATH"),
        ({"webhooks": {"a": {"url": "https://example.org/SECRET 1"}}}, "no spaces"),
        ({"webhooks": {"a": {"url": "https://a:SECRET@example.org/"}}}, "https://HOST/PATH"),
    ],
)
def test_invalid_setting_is_named_without_secrets(table, expected):
    with pytest.raises(UpcallError, match=expected) as error:
        parse_table(table)
    assert "SECRET" not in str(error.value)
