"""What lies outside channels, and who may read each."""

import pytest

from buzz_core.nostr import Template, nip44
from buzz_core.protocol.chat import messages, reactions
from tests.support.relay import agent_of, person

SEALED = nip44.encrypt("secret", bytes(32))
NOT_OWNER = "restricted: observer frame is not authorized for this agent owner"


@pytest.fixture
async def cast(relay):
    ada = await relay.peer()
    return ada, await relay.peer(agent_of(ada.identity)), await relay.peer()


def frame(recipient, agent, sort, content=SEALED):
    return Template(24200, content, (("p", recipient.key), ("agent", agent.key), ("frame", sort)))


async def test_observer_frames_pass_only_between_an_agent_and_its_owner(cast):
    ada, agent, eve = cast
    inboxes = [(await each.subscribe({"kinds": [24200], "#p": [each.key]}))[0] for each in cast]
    telemetry = await agent.publish(frame(ada, agent, "telemetry"))
    control = await ada.publish(frame(agent, agent, "control"))
    await agent.publish(frame(ada, agent, "unheard-of"))
    assert await agent.refusal(frame(eve, agent, "telemetry")) == NOT_OWNER
    assert await eve.refusal(frame(agent, agent, "control")) == NOT_OWNER
    assert "NIP-44" in await agent.refusal(frame(ada, agent, "telemetry", "plain text"))
    heard = [await each.live(inbox) for each, inbox in zip(cast, inboxes, strict=True)]
    assert heard == [[telemetry], [control], []]
    assert await ada.read({"kinds": [24200], "#p": [ada.key]}) == []


async def test_memory_is_for_the_agent_and_its_owner(cast):
    ada, agent, eve = cast
    memory = await agent.publish(Template(30174, SEALED, (("d", "a" * 64), ("p", ada.key))))
    assert await agent.read({"kinds": [30174], "authors": [agent.key]}) == [memory]
    assert await ada.read({"kinds": [30174], "#p": [ada.key]}) == [memory]
    assert await eve.read({"kinds": [30174], "authors": [agent.key]}) == (
        "restricted: agent-engram reads require authors=[self] or #p=[self]"
    )
    assert await eve.read({"ids": [memory.id]}) == []
    assert (
        await eve.refusal(reactions.react(memory.id, "x"))
        == "invalid: reaction target event not found"
    )
    assert "one d tag" in await agent.refusal(
        Template(30174, SEALED, (("d", "core"), ("p", ada.key)))
    )
    await agent.publish(messages.retract(memory.id))
    assert await eve.read({"kinds": [5]}) == []


async def test_usage_is_for_the_owner_alone(cast):
    ada, agent, eve = cast
    usage = await agent.publish(Template(44200, SEALED, (("p", ada.key), ("agent", agent.key))))
    assert await ada.read({"kinds": [44200], "#p": [ada.key]}) == [usage]
    assert await eve.read({"ids": [usage.id]}) == await agent.read({"ids": [usage.id]}) == []
    misdirected = Template(44200, SEALED, (("p", eve.key), ("agent", agent.key)))
    assert (await agent.refusal(misdirected)).startswith("restricted:")


@pytest.mark.parametrize("kind", [30175, 30178])
async def test_a_definition_is_its_authors_unless_shared(cast, kind):
    ada, _, eve = cast
    live, _ = await eve.subscribe({"kinds": [kind]})
    private = await ada.publish(Template(kind, "{}", (("d", "scout"),)))
    assert (await ada.read({"kinds": [kind]}), await eve.read({"kinds": [kind]})) == ([private], [])
    sharing = Template(kind, "{}", (("d", "scout"), ("shared", "true")))
    shared = await ada.publish(sharing.replacing(private.created_at))
    assert await eve.read({"kinds": [kind]}) == await eve.live(live) == [shared]
    assert "shared" in await ada.refusal(Template(kind, "{}", (("d", "x"), ("shared", "1"))))


@pytest.mark.parametrize("kind", [30078, 30177, 30315, 30023])
async def test_a_record_is_replaced_and_deleted_by_its_address(cast, kind):
    ada, _, eve = cast
    first = await ada.publish(Template(kind, "one", (("d", "a:b"),)))
    second = await ada.publish(Template(kind, "two", (("d", "a:b"),)).replacing(first.created_at))
    assert await eve.read({"kinds": [kind], "#d": ["a:b"]}) == [second]
    deletion = Template(5, tags=(("a", f"{kind}:{ada.key}:a:b"),))
    assert await eve.refusal(deletion) == "invalid: must be event author"
    await ada.publish(Template(5, "", deletion.tags, first.created_at))
    assert await eve.read({"kinds": [kind]}) == [second]
    await ada.publish(deletion.replacing(second.created_at))
    assert await eve.read({"kinds": [kind]}) == []


async def test_a_gift_wrap_has_any_signer_and_one_reader(cast):
    ada, _, eve = cast
    wrap = Template(1059, SEALED, (("p", ada.key),)).sign(person().keys)
    assert await eve.submit(wrap) == (True, "")
    assert await ada.read({"kinds": [1059], "#p": [ada.key]}) == [wrap]
    assert await eve.read({"ids": [wrap.id]}) == []
