"""Write a landing's commits, as the owner, and copy them to the owner's repository."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from buzz_agents.checkouts import git
from buzz_agents.landing.repository import Repository
from buzz_agents.landing.scratch import ScratchRepository
from buzz_core.errors import InvalidInput
from buzz_core.protocol.tasks.landings import checked_message


class Author(NamedTuple):
    """For a machine on which git does not know who the owner is."""

    name: str
    address: str


class Committer:
    def __init__(
        self, repository: Repository, scratch: ScratchRepository, fallback: Author
    ) -> None:
        self._repository, self._scratch = repository, scratch
        self._variables = dict(scratch.objects)
        if not repository.answer("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"):
            for role in ("AUTHOR", "COMMITTER"):
                self._variables[f"GIT_{role}_NAME"] = fallback.name
                self._variables[f"GIT_{role}_EMAIL"] = os.environ.get("EMAIL") or fallback.address

    def commit(self, tree: str, parents: Sequence[str], message: str, header: bytes = b"") -> str:
        """`header` goes after git's own, where `git log` does not show it."""
        run, variables = self._repository.run, self._variables
        named = (word for parent in parents if parent for word in ("-p", parent))
        make = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--no-gpg-sign", tree, *named)
        commit = run(*make, given=checked_message(message).encode(), variables=variables).strip()
        if header:
            head, _, body = self._scratch.git.run("cat-file", "commit", commit).partition(b"\n\n")
            store = ("hash-object", "-t", "commit", "-w", "--stdin")
            commit = self._scratch.git.run(*store, given=b"%s\n%s\n%s" % (head, header, body))
        is_signed = self._repository.answer("config", "--type=bool", "commit.gpgSign") == "true"
        return (self._signed(commit.strip()) if is_signed else commit).decode().strip()

    def install(self, wanted: Sequence[str], had: Sequence[str]) -> None:
        """Copy the objects that these commits or trees need, and that those in `had` do not."""
        revisions = "".join(f"{x}\n" for x in (*wanted, *(f"^{x}" for x in had if x))).encode()
        with (path := self._scratch.folder / "pack").open("wb") as file:
            pack = ("pack-objects", "-q", "--revs", "--window=0", "--stdout")
            file.writelines(self._scratch.git.chunks(*pack, given=revisions))
        with path.open("rb") as pack_file:
            self._repository.run("index-pack", "--stdin", given=pack_file)

    def _signed(self, commit: bytes) -> bytes:
        """Only an amend keeps our header and signs too. A HEAD of its own spares the owner's."""
        own = self._scratch.new_folder()
        (own / "HEAD").write_bytes(commit + b"\n")
        (own / "commondir").write_bytes(os.fsencode(self._repository.facts.common) + b"\n")
        place = {"GIT_DIR": str(own), "GIT_WORK_TREE": str(self._scratch.new_folder())}
        amend = ("commit", "-q", "--amend", "--only", "--no-edit", "--cleanup=verbatim")
        done = self._repository.attempt(*amend, "--allow-empty", variables=self._variables | place)
        if done.returncode:
            raise InvalidInput(
                "Git could not sign the commit, as commit.gpgSign asks. Unlock your key, so that "
                f"it signs with no question, and land again. {git.failure(done.stderr)}"
            )
        return (own / "HEAD").read_bytes()
