import asyncio
import shlex
import socket
from contextlib import AsyncExitStack

import aiohttp
import msgspec
import pytest

from buzz_agents.harness.guests import Guests
from buzz_agents.harness.signer import Signer
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client.live_client import LiveClient
from buzz_core.client.signer_link import SignerLink
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from tests.support.git import git
from tests.support.programs import run, unused_port
from tests.support.relay import agent_of


class Sandbox:
    """A signer, and programs that are given its variables and no key."""

    def __init__(self, client, owner, guests):
        self.term = LeaseTerm(3600, "here", None, is_at_launch=True)
        self.asked = []
        self.answer = ""
        self.decided = asyncio.Event()
        self.decided.set()
        self.withdrawn = asyncio.Event()
        self.signer = Signer(client, owner, self.term, guests, self._decide, self._decide)

    async def start(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.own_variables = self.signer.variables(listener.getsockname()[1])
        self.link = SignerLink.parse(self.own_variables["BUZZ_SIGNER_URL"])
        closed = f"http://127.0.0.1:{unused_port()}"  # Whatever used a proxy would fail.
        proxies = dict.fromkeys(("http_proxy", "HTTP_PROXY", "https_proxy", "ALL_PROXY"), closed)
        self.variables = self.own_variables | proxies | {"no_proxy": "", "NO_PROXY": ""}
        await self.signer.start(listener)

    async def _decide(self, *question):
        self.asked.append(question)
        try:
            await self.decided.wait()
        except asyncio.CancelledError:
            self.withdrawn.set()
            raise
        return self.answer

    def buzz(self, line, stdin=b"", **variables):
        return run("buzz", *shlex.split(line), stdin=stdin, **self.variables | variables)

    def git(self, folder, *arguments, **variables):
        return git(folder, *arguments, **self.variables | variables)

    async def request(self, path, body, method="POST", headers=None):
        data = body if isinstance(body, bytes) else msgspec.json.encode(body)
        headers = self.link.headers | (headers or {})
        url = self.link.address.http + path
        async with aiohttp.request(method, url, data=data, headers=headers) as response:
            return response.status, await response.text()

    async def query(self, *filters):
        status, text = await self.request("/query", filters)
        assert status == 200, text
        return msgspec.json.decode(text)


@pytest.fixture
async def owner(relay):
    return await relay.peer()


@pytest.fixture
async def agent(relay, owner):
    return await relay.peer(agent_of(owner.identity))


@pytest.fixture
def channel(owner, agent):
    async def create(name, *others, private=False):
        id_ = await owner.create(name, private)
        await owner.publish(members.add(id_, agent.key, Role.BOT))
        for other in others:
            await owner.publish(members.add(id_, other.key))
        return id_

    return create


@pytest.fixture
async def sandbox_for(relay, owner, agent):
    async with AsyncExitStack() as stack:

        async def start(*guests, channel=None):
            client = await stack.enter_async_context(
                LiveClient.connect(relay.address, agent.identity)
            )
            sandbox = Sandbox(client, owner.key, Guests(tuple(x.key for x in guests), channel))
            await sandbox.start()
            stack.push_async_callback(sandbox.signer.close)
            return sandbox

        yield start


@pytest.fixture
async def sandbox(sandbox_for):
    return await sandbox_for()
