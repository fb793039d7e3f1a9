"""A server for a task to start. It answers with its name, and how many bytes it was sent."""

import asyncio

from tests.support.sandboxed import write
from tests.support.waiting import until

_SERVER = """
import socket, sys, time
port, name, host, delay = sys.argv[1:]
time.sleep(float(delay))
family = socket.AF_INET6 if ":" in host else socket.AF_INET
listener = socket.create_server((host, int(port)), family=family, backlog=200)
while True:
    with listener.accept()[0] as client:
        client.sendall(f"{name} {len(client.makefile('rb').read())}".encode())
"""


def serving(dev, port, name, host="127.0.0.1", delay=0):
    """Return the line that starts it in the background."""
    if not (script := dev.logs / "server.py").exists():
        write(script, _SERVER)
    return f"python3 {script} {port} {name} {host} {delay} >/dev/null 2>&1 </dev/null &"


async def ports_of(dev, root, *ports):
    def has_them():
        return (task := dev.task(root)) and task.latest.ports == ports

    await until(has_them, lambda: f"{dev.task(root)}")


async def ask(port, data):
    """It answers only once we have closed our half of the connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(data)
        writer.write_eof()
        return await reader.read()
    finally:
        writer.close()
