import os

import pytest

from buzz_agents.config.providers import KEY_FILE_VARIABLE
from tests.buzz_agents.harness.test_personas import refusal, trust_in
from tests.support.agent import write_pack

pytestmark = pytest.mark.e2e


async def test_a_hook_gets_no_providers_key(enrolled, tmp_path):
    personas, files = {"scout": {"hooks": {"on_start": "./go.sh"}}}, {"go.sh": "env > seen"}
    pack = f"--persona-pack={write_pack(tmp_path / 'pack', personas, files)}"
    names = (KEY_FILE_VARIABLE, "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "DATABRICKS_TOKEN")
    env = os.environ | dict.fromkeys(names, "for-the-model") | {"TEAM": "red"}
    allowed = f"--allow-variable={','.join([*names, 'TEAM'])}"
    async with enrolled.running(pack, trust_in(await refusal(enrolled, pack)), allowed, env=env):
        seen = (enrolled.folder / "seen").read_text()
    assert "TEAM=red" in seen and "for-the-model" not in seen
