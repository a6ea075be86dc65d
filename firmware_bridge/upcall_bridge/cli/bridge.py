from pathlib import Path
from typing import Any

import click

from upcall_bridge.cli.mqtt_options import add_mqtt_options, pop_mqtt_options


@click.command("bridge")
@click.argument("state", type=click.Path(path_type=Path))
@click.option(
    "--link",
    required=True,
    type=click.Choice(["iridium", "serial", "nmea", "mqtt"], case_sensitive=False),
    help="A 9602 or 9603 modem, the buoy's microcontroller, a data logger, or an MQTT broker.",
)
@click.option("--port", default="", metavar="DEVICE", help="The link's serial port.")
@click.option(
    "--baud",
    type=click.IntRange(300, 4_000_000),
    help="The link's rate. By default 19200 for iridium, 115200 for serial and 4800 for nmea.",
)
@click.option(
    "--url", metavar="URL", help="The broker, mqtts://[USER@]HOST[:PORT]. Or set UPCALL_MQTT_URL."
)
@add_mqtt_options
@click.option("--controller", metavar="DEVICE", help="The microcontroller, beside another link.")
@click.option(
    "--controller-baud", type=click.IntRange(300, 4_000_000), default=115_200, help="Its rate."
)
@click.option("--once", is_flag=True, help="Send what is waiting, within the budget, and exit.")
@click.option("--mailbox", is_flag=True, help="Ask for commands even if there is nothing to send.")
@click.option("--unbilled", is_flag=True, help="The serial link is free: no budget, no batches.")
@click.option("--on-shutdown", metavar="COMMAND", help="Run this after the controller's shutdown.")
@click.option(
    "--speed",
    type=click.FloatRange(1, 10_000),
    default=1,
    help="Shorten every wait and deadline by this factor. Only for `upcall modem`.",
)
def command(
    state: Path,
    once: bool,
    mailbox: bool,
    on_shutdown: str | None,
    speed: float,
    url: str | None,
    **link_options: Any,
) -> None:
    """Send a buoy's detections and heartbeats ashore.

    STATE is the directory of `upcall run`. The budget and the timing are in its settings.toml.
    """
    import os
    import signal
    from contextlib import suppress

    from upcall.buoy.state import State
    from upcall_bridge.links.controller import ShutdownRequested
    from upcall_bridge.service.bridge import LinkConfig, open_bridge, wait_for_state
    from upcall_bridge.timer import Timer

    mqtt_files = pop_mqtt_options(link_options)
    if link_options["link"] == "mqtt":
        url = url or os.environ.get("UPCALL_MQTT_URL")
    if url:
        from upcall_bridge.mqtt.broker_config import load_broker_config

        link_options["broker"] = load_broker_config(url, **mqtt_files)
    elif mqtt_files:
        raise click.UsageError("the password and certificate files need --link mqtt and --url")
    config = LinkConfig(**link_options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A signal is the normal exit of the service, but a failure with --once.
    with suppress(*([] if once else [KeyboardInterrupt])):
        if not once:
            wait_for_state(State(state))
        with open_bridge(State(state), config, Timer(speed)) as bridge:
            try:
                (bridge.run_once if once else bridge.run)(check_mailbox=mailbox)
            except ShutdownRequested:
                bridge.shut_down()
                if on_shutdown:
                    import subprocess

                    raise SystemExit(subprocess.call(on_shutdown, shell=True)) from None
