"""The harness as a systemd user service."""

from buzz_agents import systemd
from buzz_agents.redaction import last_lines
from buzz_agents.systemd import systemctl
from buzz_core.errors import BuzzError
from buzz_core.local.files import write_private

# With no [Install] section: a start at boot would bring back an agent that was told to stop.
_UNIT = """\
[Unit]
Description={name}
StartLimitIntervalSec=600
StartLimitBurst=5

[Service]
ExecStart=:{command}
Restart=on-failure
RestartSec=10
KillMode=mixed
TimeoutStopSec=60
"""


def is_usable() -> bool:
    """Unless the account lingers, its services end with its last login, which is this one."""
    return systemd.is_running() and systemd.enable_linger()


class SystemdService:
    def __init__(self, name: str, command: list[str]) -> None:
        self._unit = f"{name}.service"
        text = _UNIT.format(name=name, command=" ".join(map(systemd.quoted, command)))
        write_private(systemd.unit_path(self._unit), text.encode())
        _systemctl_or_raise("daemon-reload")
        systemctl("reset-failed", self._unit)  # Fails if it never ran.
        _systemctl_or_raise("restart", self._unit)

    def is_running(self) -> bool:
        return not systemctl("is-active", self._unit).returncode

    def stop(self) -> None:
        systemctl("stop", self._unit)


def remove(name: str) -> None:
    unit = f"{name}.service"
    if (path := systemd.unit_path(unit)).exists():
        systemctl("stop", unit)
        path.unlink()
        systemctl("daemon-reload")


def _systemctl_or_raise(*arguments: str) -> None:
    if (result := systemctl(*arguments)).returncode:
        raise BuzzError(
            f"systemd did not start the agent. Try `systemctl --user {' '.join(arguments)}` "
            f"there.\n{last_lines(result.stderr)}"
        )
