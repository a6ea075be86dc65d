"""Post a notification as JSON."""

import json
import ssl
from dataclasses import dataclass, field
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

from upcall.util.utc import format_unix_time
from upcall_train.shore.alerts.records import DeliveryError, Notification
from upcall_train.shore.alerts.text import escape_chat_text, format_body

FORMATS = ("json", "slack", "discord")
TIMEOUT_S = 30
MAX_TEXT_LENGTH = 2000  # Discord's limit, which is the lowest.


class _RedirectRefusal(HTTPRedirectHandler):
    """urllib would follow a redirect with a GET and no body, and report success."""

    def redirect_request(self, *_: object) -> None:
        return None


@dataclass(frozen=True)
class WebhookDestination:
    name: str
    url: str = field(repr=False)
    body_format: str
    tls_context: ssl.SSLContext
    page_url: str

    def send_notification(self, notification: Notification) -> None:
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": notification.uid,
            "User-Agent": "upcall",
        }
        request = Request(self.url, json.dumps(self._build_body(notification)).encode(), headers)
        opener = build_opener(_RedirectRefusal, HTTPSHandler(context=self.tls_context))
        try:
            opener.open(request, timeout=TIMEOUT_S).close()
        except HTTPError as error:
            error.close()
            retry_after = error.headers.get("Retry-After", "")
            retry_after_s = float(retry_after) if retry_after.isdecimal() else 0
            raise DeliveryError(f"HTTP status {error.code}", retry_after_s) from None
        except OSError as error:
            reason = error.reason if isinstance(error, URLError) else error
            raise DeliveryError(str(reason)) from None
        except (HTTPException, ValueError) as error:  # Their text may quote the URL.
            raise DeliveryError(f"invalid HTTP response: {type(error).__name__}") from None

    def _build_body(self, notification: Notification) -> dict[str, object]:
        text = format_body(notification, self.page_url, escape_chat_text, MAX_TEXT_LENGTH)
        if self.body_format == "slack":
            return {"text": text}
        if self.body_format == "discord":
            return {"content": text, "allowed_mentions": {"parse": []}}
        alerts = [
            {
                "id": uid,
                "kind": alert.kind,
                "urgent": alert.is_urgent,
                "buoy": alert.buoy,
                "label": alert.label,
                "time_utc": format_unix_time(alert.time_s),
                "detail": alert.detail,
            }
            for uid, alert in notification.alerts.items()
        ]
        return {"id": notification.uid, "text": text, "alerts": alerts}
