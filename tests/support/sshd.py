"""An sshd of our own on loopback, with its own keys, configuration and HOME."""

import asyncio
import getpass
import os
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_core.local.files import agent_folder
from buzz_core.local.process_lock import ProcessLock
from tests.support.programs import program, unused_port

_SERVER = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/client.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
PermitUserRC no
SetEnv "HOME={home}" ZDOTDIR={folder} "BUZZ_HOME={home}/data" PATH={folder}/bin:/usr/bin:/bin
"""
_CLIENT = """\
Host box
HostName 127.0.0.1
Port {port}
User {user}
IdentityFile {folder}/client
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {folder}/known_hosts
GlobalKnownHostsFile none
"""


@dataclass
class Host:
    folder: Path
    port: int

    @property
    def home(self):
        return self.folder / "home 100% $of it"

    @property
    def settings(self):
        return {"host": "box", "ssh_config": str(self.folder / "ssh_config")}

    def instance(self, key):
        return ProcessLock(agent_folder(key, self.home / "data"))

    def install(self, name, script):
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o700)

    def new_key(self, name):
        (self.folder / name).unlink(missing_ok=True)
        command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name]
        subprocess.run(command, check=True)
        return (self.folder / f"{name}.pub").read_text()


@asynccontextmanager
async def running_sshd(folder):
    host = _prepared(Host(folder, unused_port()))
    server = await asyncio.create_subprocess_exec(
        "/usr/sbin/sshd", "-D", "-e", "-f", folder / "sshd_config", stderr=subprocess.PIPE
    )
    try:
        assert b"Server listening" in (line := await server.stderr.readline()), line
        yield host
    finally:
        for state in host.home.glob("data/agents/*"):
            if running := ProcessLock(state).running():
                os.kill(running.pid, 15)
        with suppress(ProcessLookupError):
            server.terminate()
        await server.communicate()


def _prepared(host):
    folder, programs = host.folder, host.home / ".local" / "bin"
    programs.mkdir(parents=True)
    (programs / "buzz-acp").symlink_to(program("buzz-acp"))  # As pipx and uv do.
    (folder / "bin").mkdir()
    for name in ("systemctl", "loginctl"):  # Never this machine's own.
        host.install(name, "exit 1")
    host.new_key("client")
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{host.port} {host.new_key('host')}")
    values = {"folder": folder, "home": host.home, "port": host.port, "user": getpass.getuser()}
    (folder / "sshd_config").write_text(_SERVER.format(**values))
    (folder / "ssh_config").write_text(_CLIENT.format(**values))
    if not os.geteuid():  # Root's sshd needs the empty folder that its service would make.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    return host
