"""Send a notification to one recipient by SMTP."""

import smtplib
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

from upcall_train.shore.alerts.records import DeliveryError, Notification
from upcall_train.shore.alerts.text import escape_plain_text, format_body, format_subject

TIMEOUT_S = 30
MAX_BODY_LENGTH = 100_000


@dataclass(frozen=True)
class MailServer:
    host: str
    port: int
    security: str  # starttls, tls or none
    tls_context: ssl.SSLContext
    sender: str
    username: str = ""
    password: str = field(default="", repr=False)


@dataclass(frozen=True)
class MailDestination:
    """`name` is the recipient's address."""

    name: str
    server: MailServer
    page_url: str

    def send_notification(self, notification: Notification) -> None:
        server = self.server
        try:
            with closing(self._connect()) as client:
                if server.security == "starttls":
                    client.starttls(context=server.tls_context)  # Raises if it is not offered.
                if server.username:
                    client.login(server.username, server.password)
                client.send_message(self._build_message(notification), server.sender, [self.name])
                with suppress(OSError):  # The message is accepted, so a retry would repeat it.
                    client.quit()
        except OSError as error:
            reason = _describe_error(error)
            reason = reason.replace(server.password, "PASSWORD") if server.password else reason
            raise DeliveryError(f"{server.host} port {server.port}: {reason[:300]}") from None

    def _connect(self) -> smtplib.SMTP:
        server = self.server
        if server.security == "tls":
            return smtplib.SMTP_SSL(
                server.host, server.port, timeout=TIMEOUT_S, context=server.tls_context
            )
        return smtplib.SMTP(server.host, server.port, timeout=TIMEOUT_S)

    def _build_message(self, notification: Notification) -> EmailMessage:
        message = EmailMessage(SMTP.clone(cte_type="7bit"))
        message["From"], message["To"] = self.server.sender, self.name
        message["Subject"] = format_subject(notification)
        message["Date"] = formatdate(notification.created_s, usegmt=True)
        message["Message-ID"] = f"<{notification.uid}@{self.server.sender.partition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(
            format_body(notification, self.page_url, escape_plain_text, MAX_BODY_LENGTH)
        )
        return message


def _describe_error(error: OSError) -> str:
    match error:
        case smtplib.SMTPAuthenticationError():  # Its text may quote the encoded password.
            return f"username or password was refused with status {error.smtp_code}"
        case smtplib.SMTPRecipientsRefused():
            code, reply = next(iter(error.recipients.values()))
        case smtplib.SMTPResponseException():
            code, reply = error.smtp_code, error.smtp_error  # type: ignore[assignment]
        case _:
            return str(error)
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return f"status {code} {escape_plain_text(text)}"
