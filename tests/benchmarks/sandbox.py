"""Print its table in docs/benchmarks.md: what the sandbox adds. Each row has it on and off."""

import asyncio
import contextlib
import io
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.agent import Scout, acp_messages
from tests.support.programs import relay_process
from tests.support.relay import clients_of
from tests.support.sandboxed import git, write

MODES = ("off", "on")
SERVER = """
import socket, sys, time
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
chunk = bytes(250_000)
while True:
    with listener.accept()[0] as client:
        bits_a_second = float(client.recv(9999).split()[1][1:])
        client.sendall(b"HTTP/1.0 200 OK\\r\\nContent-Length: 100000000\\r\\n\\r\\n")
        started = time.monotonic()
        for sent in range(400):
            time.sleep(max(started + sent * 2e6 / bits_a_second - time.monotonic(), 0))
            client.sendall(chunk)
"""
SUITE = """
import subprocess, sys, pytest
@pytest.mark.parametrize("n", range(300))
def test_it(tmp_path, n):
    (tmp_path / "a.py").write_text(f"print(sum(range({n} * 1000)))")
    assert subprocess.run([sys.executable, "-IS", tmp_path / "a.py"], capture_output=True).stdout
"""


@contextlib.asynccontextmanager
async def agents(folder, *flags):
    """One agent for each mode, each in a repository of 5,000 files."""
    async with (
        relay_process(folder / "relay") as (_, address),
        clients_of(address) as relay,
        contextlib.AsyncExitStack() as stack,
    ):
        first = await Scout.enrol(relay, folder / "off")
        scouts = dict(zip(MODES, (first, await first.sibling(relay, "Boxed")), strict=True))
        for mode, scout in scouts.items():
            for number in range(5000):
                write(scout.folder / f"src/{number % 20}/{number % 250}/{number}.txt", "")
            write(scout.folder / "test_it.py", SUITE)
            git(scout.folder, "init")
            git(scout.folder, "add", ".")
            options = (f"--sandbox={mode}", "--permission-mode=bypass-permissions", *flags)
            await stack.enter_async_context(scout.running(*options))
        yield scouts


async def start_ms(scout):
    """From the mention to `initialize` at a runtime that was not running."""
    count, sent_at = len(acp_messages(scout.folder, "initialize")), time.time()
    question = await scout.ask("say hi")
    await asyncio.sleep(0.4)  # Reading the runtime's log now would take a core from it.
    await scout.answer_to(question)
    arrived = acp_messages(scout.folder, "initialize")[count]
    await asyncio.sleep(2.5)  # Until it has stopped the idle runtime.
    return 1000 * (arrived["at"] - sent_at)


async def command_ms(scout, command):
    (result := scout.folder / "took").unlink(missing_ok=True)
    script = f"a=$(date +%s%N); {command} || exit; echo $(($(date +%s%N) - a)) >t; mv t took"
    write(scout.folder / "timed", script)
    await scout.ask("run sh timed")
    while not result.exists():
        await asyncio.sleep(0.5)
    await scout.wait_until_idle()
    return int(result.read_text()) / 1e6


async def compare(name, scouts, measure, tries):
    times = [[await measure(scouts[mode]) for mode in MODES] for _ in range(tries + 1)]
    off, on = map(statistics.median, zip(*times[1:], strict=True))
    return f"| {name} | {off:,.0f} ms | {on:,.0f} ms | {on - off:+,.0f} ms; {on / off - 1:+.0%} |"


async def rows(folder):
    async with agents(folder / "start", "--idle-pool-sleep=1") as scouts:
        yield await compare("A runtime's start", scouts, start_ms, 15)
    server = await asyncio.create_subprocess_exec(sys.executable, "-c", SERVER, stdout=-1)
    port = int(await server.stdout.readline())
    curl = "curl -sf --noproxy '' -o /dev/null http://localhost:{}/{}".format
    commands = {
        "A suite of 300 tests": f"{sys.executable} -m pytest -q test_it.py",
        "100 MB at 1 Gbit/s": curl(port, 1e9),
        "100 MB at the speed of loopback": curl(port, 1e15),
    }
    try:
        async with agents(folder / "work", f"--allow-host=localhost:{port}") as scouts:
            for name, line in commands.items():
                yield await compare(name, scouts, lambda x, line=line: command_ms(x, line), 7)
    finally:
        server.kill()
        await server.wait()


async def main(folder):
    out = sys.stdout
    with contextlib.redirect_stdout(io.StringIO()):
        async for row in rows(folder):
            print(row, file=out, flush=True)


if __name__ == "__main__":
    print("| | Off | On | Added |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["BUZZ_HOME"] = f"{temporary}/home"
        for part in ("start", "work"):
            Path(temporary, part).mkdir()
        asyncio.run(main(Path(temporary)))
