"""What a checkout's folder holds."""

import hashlib
from pathlib import Path


class CheckoutPaths:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.info = folder / "task.json"
        self.work = folder / "work"
        """The task's files, with the agent's own `.git`."""
        self.snapshots = folder / "snapshots"
        """A git folder that no agent can see."""
        self.git_states = folder / "git-states"
        self.set_aside = folder / "set-aside"
        self.borrowed = folder / "borrowed"
        """Links to the owner's object folders. In a sandbox they are mount points."""
        self.layers = folder / "layers"
        self.overlay_work = folder / "overlay-work"
        self.empty = folder / "empty"

    def layer_of(self, shared_folder: bytes) -> Path:
        """What the task has written in an ignored folder of the owner's."""
        return self.layers / hashlib.sha256(shared_folder).hexdigest()[:16]
