"""`plotcast keygen`."""

import click

from plotcast.support import environment


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False))
@click.option("--force", is_flag=True, help="Replace a key that exists.")
def keygen(file: str | None, force: bool) -> None:
    """Make the key that TCP and multicast need.

    FILE defaults to PLOTCAST_KEY, or ~/.config/plotcast/key. Copy it to each host.
    """
    from plotcast.transport import keys  # Other commands need not load cryptography.

    setting = file or environment.text("key")
    if setting is not None and keys.is_secret(setting):
        raise click.UsageError("PLOTCAST_KEY holds a key itself; name a FILE for the new one")
    path = keys.key_path(setting)
    if not keys.write_key(path, replace=force):
        raise click.ClickException(
            f"{path} exists; --force replaces it, after which every host needs the new one"
        )
    click.echo(f"Made the {keys.load_key(path, create=False)!r}")
