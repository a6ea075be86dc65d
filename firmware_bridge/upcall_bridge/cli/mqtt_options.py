"""The options whose values are the keyword arguments of `load_broker_config`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_HELP_BY_NAME = {
    "password_file": "The MQTT password. By default, the variable UPCALL_MQTT_PASSWORD.",
    "ca_file": "Verify the MQTT broker with this CA, and not with the system's.",
    "cert_file": "A client certificate for the MQTT broker.",
    "key_file": "The client certificate's key, if it is in another file.",
}


def add_mqtt_options[F: Callable[..., Any]](function: F) -> F:
    for name, help_text in reversed(_HELP_BY_NAME.items()):
        path_type = click.Path(exists=True, dir_okay=False, path_type=Path)
        option = click.option(f"--{name.replace('_', '-')}", type=path_type, help=help_text)
        function = option(function)
    return function


def pop_mqtt_options(options: dict[str, Any]) -> dict[str, Path]:
    """Remove the MQTT options from `options`, and return those that were given."""
    return {name: path for name in _HELP_BY_NAME if (path := options.pop(name))}
