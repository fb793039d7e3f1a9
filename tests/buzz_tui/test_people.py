import pytest

from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import AGENT_BANS, EXTENSIONS
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import agent_of
from tests.support.waiting import until
from tests.support.window import window


async def test_an_owner_changes_roles_and_removes_members(relay, in_general):
    async with in_general() as ada:
        bo, general = await relay.workspace("Bo"), ada.panes.current
        await ada.sees("DIRECT")
        await ada.say("/add")
        await ada.pick("Add whom?", "bo")
        await ada.sees("Ada added Bo")
        await ada.say("/members")
        await ada.pick("2 members of # general", "bo")
        await ada.click("Change their role")
        await ada.click("only reads")
        await until(lambda: general.members[bo.me] is Role.GUEST)
        await ada.say("/members")
        await ada.pick("guest", "bo")
        await ada.click("Remove from #general")
        await ada.pick("What they wrote stays")
        await ada.sees("Ada removed Bo", "1 member")


@pytest.mark.parametrize("keys", [("up", "a"), (*"/members", "enter")])
async def test_a_large_workspace_asks_who_is_online(in_general, bo, monkeypatch, keys):
    for module in ("buzz_core.client.presence_sync", "buzz_tui.commands.people"):
        monkeypatch.setattr(f"{module}.SMALL_WORKSPACE", 0)
    await bo.send(bo.general, "hello")
    async with in_general() as ada:
        await ada.sees("hello", "Bo")
        assert not ada.workspace.state.people.is_present(bo.me)
        await ada.press(*keys)
        await ada.sees("● online · owner")


async def test_a_member_is_offered_only_what_a_member_may_do(in_general, bo):
    await bo.send(bo.general, "hello")
    async with in_general() as ada:
        await ada.sees("hello")
        await ada.press("up", "a")
        await ada.sees("● online · owner", "Write a direct message")
        assert "Remove" not in ada.text and "role" not in ada.text
        await ada.press("escape", "escape")
        await ada.say("/configure")
        await ada.sees("an admin can change the rest")
        await ada.say("Friday")
        await until(lambda: bo.general.channel.topic == "Friday")
        await ada.say("/destroy")
        await ada.sees("Only its owner")


async def test_channel_settings_archive_browse_and_delete(in_general):
    async with in_general() as ada:
        await ada.press("ctrl+n")
        await ada.say("old")
        await ada.sees("Message #old")
        old = ada.panes.current
        await ada.say("/configure")
        await ada.sees("Settings of #old")
        await ada.workspace.client.update_channel(old, ChannelChanges(topic="set meanwhile"))
        await ada.type("older")
        await ada.press(*["tab"] * 4)
        await ada.say("soon")
        await ada.sees("Give a number of days")
        await ada.press("ctrl+u", "2", "tab", "down", "enter")
        await ada.sees("◆ older", "set meanwhile")
        assert old.channel.ttl == 2 * 86400

        await ada.say("/archive")
        await ada.sees("Archived, so read-only")
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "general")
        await ada.stops_seeing("older")
        await ada.say("/browse")
        await ada.pick("private · archived", "old")
        await ada.say("/archive")
        await ada.sees("Message #older")
        await ada.say("/destroy")
        await ada.pick("Delete #older?")
        await ada.pick("Type older to confirm", "older")
        await ada.sees("Message #general")
        assert old.id not in ada.workspace.state.conversations


async def test_profile_status_and_a_group_dm(relay, in_general, bo):
    cy = await relay.workspace("Cy")
    await bo.client.set_status("At lunch")
    async with in_general() as ada:
        await ada.say("/profile")
        await ada.sees("Your profile")
        await ada.type("Ada L")
        await ada.press("tab")
        await ada.type("Compilers")
        await ada.press("tab")
        await ada.say("Back at 3")
        me = ada.workspace.me
        await until(lambda: bo.state.people.status_text(me) == "Back at 3")
        assert (bo.state.people[me].name, bo.state.people[me].about) == ("Ada L", "Compilers")

        await ada.press("ctrl+k")
        await ada.pick("Jump to", "bo")
        await ada.sees("@ Bo  At lunch", "online")
        await ada.say("/add Cy")
        await ada.sees("@ Bo, Cy", "3 members")
        assert set(ada.panes.current.members) == {me, bo.me, cy.me}


async def test_the_trail_holds_all_that_a_key_signed_and_nothing_private(in_general, bo):
    first = await bo.send(bo.general, "the very first")
    for number in range(70):
        await bo.client.publish(messages.post(bo.general.id, f"filler {number}"))
    secret = await bo.client.create_channel("secret", private=True)
    await bo.send(secret, "not for Ada")
    await bo.save_canvas(bo.general, "the plan", None)
    await bo.toggle_reaction(bo.general, first, "🎉")
    async with in_general() as ada:
        await ada.sees("filler 69")
        await ada.press("up", "t")
        await ada.sees("Signed by Bo", "saved the canvas  # general  the plan", "reacted  🎉")

        async def at_the_end():
            await ada.press("G")
            return "the very first" in ada.text and "more below" not in ada.text

        await until(at_the_end)
        everything = "\n".join(row.content.plain for row in ada.app.screen.rows)
        assert everything.count("filler") == 70 and "set their profile  Bo" in everything
        assert "secret" not in everything and "not for Ada" not in everything
        await ada.click("the very first")
        await ada.sees("▌  the very first")


async def test_words_typed_while_a_dm_opens_never_reach_the_channel(home, tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        await relay.workspace("Bo")
        async with window(home, relay=proxy.address.websocket, name="Ada") as ada:
            await until(lambda: ada.panes.is_ready)
            general = ada.panes.current
            ada.hit(*"/dm Bo", "enter", *"private", "enter")
            await ada.sees("@ Bo", "private")
            await ada.clear()
            assert not general.timeline().has_posts
            proxy.drop(stay_down=True)
            await ada.sees("Offline.")
            ada.hit("ctrl+k", *"gen", "enter", *"/dm Bo", "enter", *"later", "enter")
            await ada.sees("@ Bo", "later", "pending")
            assert not general.timeline().has_posts


async def test_a_ban_is_confirmed_and_shows_at_once(home):
    async with window(home, name="Ada") as ada:
        await ada.sees("Message #general")
        workspace = ada.workspace
        async with workspace.open(workspace.relay, agent_of(workspace.identity)) as scout:
            await scout.client.set_name("Scout")
            await ada.sees("● Scout")
            await ada.say("/people")
            await ada.pick("Everyone in the workspace", "scout")
            await ada.click("Ban from the workspace")
            await ada.sees("refused at once")
            await ada.press("enter", "enter")
            await ada.sees("Banned Scout from the workspace.")
            assert not workspace.state.people.is_present(scout.me)
            await ada.sees("○ Scout")


@pytest.mark.parametrize("deleting_bans", [True, False])
async def test_a_deleted_agent_is_listed_only_if_it_may_need_a_ban(
    in_general, tmp_path, monkeypatch, deleting_bans
):
    if not deleting_bans:
        others = [each for each in EXTENSIONS if each != AGENT_BANS]
        monkeypatch.setattr("relay.server.routes.info.EXTENSIONS", others)
    async with in_general() as ada:
        host = ada.app.context.agents
        scout = await host.create("Scout", "Watch", ["true"], tmp_path, ada.panes.current)
        await host.delete(scout)
        await until(lambda: ada.workspace.state.people.is_deleted(scout.key))
        await ada.say("/people")
        await ada.sees("Everyone in the workspace", "● online")
        assert "offline" not in ada.text
        assert ("Scout  ✗ deleted" in ada.text) != deleting_bans


@pytest.mark.parametrize("deleting_bans", [True, False])
async def test_deleting_an_agent_says_whether_a_copy_of_its_key_stops_working(
    in_general, tmp_path, monkeypatch, deleting_bans
):
    if not deleting_bans:
        others = [each for each in EXTENSIONS if each != AGENT_BANS]
        monkeypatch.setattr("relay.server.routes.info.EXTENSIONS", others)
    async with in_general() as ada:
        await ada.app.context.agents.create("Scout", "Watch", ["true"], tmp_path, ada.panes.current)
        await ada.sees("○ Scout")
        await ada.press("f2")
        await ada.sees("start/stop", "Scout")
        await ada.press("d")
        await ada.sees("Delete Scout?", "no copy" if deleting_bans else "admin can ban a key")
