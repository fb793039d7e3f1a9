import pytest

from tests.support.agent import Scout


@pytest.fixture
async def enrolled(relay, tmp_path):
    return await Scout.enrol(relay, tmp_path / "work")


@pytest.fixture
async def scout(enrolled):
    async with enrolled.running():
        yield enrolled


@pytest.fixture
async def bo(relay, enrolled):
    """Another person in the agent's channel."""
    workspace = await relay.workspace("Bo")
    workspace.lab = await workspace.client.create_or_join("lab")
    await workspace.load(workspace.lab)
    return workspace
