"""A real SMTP server and a mock webhook on loopback, and the settings that name them."""

import json
import logging
import socket
import ssl
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tomlkit
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.mosquitto import HOST, create_certificates

SMTP_PASSWORD = "smtp-password-91c4"
WEBHOOK_SECRET = "webhook-secret-5be2"
RECIPIENT = "analyst@example.org"


def create_server_context(directory):
    """Write a private CA's certificates to `directory`, and return a server's TLS context."""
    create_certificates(directory)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(directory / "server.crt", directory / "server.key")
    return context


def write_alert_settings(directory, **table):
    directory.mkdir(exist_ok=True, parents=True)
    (directory / "settings.toml").write_text(tomlkit.dumps({"alerts": table}))


class Mailbox:
    """`settings` is the table [alerts.email]. `on_message` runs before the reply to DATA."""

    def __init__(self, port, security):
        self.messages, self.refused_recipients, self.on_message = [], set(), lambda: None
        self.settings = {"host": HOST, "port": port, "security": security, "to": [RECIPIENT]}
        self.settings["from"] = "upcall@example.org"
        if security != "none":
            self.settings |= {"username": "upcall", "password": SMTP_PASSWORD}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused_recipients:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        self.on_message()
        return "250 OK"


def check_login(server, session, envelope, mechanism, login):
    is_valid = (login.login, login.password) == (b"upcall", SMTP_PASSWORD.encode())
    return AuthResult(success=is_valid, handled=False)


@contextmanager
def start_smtp_server(tls_context=None, security="starttls"):
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    options = {
        "starttls": {"tls_context": tls_context, "require_starttls": True, "auth_required": True},
        # aiosmtpd does not count implicit TLS as encryption.
        "tls": {"ssl_context": tls_context, "auth_require_tls": False},
        "none": {},
    }[security]
    logging.getLogger("mail.log").setLevel(logging.ERROR)  # It warns at every login.
    mailbox = Mailbox(port, security)
    controller = Controller(
        mailbox, HOST, port, ready_timeout=60, authenticator=check_login, **options
    )
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        webhook, length = self.server, int(self.headers["Content-Length"])
        if len(content := self.rfile.read(length)) < length:
            return  # The sender was killed.
        status = webhook.status
        webhook.attempt_keys.append(self.headers["Idempotency-Key"])
        if status == 200:
            webhook.posts.append(json.loads(content))
        webhook.on_post()
        self.send_response(status)
        for name, value in webhook.response_headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    """`posts` has the bodies that got status 200. `on_post` runs before the response."""

    def __init__(self, tls_context):
        super().__init__((HOST, 0), _WebhookHandler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        scheme = "https" if tls_context else "http"
        self.url = f"{scheme}://{HOST}:{self.server_port}/{WEBHOOK_SECRET}"
        self.posts, self.attempt_keys = [], []
        self.status, self.response_headers, self.on_post = 200, {}, lambda: None

    def list_alerts(self, kind=None):
        alerts = [alert for post in self.posts for alert in post["alerts"]]
        return [alert for alert in alerts if kind in (None, alert["kind"])]


@contextmanager
def start_webhook(tls_context=None):
    with Webhook(tls_context) as webhook:
        threading.Thread(target=webhook.serve_forever, args=[0.01]).start()
        try:
            yield webhook
        finally:
            webhook.shutdown()
