"""Private reminders: what is refused, who can learn of one, and when it is sent again."""

import time
from types import SimpleNamespace

import pytest

from buzz_core.nostr import Template
from buzz_core.protocol.chat import messages, reactions
from tests.support.relay import agent_of, person, running_relay

NOT_YOURS = "restricted: author-only kinds require authors=[self]"
SLOT = ("d", "one")


def reminder(*tags):
    return Template(30300, "sealed", tags)


def in_an_hour(slot):
    return reminder(("d", slot), ("not_before", str(int(time.time()) + 3600)))


def deletion(owner, slot, *tags):
    return Template(5, "", (("a", f"30300:{owner.key}:{slot}"), *tags))


def own(peer):
    return {"kinds": [30300], "authors": [peer.key]}


@pytest.fixture
def clock(monkeypatch):
    """The relay's view of what is due. Add to `ahead` to let time pass."""
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr("relay.due_reminders.time", clock)
    monkeypatch.setattr("relay.due_reminders._LONGEST_SLEEP_SECONDS", 0.01)
    return clock


async def test_a_malformed_reminder_is_refused_in_buzzs_words(relay):
    ada, far = await relay.peer(), str(int(time.time()) + 366 * 86_400)
    faults = [
        ((), "missing d tag"),
        ((("d", ""),), "empty d tag"),
        ((SLOT, ("d", "two")), "duplicate d tag"),
        ((SLOT, ("not_before", "1"), ("not_before", "1")), "malformed not_before"),
        *(
            ((SLOT, ("not_before", x)), "malformed not_before")
            for x in ("", "01", "-1", "1.0", " 1", "\u0661", str(2**53))
        ),
        ((SLOT, ("not_before", far)), "not_before too far in future"),
        ((SLOT, ("not_before", "9"), ("expiration", "9")), "expiration before not_before"),
    ]
    for tags, words in faults:
        assert await ada.refusal(reminder(*tags)) == f"invalid: {words}"
    await ada.publish(reminder(SLOT, ("not_before", "0"), ("expiration", "soon")))
    await ada.publish(reminder(("d", "done"), ("expiration", "9")))
    _, info = await relay.http(ada.identity, "GET", "/info")
    assert "nip-er" in info["supported_extensions"]
    assert info["limitation"]["due_delivery_mode"] == "push"
    assert info["limitation"]["max_not_before_delta"] == 31_536_000


async def test_only_its_author_learns_of_a_reminder_or_its_deletion(relay):
    eve = await relay.peer()
    ada = await relay.peer(agent_of(eve.identity))  # Even an owner may not.
    mixed = {"kinds": [30300, 5], "authors": [ada.key]}
    (mine, _), (hers, _) = await ada.subscribe(mixed), await eve.subscribe(mixed)
    kept = await ada.publish(in_an_hour("kept").with_tags(("p", eve.key)))
    gone = await ada.publish(in_an_hour("gone"))
    assert "requires a k tag" in await ada.refusal(deletion(ada, "gone"))
    deleted = await ada.publish(deletion(ada, "gone", ("k", "30300")))
    assert await ada.live(mine) == [kept, gone, deleted]
    assert await eve.live(hers) == []
    assert await ada.read(own(ada)) == await relay.query(ada.identity, own(ada)) == [kept]

    for wanted in (own(ada), {"kinds": [30300]}, {"kinds": [30300], "#p": [eve.key]}):
        assert await eve.read(wanted) == NOT_YOURS
        await eve.send("COUNT", "n", wanted)
        assert (await eve.expect("CLOSED COUNT", "n"))[2] == NOT_YOURS
        for path in ("/query", "/count"):
            assert (await relay.http(eve.identity, "POST", path, [wanted]))[0] == 403
    by_id, by_words = {"ids": [kept.id, deleted.id]}, mixed | {"search": "sealed"}
    for wanted in (mixed, by_id, by_words, {"#p": [eve.key], "authors": [ada.key]}):
        assert await eve.read(wanted) == await relay.query(eve.identity, wanted) == []
        assert await relay.http(eve.identity, "POST", "/count", [wanted]) == (200, {"count": 0})
    for probe in (reactions.react(kept.id, "x"), deletion(ada, "kept", ("k", "30300"))):
        assert "target event not found" in await eve.refusal(probe)


async def test_a_public_event_cannot_be_deleted_as_a_reminder(relay):
    ada = await relay.peer()
    said = await ada.publish(messages.post(await ada.create(), "hello"))
    assert "k tag" in await ada.refusal(messages.retract(said.id).with_tags(("k", "30300")))


async def test_only_what_still_stands_is_sent_again_when_due(relay, clock):
    ada = await relay.peer()
    await ada.publish(in_an_hour("deleted"))
    await ada.publish(deletion(ada, "deleted", ("k", "30300")))
    done = await ada.publish(in_an_hour("done"))
    await ada.publish(reminder(("d", "done")).replacing(done.created_at))
    due = await ada.publish(in_an_hour("due"))
    watching, _ = await ada.subscribe(own(ada))
    clock.ahead = 3600
    assert (await ada.expect("EVENT", watching))[2]["id"] == due.id
    assert await ada.live(watching) == []


async def test_a_reminder_falls_due_after_a_restart(tmp_path, database, clock):
    identity = person()
    async with running_relay(tmp_path, database=database) as relay:
        due = await (await relay.peer(identity)).publish(in_an_hour("due"))
    async with running_relay(tmp_path, database=database) as relay:
        ada = await relay.peer(identity)
        watching, _ = await ada.subscribe(own(ada))
        clock.ahead = 3600
        assert (await ada.expect("EVENT", watching))[2]["id"] == due.id
