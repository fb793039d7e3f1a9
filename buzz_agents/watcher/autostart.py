"""Have systemd or launchd run the watcher, which then runs your relay and agents."""

import hashlib
import os
import plistlib
import shlex
import sys
from pathlib import Path

from buzz_agents import shims, systemd
from buzz_core.errors import BuzzError
from buzz_core.local.files import write_private, writing
from buzz_core.text import one_line

# A service starts with almost no variables. Keys and passwords stay out of its file.
_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "SSL_CERT_FILE", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
# KillMode: the relay and agents outlast a restart of the watcher.
_UNIT = """\
[Unit]
Description=buzz-tui: your relay, agents and notifications
StartLimitIntervalSec=0

[Service]
ExecStart=:{command}
Environment={variables}
Restart=on-failure
RestartSec=5
KillMode=process

[Install]
WantedBy=default.target
"""


class _Systemd:
    def __init__(self, name: str) -> None:
        self._unit = f"{name}.service"
        self.path = systemd.unit_path(self._unit)

    def install(self, variables: dict[str, str], at_boot: bool) -> None:
        if not systemd.is_running():
            command = shlex.join(["env", f"BUZZ_HOME={variables['BUZZ_HOME']}", *_command()])
            raise BuzzError(
                "Your account has no systemd here. Have this machine's own service manager, or "
                f"cron's @reboot, run: {command}"
            )
        if at_boot and not systemd.enable_linger():
            raise BuzzError(
                "Your account may not start services at boot. Run "
                "`sudo loginctl enable-linger $USER`, or choose login."
            )
        text = _UNIT.format(
            command=" ".join(map(systemd.quoted, _command())),
            variables=" ".join(systemd.quoted(f"{k}={v}") for k, v in variables.items()),
        )
        write_private(self.path, text.encode(errors="surrogateescape"))
        for verb in (("daemon-reload",), ("enable", self._unit), ("restart", self._unit)):
            _run_or_raise("systemctl", "--user", *verb)

    def start(self) -> bool:
        return not systemd.systemctl("start", self._unit).returncode

    def unload(self) -> None:
        systemd.systemctl("disable", "--now", self._unit)


class _Launchd:
    def __init__(self, name: str) -> None:
        self._name, self._domain = name, f"gui/{os.getuid()}"
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{name}.plist"

    def install(self, variables: dict[str, str], at_boot: bool) -> None:
        if at_boot:
            raise BuzzError("macOS starts your programs only once you log in. Choose login.")
        job = {
            "Label": self._name,
            "ProgramArguments": _command(),
            "EnvironmentVariables": variables,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "AbandonProcessGroup": True,
        }
        self.unload()
        write_private(self.path, plistlib.dumps(job))
        _run_or_raise("launchctl", "bootstrap", self._domain, str(self.path))

    def start(self) -> bool:
        return not systemd.run("launchctl", "kickstart", f"{self._domain}/{self._name}").returncode

    def unload(self) -> None:
        systemd.run("launchctl", "bootout", f"{self._domain}/{self._name}")


def is_on(home: Path) -> bool:
    return _service(home).path.exists()


def turn_on(home: Path, *, at_boot: bool) -> Path:
    """Return the service's file."""
    proxies = {*_PROXY_VARIABLES, *map(str.lower, _PROXY_VARIABLES)}
    variables = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_VARIABLES or (name in proxies and "@" not in value)
    }
    service = _service(home)
    service.install(variables | {"BUZZ_HOME": str(home)}, at_boot)
    return service.path


def turn_off(home: Path) -> None:
    service = _service(home)
    service.unload()
    with writing(service.path):
        service.path.unlink(missing_ok=True)


def start(home: Path) -> bool:
    """Return whether it is on, and its manager has been asked to run it."""
    return is_on(home) and _service(home).start()


def _service(home: Path) -> _Systemd | _Launchd:
    name = f"buzz-tui-{hashlib.sha256(os.fsencode(home)).hexdigest()[:8]}"
    return _Launchd(name) if sys.platform == "darwin" else _Systemd(name)


def _command() -> list[str]:
    return [*shims.command_of("buzz_agents.watcher"), "--supervise"]


def _run_or_raise(*command: str) -> None:
    if (result := systemd.run(*command)).returncode:
        raise BuzzError(f"`{shlex.join(command)}` failed: {one_line(result.stderr, 400)}")
