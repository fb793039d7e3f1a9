"""Which of the owner's ignored files and folders a task gets."""

import os
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from buzz_agents.checkouts import folders
from buzz_agents.checkouts.info import SharedFolder
from buzz_agents.sandbox import work_folders

CACHES = frozenset(
    b"__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .import_linter_cache "
    b".grimp_cache .cache .parcel-cache .turbo .vite .vite-temp .eslintcache .nyc_output "
    b".sass-cache .ipynb_checkpoints .coverage htmlcov .DS_Store".split()
)

_DEPENDENCIES = frozenset(
    b"node_modules bower_components jspm_packages vendor deps Pods Carthage __pypackages__ "
    b".yarn .pixi .eggs elm-stuff".split()
)
_ENVIRONMENTS = frozenset(b".venv venv .tox .nox".split())
_PRIVATE = re.compile(
    rb"(?i)(.*[._-])?(secrets?|credentials?|creds|keys|certs?|certificates|private|tokens?)"
    rb"([._-].*)?|\.env.*|\.(aws|azure|gcloud|ssh|gnupg|gpg|kube|docker|terraform.*|terragrunt.*"
    rb"|pulumi|direnv|vagrant|serverless|vercel|netlify|wrangler|config|local|auth|ssl|tls|pki"
    rb"|claude|codex|cursor|gemini|goose|opencode|aider.*|idea|vscode|zed|history|jj|hg|svn"
    rb"|worktrees)|terraform\.tfstate\.d"
)
# Narrower, since build output has the names of the project's own modules.
_PRIVATE_FOLDER = re.compile(rb"\.(aws|azure|gcloud|ssh|gnupg|kube|terraform)|\.?secrets")
_PRIVATE_FILE = re.compile(
    rb"(?i)\.env(\..*)?|.*\.(env|pem|key|p12|pfx|jks|keystore|tfstate|tfvars)|id_(rsa|ecdsa|ed25519)"
    rb"|\.(netrc|npmrc|pypirc|pgpass)|(secrets?|credentials?)(\.(json|ya?ml|toml|ini|txt))?"
)
_MAX_SEARCHED = 5000
_GENERATED_CODE = re.compile(rb".*\.(so(\.\d+)*|pyd|dylib|node)|_version\.py", re.DOTALL)


def generated_code(ignored: list[bytes]) -> list[bytes]:
    """Return the files that imports need."""
    return [name for name in ignored if _GENERATED_CODE.fullmatch(folders.last_of(name))]


def can_be_made_again(name: bytes) -> bool:
    """Whether it is in a cache or among installed dependencies, by its name."""
    return any(x in CACHES or x in _DEPENDENCIES or x in _ENVIRONMENTS for x in name.split(b"/"))


def whole_folders(root: Path, ignored: list[bytes]) -> set[bytes]:
    """Return the folders that are ignored themselves, and do not merely hold ignored files."""
    listed = set(ignored)
    holders = {folders.parent_of(name.rstrip(b"/")) for name in ignored}
    found: set[bytes] = set()
    for name in sorted(x[:-1] for x in ignored if x.endswith(b"/")):
        # A virtual environment may have a `.gitignore` of its own that ignores all of it.
        is_whole = name not in holders or name + b"/.gitignore" in listed
        is_whole = is_whole or _holds_dependencies(folders.path_of(root, name))
        if is_whole and not folders.top_in(found, name):
            found.add(name)
    return found


def is_private(root: Path, name: bytes) -> bool:
    """Whether its name says that it holds secrets or a tool's state."""
    *above, last = name.split(b"/")
    if _holds_dependencies(folders.path_of(root, name)):
        return False  # Such as `packages/keys/node_modules`, or `.env` with a `pyvenv.cfg`.
    return any(map(_PRIVATE.fullmatch, (*above, last)))


def private_in(folder: Path) -> Iterator[Path]:
    """Yield the files and folders in it that hold secrets by their name, nearest first."""
    waiting, seen = deque([folder]), 0
    while waiting and seen < _MAX_SEARCHED:
        with suppress(OSError), os.scandir(waiting.popleft()) as listing:
            for entry in islice(listing, _MAX_SEARCHED):
                seen, name = seen + 1, os.fsencode(entry.name)
                is_folder = entry.is_dir(follow_symlinks=False)
                if is_folder and (name in _DEPENDENCIES or name in CACHES):
                    continue
                if (_PRIVATE_FOLDER if is_folder else _PRIVATE_FILE).fullmatch(name):
                    yield Path(entry)
                elif is_folder:
                    waiting.append(Path(entry))


def shared_folders(
    root: Path, names: Collection[bytes], worktrees: Collection[Path]
) -> Iterator[SharedFolder]:
    for name in sorted(names):
        path = folders.path_of(root, name)
        is_checkout = os.path.lexists(path / ".git") or any(path in x.parents for x in worktrees)
        if not (is_checkout or CACHES.intersection(name.split(b"/")) or is_private(root, name)):
            yield SharedFolder(os.fsencode(path), _holds_dependencies(path))


def linked_folders(root: Path, ignored: list[bytes]) -> Iterator[tuple[bytes, Path]]:
    """Yield the ignored links to dependencies, each with where it leads."""
    for name in ignored:
        if not name.endswith(b"/") and (path := folders.path_of(root, name)).is_symlink():
            real = Path(os.path.realpath(path))
            is_too_wide = root.is_relative_to(real) or work_folders.holds_a_home(real)
            if os.path.isdir(real) and _holds_dependencies(real) and not is_too_wide:  # noqa: PTH112
                yield name, real


def _holds_dependencies(folder: Path) -> bool:
    if os.fsencode(folder.name) in _DEPENDENCIES or folder.suffix in (".egg-info", ".dist-info"):
        return True
    return any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
