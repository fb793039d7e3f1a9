"""A command changes only what it is given."""

import json

import pytest

from buzz_core.nostr import Template
from buzz_core.protocol import tags
from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.agents.personas import PersonaRecord
from buzz_core.protocol.chat import channels, emoji, messages
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.kinds import Kind
from tests.support.relay import dated, person
from tests.support.waiting import until

OTHERS = ("image", "https://example.org/a.png")
EMOJI_SLOT = emoji.save({}, None).tags[0]


@pytest.mark.parametrize(
    ("kind", "slot", "line", "content"),
    [
        (
            Kind.ADD_POLICY,
            (),
            "channels set-add-policy --policy nobody",
            {"channel_add_policy": "nobody"},
        ),
        (Kind.PROFILE, (), "users set-profile --about Hi", {"about": "Hi"}),
        (Kind.ARTICLE, (("d", "a"), ("title", "A")), "notes set --name a --content {}", None),
        (
            Kind.EMOJI_SET,
            (EMOJI_SLOT,),
            "emoji set --shortcode a --url https://example.org/b",
            None,
        ),
    ],
)
async def test_a_records_other_fields_and_tags_stay(ada, buzz, kind, slot, line, content):
    await ada.publish(Template(kind, '{"name":"Scout","limits":[1]}', (*slot, OTHERS)))
    assert (await buzz(line)).code == 0
    (record,) = await ada.read({"kinds": [kind], "authors": [ada.key]})
    assert OTHERS in record.tags
    if content:
        assert json.loads(record.content) == {"name": "Scout", "limits": [1], **content}


async def test_a_lists_private_items_stay_unless_content_is_given(ada, buzz):
    await ada.publish(Template(Kind.MUTES, "encrypted items"))
    for flag, content in (("", "encrypted items"), ("--content ''", "")):
        assert (
            await buzz(f"""social set-list --kind 10000 --tags '[["t","a"]]' {flag}""")
        ).code == 0
        (record,) = await ada.read({"kinds": [Kind.MUTES]})
        assert (record.content, record.tags) == (content, (("t", "a"),))


def test_an_agents_and_a_personas_record_keep_what_another_client_wrote():
    me = person()
    before = '{"name":"Old","respond_to_allowlist":["a"],"colour":"red"}'
    previous = me.sign(Template(Kind.MANAGED_AGENT, before, (("d", "x"), ("shared", "true"))))
    agent = directory.record("x", "New", Gate(), previous)
    fields = json.loads(agent.content)
    assert (fields["name"], fields["colour"]) == ("New", "red")
    assert not fields.get("respond_to_allowlist")
    persona = PersonaRecord("New").save("x", previous, shared=False)
    assert (json.loads(persona.content)["colour"], persona.tags) == ("red", (("d", "x"),))
    assert "colour" not in PersonaRecord("New").save("x", me.sign(persona), shared=True).content


async def test_when_a_channel_or_a_dm_was_created_does_not_move(relay, ada, buzz):
    channel = Channel(channels.new_id(), "old")
    created = await ada.publish(dated(channel.create(), tags.next_timestamp()[0] - 300))
    await buzz(f"dms open --pubkey {person().key}")
    (dm,) = (await buzz("dms list")).json

    async def has_newer_record():
        for id_ in (channel.id, dm["dm_id"]):
            await buzz(f"channels topic --channel {id_} --topic {tags.next_timestamp()[1]}")
        records = await ada.read({"kinds": [Kind.CHANNEL]})
        return all(each.created_at > dm["created_at"] for each in records)

    await until(has_newer_record)
    listed = {x["channel_id"]: x["created_at"] for x in (await buzz("channels list")).json}
    assert listed == {channel.id: created.created_at, dm["dm_id"]: dm["created_at"]}
    assert (await buzz("channels get --channel old")).json["created_at"] == created.created_at
    assert (await buzz("dms list")).json == [dm]


async def test_reactions_are_counted_and_removed_in_any_spelling(relay, ada, buzz):
    bo, channel = await relay.peer(), await ada.create()
    message = await ada.publish(messages.post(channel, "Done"))
    for written in ("white_check_mark", "✅\ufe0f"):
        await bo.publish(tags.stamped(Kind.REACTION, written, ("e", message.id)))
    await buzz(f"reactions add --event {message.id} --emoji :white_check_mark:")
    (row,) = (await buzz(f"reactions get --event {message.id}")).json["reactions"]
    assert (row["emoji"][0], row["count"]) == ("✅", 2)

    await buzz(f"reactions remove --event {message.id} --emoji ✅", who=bo.identity)
    assert [x.content for x in await ada.read({"kinds": [Kind.REACTION]})] == ["✅"]
