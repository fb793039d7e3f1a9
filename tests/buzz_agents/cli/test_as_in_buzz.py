"""What Buzz's own command was seen to take and print."""

import json

from PIL import Image

from buzz_core.protocol.people import profiles
from tests.support.programs import unused_port
from tests.support.relay import agent_of


async def test_an_attestation_may_have_lost_its_quotes(buzz, ada):
    agent = agent_of(ada.identity)
    bare = agent.attestation.to_json().replace('"', "")
    sent = (await buzz("social publish --content Hi", who=agent, BUZZ_AUTH_TAG=bare)).json
    (note,) = await ada.read({"ids": [sent["event_id"]]})
    assert agent.attestation.tag in note.tags
    assert (await buzz("users get", who=agent, BUZZ_AUTH_TAG="[auth,x]")).code == 3


async def test_a_deployment_limits_the_policies_for_being_added(buzz):
    limit = {"BUZZ_ACP_ALLOWED_CHANNEL_ADD_POLICIES": "owner_only, nobody"}
    refused = await buzz("channels set-add-policy --policy anyone", **limit)
    assert (refused.code, "only owner_only or nobody" in refused.complaint) == (1, True)
    assert (await buzz("channels set-add-policy --policy nobody", **limit)).json["accepted"]


async def test_an_error_says_whether_to_try_again(buzz):
    away = await buzz(f"--relay http://127.0.0.1:{unused_port()} channels list")
    assert json.loads(away.complaint)["retryable"] is True
    for line in ("channels join --channel nowhere", "channels join"):
        assert json.loads((await buzz(line)).complaint)["retryable"] is False


async def test_found_channels_are_in_order_of_name_and_open_ones_are_public(buzz, ada):
    for name in ("plan-b", "plan-c", "plan-a"):
        await ada.create(name, private=name == "plan-b")
    found = [(x["name"], x["visibility"]) for x in (await buzz("channels search --query pl")).json]
    assert found == [("plan-a", "public"), ("plan-b", "private"), ("plan-c", "public")]


async def test_an_owners_agents_come_with_their_owner(buzz, ada, relay):
    agent = await relay.peer(agent_of(ada.identity))
    await agent.publish(profiles.describe("Scout"))
    stranger = (await relay.peer()).identity
    for who, is_mine in ((ada.identity, True), (agent.identity, True), (stranger, False)):
        (row,) = (await buzz(f"users get --name scout --owner {ada.key}", who=who)).json
        told = [row[name] for name in ("verification", "owner_pubkey", "owned_by_me")]
        assert told == ["verified", ada.key, is_mine]


async def test_a_pictures_blurhash_goes_on_its_message_and_outlasts_an_edit(buzz, ada, tmp_path):
    await ada.create("room")
    Image.new("RGB", (8, 8), "teal").save(picture := tmp_path / "shot.png")
    blurhash = (await buzz(f"upload file --file {picture}")).json["blurhash"]
    sent = (await buzz(f"messages send --channel room --content See --file {picture}")).json
    edit = (await buzz(f"messages edit --event {sent['event_id']} --content Look")).json
    events = await ada.read({"ids": [sent["event_id"], edit["event_id"]]})
    assert [f"blurhash {blurhash}" in x.tags_named("imeta")[0] for x in events] == [True, True]
