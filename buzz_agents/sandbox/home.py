"""A sandbox's own `HOME`: its caches and sessions, and copies of what its runtime needs."""

import json
import logging
import os
import time
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from buzz_agents.config.runtime_needs import FOLDER_VARIABLES, RuntimeNeeds
from buzz_agents.sandbox import agent_files, git_config, toolchains
from buzz_agents.sandbox.agent_files import FileCopy
from buzz_agents.sandbox.layout import Layout
from buzz_agents.sandbox.logins import Login
from buzz_core.errors import BuzzError
from buzz_core.local.files import private_folder, writing

log = logging.getLogger(__name__)

_MAX_BYTES = 2**26
"""Claude Code's own file grows to many megabytes."""
_CLAUDE_STATE = ".claude.json"
_GIT_IGNORE = ".config/git/ignore"
_OWNERS_SERVERS = ("mcpServers", "mcp_servers", "mcp", "mcpOAuth", "projects")
"""An owner's MCP servers read the owner's mail and tickets, so no guest gets them."""
_GOOSE_SERVERS, _GOOSES_OWN = "extensions", ("builtin", "platform")


class SandboxHome:
    def __init__(self, path: Path, needs: RuntimeNeeds, workdir: Path, *, for_guests: bool) -> None:
        self.path = path
        self._needs, self._workdir, self._for_guests = needs, workdir, for_guests
        self._logins: list[Login] = []

    def prepare(self, layout: Layout) -> list[str]:
        """Bring the copies up to date, and return the text of the owner's settings."""
        texts = []
        with writing(private_folder(self.path)):
            os.utime(self.path)  # A guest's is removed after long disuse.
            for name in self._needs.settings:
                real = _guarded(name, layout)
                if not (copy := real and agent_files.read(real.parent, real.name, _MAX_BYTES)):
                    agent_files.remove(self.path, name)
                    continue
                data = self._to_hand_in(name, copy.data)
                agent_files.write(self.path, name, copy._replace(data=data))
                texts.append(data.decode(errors="replace"))
            settings = git_config.text_of(git_config.for_commits(self._workdir))
            agent_files.write(self.path, ".config/git/config", FileCopy(settings, time.time_ns()))
        self.share(layout, (*toolchains.IN_HOME, *self._needs.shared, _GIT_IGNORE))
        for name in self._needs.logins:
            if real := _guarded(name, layout):
                self._logins.append(Login(real, self.path, name, partial(self._to_hand_in, name)))
        self.exchange_logins()
        return texts

    def share(self, layout: Layout, names: Iterable[str]) -> None:
        """Make these of the owner's readable, and found under `~` too."""
        for name in names:
            if layout.allow(outside := _owners(name)):
                agent_files.link(self.path, name, outside)

    def add_skills(self, places: Iterable[str], skills: Sequence[Path]) -> None:
        """Put a persona's beside the owner's, of which it replaces any with the same name."""
        for place in places:
            if skills or (place in self._needs.shared and _is_a_folder(self.path / place)):
                owners = _owners(place).glob("*") if place in self._needs.shared else ()
                with writing(self.path):
                    agent_files.set_links(self.path, place, {x.name: x for x in (*owners, *skills)})

    def exchange_logins(self) -> None:
        for login in self._logins:
            try:
                login.exchange()
            except (OSError, BuzzError) as error:
                log.warning("Could not copy its runtime's login: %s", error)

    def as_outside(self, text: str) -> Path:
        """Return the path that a model means. By `~` it means its owner's home."""
        path = self._workdir / os.path.expanduser(text)  # noqa: PTH111 - `Path`'s can raise
        if path.is_relative_to(self.path):
            path = Path.home() / path.relative_to(self.path)
        return Path(os.path.realpath(path))

    def _to_hand_in(self, name: str, data: bytes) -> bytes:
        if name == _CLAUDE_STATE:
            data = _with_one_project(data, self._workdir)
        return _without_servers(name, data) if self._for_guests else data


def _owners(name: str) -> Path:
    for folder, variable in FOLDER_VARIABLES.items():
        if moved := os.environ.get(variable):
            if name.startswith(f"{folder}/"):
                return Path(moved, name.removeprefix(f"{folder}/"))
            if name == f"{folder}.json":
                return Path(moved, name)
    return Path.home() / name


def _is_a_folder(path: Path) -> bool:
    """A folder, and not the link to the owner's that is there until a persona has skills."""
    return os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114 - these never raise


def _guarded(name: str, layout: Layout) -> Path | None:
    """The owner's file may be a link into the agent's folder, as with a repository of dotfiles."""
    if (real := layout.resolve(_owners(name))) and os.path.lexists(real):
        layout.protect(real)
    return real


def _with_one_project(data: bytes, workdir: Path) -> bytes:
    """The others' entries have their MCP servers' secrets, and past prompts."""
    with suppress(ValueError, RecursionError, AttributeError, TypeError):
        state = json.loads(data)
        state.pop("githubRepoPaths", None)
        projects = state.get("projects", {})
        state["projects"] = {path: projects[path] for path in projects if path == str(workdir)}
        return json.dumps(state).encode()
    return b"{}"


def _without_servers(name: str, data: bytes) -> bytes:
    """A file that names some and cannot be read, as with comments in JSON, is left empty."""
    letters = data.replace(b"\0", b"")  # UTF-16 would hide the names.
    if not any(key.encode() in letters for key in (*_OWNERS_SERVERS, _GOOSE_SERVERS)):
        return data
    with suppress(ValueError, RecursionError, AttributeError, TypeError, BuzzError):
        fields = _parsed(name, data.decode("utf-8-sig"))
        kept = {key: value for key, value in fields.items() if key not in _OWNERS_SERVERS}
        if name.endswith(".toml"):
            import tomlkit  # Late: only Codex in a guest's turn needs it.

            return tomlkit.dumps(kept).encode()
        if name.endswith(".yaml"):  # JSON is YAML too.
            servers = kept.get(_GOOSE_SERVERS) or {}
            kept[_GOOSE_SERVERS] = {
                x: y for x, y in servers.items() if y.get("type") in _GOOSES_OWN
            }
        return json.dumps(kept).encode()
    log.warning("Its owner's %s cannot be read, so a turn for someone else goes without it.", name)
    return b""


def _parsed(name: str, text: str) -> Any:
    if name.endswith(".yaml"):
        from buzz_core import yaml_text  # Late: only goose in a guest's turn needs it.

        return yaml_text.load(text)
    return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)
