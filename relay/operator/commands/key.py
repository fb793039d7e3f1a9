"""`buzz-relay replace-key`."""

import click

from buzz_core.text import counted
from relay.folder import DataFolder
from relay.operator import key_replacement
from relay.operator.commands import with_folder


@click.command("replace-key")
@with_folder
def replace_key(folder: DataFolder) -> None:
    """Give a stopped relay a new key, and ban the old one."""
    done = key_replacement.replace_key(folder)
    click.echo(f"The relay's key is now {done.key}, and the old one is banned.")
    if done.revoked_invites:
        click.echo(f"Revoked {counted(done.revoked_invites, 'invite')} that the old key made.")
    if done.secrets:
        secrets = counted(done.secrets, "workflow secret")
        click.echo(f"Encrypted {secrets} again. Old backups still reveal them, so change them.")
    start = "Restart every process" if folder.url else "Start the relay"
    click.echo(f"{start}, check `buzz-relay members list`, and take a new backup.")
