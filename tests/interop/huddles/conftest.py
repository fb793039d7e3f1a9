import pytest

from buzz_core.huddle import models
from tests.support.peers import installed
from tests.support.sound import sound_server


@pytest.fixture(autouse=True)
def speech_models(isolated, monkeypatch):
    monkeypatch.setenv(models.FOLDER_VARIABLE, str(installed("speech-models")))


@pytest.fixture
async def sound(monkeypatch):
    async with sound_server() as server:
        monkeypatch.setenv("PULSE_SERVER", server.address)
        yield server
