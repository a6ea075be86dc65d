"""A satellite provider and an alert receiver on loopback, with Rock7's formats."""

import json
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode
from urllib.request import ProxyHandler, build_opener

from upcall.util.atomic_write import write_atomically
from upcall_bridge.simulation.iridium_modem import SimulatedModem

logger = logging.getLogger(__name__)


def forward_messages(
    modem: SimulatedModem,
    imei: str,
    position_deg: tuple[float, float],
    ingest_url: str,
    stop_event: threading.Event,
) -> None:
    """Run `modem`, and post each message that it receives until the shore accepts it."""
    opener = build_opener(ProxyHandler({}))
    while not stop_event.is_set():
        modem.serve(wait_s=0.2)
        for path in sorted(modem.received.glob("[0-9]*.sbd")):
            fields = {
                "imei": imei,
                "momsn": int(path.stem),
                "transmit_time": time.strftime("%y-%m-%d %H:%M:%S", time.gmtime()),
                "iridium_latitude": position_deg[0],
                "iridium_longitude": position_deg[1],
                "iridium_cep": 2,
                "data": path.read_bytes().hex(),
            }
            try:
                opener.open(ingest_url, urlencode(fields).encode(), timeout=3).close()
            except OSError as error:
                logger.debug("A post failed, and will be retried: %s", error)
            else:
                path.unlink()


@contextmanager
def serve_endpoints(
    mailboxes: Mapping[str, Path], on_alert: Callable[[str], object]
) -> Iterator[str]:
    """Yield the base URL of /alert, a webhook, and /command, which fills `mailboxes` by IMEI."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if self.path == "/alert":
                on_alert(json.loads(body)["text"])
            else:
                fields = dict(parse_qsl(body))
                path = mailboxes[fields["imei"]] / f"{time.time_ns()}.sbd"
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(bytes.fromhex(fields["data"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"OK,{uuid.uuid4().int % 10**8}".encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
