"""PyPI's buzzkit, a client built on Block's own SDK, in a process of its own."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.peers import installed

_CLIENT = Path(__file__).parents[1] / "interop" / "buzzkit_client.py"


@asynccontextmanager
async def buzzkit(address, identity, connect=True):
    """Yield a function that calls a method of its client."""
    pipe = asyncio.subprocess.PIPE
    python = installed("python/bin/python")
    process = await asyncio.create_subprocess_exec(python, _CLIENT, stdin=pipe, stdout=pipe, env={})

    def write(value):
        process.stdin.write(json.dumps(value).encode() + b"\n")

    async def call(method, *arguments, **options):
        write([method, arguments, options])
        answer = await process.stdout.readline()
        assert answer, f"buzzkit failed in {method}"
        return json.loads(answer)

    auth_tag = identity.attestation.to_json() if identity.attestation else None
    write([address.websocket, identity.keys.nsec, auth_tag])
    try:
        if connect:
            await call("connect")
        yield call
    finally:
        process.stdin.close()
        await process.wait()
