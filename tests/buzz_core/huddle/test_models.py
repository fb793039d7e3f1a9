import asyncio
import hashlib
import json
import sys
from importlib import metadata
from typing import get_args

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from packaging.requirements import Requirement

from buzz_agents.config.settings import ANNOTATIONS
from buzz_core.huddle import extra, models

DATA = bytes(range(256)) * 100_000
GET = """
import json
from buzz_core.errors import BuzzError
from buzz_core.huddle import models
shown = []
try:
    sizes = [x.stat().st_size for x in models.files_of(models.of_voice("john"), shown.append)]
    print(json.dumps([sizes, shown]))
except BuzzError as error:
    print(json.dumps(str(error)))
"""


@pytest.mark.cold
async def test_a_model_comes_from_the_hub_once_with_its_progress_and_no_token(tmp_path):
    asked = []

    async def serve(request):
        asked.append(request)
        if is_down:
            raise web.HTTPNotFound
        digest = hashlib.sha256(request.path.encode()).hexdigest()
        return web.Response(body=DATA, headers={"ETag": digest, "X-Repo-Commit": "a" * 40})

    async def get():
        variables = {
            "HOME": str(tmp_path),
            "HF_ENDPOINT": str(hub.make_url("")),
            "HF_TOKEN": "dummy",
        }
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", GET, env=variables, stdout=asyncio.subprocess.PIPE
        )
        return json.loads((await process.communicate())[0])

    app = web.Application()
    app.router.add_get("/rhasspy/piper-voices/resolve/main/{file:.*}", serve)
    async with TestServer(app) as hub:
        is_down = True
        assert (await get()).startswith("Could not download the voice john from Hugging Face")
        is_down = False
        sizes, shown = await get()
        assert sizes == [len(DATA)] * 2 and shown == sorted(shown) and 0 < shown[0] < shown[-1] == 1
        assert not any("Authorization" in each.headers for each in asked)
        asked.clear()
        assert (await get(), asked) == ([sizes, []], [])


def test_a_voice_follows_from_the_key_unless_one_is_chosen():
    keys = [hashlib.sha256(bytes([n])).hexdigest() for n in range(100)]
    assert len({*map(models.voice_for, keys)}) == 9
    assert {models.voice_for(key, "john") for key in keys} == {models.Voice("john")}


def test_the_agents_setting_names_every_voice():
    assert get_args(get_args(get_args(ANNOTATIONS["voice"])[0])[0]) == models.VOICES


def test_the_extra_and_all_that_it_needs_have_no_torch_and_no_gpl():
    seen, wanted = {}, [*map(Requirement, extra.requirements())]
    while wanted:
        if (name := wanted.pop().name) not in seen:
            seen[name] = metadata.metadata(name)
            needs = map(Requirement, metadata.requires(name) or ())
            wanted += (x for x in needs if not x.marker or x.marker.evaluate({"extra": ""}))
    assert extra.is_installed() and "onnxruntime" in seen and "torch" not in seen
    for name, fields in seen.items():
        stated = [x[:200] for key, x in fields.items() if key.startswith(("License", "Classifier"))]
        assert not any("GPL" in each for each in stated), name
