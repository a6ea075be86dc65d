import signal
import sys
from pathlib import Path
from typing import Any

import click

from upcall.util.extras import require_extra
from upcall_bridge.cli.mqtt_options import add_mqtt_options, pop_mqtt_options


@click.command("serve")
@click.argument("store", type=click.Path(file_okay=False, path_type=Path))
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65_535), default=8643, show_default=True, help="0 picks one."
)
@click.option("--mqtt", metavar="URL", help="Also use this broker: mqtts://[USER@]HOST[:PORT].")
@add_mqtt_options
def command(store: Path, host: str, port: int, mqtt: str | None, **options: Any) -> None:
    """Receive buoys' messages, show the fleet and send alerts.

    STORE is a directory, which the first start creates. Providers post to /ingest/TOKEN, with the
    token in STORE/ingest.token. Log in as admin, with the password in STORE/admin.password.
    """
    from upcall.buoy.health.system_metrics import release_free_memory
    from upcall_bridge.mqtt.broker_config import load_broker_config

    with require_extra("serve"):
        from upcall_train.shore.application import open_service
        from upcall_train.shore.server import run_server

    if (mqtt_files := pop_mqtt_options(options)) and not mqtt:
        raise click.UsageError("the password and certificate options need --mqtt")
    broker = load_broker_config(mqtt, **mqtt_files) if mqtt else None
    # A post releases the GIL many times, and would wait 5 ms each time while a page is built.
    sys.setswitchinterval(5e-4)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    release_free_memory()  # Before any thread starts, since each would get a malloc arena.
    with open_service(store, broker=broker) as service:
        run_server(service.app, host, port, lambda url: click.echo(f"Serving {url}", err=True))
