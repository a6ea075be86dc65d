"""The wording of alerts. Text from a buoy is passed through the receiver's escape function."""

import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from upcall_train.shore.alerts.records import Alert, AlertKind, Notification

type Escape = Callable[[str], str]

_TEMPLATES = {
    AlertKind.DETECTION: "{buoy}: {label} at {time} awaits review",
    AlertKind.BACKLOG: "{buoy}: {label} detections over a day old have arrived",
    AlertKind.TALLY: "{buoy}: {label} at {time} was counted, but not sent within the budget",
    AlertKind.DAY_DETECTED: "{buoy}: {label} is confirmed as detected on {day}",
    AlertKind.SILENT: "{buoy} is silent",
    AlertKind.DEAF: "{buoy} is deaf",
    AlertKind.ADRIFT: "{buoy} is adrift",
    AlertKind.TEST: "test alert at {time}",
}
# Chat services build mentions, links, emoji and formatting from ASCII punctuation. A hyphen or an
# underscore between letters or digits has no meaning in any of them.
_CHAT_SYNTAX = re.compile(r"[!-,./:-@\[-^`{-~]|(?<![^\W_])[-_]|[-_](?![^\W_])")
_FULLWIDTH_OFFSET = 0xFEE0


def escape_plain_text(text: str) -> str:
    """Replace line breaks and invisible characters, and disable RFC 2047 encoded words."""
    printable = "".join(character if character.isprintable() else "?" for character in text)
    return printable.replace("=?", "=\N{FULLWIDTH QUESTION MARK}")


def escape_chat_text(text: str) -> str:
    """Replace punctuation with its fullwidth form, as the services share no escape syntax."""
    return _CHAT_SYNTAX.sub(
        lambda match: chr(ord(match[0]) + _FULLWIDTH_OFFSET), escape_plain_text(text)
    )


def format_minute(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M} UTC"


def format_title(alert: Alert, escape: Escape = escape_plain_text) -> str:
    time = format_minute(alert.time_s)
    return _TEMPLATES[alert.kind].format(
        buoy=escape(alert.buoy), label=escape(alert.label), time=time, day=time[:10]
    )


def format_line(alert: Alert, escape: Escape = escape_plain_text) -> str:
    return format_title(alert, escape) + (f" ({alert.detail})" if alert.detail else "")


def format_subject(notification: Notification) -> str:
    alerts = list(notification.alerts.values())
    prefix = "[upcall] URGENT " if alerts[0].is_urgent else "[upcall] "
    if len(alerts) == 1:
        return prefix + format_title(alerts[0])
    counts = Counter(alert.kind.replace("_", " ") for alert in alerts)
    summary = ", ".join(f"{count} {kind}" for kind, count in counts.items())
    return f"{prefix}{len(alerts)} alerts: {summary}"


def format_body(notification: Notification, page_url: str, escape: Escape, max_length: int) -> str:
    """Return a line for each alert that fits in `max_length` characters, and then the link."""
    link = [f"{page_url}/"] if page_url else []
    lines: list[str] = []
    free_length = max_length - len(page_url) - 50
    for alert in notification.alerts.values():
        line = ("URGENT " if alert.is_urgent else "") + format_line(alert, escape)
        if (free_length := free_length - len(line) - 1) < 0:
            lines.append(f"and {len(notification.alerts) - len(lines)} more on the alerts page")
            break
        lines.append(line)
    return "\n".join(lines + link)
