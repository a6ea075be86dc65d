"""Serve the application with Waitress."""

import logging
import socket
from collections.abc import Callable

from flask import Flask
from waitress.server import create_server

from upcall.errors import UpcallError
from upcall_train.shore.application import MAX_REQUEST_BYTES


def run_server(app: Flask, host: str, port: int, on_ready: Callable[[str], object]) -> None:
    """Pass the URL to `on_ready`, and serve until KeyboardInterrupt or SystemExit."""
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
        )
    except OSError as error:
        raise UpcallError(
            f"cannot listen on {host} port {port}: {error.strerror}. Change --host or --port"
        ) from error
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every burst.
    with listener:
        server = create_server(
            app,
            sockets=[listener],
            threads=8,
            ident="upcall",
            max_request_body_size=MAX_REQUEST_BYTES,
            max_request_header_size=16_384,
            connection_limit=500,
            channel_timeout=30,
            cleanup_interval=5,
            asyncore_use_poll=True,
            trusted_proxy="::1" if is_ipv6 else "127.0.0.1",
            trusted_proxy_headers={"x-forwarded-for", "x-forwarded-proto"},
        )
        on_ready(f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}/")
        server.run()
