import json
import os

from buzz_core.nostr import to_npub
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import profiles
from tests.support.programs import started, variables_for

CONTROLS = "\x7f\x80\x9b\x9d\u061c\u200f\u2028\u202e\u2066"


async def test_json_holds_no_raw_control_and_keeps_its_value(relay, ada, buzz):
    channel = await ada.create()
    await ada.publish(messages.post(channel, f"é\\{CONTROLS}"))
    listed = (await buzz(f"messages get --channel {channel}")).out
    watch = ("messages", "watch", "--channel", channel, "--since", "1")
    env = os.environ | variables_for(ada.identity, relay.address)
    async with started("buzz", *watch, ready="content", env=env) as (_, found):
        streamed = found.string
    for text, row in ((listed, json.loads(listed)[0]), (streamed, json.loads(streamed))):
        assert row["content"] == f"é\\{CONTROLS}" and set(CONTROLS).isdisjoint(text)


async def test_a_table_marks_a_name_whose_double_is_in_none_of_its_rows(relay, ada, buzz):
    for peer in (ada, await relay.peer()):
        await peer.publish(profiles.describe("Ada"))
    channel = await ada.create()
    await ada.publish(messages.post(channel, "hello"))
    for line in (f"messages get --channel {channel}", "users get"):
        assert f"Ada ⟦{to_npub(ada.key)[:13]}⟧" in (await buzz(f"--format table {line}")).out
