"""A copy of a relay's folder, taken while it runs."""

import os
import shutil
import tempfile
from pathlib import Path

from buzz_core.errors import InvalidInput
from buzz_core.local.files import private_folder, writing
from relay.folder import Folder
from relay.operator import replica
from relay.store import Copyable


def back_up(source: Folder, destination: Path) -> None:
    """The copy appears whole or not at all."""
    if os.path.lexists(destination):
        raise InvalidInput(f"{destination} exists already. Name a new folder for the backup.")
    if destination.resolve().is_relative_to(source.path.resolve()):
        raise InvalidInput("A backup cannot lie inside the relay's own folder. Name another place.")
    parent = private_folder(destination.absolute().parent)
    with (
        writing(destination),
        tempfile.TemporaryDirectory(dir=parent, prefix=".backup-") as scratch,
    ):
        copy = Folder(private_folder(Path(scratch) / "relay"))
        with source.store() as store:
            shutil.copy2(source.key_file, copy.key_file)
            if isinstance(store, Copyable):
                store.copy_to(copy.database)
            else:
                with store.snapshot() as old, copy.store() as file, file.transaction() as new:
                    replica.load(replica.entries_of(old, lambda _: None), new)
        # Files come second and never change, so every one that the database names is there.
        if source.shelf.folder.exists():
            unfinished = shutil.ignore_patterns("incoming")
            shutil.copytree(source.shelf.folder, copy.shelf.folder, ignore=unfinished)
        source.depot.copy_to(copy.depot)
        os.sync()
        copy.path.rename(destination)
