"""Keep every agent from cleaning a checkout away while a sandbox uses it."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.paths import CheckoutPaths


class InUseLock:
    """A lock on a folder of the checkout's that no sandbox sees. A crash frees it."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path, self._descriptor = path, descriptor

    @classmethod
    def take(cls, checkout: Checkout, *, is_alone: bool = False) -> Self | None:
        """Return `None` if the checkout is gone or going, or with `is_alone` if it is held."""
        path = CheckoutPaths(checkout.work_folder.parent).snapshots
        try:
            hold = cls(path, os.open(path, os.O_RDONLY | os.O_DIRECTORY))
        except OSError:
            return None
        with suppress(BlockingIOError):
            kind = fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH
            fcntl.flock(hold._descriptor, kind | fcntl.LOCK_NB)
            return hold
        hold.close()
        return None

    @property
    def is_lost(self) -> bool:
        """Whether the checkout has been discarded, perhaps by another agent."""
        with suppress(OSError):
            return not os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        return True

    def close(self) -> None:
        os.close(self._descriptor)
