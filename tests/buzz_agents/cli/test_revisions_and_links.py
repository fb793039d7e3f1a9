"""A canvas's history, a thread by its link, a deletion's reasons and a channel's visibility."""

import json
import uuid

from buzz_core.protocol.chat import canvas
from buzz_core.protocol.chat.canvas import Canvas


async def test_an_earlier_canvas_is_listed_read_and_restored(buzz, ada):
    channel, saved = await ada.create("plans"), []
    await ada.create("other")
    for number in range(53):
        base = Canvas.parse(saved[-1]) if saved else None
        saved.append(await ada.publish(canvas.save(channel, f"Plan {number}", base)))
    first, last = saved[0], saved[-1]
    page = await buzz("canvas history --channel plans")
    newest = {"event_id": last.id, "author": ada.key, "created_at": last.created_at}
    assert (json.loads(page.out)[0], len(json.loads(page.out))) == (newest, 50)
    rest = await buzz(f"canvas history --channel plans --cursor {json.loads(page.err)['cursor']}")
    assert [x["event_id"] for x in rest.json] == [x.id for x in saved[2::-1]]

    assert (await buzz(f"canvas get --channel plans --revision {first.id}")).out == "Plan 0\n"
    assert (await buzz(f"canvas get --channel other --revision {first.id}")).json is None
    assert (await buzz(f"canvas restore --channel other --revision {first.id}")).code == 1
    again = (await buzz(f"canvas restore --channel plans --revision {last.id}")).json
    assert again == {"event_id": last.id, "accepted": True, "message": "already-current"}
    await buzz(f"canvas restore --channel plans --revision {first.id}")
    assert (await buzz("canvas get --channel plans")).out == "Plan 0\n"
    assert len((await buzz("canvas history --channel plans --limit 99")).json) == 54


async def test_a_thread_is_read_by_the_link_to_a_reply(buzz, ada):
    channel = await ada.create("plans")
    root = (await buzz("messages send --channel plans --content Ask")).json["event_id"]
    reply = await buzz(f"messages send --channel plans --content Answer --reply-to {root}")
    link = f"buzz://message?channel={channel}&id={reply.json['event_id']}&thread={root}"
    rows = (await buzz(f"messages thread --link '{link}'")).json
    assert [x["content"] for x in rows] == ["Ask", "Answer"]
    assert "in quotes" in (await buzz(f"messages thread --link {link.split('&')[0]}")).complaint
    for flags in (f"--link '{link}' --event {root}", "--channel plans"):
        assert "or only --link" in (await buzz(f"messages thread {flags}")).complaint


async def test_a_deletion_carries_its_reasons(buzz, ada):
    await ada.create("plans")
    target = (await buzz("messages send --channel plans --content Buy")).json["event_id"]
    action = str(uuid.uuid4())
    line = f"messages delete --event {target} --reason-code spam --public-reason 'No adverts'"
    assert (await buzz(f"{line} --action-id 7")).code == 1
    done = (await buzz(f"{line} --action-id {action}")).json
    (event,) = await ada.read({"ids": [done["event_id"]], "kinds": [9005]})
    given = [event.value(name) for name in ("action_id", "reason_code", "public_reason")]
    assert given == [action, "spam", "No adverts"]


async def test_a_channel_is_made_private_and_open_again(buzz, ada, relay):
    await ada.create("plans")
    bo = (await relay.peer()).identity
    for visibility, seen in (("private", 0), ("open", 1)):
        assert (await buzz(f"channels update --channel plans --visibility {visibility}")).json
        assert len((await buzz("channels list", who=bo)).json) == seen
    assert "not both" in (await buzz("channels update --channel plans --ttl 9 --no-ttl")).complaint
