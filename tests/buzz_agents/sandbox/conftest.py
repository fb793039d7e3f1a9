import pytest

from tests.support.sandboxed import SandboxedAgent, web


@pytest.fixture
async def agent(relay, tmp_path):
    return await SandboxedAgent.in_a_home(relay, tmp_path)


@pytest.fixture
async def internet(agent):
    """Every host name leads to this server, through what the harness takes for its own proxy."""
    async with web() as server:
        agent.variables |= {"http_proxy": server.proxy, "https_proxy": server.proxy}
        yield server
