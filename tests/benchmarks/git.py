"""Cloning 200 MB from the relay, beside `git http-backend`, and what that does to chat."""

import asyncio
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from tests.support.git import git, project_on
from tests.support.programs import relay_process, unused_port
from tests.support.relay import clients_of
from tests.support.waiting import until

MEMORY = Path("/dev/shm")
ROUNDS = 7
FILES, FILE_BYTES = 2000, 100_000


class Backend(BaseHTTPRequestHandler):
    """The least that a web server can add: the program writes straight to the socket."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n")
        variables = {
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROJECT_ROOT": sys.argv[2],
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "PATH": os.environ["PATH"],
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
        }
        subprocess.run(["git", "http-backend"], input=body, stdout=self.connection, env=variables)

    do_POST = do_GET  # noqa: N815


async def seconds_to_clone(project, url):
    # In memory if it can be: a real client's writes would not queue before the relay's own.
    target, start = tempfile.mkdtemp(dir=MEMORY if MEMORY.is_dir() else None), time.perf_counter()
    cloned = await project.git(project.owner, "clone", "--bare", url, target)
    seconds = time.perf_counter() - start
    assert cloned.code == 0, cloned.err
    await asyncio.to_thread(shutil.rmtree, target)
    return seconds


async def chat_during_clones(project, url, reader, relay):
    """Return each message's delay in ms, and the relay's size after it."""

    async def clone():
        for _ in range(ROUNDS):
            await seconds_to_clone(project, url)

    live, _ = await reader.subscribe(tags.channel_filter(project.channel, [Kind.MESSAGE], 0))
    delays, sizes, cloning = [], [], asyncio.create_task(clone())
    while not cloning.done():
        event = project.owner.identity.sign(messages.post(project.channel, "Still here"))
        start = time.perf_counter()
        sending = asyncio.create_task(project.owner.submit(event))
        await reader.expect("EVENT", live)
        delays.append(1000 * (time.perf_counter() - start))
        await sending
        sizes.append(relay.memory_info().rss)
        await asyncio.sleep(0.02)
    await cloning
    await reader.send("CLOSE", live)
    return delays, sizes


def spread(name, delays):
    return {
        f"{name}, median, ms": statistics.median(delays),
        f"{name}, 95th percentile, ms": statistics.quantiles(delays, n=20)[-1],
        f"{name}, slowest, ms": max(delays),
    }


async def measure(folder, project, relay, reader):
    for number in range(FILES):
        (project.folder / f"{number}.bin").write_bytes(random.Random(number).randbytes(FILE_BYTES))
    await project.commit()
    before = relay.memory_info().rss
    assert (await project.push(project.owner, "main")).code == 0
    port, root = unused_port(), folder / "relay" / "git" / project.name.owner
    backend = subprocess.Popen([sys.executable, "-m", __spec__.name, str(port), str(root)])
    try:
        url = f"http://127.0.0.1:{port}/app.git"

        async def answers():
            return (await git(folder, "ls-remote", url)).code == 0

        await until(answers)
        os.sync()
        ours, theirs = [], []
        for _ in range(ROUNDS):
            theirs.append(await seconds_to_clone(project, url))
            ours.append(await seconds_to_clone(project, project.url))
        delays, sizes = await chat_during_clones(project, project.url, reader, relay)
        control, _ = await chat_during_clones(project, url, reader, relay)
    finally:
        backend.terminate()
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    return {
        "Clone from `git http-backend`, s": theirs,
        "Clone from the relay, s": ours,
        "Ratio": ours / theirs,
        "Memory that the push and the clones add, MB": (max(sizes) - before) / 1e6,
        **spread("Chat delivery meanwhile", delays),
        **spread("Chat delivery during the clones from `git http-backend`", control),
    }


async def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        async with relay_process(folder / "relay") as (process, address), clients_of(address) as on:
            project = await project_on(on, folder / "work")
            reader = await project.add(await on.peer())
            figures = await measure(folder, project, psutil.Process(process.pid), reader)
    for name, value in figures.items():
        print(f"| {name} | {value:.2f} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Backend).serve_forever()
    asyncio.run(main())
