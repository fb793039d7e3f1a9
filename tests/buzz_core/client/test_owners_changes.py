"""Another key's edit or deletion counts only if an attestation proves it the author's owner."""

import pytest

from buzz_core.client.api.search import MessageSearch
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.storage.cache import END_OF_TIME, Cache
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.profiles import Profile
from tests.support.relay import agent_of, dated, person
from tests.support.waiting import until

ADA, EVE, ROOM = person(), person(), channels.new_id()
AGENT = agent_of(ADA)
PROFILE = AGENT.sign(profiles.describe("Dev"))


def profile_of(key):
    return Profile.parse(PROFILE) if key == AGENT.key else Profile.unknown(key)


@pytest.mark.parametrize("proof", ["profile", "message"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("deleter", "stays"), [(ADA, False), (AGENT, False), (EVE, True)])
def test_in_the_timeline_and_the_cache_in_any_order(deleter, stays, step, proof):
    said = AGENT.sign(messages.post(ROOM, "wrong"), attested=proof == "message")
    right = ADA.sign(messages.edit(ROOM, said.id, "right"))
    forged = EVE.sign(messages.edit(ROOM, said.id, "forged"))
    known = profile_of if proof == "profile" else Profile.unknown
    conversation, cache = Conversation(Channel(ROOM, "room"), "me", known), Cache(None, "me")
    cache.save_records([PROFILE] if proof == "profile" else [])
    for event in [said, right, deleter.sign(messages.retract(said.id))][::step]:
        conversation.apply(event)
        cache.save_events(ROOM, [event], None)
    conversation.apply(forged)
    shown = [(x.message.text, x.message.corrected_by) for x in conversation.timeline()]
    assert shown == ([("right", ADA.key)] if stays else [])
    kept = {x.content for x in cache.page(ROOM, 0, END_OF_TIME, 10) if x.content}
    assert kept == ({"wrong", "right"} if stays else set())
    cache.close()


def test_an_attestation_of_another_key_gives_no_rights():
    said = person().sign(messages.post(ROOM, "mine").with_tags(AGENT.attestation.tag))
    conversation = Conversation(Channel(ROOM, "room"), ADA.key)
    conversation.apply(said)
    conversation.apply(ADA.sign(messages.edit(ROOM, said.id, "hers")))
    conversation.apply(ADA.sign(messages.retract(said.id)))
    assert [x.message.text for x in conversation.timeline()] == ["mine"]


async def test_a_search_shows_the_owners_words_only_with_that_proof(relay):
    bo, ada, agent = await relay.workspace("Bo"), await relay.peer(ADA), await relay.peer(AGENT)
    room = await ada.create()
    bare = AGENT.sign(messages.post(room, "port 80"), attested=False)
    await (await relay.http_client(AGENT)).publish(bare)
    await ada.publish(messages.edit(room, bare.id, "port 443"))

    async def found():
        page = await MessageSearch("port", bo.state, bo.client.http).next_page()
        return [(each.text, each.corrected_by) for each in page]

    assert await found() == [("port 80", None)]
    await agent.publish(profiles.describe("Dev"))
    assert await found() == [("port 443", ADA.key)]


async def test_a_search_needs_no_profile_if_the_message_proves_the_owner(relay):
    bo, ada, agent = await relay.workspace("Bo"), await relay.peer(ADA), await relay.peer(AGENT)
    room = await ada.create()
    said = await agent.publish(messages.post(room, "port 80"))
    await ada.publish(messages.edit(room, said.id, "port 443"))
    [found] = await MessageSearch("port", bo.state, bo.client.http).next_page()
    assert (found.text, found.corrected_by) == ("port 443", ADA.key)


async def test_a_correction_outdates_an_edit_that_is_dated_ahead(relay):
    ada, agent = await relay.workspace("Ada", ADA), await relay.peer(AGENT)
    await agent.publish(profiles.describe("Dev"))
    room = await ada.client.create_or_join("room")
    await ada.load(room)
    said = await agent.publish(messages.post(room.id, "one"))
    await agent.publish(dated(messages.edit(room.id, said.id, "two"), said.created_at + 600))
    await until(lambda: room.post(said.id) and room.post(said.id).message.text == "two")
    await until(lambda: room.can_change(room.post(said.id).message))
    await ada.edit(room, room.post(said.id).message, "three")
    assert room.post(said.id).message.text == "three"
