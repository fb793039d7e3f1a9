"""Starting in a container's conditions, and leaving when idle or told to."""

import asyncio
import os
import shutil

import pytest

from buzz_core.local.files import agent_folder, home
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.chat import messages, presence
from buzz_core.protocol.kinds import Kind
from tests.support.agent import Scout
from tests.support.programs import SCRIPTED_RUNTIME, program, run, started, unused_port
from tests.support.proxy import relay_behind_proxy
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

IDLE = "--exit-after-inactivity=2"


async def goodbyes(scout):
    place = scout.owner.state.dm_with([scout.key])
    wanted = place and messages.written_by(scout.key, place.id, 0)
    found = await scout.owner.client.http.query(wanted) if wanted else []
    return [*map(messages.Message.parse, found)]


async def outlasts_its_idle_time(process):
    waiting = asyncio.create_task(process.wait())
    done, _ = await asyncio.wait([waiting], timeout=3.5)
    waiting.cancel()
    return not done


async def test_traffic_is_not_activity_and_what_comes_as_it_leaves_is_not_lost(enrolled, bo):
    scout, ada = enrolled, enrolled.owner
    async with scout.running(IDLE) as process:

        async def has_gone_despite_traffic():
            await bo.send(bo.lab, "@Scout let me in")
            await bo.client.publish(presence.typing(bo.lab.id, None))
            await ada.send(scout.channel, "Just talking")
            await scout.ask("!resume")
            await asyncio.sleep(0.2)
            return process.returncode is not None or ada.state.dm_with([scout.key])

        await until(has_gone_despite_traffic)
        late = await scout.ask("say late")
        assert await process.wait() == 0
    (goodbye,) = await until(lambda: goodbyes(scout))
    assert goodbye.is_notice and "2 seconds with nothing to do. Start or deploy" in goodbye.text
    await until(lambda: not ada.state.people.is_present(scout.key))
    assert not scout.prompts
    shutil.rmtree(agent_folder(scout.key, home()))
    async with scout.running():
        assert await scout.answer_to(late) == ["late"]


async def test_an_approval_and_a_job_that_it_gave_out_keep_it(relay, enrolled):
    scout, ada = enrolled, enrolled.owner
    question = await scout.ask_ahead("run true")
    async with scout.running(IDLE) as process:
        approval = await scout.approval()
        assert await outlasts_its_idle_time(process)
        brief = JobRequest(
            channel=scout.channel.id, assignee=ada.me, task="Sign", thread=question.id
        )
        job = Job(scout.identity.sign(brief.template()))
        await (await relay.http_client(scout.identity)).publish(job.request)
        await ada.decide(approval, allow=True)
        await scout.wait_until_idle()
        assert await outlasts_its_idle_time(process)
        (scout.folder / "job.txt").write_text("say")
        await ada.client.publish(job.update(Kind.JOB_RESULT, "Signed"))
        assert await process.wait() == 0
    assert "Signed" in scout.prompts[-1]


async def test_it_leaves_though_its_relay_has_gone(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        scout = await Scout.enrol(relay, tmp_path / "work")
        async with scout.running(IDLE, at=proxy.address) as process:
            proxy.drop(stay_down=True)
            assert await process.wait() == 0


def pod(scout, folder, relay_url):
    """The variables of a launch with one writable folder, and a key mounted as a Secret is."""
    secret = folder / "secret"
    (secret / "..2026").mkdir(parents=True)
    (secret / "..2026/key").write_text(scout.identity.keys.nsec)
    (secret / "..2026/key").chmod(0o440)
    (secret / "..data").symlink_to("..2026")
    (secret / "key").symlink_to("..data/key")
    (folder / "home").mkdir(mode=0o555)
    (folder / "data/work").mkdir(parents=True)
    return {
        "PATH": os.defpath,
        "HOME": str(folder / "home"),
        "BUZZ_HOME": str(folder / "data"),
        "BUZZ_RELAY_URL": relay_url,
        "BUZZ_PRIVATE_KEY_FILE": str(secret / "key"),
        "BUZZ_AUTH_TAG": scout.identity.attestation.to_json(),
        "BUZZ_ACP_WORKDIR": str(folder / "data/work"),
        "BUZZ_ACP_AGENT_COMMAND": SCRIPTED_RUNTIME[0],
        "BUZZ_ACP_AGENT_ARGS": SCRIPTED_RUNTIME[1],
        "BUZZ_ACP_EXIT_AFTER_INACTIVITY": "7200",
    }


async def test_it_runs_on_variables_and_a_mounted_key_and_sigterm_is_clean(enrolled, tmp_path):
    scout, url = enrolled, enrolled.owner.relay.websocket
    first, second = (pod(scout, tmp_path / name, url) for name in ("first", "second"))
    async with started("buzz-acp", ready="Online", env=first) as (process, _):
        assert await scout.words(done := await scout.ask("hello"), 1) == ["You said: hello"]
        cut_short = await scout.ask("run true")
        await scout.approval()
        process.terminate()
        assert await process.wait() == 0
    assert not [*(tmp_path / "first/home").iterdir()] and not await goodbyes(scout)
    second["BUZZ_ACP_PERMISSION_MODE"] = "bypass-permissions"
    async with started("buzz-acp", ready="Online", env=second):
        await until(lambda: "The owner said yes" in [x.text for x in scout.said(cut_short)])
    assert len(scout.said(done)) == 1


async def test_an_unreachable_relay_is_a_failure_that_the_log_names(enrolled, tmp_path):
    url = f"ws://127.0.0.1:{unused_port()}"
    ended = await run("buzz-acp", **pod(enrolled, tmp_path / "pod", url))
    assert ended.code == 1 and f"Cannot reach the relay at {url}" in ended.complaint


async def test_sigterm_while_it_connects_is_clean(enrolled, tmp_path):
    callers = []
    async with await asyncio.start_server(lambda _, x: callers.append(x), "127.0.0.1") as silent:
        url = f"ws://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        variables = pod(enrolled, tmp_path / "pod", url)
        process = await asyncio.create_subprocess_exec(program("buzz-acp"), env=variables)
        try:
            await until(lambda: callers)
        finally:
            process.terminate()
        code = await process.wait()
        callers[0].close()
    assert code == 0
