"""All of one owner's checkouts on this machine."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.info import CheckoutInfo
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.checkouts.source.project import Project
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import StorageError
from buzz_core.local.files import private_folder, writing

_ID = re.compile(r"[0-9a-f]{16}")


class CheckoutStore:
    def __init__(self, home: Path, owner: str, support: SandboxSupport | None) -> None:
        """`support` is the sandbox, if there is one."""
        self._home, self._owner = Path(os.path.realpath(home)), owner
        self._support = support if support and not support.problem else None
        self._folder = Path(os.path.realpath(self._home / "tasks" / owner[:16]))

    def checkout(self, task_id: str, project: Project) -> Checkout:
        """Return a handle, and create nothing. Its id is the same after it has been deleted."""
        checkout_id = self._digest(task_id) + self._digest(task_id, str(project.root))
        return Checkout(self._home, self._folder / checkout_id, task_id, project, self._support)

    def get(self, checkout_id: str) -> Checkout | None:
        if not _ID.fullmatch(checkout_id):
            return None
        folder = self._folder / checkout_id
        try:
            info = CheckoutInfo.load(CheckoutPaths(folder).info)
        except StorageError as error:
            raise type(error)(str(error).replace(str(self._home), "BUZZ_HOME")) from None
        if info is None:
            return None
        project = Project(Path(os.fsdecode(info.root)), Path(os.fsdecode(info.folder)))
        return Checkout(self._home, folder, info.task_id, project, self._support)

    def all(self) -> list[Checkout]:
        """One that is damaged, or of a newer format, is passed over."""
        found = []
        for checkout_id in self._ids(""):
            with suppress(StorageError):
                found.append(self.get(checkout_id))
        return list(filter(None, found))

    def of_task(self, task_id: str) -> list[Checkout]:
        found = map(self.get, self._ids(self._digest(task_id)))
        return [each for each in found if each and each.task_id == task_id]

    def public_id(self, checkout: Checkout) -> str:
        """For its record. Another machine may have the same project at the same path."""
        return checkout.id[:8] + self._digest(checkout.id, self.disk_id())

    def disk_id(self) -> str:
        """The same for all the agents that share these checkouts."""
        path = self._folder / "disk-id"
        with writing(path):
            private_folder(self._folder)
            with suppress(FileExistsError):  # A link is made whole or not at all.
                path.symlink_to(os.urandom(16).hex())
            return str(path.readlink())

    def _ids(self, prefix: str) -> list[str]:
        return sorted(path.name for path in self._folder.glob(f"{prefix}*"))

    def _digest(self, *words: str) -> str:
        return hashlib.sha256(os.fsencode("\0".join((self._owner, *words)))).hexdigest()[:8]
