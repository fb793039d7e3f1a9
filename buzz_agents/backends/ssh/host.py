"""The host's side: check, store and start a launch, or end and remove it."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from buzz_agents.backends import preflight
from buzz_agents.backends.launch import KEY_FILE_VARIABLE, PACK_FILE, PACK_VARIABLE, Launch, name_of
from buzz_agents.backends.ssh import stored, systemd
from buzz_agents.backends.ssh.config import SshConfig
from buzz_agents.config.deploy_payload import RemovalRequest
from buzz_agents.readiness import is_ready, stop, wait_until
from buzz_agents.redaction import last_lines
from buzz_core.errors import BuzzError
from buzz_core.local import files
from buzz_core.local.process_lock import ProcessLock

_START_SECONDS = 60
_STOP_SECONDS = 60


def deploy(launch: Launch, config: SshConfig) -> None:
    lock = ProcessLock(files.agent_folder(launch.identity.key, files.home()))
    folder = lock.folder / "ssh"
    with files.lock_at(folder / "deploy.lock"):
        if lock.is_kept_stopped():  # Told to stop, it may not have exited yet.
            wait_until(lambda: not lock.is_running(), _STOP_SECONDS)
        if lock.is_running():
            return
        path = _search_path(config)
        remedy = "Install it, or name its folder in the setting path."
        preflight.check_runtime(launch.runtime, path, remedy)
        preflight.check_relay(launch.relay, launch.identity)
        _store(launch, config, folder, path)
        if launch.persona:
            try:
                preflight.check_servers(folder / PACK_FILE, path, remedy)
            except BuzzError:
                stored.delete(folder)
                raise
        command = stored.command_for(folder)
        harness = (
            systemd.SystemdService(launch.name, command)
            if systemd.is_usable()
            else _Detached(command)
        )
        _wait_until_ready(harness, lock, folder)


def remove(removal: RemovalRequest, _: SshConfig) -> bool:
    lock = ProcessLock(files.agent_folder(removal.pubkey, files.home()))
    folder = lock.folder / "ssh"
    if not folder.exists():
        return False
    with files.lock_at(folder / "deploy.lock"), files.writing(folder):
        systemd.remove(name_of(removal.pubkey))
        stop(lock)
        # If the host is its owner's machine, the rest of the folder is the owner's to delete.
        is_owners = (lock.folder / stored.KEY_FILE).exists()
        shutil.rmtree(lock.folder if removal.erase and not is_owners else folder)
    return True


def _search_path(config: SshConfig) -> str:
    more = [str(_on_host(folder)) for folder in config.path.split(":") if folder]
    return os.pathsep.join([*more, os.environ.get("PATH", os.defpath)])


def _on_host(written: str) -> Path:
    return Path.home() / written.removeprefix("~/") if written != "~" else Path.home()


def _store(launch: Launch, config: SshConfig, folder: Path, path: str) -> None:
    workdir = files.private_folder(_on_host(config.folder or f"buzz-agents/{launch.name}"))
    key_file = folder / stored.KEY_FILE
    files.write_private(key_file, launch.key_file_text.encode())
    ours = {KEY_FILE_VARIABLE: str(key_file), "BUZZ_HOME": str(files.home()), "PATH": path}
    (folder / PACK_FILE).unlink(missing_ok=True)
    if launch.persona:
        files.write_private(folder / PACK_FILE, launch.persona.pack)
        ours[PACK_VARIABLE] = str(folder / PACK_FILE)
    variables = launch.variables(config.inactivity_seconds) | ours
    stored.StoredLaunch([*launch.arguments, f"--workdir={workdir}"], variables).store_in(folder)


class _Detached:
    """A process in a session of its own, which outlives the login."""

    def __init__(self, command: list[str]) -> None:
        devnull = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, stdin=devnull, stdout=devnull, stderr=devnull, start_new_session=True
        )

    def is_running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
        self._process.kill()


def _wait_until_ready(
    harness: _Detached | systemd.SystemdService, lock: ProcessLock, folder: Path
) -> None:
    ended = wait_until(lambda: is_ready(lock) or not harness.is_running(), _START_SECONDS)
    if is_ready(lock):
        return
    harness.stop()
    stored.delete(folder)
    cause = "stopped as it started" if ended else f"did not start in {_START_SECONDS} seconds"
    raise BuzzError(
        f"buzz-acp {cause}. Correct what its log names, and deploy again.\n"
        + (last_lines(stored.log_of(folder)) or "Its log is empty.")
    )
