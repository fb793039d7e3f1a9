"""A copy of a relay's folder, taken while it runs."""

import os
import shutil
import tempfile
from contextlib import suppress
from itertools import product
from pathlib import Path

from buzz_core.errors import InvalidInput, StorageError
from buzz_core.local.files import private_folder, writing
from relay.folder import DataFolder
from relay.operator import replica
from relay.server import tls
from relay.store import Copyable


def back_up(source: DataFolder, destination: Path) -> None:
    """Copy a relay to a new folder, which appears only when the copying has ended.

    A repository that git cannot copy is left out, and reported once the rest is safe.
    """
    if os.path.lexists(destination):
        raise InvalidInput(f"{destination} exists already. Name a new folder for the backup.")
    if destination.resolve().is_relative_to(source.path.resolve()):
        raise InvalidInput("A backup cannot lie inside the relay's own folder. Name another place.")
    parent = private_folder(destination.absolute().parent)
    with (
        writing(destination),
        tempfile.TemporaryDirectory(dir=parent, prefix=".backup-") as scratch,
    ):
        copy = DataFolder(Path(scratch) / "relay")
        missing = _copy_events_and_files(source, copy)
        # A file may be erased meanwhile. If one is missing twice, `verify` will report it.
        while missing:
            missing_again = _copy_events_and_files(source, copy)
            if missing_again == missing:
                break
            missing = missing_again
        failures = source.repo_store.copy_to(copy.repo_store)
        _copy_certificate(source, copy)
        os.sync()
        copy.path.rename(destination)
    if failures:
        lacks = f"The backup in {destination} has all but these repositories."
        remedy = "If one is damaged, move it out of the relay's folder."
        raise StorageError(" ".join([lacks, *failures, remedy]))


def _copy_certificate(source: DataFolder, copy: DataFolder) -> None:
    from buzz_core.local import certificate  # Late: a relay on loopback needs no X.509.

    for name in (certificate.FILE, tls.IN_USE_FILE):
        with suppress(FileNotFoundError):
            shutil.copy2(source.path / name, copy.path / name)


def _copy_events_and_files(source: DataFolder, copy: DataFolder) -> set[str]:
    """Return the hashes of the files that the copied database names and the source lacks."""
    shutil.rmtree(copy.path, ignore_errors=True)
    private_folder(copy.path)
    with source.store() as store:
        shutil.copy2(source.key_file, copy.key_file)
        if isinstance(store, Copyable):
            store.copy_to(copy.database)
        else:
            with store.snapshot() as old, copy.store() as file, file.transaction() as new:
                replica.load(replica.entries_of(old, lambda _: None), new)
    with copy.store() as store, store.transaction() as transaction:
        while transaction.events.clean_up():  # The source may not have got to it yet.
            pass
        hashes = [record.key for record in transaction.records("blob")]
    for sha256, is_thumbnail in product(hashes, (False, True)):
        target = copy.blob_store.path(sha256, thumbnail=is_thumbnail)
        private_folder(target.parent)
        with suppress(FileNotFoundError):
            shutil.copy2(source.blob_store.path(sha256, thumbnail=is_thumbnail), target)
    return {sha256 for sha256 in hashes if not copy.blob_store.path(sha256).exists()}
