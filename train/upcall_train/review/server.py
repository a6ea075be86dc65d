"""The HTTP server of `upcall review`, which is restricted to loopback."""

import errno
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flask import Flask
from werkzeug.serving import BaseWSGIServer, make_server

from upcall.errors import UpcallError
from upcall_train.review.blueprint import create_blueprint
from upcall_train.review.view_model import DetectionViewModel

HOST = "127.0.0.1"
DEFAULT_PORT = 8642


def create_app(view_model: DetectionViewModel) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]
    app.register_blueprint(create_blueprint(view_model))
    return app


def create_server(app: Flask, port: int | None = None) -> BaseWSGIServer:
    """Bind to loopback. If `port` is None, use DEFAULT_PORT, or any free port if that fails."""
    try:
        listener = socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return create_server(app, 0)
        cause = "is in use" if error.errno == errno.EADDRINUSE else "is not allowed"
        raise UpcallError(f"port {port} {cause}: choose another with --port") from error
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with listener:
        return make_server(
            HOST, listener.getsockname()[1], app, threaded=True, fd=listener.fileno()
        )


@contextmanager
def serve_in_background(server: BaseWSGIServer) -> Iterator[str]:
    """Serve on a thread and yield the URL, so that Ctrl-C never interrupts a request."""
    thread = threading.Thread(target=server.serve_forever, args=(0.1,))
    thread.start()
    try:
        yield f"http://{HOST}:{server.port}/"
    finally:
        server.shutdown()
        thread.join()
