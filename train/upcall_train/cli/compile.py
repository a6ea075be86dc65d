from pathlib import Path

import click

from upcall.util.extras import require_extra


@click.command("compile")
@click.argument("model")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="MODEL2",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    default=["native"],
    show_default=True,
    type=click.Choice(["native", "aarch64", "armv7"]),
    help="May be given several times.",
)
@click.option(
    "--onnx",
    "onnx_directory",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also export ONNX graphs, into this directory.",
)
@require_extra("train")
def command(
    model: str, output: Path, targets: tuple[str, ...], onnx_directory: Path | None
) -> None:
    """Add signed native libraries to a model."""
    from upcall.model.archive import MODEL_OUTPUT, save_model
    from upcall.signing import get_public_key
    from upcall.util.atomic_write import write_atomically
    from upcall.util.output_guard import check_replaceable
    from upcall_train.compiler.compiler import compile_model

    check_replaceable(output, MODEL_OUTPUT)
    compiled = compile_model(model, targets, onnx=bool(onnx_directory))
    if onnx_directory:
        for name, graph in compiled.onnx.items():
            with write_atomically(onnx_directory / name) as temporary_path:
                temporary_path.write_bytes(graph)
    save_model(compiled, output)
    click.echo(
        f"Wrote {output} for {', '.join(compiled.targets)}, signed by {get_public_key()}", err=True
    )
