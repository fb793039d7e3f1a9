"""Stars, mutes and sections, in the forms that Buzz's apps read and write."""

import time
from functools import partial

import pytest

from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput, NewerFormat
from buzz_core.nostr import Template, nip44
from buzz_core.protocol.chat import preferences
from buzz_core.protocol.chat.preferences import MAX_FLAGS, MUTES, STARS
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import person
from tests.support.waiting import until


async def stored(http, name):
    events = await http.query(preferences.of(http.identity.key, name))
    assert all(event.tags == (("d", name), ("t", name)) for event in events)
    return nip44.decrypt_json(events[0], http.identity.keys, dict) if events else {}


async def write(http, name, content):
    text = nip44.encrypt_json(content, http.identity.keys, http.identity.key)
    before = await http.query(preferences.of(http.identity.key, name))
    template = Template(30078, text, (("d", name), ("t", name)))
    await http.publish(
        http.identity.sign(template.replacing(before[0].created_at if before else 0))
    )


async def test_a_star_made_offline_merges_with_another_apps(tmp_path):
    me = person()
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        desktop = await relay.http_client(me)
        async with Workspace.open(proxy.address, me, folder=tmp_path / "ada") as ada:
            await ada.client.create_or_join("general")
            proxy.drop(stay_down=True)
            await until(lambda: ada.state.offline_reason)
            ada.preferences.change(STARS, "ours", is_set=True)
            ada.preferences.change(STARS, "both", is_set=True)
        now = int(time.time())
        theirs = {"theirs": {"starred": True, "updatedAt": 5}, "odd": {"starred": "yes"}}
        theirs["both"] = {"starred": False, "updatedAt": now + 5}
        await write(desktop, "channel-stars", {"version": 1, "channels": theirs})
        async with Workspace.open(relay.address, me, folder=tmp_path / "ada") as ada:

            async def merged():
                flags = (await stored(desktop, "channel-stars"))["channels"]
                return "ours" in flags and flags

            flags = await until(merged)
            assert {id_: x["starred"] for id_, x in flags.items()} == {
                "ours": True,
                "theirs": True,
                "both": False,
            }
            assert now - 60 < flags["ours"]["updatedAt"] <= now
            assert [ada.preferences.has(STARS, x) for x in ("theirs", "both")] == [True, False]


async def test_a_former_mute_never_beats_a_later_choice(relay):
    ada = await relay.workspace("Ada")
    ada.preferences.change(MUTES, "unmuted", is_set=False)
    ada.preferences.import_mutes(["unmuted", "muted"])
    elsewhere = await relay.workspace("Ada", ada.identity)
    await until(lambda: elsewhere.preferences.is_muted("muted"))
    assert not elsewhere.preferences.is_muted("unmuted")


def test_the_most_flags_fit_one_record():
    flags = {f"{n:036}": preferences.Flag(2**31 + n, False) for n in range(10 * MAX_FLAGS)}
    kept = preferences.merged({}, flags)
    assert min(kept) == f"{9 * MAX_FLAGS:036}" and STARS.record(person().keys, kept).content


async def test_an_old_mute_outlasts_any_number_of_later_changes(relay):
    ada = await relay.workspace("Ada")
    ada.preferences.import_mutes(["old"])
    others = [f"{number:036}" for number in range(MAX_FLAGS)]
    ada.preferences.change(MUTES, *others, is_set=False)
    elsewhere = await relay.workspace("Ada", ada.identity)
    await until(lambda: elsewhere.preferences.is_muted("old"))
    ada.preferences.change(MUTES, *others[1:], is_set=True)
    with pytest.raises(InvalidInput, match="500 channels are muted"):
        ada.preferences.change(MUTES, others[0], is_set=True)
    assert ada.preferences.is_muted("old")


async def test_sections_keep_what_another_app_wrote(relay):
    ada = await relay.workspace("Ada")
    http, work = ada.client.http, {"id": "w", "name": "Work", "order": 3, "icon": "x"}
    await write(
        http, "channel-sections", {"version": 1, "sections": [work], "assignments": {"a": "w"}}
    )
    await until(lambda: ada.preferences.sections.of_channel("a"))
    await ada.preferences.move_to_section("b", "work")
    await ada.preferences.move_to_section("c", "Play")
    record = await stored(http, "channel-sections")
    play = {"id": record["assignments"]["c"], "name": "Play", "order": 4}
    assignments = {"a": "w", "b": "w", "c": play["id"]}
    assert record == {"version": 1, "sections": [work, play], "assignments": assignments}
    await ada.preferences.move_to_section("c", "")
    assert (await stored(http, "channel-sections"))["sections"] == [work]


async def test_a_newer_format_is_left_untouched(relay):
    ada = await relay.workspace("Ada")
    for name in ("channel-sections", "channel-mutes"):
        await write(ada.client.http, name, {"version": 2})
    with pytest.raises(NewerFormat):
        await ada.preferences.move_to_section("a", "Work")
    ada.preferences.change(MUTES, "a", is_set=True)
    await ada.preferences.share_before_closing()
    assert ada.preferences.is_muted("a")
    for name in ("channel-sections", "channel-mutes"):
        assert await stored(ada.client.http, name) == {"version": 2}


async def test_two_offline_processes_keep_each_others_flags(tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (_, proxy):
        opening = partial(Workspace.open, proxy.address, person(), folder=tmp_path / "ada")
        async with opening() as first, opening() as second:
            await first.client.create_or_join("general")
            proxy.drop(stay_down=True)
            first.preferences.change(STARS, "a", is_set=True)
            second.preferences.change(STARS, "b", is_set=True)
            await until(lambda: first.preferences.has(STARS, "b"))
        async with opening() as third:
            assert third.preferences.has(STARS, "a") and third.preferences.has(STARS, "b")
