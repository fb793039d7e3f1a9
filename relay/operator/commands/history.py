"""`buzz-relay verify`, `backup`, `export` and `import`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import click

from buzz_core.errors import InvalidInput, Refused
from buzz_core.local import files
from buzz_core.nostr.keys import is_hex_id
from buzz_core.text import counted
from relay import upgrade
from relay.folder import DataFolder
from relay.operator import archive, replica
from relay.operator.backup import back_up
from relay.operator.commands import with_folder
from relay.operator.verify import verify
from relay.write.write_context import WriteContext


@click.command("verify")
@click.option(
    "--head", metavar="HASH", help="A head noted earlier, which must still be in the chain."
)
@with_folder
def verify_chain(head: str | None, folder: DataFolder) -> None:
    """Check the audit chain, and all history against it."""
    if head is not None and not is_hex_id(head.strip().lower()):
        raise InvalidInput("--head takes the 64 hex digits that an earlier run printed.")
    with folder.snapshot() as snapshot, _progress("Verifying", snapshot.size()) as advance:
        result = verify(snapshot, folder.blob_store, bytes.fromhex(head) if head else None, advance)
    click.echo(f"The chain holds: {counted(result.links, 'link')}. Its head is {result.head}")


@click.command("backup")
@click.argument("destination", type=click.Path(path_type=Path))
@with_folder
def backup(destination: Path, folder: DataFolder) -> None:
    """Copy a relay, running or not, to a new folder."""
    back_up(folder.require(), destination)
    click.echo(f"Backed up to {destination}. To restore it, run a relay with it as --data-dir.")


@click.command("export")
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--whole", is_flag=True, help="Copy it exactly, to move it to another database.")
@with_folder
def export(path: str, whole: bool, folder: DataFolder) -> None:
    """Write the signed history as JSON Lines; - is stdout."""
    with folder.snapshot() as snapshot:
        total = snapshot.size()
        with _new_file(path) as file, _progress("Exporting", total) as advance:
            write_to = archive.write_whole if whole else archive.write
            write_to(snapshot, folder.keys().public, file, advance)
    click.echo(f"Exported {counted(total, 'event')}.", err=True)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@with_folder
def import_(file: BinaryIO, folder: DataFolder) -> None:
    """Read an export into an empty relay; - is stdin."""
    lines = archive.lines_of(file)
    header = archive.read_header(lines)
    if header.whole and not (folder.key_file.exists() and folder.keys().public == header.relay):
        raise InvalidInput(
            "A whole export needs its relay's own key and files. Use the same --data-dir, "
            "or first copy relay.key, media/ and git/ from there."
        )
    if folder.url and folder.process_lock.is_running():
        raise Refused(f"A relay runs on {folder.path}. Stop it, and export again.")
    with folder.claim(), folder.store(is_moving=True) as store, store.transaction() as transaction:
        if transaction.size():
            where = "The database" if folder.url else f"The relay in {folder.path}"
            remedy = f"Name a new --data-dir, or move {folder.database.name} away."
            raise Refused(f"{where} is not empty. {'Name a new one.' if folder.url else remedy}")
        with _progress("Importing", header.events) as advance:
            if header.whole:
                replica.load(replica.parsed(lines), transaction)
            else:
                archive.restore(header, lines, transaction, folder.keys(), advance)
            if header.format < archive.FORMAT:
                upgrade.apply(WriteContext(transaction, folder.keys(), folder.keys().public))
                transaction.flush()
            if header.whole:
                verify(transaction, folder.blob_store, None, advance)
    click.echo(f"Imported {counted(header.events, 'event')} into {folder.path}.")


@contextmanager
def _new_file(path: str) -> Iterator[BinaryIO]:
    if path == "-":
        with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            yield stdout
        return
    if Path(path).exists():
        raise InvalidInput(f"{path} exists already. Name a new file.")
    with files.private_file(Path(path), overwrite=False) as file:
        yield file


@contextmanager
def _progress(label: str, total: int) -> Iterator[archive.Progress]:
    bar: Any = click.progressbar(
        length=total,
        label=label,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
        show_percent=True,
        update_min_steps=max(total // 200, 1),
    )
    with bar:
        yield bar.update
        bar.finish()
        bar.render_progress()


COMMANDS = [verify_chain, backup, export, import_]
