"""Make the agent's `.git`: a private clone that borrows the owner's objects."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from buzz_agents.checkouts.git_states import refs_in
from buzz_agents.checkouts.source.owner_repository import OwnerRepository
from buzz_agents.sandbox import git_config
from buzz_agents.sandbox.git_config import Setting
from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

_KEPT_SETTING = re.compile(
    r"user\.(name|email)|core\.(autocrlf|eol|filemode|ignorecase|precomposeunicode)"
    r"|remote\..*\.(fetch|promisor|partialclonefilter)"
)
_ADDRESS_SETTING = re.compile(r"remote\.[^:@]*\.(push)?url")
_NO_BRANCH = re.compile(
    r"[\0- \x7f~^:?*[\\\ud800-\udfff]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[/-]|[/.]$|^(@|HEAD|)$"
)


def check_branch(branch: str) -> None:
    if _NO_BRANCH.search(branch):
        raise InvalidInput(f'Git allows no branch named "{one_line(branch, 80)}". Choose another.')


def make_git_folder(folder: Path, object_format: str, settings: Iterable[Setting]) -> None:
    """As `git init` does, with no hooks and no process."""
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    formats = [("core.repositoryformatversion", "0")]
    if object_format != "sha1":
        formats = [
            ("core.repositoryformatversion", "1"),
            ("extensions.objectformat", object_format),
        ]
    (folder / "config").write_bytes(git_config.text_of([*formats, *settings]))
    (folder / "HEAD").write_text("ref: refs/heads/main\n")


def make(folder: Path, owner: OwnerRepository, branch: str) -> None:
    make_git_folder(folder, owner.object_format, _settings(owner.settings))
    if shallow := owner.shallow_commits:
        (folder / "shallow").write_bytes(shallow)
    _start(folder, owner.refs(), branch.encode(), owner.head.encode())


def branch_off(folder: Path, branch: str) -> None:
    """Turn a copy of another task's git folder into a clone of it."""
    refs = refs_in(folder.parent)
    head = refs.pop(b"HEAD")
    for name in ("refs", "logs"):
        shutil.rmtree(folder / name, ignore_errors=True)
    commits = {x: y for x, y in refs.items() if y.isalnum() and x != b"refs/stash"}
    commit = head if head.isalnum() else commits.get(head.removeprefix(b"ref: "), b"")
    _start(folder, commits, branch.encode(), commit)


def _start(folder: Path, others: dict[bytes, bytes], branch: bytes, commit: bytes) -> None:
    # As `refs/remotes/main`, another's branch answers to `main` and is none of the task's own.
    ordered = sorted(others.items(), reverse=True)
    refs = {re.sub(rb"^refs/heads/", b"refs/remotes/", x): y for x, y in ordered}
    refs.pop(b"refs/remotes/" + branch, None)
    if commit:
        refs[b"refs/heads/" + branch] = commit
    lines = (b"%s %s\n" % (refs[name], name) for name in sorted(refs))
    (folder / "packed-refs").write_bytes(b"".join(lines))
    (folder / "refs/heads").mkdir(parents=True, exist_ok=True)
    (folder / "HEAD").write_bytes(b"ref: refs/heads/%s\n" % branch)


def borrow(folder: Path, object_folders: Iterable[Path]) -> None:
    lines = (os.fsencode(each) + b"\n" for each in object_folders)
    (folder / "objects/info/alternates").write_bytes(b"".join(lines))


def ignore_rules_for(names: Iterable[bytes]) -> bytes:
    """A rule cannot hold a line break, so `?` stands for one."""
    escaped = (re.sub(rb"[\\*?[ ]", rb"\\\g<0>", name) for name in names)
    return b"".join(b"/" + re.sub(rb"[\r\n]", b"?", name) + b"\n" for name in escaped)


def _settings(owners: Iterable[Setting]) -> Iterator[Setting]:
    for name, value in owners:
        if _KEPT_SETTING.fullmatch(name) and "@" not in name:
            yield name, value
        elif _ADDRESS_SETTING.fullmatch(name) and (address := _without_credentials(value)):
            yield name, address


def _without_credentials(address: str) -> str:
    """A token may stand in for the user's name, or be in the query. SSH needs the name."""
    if match := re.fullmatch(r"([\w+.-]+)://(?:(.*)@)?([^?#]*).*", address, re.DOTALL):
        scheme, login, rest = match.groups()
        user = f"{login.partition(':')[0]}@" if login and "ssh" in scheme else ""
        return f"{scheme}://{user}{rest}"
    if "::" in address:  # A helper's own syntax, which may hold anything.
        return ""
    return re.sub(r"^([^/:@]*):[^/]*@(?=[^/]*:)", r"\1@", address)
