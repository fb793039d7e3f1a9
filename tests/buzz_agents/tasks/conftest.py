import pytest

from tests.support.project import ProjectAgent


@pytest.fixture
async def dev(relay, tmp_path):
    return await ProjectAgent.in_a_project(relay, tmp_path)
