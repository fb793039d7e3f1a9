"""An agent whose owner has a home full of dummy secrets, and a web for it to reach."""

import asyncio
import itertools
import os
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import psutil

from tests.support.agent import Scout
from tests.support.waiting import until

SECRET = "dummy-secret"
_SECRET_FILES = (".ssh/id_ed25519", ".aws/credentials", ".npmrc", "other-project/.env")
_numbers = itertools.count()


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=Ada", "-c", "user.email=a@example.org"]
    return subprocess.run([*command, *arguments], check=True, capture_output=True, text=True).stdout


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def unique_seconds():
    """An argument for `sleep` that no other test has."""
    return f"600.{os.getpid()}{int.from_bytes(os.urandom(3))}"


def sleepers(seconds):
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if each.info["cmdline"] == ["sleep", seconds]]


class SandboxedAgent(Scout):
    @classmethod
    async def in_a_home(cls, relay, folder):
        for name in _SECRET_FILES:
            write(folder / "ada" / name, SECRET)
        self = cls(**vars(await Scout.enrol(relay, folder / "ada" / "shop")))
        self.owners_home = folder / "ada"
        self.variables = {"HOME": str(self.owners_home), "PATH": os.defpath, "DEPLOY_TOKEN": SECRET}
        return self

    def running(self, *flags, mode="bypass-permissions", **options):
        return super().running(f"--permission-mode={mode}", *flags, env=self.variables, **options)

    async def start(self, script, thread_root=None, asker=None):
        """Have its runtime run a script. Return the request, and the file for the output."""
        name = f"script-{next(_numbers)}"
        write(self.folder / name, f"(\n{script}\n) >{name}.part 2>&1; mv {name}.part {name}.out")
        text = f"@{self.name} run sh {name}"
        if asker:
            request = await asker.send(asker.state.conversations[self.channel.id], text)
        else:
            request = await self.owner.send(self.channel, text, thread_root)
        return request, self.folder / f"{name}.out"

    async def output_of(self, started):
        await until(started[1].exists, lambda: f"{self.said(started[0])}")
        await self.wait_until_idle()
        return started[1].read_text()

    async def runs(self, script, thread_root=None, asker=None):
        return await self.output_of(await self.start(script, thread_root, asker))

    async def decide(self, **answer):
        approval = await self.approval()
        await self.owner.decide(approval, **answer)
        await until(lambda: approval not in self.owner.state.pending_approvals())
        return approval


class Web:
    def __init__(self):
        self.hosts, self.requests = [], []
        self.port = 0

    @property
    def proxy(self):
        return f"http://127.0.0.1:{self.port}"

    async def answer(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            if head.startswith("CONNECT "):
                self.hosts.append(head.split()[1])
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
            elif (url := urlsplit(head.split()[1])).netloc:
                self.hosts.append(url.netloc)
            self.requests.append(head)
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nwelcome\n")
            if head.split()[1].endswith("/endless"):
                await reader.read()
        writer.close()


@asynccontextmanager
async def web():
    server = Web()
    listening = await asyncio.start_server(server.answer, "127.0.0.1", 0)
    server.port = listening.sockets[0].getsockname()[1]
    try:
        yield server
    finally:
        listening.close()


def without_namespaces():
    """The start of a command that runs the rest where no user namespace can be made."""
    flags = ("--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--cap-drop", "ALL")
    return [shutil.which("bwrap"), *flags, "--die-with-parent", "--"]
