"""What one sandbox holds: its paths, its variables, and the addresses that are open to it."""

import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.config.runtime_needs import RuntimeNeeds
from buzz_agents.config.runtimes import RuntimeSpec
from buzz_agents.harness.config import environment
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.sandboxing import shell_home
from buzz_agents.sandbox import hosts, toolchains, variables
from buzz_agents.sandbox.home import SandboxHome
from buzz_agents.sandbox.host_files import HostFiles
from buzz_agents.sandbox.hosts import Address
from buzz_agents.sandbox.layout import Access, Layout
from buzz_core.local import files
from buzz_core.protocol.agents.permits import Permit, PermitKind

NEED_A_NEW_SANDBOX = (PermitKind.READ, PermitKind.WRITE, PermitKind.VARIABLE)

_HOLD_NO_SOCKETS = ("/proc", "/sys")
_ACCESS = {PermitKind.WRITE: Access.WRITE, PermitKind.READ: Access.READ}


@dataclass(frozen=True)
class OwnersShell:
    """It has a home of its own and no signer, and nothing of the agent's turns but the checkout."""

    programs: tuple[str, ...]
    """Only these are added to it. A file that its command names is not."""
    agents_ports: tuple[int, ...]
    """Those of the agent's servers, which it may reach."""


@dataclass(frozen=True)
class SandboxPurpose:
    """What a sandbox is for. A turn for which this differs needs another."""

    command: tuple[str, ...]
    runtime: RuntimeSpec | None
    """A hook is none."""
    guests: Guests
    permits: frozenset[Permit]
    checkout: Checkout | None = field(default=None, compare=False)
    """The task's, which takes the place of the agent's folder."""
    checkout_made_at: float = 0
    shell: OwnersShell | None = None
    is_check: bool = False

    @property
    def is_the_agent(self) -> bool:
        """Nothing else has a signer, or anything that the agent's turns have stored."""
        return not (self.shell or self.is_check)

    def only_reads(self, config: HarnessConfig) -> bool:
        """Its runtime and hooks are held to that, but not the project's set-up or the owner."""
        return config.settings.read_only and (self.runtime is not None or self.checkout is None)

    def folder(self, config: HarnessConfig) -> Path:
        return self.checkout.folder_inside if self.checkout else config.workdir


class SandboxPlan:
    def __init__(self, config: HarnessConfig, purpose: SandboxPurpose, run_folder: Path) -> None:
        """It reads and writes files, so make it in a thread."""
        self._config, self._checkout = config, purpose.checkout
        self._permits = purpose.permits | config.permits
        if purpose.only_reads(config):
            self._permits = frozenset(_without_write_to_project(config, x) for x in self._permits)
        needs = purpose.runtime.needs if purpose.runtime else RuntimeNeeds()
        outside = environment.inherited_variables()
        name = "home" if purpose.runtime or purpose.checkout else "hooks-home"
        # A check's goes with its copy, so one task's code can leave nothing for another's check.
        self.home = SandboxHome(
            shell_home.path_for(purpose.checkout)
            if purpose.checkout and not purpose.is_the_agent
            else config.sandbox_folder(purpose.guests) / name,
            needs,
            purpose.folder(config),
            for_guests=bool(purpose.guests),
        )
        allowed = self._targets(PermitKind.VARIABLE)
        self.variables = variables.passed_on(outside, needs, [*allowed, *config.variables])
        self.variables = variables.mirrors_in_settings() | self.variables
        self.for_servers = variables.for_servers(self.variables, allowed)
        self.layout = layout = Layout()

        self.host_files = self._add_folders(purpose)
        toolchains.add_ours(layout)
        settings = self.home.prepare(layout)
        if purpose.runtime:
            self.home.add_skills(purpose.runtime.skill_folders, config.skills)
        granted = [*self._paths(PermitKind.WRITE), *self._paths(PermitKind.READ)]
        self.home.share(layout, _within_home(granted))
        for path in variables.paths_in(self.variables, needs):
            layout.allow(path)
        toolchains.add_search_path(layout, outside.get("PATH", os.defpath))
        servers = environment.mcp_commands(config) if purpose.runtime else ()
        commands = [purpose.command, *servers]
        readable = [run_folder]
        if purpose.is_the_agent:
            readable += [config.state / "pack", config.attachments(purpose.guests)]
        if purpose.shell:
            shell_home.prepare(self.home, layout)
            commands = [(each,) for each in purpose.shell.programs]
        for command in commands:
            toolchains.add_command(layout, command)
        for path in readable:
            layout.allow(files.private_folder(path))
        self._guard_our_files()
        self._finish_mounts(purpose)
        if sys.platform == "darwin":  # It cannot have a /tmp of its own.
            self.variables["TMPDIR"] = str(files.private_folder(self.home.path / "tmp"))

        self.telemetry = hosts.patterns(needs.telemetry_hosts)
        listed = (*hosts.PACKAGE_SOURCES, *needs.hosts, *targets(config.permits, PermitKind.HOST))
        named = hosts.named_in(config.variables | self.variables, settings)
        self.open_addresses: list[Address] = [*hosts.patterns(listed), *named]

    def _add_folders(self, purpose: SandboxPurpose) -> list[HostFiles]:
        """Add its own, the system's, and those that its owner has granted."""
        config, layout = self._config, self.layout
        is_in_place = not (purpose.checkout or (config.project and purpose.runtime))
        writable = [*filter(Path.is_dir, self._paths(PermitKind.WRITE))]
        writable[:0] = [config.workdir] if is_in_place else []
        for path in writable:
            layout.allow(path, Access.WRITE)
        if not (is_in_place or self._is_covered(config.workdir)):
            layout.allow(config.workdir)
        self._hide_keys()  # Now, or its own folders among them would be hidden with them.
        for path in map(files.private_folder, self._own_folders(purpose)):
            layout.allow(path, Access.WRITE)
        granted = [Path(os.path.realpath(path)) for path in self._paths(PermitKind.WRITE)]
        toolchains.add_system(layout)
        assert config.sandbox, "only then is one planned"
        host_files = [HostFiles(x, layout, config.sandbox, granted) for x in writable]
        for kind, access in _ACCESS.items():
            for path in self._paths(kind):
                for found in _sockets_in(layout.allow(path, access)):
                    layout.hide(found)
        return host_files

    def _finish_mounts(self, purpose: SandboxPurpose) -> None:
        if purpose.checkout:
            purpose.checkout.mount(self.layout)
        if purpose.only_reads(self._config):
            # Last, so that a link in the project is distrusted as it is for any other agent.
            self.layout.protect_all([*self._own_folders(purpose), *self._paths(PermitKind.WRITE)])
            self.host_files = [each for each in self.host_files if each.is_writable]
        for each in self.host_files:
            each.note_mounts()

    def _own_folders(self, purpose: SandboxPurpose) -> list[Path]:
        sessions = [self._config.sessions_folder(purpose.guests)] if purpose.is_the_agent else []
        return [self.home.path, *sessions]

    def _guard_our_files(self) -> None:
        """The agent's folder may hold them, as when `buzz-acp` is started beside its key."""
        settings = self._config.settings
        given = (settings.system_prompt_file, settings.base_prompt_file, settings.config)
        for path in (*given, settings.heartbeat_prompt_file, settings.persona_pack):
            if path and path.exists():
                self.layout.protect(path)
        self._hide_keys()

    def _hide_keys(self) -> None:
        for path in key_places(self._config):
            if os.path.lexists(path):
                self.layout.hide(path)

    def _targets(self, kind: PermitKind) -> list[str]:
        return targets(self._permits, kind)

    def _paths(self, kind: PermitKind) -> list[Path]:
        paths = (Path(os.path.expanduser(x)) for x in self._targets(kind))  # noqa: PTH111
        return [x for x in paths if not (holds_keys(self._config, x) or self._is_covered(x))]

    def _is_covered(self, path: Path) -> bool:
        """Whether it is in the project, of which a task has only its own checkout."""
        checkout = self._checkout
        return bool(checkout and Path(os.path.realpath(path)).is_relative_to(checkout.project.root))


def fixed_at_start(permits: Iterable[Permit]) -> frozenset[Permit]:
    """Return those that a running sandbox can neither be given nor lose."""
    return frozenset(permit for permit in permits if permit.kind in NEED_A_NEW_SANDBOX)


def targets(permits: Iterable[Permit], kind: PermitKind) -> list[str]:
    return sorted(permit.target for permit in permits if permit.kind is kind)


def key_places(config: HarnessConfig) -> list[Path]:
    places = [files.home(), platformdirs.user_data_path("buzz-tui")]
    if given := config.settings.private_key_file:
        places.append(Path(given).expanduser())
    return [Path(os.path.realpath(place)) for place in places]


def holds_keys(config: HarnessConfig, path: Path) -> bool:
    """Not even the owner can open these to a sandbox. A folder around one has it hidden."""
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(place) for place in (*key_places(config), Path("/proc")))


def is_socket(path: Path) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(path.lstat().st_mode)
    return False


def _without_write_to_project(config: HarnessConfig, permit: Permit) -> Permit:
    """A rule to change a path in its project, or around it, lets a read-only agent only read."""
    if permit.kind is not PermitKind.WRITE:
        return permit
    path = Path(os.path.realpath(os.path.expanduser(permit.target)))  # noqa: PTH111
    root = Path(os.path.realpath(config.project.root if config.project else config.workdir))
    overlaps = path.is_relative_to(root) or root.is_relative_to(path)
    return Permit(PermitKind.READ, permit.target) if overlaps else permit


def _sockets_in(folder: Path | None) -> list[Path]:
    """Reading a socket is connecting to it, which the owner did not agree to with its folder."""
    waiting, special = [str(folder)] if folder else [], []
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as listing:
            for entry in listing:  # A listing has each one's type, so few need a call of their own.
                if entry.is_dir(follow_symlinks=False):
                    waiting += [entry.path] * (entry.path not in _HOLD_NO_SOCKETS)
                elif not entry.is_file(follow_symlinks=False) and not entry.is_symlink():
                    special.append(Path(entry))
    return list(filter(is_socket, special))


def _within_home(paths: Sequence[Path]) -> list[str]:
    home = Path.home()
    return [str(path.relative_to(home)) for path in paths if home in path.parents]
