import asyncio

import pytest

from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import Unreachable
from buzz_core.local import git
from buzz_core.protocol import workflows
from buzz_core.protocol.chat import messages
from tests.support.proxy import relay_behind_proxy
from tests.support.waiting import until
from tests.support.workflows import say, text_of


async def test_a_write_whose_answer_is_lost_happens_once_or_is_said_to_be_in_doubt(
    tmp_path, monkeypatch
):
    async def unanswered(write, *, stay_down=False):
        async def has_arrived():
            return len(await ada.read(written)) > before

        before, proxy.is_deaf = len(await ada.read(written)), True
        writing = asyncio.create_task(write)
        await until(has_arrived)
        proxy.drop(stay_down=stay_down)
        return await writing

    monkeypatch.setattr("buzz_core.client.transport.http._RESEND_PAUSES", (0, 0))
    async with relay_behind_proxy(tmp_path) as (relay, proxy):
        ada = await relay.peer()
        room, written = await ada.create(), {"kinds": [9, 30620], "authors": [ada.key]}
        async with HttpClient(proxy.address, ada.identity) as http:
            assert (await unanswered(http.publish(messages.post(room, "one")))).accepted
            workflow_api = WorkflowApi(http)
            saved = await unanswered(workflow_api.save(room, text_of(say("x"))))
            assert await workflow_api.get(workflows.result_in(saved.message)["workflow_id"])
            with pytest.raises(Unreachable, match=r"was saved, .* secret was lost"):
                await unanswered(workflow_api.save(room, text_of(say("x"), on="webhook")))
            with pytest.raises(Unreachable, match="may have arrived"):
                await unanswered(http.publish(messages.post(room, "two")), stay_down=True)
        assert len(await ada.read(written)) == 4


async def test_git_gives_up_on_a_connection_that_has_gone_silent(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_HTTP_LOW_SPEED_TIME", "1")
    async with relay_behind_proxy(tmp_path) as (_, proxy):
        proxy.is_deaf = True
        with pytest.raises(git.GitFailed, match="too slow"):
            await git.output_of("ls-remote", f"{proxy.address.http}/git/app.git", limit=100)
