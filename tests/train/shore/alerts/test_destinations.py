"""E-mail and webhooks, against real servers."""

import re
import unicodedata
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.alert_receivers import (
    RECIPIENT,
    SMTP_PASSWORD,
    WEBHOOK_SECRET,
    start_smtp_server,
    start_webhook,
    write_alert_settings,
)
from tests.support.messages import NOON_S
from upcall_train.cli.test_alert import command
from upcall_train.shore.alerts.records import Alert, AlertKind, DeliveryError, Notification
from upcall_train.shore.alerts.settings import parse_alert_settings

MARKUP = [
    "<!channel> <@U1>",
    "@everyone #general",
    "[a](https://b.example)",
    "www.b.example &amp;",
    "*a* _b_ `c` ~d~ :e: ||f||",
]


def send_alerts(table, buoy="north-1", label="upcall", alert_count=1):
    alert = Alert(AlertKind.DETECTION, buoy, NOON_S, label, "score 0.90", is_urgent=True)
    notification = Notification("id-0", NOON_S, {f"a{i}": alert for i in range(alert_count)})
    (destination,) = parse_alert_settings({"alerts": table}, Path()).destinations
    destination.send_notification(notification)


def make_webhook_table(webhook, **values):
    return {"webhooks": {"team": {"url": webhook.url} | values}}


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_mail_is_delivered(tls_context, ca_file, security):
    with start_smtp_server(tls_context, security) as mailbox:
        table = {"email": mailbox.settings, "ca_file": ca_file}
        send_alerts(table | {"page_url": "https://shore.example.org/"})
    (message,) = mailbox.messages
    title = "north-1: upcall at 2026-06-01 12:00 UTC awaits review"
    assert message["Subject"] == f"[upcall] URGENT {title}"
    assert (message["To"], message["Message-ID"]) == (RECIPIENT, "<id-0@example.org>")
    assert message.get_content().splitlines() == [
        f"URGENT {title} (score 0.90)",
        "https://shore.example.org/",
    ]


@pytest.mark.parametrize("security", ["starttls", "tls"])
@pytest.mark.parametrize("fault", ["unknown CA", "wrong host name"])
def test_mail_server_certificate_is_verified(tls_context, ca_file, security, fault):
    with start_smtp_server(tls_context, security) as mailbox:
        table = {"email": mailbox.settings}
        if fault == "wrong host name":
            table = {"email": mailbox.settings | {"host": "localhost"}, "ca_file": ca_file}
        with pytest.raises(DeliveryError, match="certificate verify failed"):
            send_alerts(table)
    assert not mailbox.messages


def test_mail_is_not_sent_if_server_lacks_starttls():
    with start_smtp_server(security="none") as mailbox:
        with pytest.raises(DeliveryError, match="STARTTLS"):
            send_alerts({"email": mailbox.settings | {"security": "starttls"}})
        assert not mailbox.messages


@pytest.mark.parametrize(
    "buoy", ["a\r\nBcc: b@example.org", "=?utf-8?q?a=0D=0ABcc:_b?=", "a\u2028b\u202e", "Bahía {0}"]
)
def test_buoy_text_adds_no_mail_header_or_line(buoy):
    with start_smtp_server(security="none") as mailbox:
        send_alerts({"email": mailbox.settings}, buoy=buoy, label=buoy)
    (message,) = mailbox.messages
    (line,) = message.get_content().splitlines()
    assert "Bcc" not in message
    assert line.isprintable()
    assert buoy[0] + ("?" if "\r" in buoy else "") in line
    assert message["Subject"] == "[upcall] " + line.removesuffix(" (score 0.90)")


def test_webhook_certificate_is_verified(tls_context, ca_file):
    with start_webhook(tls_context) as webhook:
        with pytest.raises(DeliveryError, match="certificate verify failed"):
            send_alerts(make_webhook_table(webhook))
        send_alerts(make_webhook_table(webhook) | {"ca_file": ca_file})
    assert webhook.attempt_keys == ["id-0"]
    assert webhook.list_alerts() == [
        {
            "id": "a0",
            "kind": "detection",
            "urgent": True,
            "buoy": "north-1",
            "label": "upcall",
            "time_utc": "2026-06-01T12:00:00.000Z",
            "detail": "score 0.90",
        }
    ]


@pytest.mark.parametrize(
    ("body_format", "key"), [("json", "text"), ("slack", "text"), ("discord", "content")]
)
def test_buoy_text_has_no_chat_syntax(webhook, body_format, key):
    for buoy in MARKUP:
        send_alerts(make_webhook_table(webhook, format=body_format), buoy=buoy, label="a_b-c")
        name, remainder = webhook.posts[-1][key].removeprefix("URGENT ").split(": ")
        assert not re.search(r"[<>@#\[\]:.&*_`~|]", name)
        assert unicodedata.normalize("NFKC", name) == buoy
        assert remainder.startswith("a_b-c at ")


def test_long_digest_fits_chat_limit_and_json_lists_every_alert(webhook):
    send_alerts(make_webhook_table(webhook), alert_count=100)
    *lines, last_line = (text := webhook.posts[0]["text"]).splitlines()
    assert len(text) <= 2000
    assert last_line.startswith(f"and {100 - len(lines)} more")
    assert len(webhook.list_alerts()) == 100


def test_webhook_redirect_is_a_failure(webhook):
    webhook.status, webhook.response_headers = 302, {"Location": webhook.url}
    with pytest.raises(DeliveryError, match=r"^HTTP status 302$"):
        send_alerts(make_webhook_table(webhook))


def test_test_alert_reports_each_destination_without_secrets(
    tmp_path, tls_context, ca_file, webhook
):
    def run_command(**email):
        table = make_webhook_table(webhook) | {"ca_file": ca_file}
        write_alert_settings(tmp_path, email=mailbox.settings | email, **table)
        result = CliRunner().invoke(command, [str(tmp_path)])
        assert WEBHOOK_SECRET not in result.output
        assert SMTP_PASSWORD not in result.output
        return result.exit_code, result.output

    with start_smtp_server(tls_context) as mailbox:
        assert run_command() == (0, f"{RECIPIENT}: sent\nwebhook team: sent\n")
        assert "test alert" in mailbox.messages[0]["Subject"]
        mailbox.refused_recipients.add("typo@example.org")
        exit_code, output = run_command(to=["typo@example.org", RECIPIENT])
        assert exit_code == 1
        assert f"status 550 No such user\n{RECIPIENT}: sent" in output
        webhook.status = 404
        _, output = run_command(password=SMTP_PASSWORD + "x")
        assert "password was refused with status 535\nwebhook team: FAILED: HTTP" in output
