import pytest

from tests.support.mock_model import mock_model
from tests.support.peers import RUNTIMES
from tests.support.real_agent import RealAgent


@pytest.fixture
async def model():
    async with mock_model() as mock:
        yield mock


@pytest.fixture
async def agent(relay, tmp_path, model, name):
    """An agent, not yet running, on the runtime that the test's `name` gives."""
    return await RealAgent.on(RUNTIMES[name], relay, tmp_path, model)
