import sys
from pathlib import Path

import click

from upcall.buoy.state import State
from upcall.cli.buoy_options import state_argument


def _receive_models(directory: Path, name: str) -> list[Path]:
    """Save standard input, which is one model or a gzipped tar of several, in `directory`."""
    import gzip
    import io
    import tarfile
    import zlib

    data = sys.stdin.buffer.read()
    if not data.startswith(b"\x1f\x8b"):
        (path := directory / f"{Path(name).name}.upcall").write_bytes(data)
        return [path]
    try:
        with tarfile.open(fileobj=io.BytesIO(gzip.decompress(data))) as archive:
            paths = []
            for index, member in enumerate(archive):
                archive.extract(member, directory / str(index), filter="data")
                paths.append(directory / str(index) / member.name)
            return paths
    except (EOFError, OSError, tarfile.TarError, zlib.error) as error:
        raise click.ClickException(f"standard input is truncated or corrupt ({error})") from error


@click.command("install")
@state_argument
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--tables", is_flag=True, help="Leave out the native code and the signature.")
@click.option("--name", default="model", help="The name of a MODEL read from standard input.")
def command(state: State, models: tuple[str, ...], tables: bool, name: str) -> None:
    """Check the models and make them, together, the buoy's active set.

    A running buoy switches without a gap. MODEL is a file, a built-in name, or "-".
    """
    import tempfile

    from upcall.buoy.model_store.installer import install_models, load_verified_model
    from upcall.buoy.settings import load_usable_settings
    from upcall.buoy.status import query_runtime_status
    from upcall.detection.detector import warn_of_skipped_classes
    from upcall.model.archive import load_model
    from upcall.model.catalog import ModelName, expand_model_name

    with tempfile.TemporaryDirectory() as directory:
        names: list[ModelName] = []
        for model in models:
            names += (
                _receive_models(Path(directory), name) if model == "-" else expand_model_name(model)
            )
        loaded = [
            load_model(model_name).strip_native_code()
            if tables
            else load_verified_model(model_name)
            for model_name in names
        ]
    rate_hz = query_runtime_status(state).rate_hz or load_usable_settings(state)[0].rate_hz
    stored = install_models(state, loaded, rate_hz)
    if rate_hz:
        warn_of_skipped_classes(stored, rate_hz)
    backend = "native code" if stored.backend == "native" else "tables only"
    click.echo(f"Installed {stored.name} ({stored.id}), as {backend}.", err=True)
