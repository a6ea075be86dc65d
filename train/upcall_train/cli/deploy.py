import click


@click.command("deploy")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.argument("host")
@click.option(
    "--state", default="/var/lib/upcall", show_default=True, help="The directory on HOST."
)
@click.option("--upcall", "program", default="upcall", help="The path of upcall on HOST.")
@click.option("-p", "--port", type=click.IntRange(1, 65_535), help="The ssh port.")
@click.option("-i", "--identity", metavar="FILE", help="The ssh private key.")
@click.option("--ssh-option", multiple=True, metavar="NAME=VALUE", help="As for ssh -o.")
@click.option("--tables", is_flag=True, help="Leave out the native code and the signature.")
def command(
    models: tuple[str, ...],
    host: str,
    state: str,
    program: str,
    port: int | None,
    identity: str | None,
    ssh_option: tuple[str, ...],
    tables: bool,
) -> None:
    """Copy models to a buoy over ssh and install them there, as one set.

    HOST is anything that ssh takes, such as upcall@buoy.local or a name from ~/.ssh/config.
    """
    from upcall_train.deploy import deploy_models

    options = list(ssh_option)
    if port:
        options.append(f"Port={port}")
    if identity:
        options.append(f'IdentityFile="{identity}"')
    deploy_models(models, host, state, program, options, tables)
