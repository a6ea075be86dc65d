"""The root of the command line. A command's module is imported only when it is called."""

import logging
import os
import sys
from importlib import import_module
from typing import Any

import click

from upcall.errors import UpcallError

_RUNTIME_COMMANDS = (
    "detect", "doctor", "info", "install", "key", "log", "rollback", "run", "status", "trust",
)  # fmt: skip


def _find_plugin_commands() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.module for point in entry_points(group="upcall.commands")}


class _RootGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*_RUNTIME_COMMANDS, *_find_plugin_commands()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        is_runtime = cmd_name in _RUNTIME_COMMANDS
        module = f"upcall.cli.{cmd_name}" if is_runtime else _find_plugin_commands().get(cmd_name)
        return import_module(module).command if module else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _reject_repeated_options(ctx, command, arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UpcallError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # Click exits silently on this one.
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{location}{error.strerror or error}") from error


def _reject_repeated_options(
    parent: click.Context, command: click.Command, arguments: list[str]
) -> None:
    """Click keeps only the last value of a repeated option, which would drop input silently."""
    context = click.Context(command, parent, command.name, resilient_parsing=True)
    _, _, parameters = command.make_parser(context).parse_args(list(arguments))
    for option in parameters:
        takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if takes_one and parameters.count(option) > 1:
            raise click.UsageError(f"{option.opts[-1]} may be given only once", context)


@click.group("upcall", cls=_RootGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="upcall")
def root() -> None:
    """Detect whale calls and other underwater transients."""


def main() -> None:
    # Idle OpenBLAS threads double the processor time of start-up, and nothing here needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for package in ("upcall", "upcall_train", "upcall_bridge"):
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler(sys.stderr))
        logger.setLevel(logging.INFO)
        logger.propagate = False
    root(prog_name="upcall")
