"""Who can wake an agent, and what stops agents from waking each other for ever."""

from dataclasses import replace

import pytest

from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.chat import messages, presence, reactions
from buzz_core.protocol.chat.messages import Message, RequestStatus
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

ME, BO, CY = "me", "bo", "cy"
ONLY_ME, ANYONE, NOBODY = Gate(), Gate(RespondTo.ANYONE), Gate(RespondTo.NOBODY)
WITH_BO, WITH_BOTH = (Gate(RespondTo.ALLOWLIST, frozenset(x)) for x in ([BO], [BO, CY]))
GATES = (ONLY_ME, WITH_BO, WITH_BOTH, ANYONE, NOBODY, Gate(allowlist=frozenset([CY])))


@pytest.mark.parametrize("gate", GATES)
def test_a_sibling_passes_exactly_when_nobody_could_borrow_it(gate):
    for other in GATES:
        borrowers = [
            x for x in (ME, BO, CY, "eve") if other.admits(x, ME) and not gate.admits(x, ME)
        ]
        assert gate.admits_sibling(other) == (not borrowers and gate != NOBODY), other
    assert gate.admits_sibling(None) == (gate == ANYONE)


@pytest.mark.parametrize(
    ("flag", "answers_owner", "to_bo"),
    [
        ("owner-only", True, "I answer only my owner, Ada."),
        ("allowlist", True, "You said: hello"),
        ("anyone", True, "You said: hello"),
        ("nobody", False, "I am set to answer nobody."),
    ],
)
async def test_the_gate_and_what_a_refused_sender_is_told(
    relay, enrolled, bo, flag, answers_owner, to_bo
):
    async with enrolled.running(f"--respond-to={flag}", f"--respond-to-allowlist={bo.me}"):
        assert await enrolled.answer_to(await bo.send(bo.lab, "@Scout hello")) == [to_bo]
        mine = await enrolled.answer_to(await enrolled.ask("hi"))
        assert (mine == ["You said: hi"]) == answers_owner
        (refusal,) = await enrolled.answer_to(await bo.send(bo.lab, "@Scout !shutdown"))
        assert refusal == "Only my owner can give me that command."
        direct = await bo.client.open_dm([enrolled.key])
        await bo.send(direct, "in private")
        assert (await until(direct.unread))[0].status is RequestStatus.REFUSED
    assert len(enrolled.prompts) == answers_owner + to_bo.startswith("You")


async def test_a_stranger_cannot_make_it_flood_the_channel(relay, scout):
    stranger = await relay.peer()
    for _ in range(30):
        await stranger.publish(messages.post(scout.channel.id, "hey", mentions=[scout.key]))
    await scout.answer_to(await scout.ask("hello"))
    assert sum(message.is_notice for message in scout.channel.unread()) == 10


async def test_the_gate_cannot_be_borrowed(relay, enrolled):
    gates = {"Closed": ONLY_ME, "Open": ANYONE, "Unlisted": None}
    siblings = [await enrolled.sibling(relay, name, gate) for name, gate in gates.items()]
    async with enrolled.running():
        for sibling in reversed(siblings):
            peer = await relay.peer(sibling.identity)
            await peer.publish(
                messages.post(enrolled.channel.id, "!shutdown", mentions=[enrolled.key])
            )
            sent = await peer.publish(
                messages.post(enrolled.channel.id, sibling.name, mentions=[enrolled.key])
            )
        assert await enrolled.answer_to(Message.parse(sent)) == ["You said: Closed"]
    assert len(enrolled.prompts) == 1


async def test_with_no_owner_it_says_so(relay, enrolled):
    enrolled.identity = replace(enrolled.identity, attestation=None)
    async with enrolled.running("--respond-to=anyone"):
        assert "I have no owner" in (await enrolled.answer_to(await enrolled.ask("hello")))[0]
    assert enrolled.prompts == []


async def test_a_chain_of_agents_pauses_also_across_a_restart_and_a_person_resumes_it(
    relay, enrolled
):
    ping, pong = [await enrolled.sibling(relay, name, ONLY_ME) for name in ("Ping", "Pong")]

    def pauses():
        return sum(each.status is RequestStatus.PAUSED for each in enrolled.channel.unread())

    async with ping.running("--max-agent-turns=2"):
        async with pong.running("--max-agent-turns=2"):
            await ping.ask("volley Ping Pong")
            await until(pauses)
        assert (len(ping.prompts), len(pong.prompts)) == (3, 2)
        async with pong.running("--max-agent-turns=2"):
            await pong.ask("!resume")
            await until(lambda: pauses() == 2)
            assert (len(ping.prompts), len(pong.prompts)) == (3, 3)
            await enrolled.owner.send(enrolled.channel, "carry on, both")
            await until(lambda: pauses() == 3)
    assert (len(ping.prompts), len(pong.prompts)) == (5, 5)


async def test_signals_never_start_a_turn_and_overheard_talk_gets_no_fallback(relay, enrolled):
    one, two = [await enrolled.sibling(relay, name, ONLY_ME) for name in ("One", "Two")]
    flags = ("--subscribe=all", "--kinds=5,7,9,20001,20002")
    async with one.running(*flags), two.running(*flags):
        said = await enrolled.owner.send(enrolled.channel, "say nothing much")
        for signal in (reactions.react(said.id, "👍"), presence.typing(enrolled.channel.id, None)):
            await enrolled.owner.client.publish(signal)
        for agent in (one, two):
            await until(lambda agent=agent: agent.prompts)
            await agent.wait_until_idle()
            await agent.answer_to(await agent.ask("!cancel"))
    assert [len(one.prompts), len(two.prompts), enrolled.channel.post(said.id).reply_count] == [
        1,
        1,
        0,
    ]


async def test_keywords_and_rules(enrolled):
    async def woken_by(*texts):
        before = len(enrolled.prompts)
        sent = [await enrolled.owner.send(enrolled.channel, text) for text in texts]
        await enrolled.answer_to(sent[-1])
        return enrolled.prompts[before:]

    async with enrolled.running("--keywords=c++,deploy"):
        (prompt,) = await woken_by("redeployed it", "time to DEPLOY")
        assert "[Buzz event: keyword]" in prompt
    (enrolled.folder / "rules.toml").write_bytes(
        b'\xef\xbb\xbf[[rules]]\r\nname = "fires"\r\nchannels = "All"\r\n'
        b"""filter = 'str_contains(content, "P1 && !") && !(kind != 9)'\r\n"""
    )
    async with enrolled.running("--subscribe=config", f"--config={enrolled.folder / 'rules.toml'}"):
        assert "[Buzz event: fires]" in (await woken_by("a P2", "a P1 && ! now"))[0]
        assert "not set to answer" in (await enrolled.answer_to(await enrolled.ask("hello")))[0]
