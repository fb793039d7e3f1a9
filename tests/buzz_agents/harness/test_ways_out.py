"""What the sandbox asks of the broker. The harness runs in this process, so a test can ask too."""

import asyncio
import json
from contextlib import asynccontextmanager, closing

import pytest

from buzz_agents.config.settings import AgentSettings
from buzz_agents.harness import lifecycle
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.approvals.broker import MAX_WAYS_OUT
from buzz_agents.harness.config import resolve
from buzz_agents.harness.harness import Harness
from buzz_agents.harness.main import buzz_acp
from buzz_agents.harness.scheduling.request import ConversationKey, RequestState
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.local import files
from buzz_core.local.keyfile import ensure_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.protocol.agents.permits import Permit, PermitKind, PermitRule
from tests.support import acp_steps
from tests.support.agent import acp_log
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until

HOST = Permit(PermitKind.HOST, "example.org")
PATH = Permit(PermitKind.READ, "/srv/data")
PUSH = Permit(PermitKind.PUSH, "buzz://repo")
WORKS = ({"wait": "go"}, acp_steps.says("I was blocked"), acp_steps.END)


@pytest.fixture
def working(enrolled, monkeypatch):
    """Yield the broker, the request of a turn that is at work, and its message."""
    started, run = [], Harness.run
    monkeypatch.setattr(Harness, "run", lambda self: started.append(self) or run(self))

    @asynccontextmanager
    async def working(*steps, **flags):
        flags |= {
            "private_key": enrolled.identity.keys.nsec,
            "auth_tag": enrolled.identity.attestation.to_json(),
            "relay_url": enrolled.owner.relay.websocket,
            "workdir": enrolled.folder,
            "takeover_timeout": 60,
            "agent_command": SCRIPTED_RUNTIME[0],
            "agent_args": SCRIPTED_RUNTIME[1],
        }
        line = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        given = buzz_acp.make_context("buzz-acp", line).params
        config = resolve.harness_config(AgentSettings.from_flat(given))
        lock = ProcessLock(config.state)
        with lock.claim(""), closing(Ledger(config.state / "ledger.db")) as ledger:
            ensure_keys(config.key_file, config.identity.keys)
            serving = asyncio.create_task(lifecycle._run(config, lock, ledger, []))
            await until(lambda: started or (serving.done() and serving.result()))
            try:
                question = await (enrolled.play(*steps) if steps else enrolled.ask("hang"))
                await until(lambda: enrolled.prompts)
                request = started[0].parts.request_in(ConversationKey(enrolled.channel.id))
                yield started[0].parts.approvals, request, question
            finally:
                (enrolled.folder / "go").touch()
                started[0].stop()
                await serving

    return working


async def decide(scout, **decision):
    approval = await scout.approval()
    await scout.owner.decide(approval, **decision)
    await until(lambda: approval not in scout.owner.state.pending_approvals())
    return approval


async def test_callers_share_a_card_that_tells_the_channel_little(enrolled, working):
    async with working(permission_mode="bypass-permissions") as (broker, request, question):
        calls = asyncio.gather(*(broker.refusal(request, HOST, "curl") for _ in range(3)))
        (notice,) = await enrolled.words(question, 1)
        assert "to reach a host" in notice and "example" not in notice
        approval = await decide(enrolled, allow=True)
        assert (approval.title, approval.action) == ("reach example.org", "curl")
        assert await calls == [""] * 3 and await broker.refusal(request, HOST) == ""
        assert broker.granted(request) == {HOST} and not broker.granted(None)
        await enrolled.ask("!cancel")
        await until(lambda: not broker.granted(request))


async def test_a_denial_holds_and_only_a_few_cards_wait(enrolled, working):
    async with working() as (broker, request, _):
        asking = asyncio.create_task(broker.refusal(request, HOST))
        await decide(enrolled, allow=False, reason="Use the mirror")
        assert "Use the mirror" in await asking
        assert await broker.refusal(request, HOST) == await asking
        for number in range(MAX_WAYS_OUT):
            broker.report_blocked(request, Permit(PermitKind.HOST, f"host{number}"), "")
        assert "such requests wait" in await broker.refusal(request, PATH)
        assert "no rule allows it" in await broker.refusal(None, HOST)


async def test_a_mode_that_refuses_asks_nobody(working):
    async with working(permission_mode="dont-ask") as (broker, request, _):
        assert "your owner is not asked" in await broker.refusal(request, HOST)


@pytest.mark.parametrize("allow", [True, False])
async def test_a_card_outlives_its_caller_and_its_turn(enrolled, working, allow):
    async with working(*WORKS) as (broker, request, question):
        asking = asyncio.create_task(broker.refusal(request, HOST))
        await enrolled.approval()
        asking.cancel()
        (enrolled.folder / "go").touch()
        await until(lambda: request.state is RequestState.ASKING)
        await decide(enrolled, allow=allow)
        await enrolled.wait_until_idle()
        expected = ["I was blocked"] * (1 + allow)
        await until(lambda: [x.text for x in enrolled.said(question)] == expected)
    assert len(enrolled.prompts) == 1 + allow
    assert ('now allows you to "reach example.org"' in enrolled.prompts[-1]) == allow


async def test_the_model_is_told_what_was_blocked(enrolled, working):
    async with working(agent_arg="--steers", approval_hold=0.1) as (broker, request, _):
        assert "your owner has been asked" in await broker.refusal(request, PATH)
        broker.report_blocked(request, HOST, "")
        (steering,) = await until(lambda: acp_log(enrolled.folder, "_session/steering"))
        assert "reach example.org" in json.dumps(steering)


@pytest.mark.parametrize("by_rule", [False, True])
async def test_a_path_starts_the_turn_again(enrolled, working, by_rule):
    async with working() as (broker, request, _):
        if by_rule:
            changes = []
            broker.on_rules_changed.append(lambda: changes.append(broker.granted(None)))
            await ApprovalApi(enrolled.owner.client.http).add_rule(
                PermitRule.new(enrolled.key, (PATH,))
            )
            assert await until(lambda: changes) == [{PATH}]
        broker.report_blocked(request, PATH, "cat /srv/data")
        if not by_rule:
            await decide(enrolled, allow=True)
        await until(lambda: len(enrolled.prompts) == 2)
        assert "read /srv/data" in enrolled.prompts[1] and broker.granted(request) == {PATH}


@pytest.mark.parametrize("by_rule", [False, True])
async def test_a_fetch_allowed_by_hand_opens_its_host(enrolled, working, by_rule):
    if by_rule:
        rule = PermitRule.new(enrolled.key, (Permit(PermitKind.PROGRAM, "curl"),))
        await ApprovalApi(enrolled.owner.client.http).add_rule(rule)
    call = acp_steps.asks_to("a", kind="execute", rawInput={"command": "curl https://example.org"})
    async with working(call, {"wait": "go"}, acp_steps.END) as (broker, request, _):
        if by_rule:
            (enrolled.folder / "go").touch()
            broker._grant = lambda *_: pytest.fail("A rule opens no host")
            await enrolled.wait_until_idle()
            return
        changes = []
        broker.on_rules_changed.append(lambda: changes.append(broker.granted(request)))
        approval = await decide(enrolled, allow=True)
        assert approval.is_unsandboxed == (not broker.config.is_sandboxed)
        assert await until(lambda: changes) == [{HOST}] and not broker.granted(None)
        assert await broker.refusal(request, HOST) == ""


async def test_a_read_outside_is_left_to_the_sandbox(enrolled, working, monkeypatch):
    def reading(*paths):
        places = [{"path": each} for each in paths]
        return ToolCall("Read", "read", {"file_path": paths[0], "limit": 5}, places)

    async with working() as (broker, request, _):
        monkeypatch.setenv("HOME", str(files.home().parent))
        for path in ("/srv/data", "~/notes"):
            assert (await broker._judge(None, reading(path), False)).allows
        for paths in (["a.txt"], ["/srv/data", "a.txt"], [f"~/{files.home().name}/key"]):
            assert not (await broker._judge(None, reading(*paths), False)).allows
        asking = asyncio.create_task(broker._judge(request, reading("a.txt"), False))
        approval = await decide(enrolled, allow=True)
        assert (approval.action, approval.arguments) == ("a.txt", '"limit": 5')
        await asking


async def test_a_grant_is_not_lost_when_a_denial_ends_the_turn(enrolled, working):
    arguments = {"command": "rm -rf tests", "description": "Tidy"}
    call = acp_steps.asks_to("a", kind="execute", rawInput=arguments)

    async def steer(turn, text, with_rejection):
        """As Claude Code does, which reads the words only once its call has been answered."""
        return not with_rejection

    async with working(call, *WORKS) as (broker, request, _):
        broker.waiting.steer = steer
        command = await enrolled.approval()
        broker.report_blocked(request, HOST, "")
        (host,) = (each.approval for each in broker.waiting.all() if each.card.way_out)
        broker.answers.decide(host.id, allow=True)
        await until(lambda: not request.approvals.notes)
        broker.answers.decide(command.id, allow=False, reason="Keep them")
        await until(lambda: len(enrolled.prompts) == 2)
        assert '"rm -rf tests". Your owner said no' in enrolled.prompts[1]
        assert 'now allows you to "reach example.org"' in enrolled.prompts[1]


async def test_a_push_is_allowed_once_and_not_asked_for_twice(enrolled, working):
    call = acp_steps.asks_to("a", kind="execute", rawInput={"command": "git -C app push"})
    async with working(call, *WORKS) as (broker, request, _):
        await decide(enrolled, allow=True)
        await until(lambda: '"optionId": "yes"' in (enrolled.folder / "acp.jsonl").read_text())
        assert await asyncio.wait_for(broker.refusal(request, PUSH, "main"), 10) == ""
        for allow in (True, False):
            asking = asyncio.create_task(broker.refusal(request, PUSH, "main"))
            await decide(enrolled, allow=allow)
            assert (await asking == "") == allow
