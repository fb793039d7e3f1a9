import json

from buzz_core.nostr import Filter
from buzz_core.protocol.people import members, profiles
from tests.support.programs import unused_port
from tests.support.relay import agent_of, person


async def test_messages(relay, ada, buzz):
    room, agent = await ada.create("room"), agent_of(ada.identity)
    await ada.publish(profiles.describe("Ada L"))
    text = "@ada l: `$HOME`, @types/node\nEOF\n"
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    sent = (await buzz("messages send --channel '#Room' --content -", saved, agent)).json
    root = sent.pop("event_id")
    assert sent == {"accepted": True, "message": "", "mention_pubkeys": [ada.key]}
    (event,) = await ada.read(Filter(ids=[root]))
    assert (event.content, event.value("auth")) == (text, ada.key)

    send = f"messages send --channel {room} --content"
    reply = (await buzz(f"{send} first --reply-to {root}")).json["event_id"]
    nested = (await buzz(f"{send} second --reply-to {reply}")).json["event_id"]
    thread = (await buzz(f"messages thread --channel room --event {nested}")).json
    assert [row["id"] for row in thread] == [root, reply, nested]
    assert thread[2]["tags"][1:3] == [["e", root, "", "root"], ["e", reply, "", "reply"]]
    shallow = await buzz(f"messages thread --channel room --event {root} --depth-limit 1")
    assert len(shallow.json) == 2

    assert (await buzz(f"messages edit --event {reply} --content revisé")).json["accepted"]
    found = await buzz("messages search --query revise --author 'Ada L'")
    assert [row["id"] for row in found.json] == [reply]
    assert (await buzz(f"messages delete --event {nested}")).json["accepted"]
    rows = (await buzz("--format compact messages get --channel room")).json
    assert [(row["id"], *row) for row in rows] == [
        (id_, "id", "content", "created_at") for id_ in (root, reply)
    ]


async def test_forum_votes_and_diffs(ada, buzz):
    await ada.create("room")
    post = (await buzz("messages send --channel room --kind 45001 --content idea")).json["event_id"]
    assert (await buzz(f"messages vote --event {post} --direction down")).json["accepted"]
    diff = (
        "messages send-diff --channel room --diff - --repo https://example.com/r --commit abc1234"
    )
    assert (await buzz(diff, b"+line\n" * 20_000)).json["accepted"]
    (vote,), (stored,) = await ada.read({"kinds": [45002]}), await ada.read({"kinds": [40008]})
    assert (vote.content, stored.content, stored.value("truncated")) == (
        "-",
        "+line\n" * 10_240,
        "true",
    )


async def test_channels_and_canvas(ada, buzz):
    bo = person()
    made = await buzz("channels create --name Plans --type stream --visibility private")
    room = made.json["channel_id"]
    assert (await buzz("channels list", who=bo)).json == []
    for line in (f"add-member --pubkey {bo.keys.npub} --role bot", "topic --topic Q3"):
        assert (await buzz(f"channels {line} --channel plans")).json["accepted"]
    roster = (await buzz(f"channels members --channel {room}", who=bo)).json
    assert roster == [{"pubkey": ada.key, "role": "owner"}, {"pubkey": bo.key, "role": "bot"}]
    mine = await buzz("--format compact channels list --member", who=bo)
    assert mine.json == [{"channel_id": room, "name": "Plans"}]

    assert (await buzz("canvas get --channel plans")).out == "null\n"
    for text in ("first", "# Second\n"):
        assert (await buzz("canvas set --channel plans --content -", text.encode())).json[
            "accepted"
        ]
    assert (await buzz("canvas get --channel plans", who=bo)).out == "# Second\n"

    assert (await buzz("channels archive --channel plans")).json["accepted"]
    assert (await buzz("channels search --query PLA")).json == []
    (found,) = (await buzz("channels search --query PLA --include-archived")).json
    assert (found["topic"], found["archived"]) == ("Q3", True)


async def test_errors_are_json_with_upstreams_exit_codes(ada, buzz):
    room = await ada.create("room")
    await ada.publish(members.join(room))
    send = "messages send --channel room --content"
    for result, category, code in [
        (await buzz("messages send"), "user_error", 1),
        (await buzz("channels create --name ROOM"), "user_error", 1),
        (await buzz(f"{send} -", b"\xff"), "user_error", 1),
        (await buzz(f"{send} -", b"x" * 70_000), "user_error", 1),
        (await buzz(f"{send} hi --mention {person().key}"), "user_error", 1),
        (await buzz("canvas get --channel nowhere"), "not_found", 1),
        (await buzz(f"--relay ws://127.0.0.1:{unused_port()} channels list"), "network_error", 2),
        (await buzz("channels leave --channel room"), "relay_error", 2),
        (await buzz("channels list", BUZZ_PRIVATE_KEY=""), "auth_error", 3),
        (await buzz("channels list", BUZZ_AUTH_TAG="[]"), "auth_error", 3),
        (await buzz("channels list", BUZZ_PRIVATE_KEY="nsec1x"), "key_error", 3),
    ]:
        assert (json.loads(result.complaint)["error"], result.code) == (category, code)
