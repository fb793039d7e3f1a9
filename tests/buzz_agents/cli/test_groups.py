import hashlib
import json
from datetime import datetime

from PIL import Image

from buzz_core.nostr import Filter, nip44
from buzz_core.protocol import tags
from buzz_core.protocol.agents import observer
from buzz_core.protocol.chat import messages, presence
from buzz_core.protocol.people import members, profiles
from tests.support.relay import agent_of, person, running_relay
from tests.support.waiting import until


async def named(relay, name, identity=None):
    peer = await relay.peer(identity)
    await peer.publish(profiles.describe(name))
    return peer


async def test_reactions(relay, ada, buzz):
    event = await ada.publish(messages.post(await ada.create(), "hi"))
    on, bo = f"--event {event.id}", person()
    for who in (ada.identity, bo):
        assert (await buzz(f"reactions add {on} --emoji 👍", who=who)).json["accepted"]
    await buzz(f"reactions add {on} --emoji Ship --emoji-url https://example.com/s.png")
    again = (await buzz(f"reactions add {on} --emoji 👍")).json
    assert (again["accepted"], again["message"]) == (False, "duplicate: reaction already exists")
    custom, thumbs = (await buzz(f"reactions get {on}")).json["reactions"]
    assert custom == {"emoji": ":ship:", "count": 1, "pubkeys": [ada.key]}
    assert (thumbs["count"], set(thumbs["pubkeys"])) == (2, {ada.key, bo.key})
    for emoji in ("👍", "ship"):
        assert (await buzz(f"reactions remove {on} --emoji {emoji}")).json["accepted"]
    assert (await buzz(f"reactions get {on}")).json == {
        "reactions": [{"emoji": "👍", "count": 1, "pubkeys": [bo.key]}]
    }
    assert "no such reaction" in (await buzz(f"reactions remove {on} --emoji 👍")).complaint


async def test_dms_and_names_in_place_of_ids(relay, ada, buzz):
    bo, cy = await named(relay, "Bo B"), await named(relay, "Cy")
    assert "dms open" in (await buzz("messages get --channel @cy")).complaint
    dm = (await buzz("dms open --pubkey 'bo b'")).json["dm_id"]
    sent = await buzz("messages send --channel '@Bo B' --content hi --mention 'Bo B'")
    assert sent.json["mention_pubkeys"] == [bo.key]
    assert (await bo.read({"kinds": [9]}))[0].value("h") == dm
    larger = (await buzz(f"dms add-member --channel {dm} --pubkey Cy")).json["dm_id"]
    assert (await buzz(f"dms hide --channel {dm}")).json["accepted"]
    listed = {
        row["dm_id"]: set(row["participants"])
        for row in (await buzz("dms list --include-hidden")).json
    }
    assert listed == {dm: {ada.key, bo.key}, larger: {ada.key, bo.key, cy.key}}
    assert [row["dm_id"] for row in (await buzz("dms list")).json] == [larger]
    await bo.publish(messages.post(dm, "something new"))
    await buzz(f"dms hide --channel {larger}")
    assert [row["dm_id"] for row in (await buzz("dms list")).json] == [dm]

    await ada.create("room")
    await buzz("channels add-member --channel room --pubkey Cy")
    twin = await named(relay, "Cy")
    assert twin.identity.keys.npub in (await buzz("dms open --pubkey Cy")).complaint
    assert (await buzz("channels remove-member --channel room --pubkey Cy")).json["accepted"]
    assert "Did you mean “Bo B”" in (await buzz("dms open --pubkey 'Bo C'")).complaint
    secret = person().keys.nsec
    assert secret not in (await buzz(f"dms open --pubkey {secret}")).complaint


async def test_users_and_the_feed(relay, ada, buzz):
    scout = await named(relay, "Scout", agent_of(ada.identity))
    await named(relay, "Scouting Bo")
    await buzz("users set-profile --name Ada --avatar https://example.com/a.png")
    await buzz("users set-profile --about Founder")
    me = {
        "display_name": "Ada",
        "name": "Ada",
        "picture": "https://example.com/a.png",
        "about": "Founder",
    }
    assert (await buzz("users get")).json == [me | {"pubkey": ada.key}]
    assert len((await buzz("users get --name COUT")).json) == 2
    found = await buzz("--format compact users get --owner me --name scout")
    ownership = {"verification": "verified", "owned_by_me": True, "owner_pubkey": ada.key}
    assert found.json == [{"pubkey": scout.key, "display_name": "Scout"} | ownership]

    await scout.publish(presence.announce(presence.PresenceStatus.AWAY))
    (row,) = (await buzz("users presence --pubkeys Scout,me")).json
    assert (row["pubkey"], row["status"]) == (scout.key, "away")
    watching, _ = await scout.subscribe({"kinds": [20001], "limit": 0})
    assert (await buzz("users set-presence --status online")).json["accepted"]
    assert [event.content for event in await scout.live(watching)][:1] == ["online"]
    passer_by = person()
    await buzz("users set-presence --status away", who=passer_by)

    async def is_forgotten():
        return (await buzz(f"users presence --pubkeys {passer_by.key}")).json == []

    await until(is_forgotten)
    for flags, wanted in (("--text Lunch --emoji 🥪", "🥪 Lunch"), ("--clear", "")):
        await buzz(f"users set-status {flags}")
        assert [*map(profiles.status_in, await ada.read(profiles.statuses()))] == [wanted]

    room = await ada.create()
    for text, mentions in (("one", [ada.key]), ("two", []), ("three", [ada.key])):
        await scout.publish(messages.post(room, text, mentions=mentions))
    assert [row["content"] for row in (await buzz("feed get")).json] == ["three", "one"]
    assert len((await buzz("feed get --types mentions,activity")).json) == 3
    assert "--types takes any of mentions" in (await buzz("feed get --types news")).complaint


async def test_files(ada, buzz, tmp_path):
    await ada.create("room")
    Image.new("RGB", (3, 2)).save(picture := tmp_path / "dot.png")
    (log := tmp_path / "log.txt").write_text("a line\n")
    stored = (await buzz(f"upload file --file {picture}")).json
    assert (stored["sha256"], stored["dim"]) == (
        hashlib.sha256(picture.read_bytes()).hexdigest(),
        "3x2",
    )
    assert (await buzz(f"media get {stored['url']} -o {tmp_path / 'copy'}")).code == 0
    assert (tmp_path / "copy").read_bytes() == picture.read_bytes()

    sent = await buzz(f"messages send --channel room --content See --file {picture} --file {log}")
    await buzz(f"messages edit --event {sent.json['event_id']} --content Look")
    for event, words in zip(
        await ada.read({"kinds": [9]}, {"kinds": [40003]}), ("See", "Look"), strict=True
    ):
        first, second = messages.Message.parse(event).files
        assert event.content == f"{words}\n![image]({first.url})\n[log.txt]({second.url})"
    assert (await buzz(f"media get {second.sha256}", who=person())).out == "a line\n"
    assert (await buzz(f"media get {'0' * 64} -o {log}")).code == 1
    assert log.read_text() == "a line\n"
    assert "on this relay" in (await buzz("media get https://example.com/a.png")).complaint
    assert "Check the path" in (await buzz(f"upload file --file {tmp_path / 'none'}")).complaint


async def test_emoji(buzz, tmp_path):
    def urls(result):
        return {each["shortcode"]: each["url"][7:] for each in json.loads(result.out)["emojis"]}

    await buzz("emoji set --shortcode :Ship: --url http://a")
    await buzz("emoji set --shortcode bee --url http://b", who=person())
    assert urls(await buzz("emoji list")) == {"bee": "b", "ship": "a"}
    await buzz(f"emoji export --file {tmp_path / 'mine.json'}")
    more = b'{"emojis": [{"shortcode": "ship", "url": "http://c"}, {"shortcode": "z", "url": "http://z"}]}'
    assert urls(await buzz("emoji import --dry-run --replace", more)) == {"ship": "c", "z": "z"}
    await buzz("emoji import", more)
    assert (await buzz("emoji rm --shortcode bee")).json == {
        "accepted": True,
        "message": "not present",
    }
    assert urls(await buzz("emoji export")) == {"ship": "a", "z": "z"}
    await buzz(f"emoji import --replace --file {tmp_path / 'mine.json'}")
    await buzz("emoji rm --shortcode ship")
    assert urls(await buzz("emoji export --scope workspace")) == {"bee": "b"}
    assert "emoji export" in (await buzz("emoji import", b"[]")).complaint
    assert "http" in (await buzz("emoji set --shortcode a --url file:///a")).complaint


async def test_notes(relay, ada, buzz):
    bo = await named(relay, "Bo")
    assert "--title" in (await buzz("notes set --name steps --content x")).complaint
    saved = await buzz("notes set --name steps --title Steps --tag howto --content -", b"# One\n")
    lines = dict(line.split(maxsplit=1) for line in saved.out.splitlines())
    assert (lines["coordinate"], lines["title"]) == (f"30023:{ada.key}:steps", "Steps")
    first = (await buzz(f"notes get --naddr {lines['naddr']}")).json
    await buzz("notes set --name steps --content '# Two'")
    (second,) = (await buzz("notes ls --tag howto")).json
    changed = {field for field in first if first[field] != second[field]}
    assert (changed, second["content"]) == ({"id", "content", "updated_at"}, "# Two")

    await buzz("notes set --name steps --title His --content his", who=bo.identity)
    assert "2 notes have that name" in (await buzz("notes get --name steps")).complaint
    assert (await buzz("notes get --name steps --author Bo --content-only")).out == "his\n"
    assert (await buzz("notes rm --name steps")).out.startswith(f"deleted    30023:{ada.key}")
    assert [row["title"] for row in (await buzz("notes ls --author all")).json] == ["His"]
    await buzz("notes set --name steps --title Again --content again")
    assert [row["title"] for row in (await buzz("notes ls")).json] == ["Again"]
    assert "no address" in (await buzz(f"notes get --naddr {lines['naddr'][:-1]}")).complaint


async def test_a_key_is_archived_by_itself_its_owner_or_an_admin(ada, buzz, tmp_path):
    async with running_relay(tmp_path / "closed", owner=ada.key) as relay:
        admin, bo = await relay.peer(ada.identity), person()
        await admin.submit(tags.stamped(9030, "", ("p", bo.key)))
        old, new = [await named(relay, "Scout", agent_of(bo)) for _ in range(2)]

        def agents(line, who):
            return buzz(f"--relay {relay.address} agents {line}", who=who)

        refused = await agents(f"archive {old.key} --admin", new.identity)
        assert "only a key itself" in refused.complaint
        done = (
            await agents(f"archive {old.key} --reason rotated --replaced-by {new.key}", bo)
        ).json
        assert (done["ok"], done["action"], done["target"]) == (True, "archive", old.key)
        assert "add --admin" in (await agents("archive Scout", ada.identity)).complaint
        assert (await agents("archive Scout --admin", ada.identity)).json["target"] == new.key
        for _ in range(2):
            await agents("unarchive me", new.identity)
        assert (await agents("archived", bo)).json == {"archived": [old.key]}
        notices = await admin.read(Filter(kinds=[8002, 8003]))
        assert sorted(each.value("consent") for each in notices) == ["admin", "owner", "self"]


async def test_a_draft_goes_to_the_owner_in_upstreams_form(relay, ada, buzz):
    scout, room = await named(relay, "Scout", agent_of(ada.identity)), await ada.create("room")
    create = "agents draft-create --channel room --display-name ' Lep ' --system-prompt -"
    assert "both you and your owner" in (await buzz(create, b"x", scout.identity)).complaint
    await scout.publish(members.join(room))
    frames, _ = await ada.subscribe(observer.frames_for(ada.key))
    sent = (await buzz(create, b"Review.\n", scout.identity)).json
    assert (sent["action"], sent["saved"], sent["accepted"]) == ("create", False, True)
    (frame,) = await ada.live(frames)
    assert frame.tags == (("p", ada.key), ("agent", scout.key), ("frame", "telemetry"))
    told = nip44.decrypt_json(frame, ada.identity.keys, dict)
    assert datetime.fromisoformat(told.pop("timestamp")).tzinfo
    assert told == {
        "seq": 0,
        "kind": "agent_management_request",
        "agentIndex": None,
        "channelId": room,
        "sessionId": None,
        "turnId": None,
        "payload": {
            "type": "agent_management_request",
            "action": "create",
            "requestId": sent["request_id"],
            "request": {"channelId": room, "displayName": "Lep", "systemPrompt": "Review."},
        },
    }
    assert (await buzz(create, b"x")).code == 3
    update = "agents draft-update --channel room --agent-name"
    for line, words in [
        (f"{update} scout", "changes nothing"),
        (f"{update} Lep --model m", "Theirs are: Scout"),
        (f"{update} Scout --system-prompt {'x' * 20_001}", "20,000"),
        (f"{update} Scout --system-prompt ' '", "1 to 20,000"),
        (f"{create} --system-prompt x --display-name ' '", "1 to 120"),
    ]:
        assert words in (await buzz(line, who=scout.identity)).complaint
