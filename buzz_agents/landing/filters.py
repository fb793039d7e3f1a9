"""Store a snapshot's files as the owner's `git add` would, with LFS and their line ends."""

from collections.abc import Collection

from buzz_agents.checkouts import folders, git
from buzz_agents.landing.repository import Repository
from buzz_agents.landing.scratch import Files, ScratchRepository, TreeEntry
from buzz_core.batches import batched

_ATTRIBUTES = b".gitattributes"
_ALWAYS_CONVERT = (b"filter", b"ident", b"working-tree-encoding")
_MAX_ARGUMENTS = 1000
_UNSET = (b"unspecified", b"unset")


class GitFilters:
    def __init__(
        self,
        repository: Repository,
        scratch: ScratchRepository,
        committed: Files,
        attributes_of: str = "",
    ) -> None:
        """`attributes_of` is a tree whose attributes count, in place of the project's folder's."""
        self._repository, self._scratch, self._committed = repository, scratch, committed
        self._folder = scratch.new_folder() if attributes_of else repository.root
        self._variables = scratch.objects | {"GIT_WORK_TREE": str(self._folder)}
        for name, entry in (scratch.files_in(attributes_of) if attributes_of else {}).items():
            if sets_attributes(name) and entry.is_plain_file:
                (path := folders.path_of(self._folder, name)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.write_bytes(scratch.git.run("cat-file", "blob", entry.id))

    def applied(self, files: Files) -> Files:
        plain = {name: entry for name, entry in files.items() if entry and entry.is_plain_file}
        with_crlf = self._with_crlf(plain)
        # Git leaves the line ends of a file that was committed with CRs.
        with_crlf -= self._with_crlf({name: self._committed.get(name) for name in with_crlf})
        wanted = with_crlf | self._with_filters(plain.keys())
        return {**files, **{name: self._stored(name, plain[name]) for name in wanted}}

    def _with_filters(self, names: Collection[bytes]) -> set[bytes]:
        asked = ("check-attr", "-z", "--stdin", *_ALWAYS_CONVERT)
        words = git.names_in(self._run(*asked, given=git.listing_of(names))) if names else []
        return {x for x, value in zip(words[::3], words[2::3], strict=True) if value not in _UNSET}

    def _with_crlf(self, files: Files) -> set[bytes]:
        ids = {name: entry.id for name, entry in files.items() if entry and entry.is_plain_file}
        blobs = sorted({*ids.values()})
        found: set[bytes] = set()
        for some in batched(blobs, _MAX_ARGUMENTS):
            listed = self._scratch.git.run("grep", "-lI", "\r$", *some, "--", most_code=1)
            found.update(listed.split())
        return {name for name, blob in ids.items() if blob in found}

    def _stored(self, name: bytes, entry: TreeEntry) -> TreeEntry:
        with (path := self._scratch.folder / "to-clean").open("wb") as file:
            file.writelines(self._scratch.git.chunks("cat-file", "blob", entry.id))
        store = ("-c", "core.safecrlf=false", "hash-object", "-w", b"--path=" + name, "--")
        return TreeEntry(entry.mode, self._run(*store, bytes(path)).strip())

    def _run(self, *arguments: str | bytes, given: bytes = b"") -> bytes:
        run = self._repository.run
        return run("-C", self._folder, *arguments, given=given, variables=self._variables)


def sets_attributes(name: bytes) -> bool:
    return folders.last_of(name) == _ATTRIBUTES
