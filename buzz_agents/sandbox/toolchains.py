"""The programs that a sandbox can run: the system's, those on the owner's PATH, and ours."""

import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path

import buzz_agents
import buzz_core
from buzz_agents.sandbox import agent_files
from buzz_agents.sandbox.layout import Access, Layout

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"),
    *("/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm"),
    *("/nix/store", "/run/current-system", "/gnu/store", "/snap", "/var/lib/ca-certificates"),
    *("/home/linuxbrew/.linuxbrew", "/opt/homebrew"),
    *("/System/Library", "/System/Cryptexes", "/Library/Apple", "/Library/Developer"),
    *("/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app"),
    *("/var/db/timezone", "/var/select"),
)
# Projects are kept there, and services' data and sockets.
_SYSTEM_DATA = (
    "/usr/src",
    "/usr/local/src",
    "/usr/local/var",
    "/home/linuxbrew/.linuxbrew/var",
    "/opt/homebrew/var",
)
IN_HOME = (
    *(".pyenv", ".rbenv", ".nodenv", ".goenv", ".nvm", ".fnm", ".volta", ".asdf", ".rustup"),
    *(".sdkman/candidates", ".ghcup", ".opam", ".rvm", ".gem/ruby", ".nix-profile", ".dotnet/sdk"),
    *(".bun/bin", ".bun/install/global", ".local/lib", ".local/pipx/venvs", ".local/pipx/shared"),
    *(".local/share/pipx/venvs", ".local/share/pipx/shared", ".local/share/uv/python"),
    *(".local/share/mise/installs", ".local/share/fnm", ".local/share/pnpm/global"),
    *(".cache/ms-playwright", ".tool-versions", ".config/mise/config.toml"),
)
"""What version managers keep. Their programs look for it under `HOME`."""
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts")
_MAX_WRAPPER_BYTES = 2**14
_SHELL_SCRIPT = re.compile(r"#!.*\b(ba|da|z)?sh\b")
_WHOLE_PATH = re.compile(r"""(?<![^\s"'=])(?:~|\$HOME)?/[\w.@/+-]+""")
_PROJECT_MARKS = ("pyproject.toml", "package.json")


def add_system(layout: Layout) -> None:
    for path in _SYSTEM:
        layout.allow(Path(path))
    for each in (*map(Path, _SYSTEM_DATA), *_private_settings()):
        layout.hide(each)
    if str(Path.home()) not in _SYSTEM:
        layout.hide(Path.home())


def add_ours(layout: Layout) -> None:
    """The host runs them too, so they are read-only even in the agent's folder."""
    packages = (Path(module.__path__[0]) for module in (buzz_agents, buzz_core))
    prefixes = (x for x in map(Path, (sys.prefix, sys.base_prefix)) if not _is_general(x))
    libraries = (Path(x) for x in sys.path if Path(x).name in ("site-packages", "dist-packages"))
    for path in (*packages, *prefixes, *libraries, Path(sys.executable).parent):
        layout.allow(path)
        layout.protect(path)
    layout.allow(Path(sys.executable))


def add_search_path(layout: Layout, search_path: str) -> None:
    for folder in map(Path, search_path.split(os.pathsep)):
        if not folder.is_absolute() or _is_general(folder):
            continue
        real = layout.allow(folder)
        if real and layout.access_to(real.parent) is Access.WRITE:
            # A program put there would replace one of the owner's. But installers need these two.
            if not (real.name == ".bin" or real.with_name("pyvenv.cfg").exists()):
                layout.protect(real)
        elif real:
            targets = _link_targets(real, real.stat().st_mtime_ns)
            for program in (real / "program", *targets):
                _add_program(layout, program)


def add_command(layout: Layout, words: Sequence[str]) -> None:
    """Add the files that a command names, with what they are part of."""
    for word in (*words, *_started_by(Path(words[0]))):
        path = Path(word.partition("=")[2] if word.startswith("-") else word)
        if path.is_absolute() and os.path.isfile(path):  # noqa: PTH113 - `Path.is_file` can raise
            real = _add_program(layout, path)
            if real and real.suffix in _SCRIPTS and layout.access_to(real.parent) is Access.HIDDEN:
                _add_project_of(layout, real)
            layout.protect(path)  # Signing in runs it outside.


def _started_by(wrapper: Path) -> Iterator[str]:
    """Yield the programs and scripts that a shell script names by their whole paths."""
    real = Path(os.path.realpath(wrapper))
    copy = agent_files.read(real.parent, real.name, _MAX_WRAPPER_BYTES) if real.name else None
    text = os.fsdecode(copy.data) if copy else ""
    for word in _WHOLE_PATH.findall(text) if _SHELL_SCRIPT.match(text) else ():
        path = re.sub(r"^(~|\$HOME)", lambda _: str(Path.home()), word)
        if path.endswith(_SCRIPTS) or os.access(path, os.X_OK):
            yield path


def _add_program(layout: Layout, path: Path) -> Path | None:
    real = layout.allow(path)
    is_new = layout.access_to((real or path).parent.parent) is Access.HIDDEN
    if is_new and (whole := _installation(real or path)):
        layout.allow(whole)
    return real


def _add_project_of(layout: Layout, script: Path) -> None:
    """A script imports what lies beside it."""
    for folder in script.parents:
        if _is_general(folder):
            return
        if _has_any(folder, *_PROJECT_MARKS):
            layout.allow(folder)
            for private in (folder / ".git", *folder.glob(".env*")):
                layout.hide(private)
            return


def _installation(program: Path) -> Path | None:
    if "node_modules" in program.parts:
        return Path(*program.parts[: program.parts.index("node_modules") + 1])
    prefix = program.parent.parent
    if program.parent.name not in ("bin", "sbin") or _is_general(prefix):
        return None
    if _has_any(prefix, "pyvenv.cfg", "conda-meta"):
        return prefix
    around = takewhile(lambda folder: not _is_general(folder), (prefix, *prefix.parents))
    is_project = any(_has_any(folder, ".git", ".env") for folder in around)
    return prefix if _has_any(prefix, "lib", "libexec") and not is_project else None


def _has_any(folder: Path, *names: str) -> bool:
    return any(os.path.lexists(folder / name) for name in names)


def _is_general(folder: Path) -> bool:
    """Whether it holds much besides one program."""
    return os.path.realpath(folder) in _general_folders(os.path.expanduser("~"))  # noqa: PTH111


@cache
def _general_folders(home: str) -> set[str]:
    real = Path(os.path.realpath(home))
    return {*map(str, (real, real / ".local", *real.parents)), "/tmp", "/private/tmp", "/opt"}


@lru_cache(maxsize=64)
def _link_targets(folder: Path, _changed_at: int) -> list[Path]:
    """Return the links in a folder that lead to a program outside it and the system."""
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in filter(os.DirEntry.is_symlink, entries):
            target = os.path.realpath(entry)
            is_known = target.startswith((f"{folder}/", "/usr/", "/nix/"))
            if not is_known and entry.is_file() and os.access(target, os.X_OK):
                found.append(Path(entry))
    return found


@cache
def _private_settings() -> list[Path]:
    """Return what this account can read in /etc, and others cannot."""
    return [path for path in _unshared("/etc") if os.access(path, os.R_OK)]


def _unshared(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                yield Path(entry)
            elif entry.is_dir():
                yield from _unshared(entry.path)
