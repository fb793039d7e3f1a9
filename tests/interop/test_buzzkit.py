import pytest

from buzz_agents.hosting.own_relay import own_keys
from buzz_core.client.identity import Identity
from buzz_tui.context import Options, open_context
from tests.support.buzzkit import buzzkit
from tests.support.programs import SCRIPTED_RUNTIME, relay_process, run
from tests.support.relay import agent_of, person
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.interop


async def test_what_buzzkit_does_shows_in_the_tui(home, tmp_path):
    async with (
        relay_process(tmp_path / "relay") as (_, address),
        window(home, relay=address.websocket, name="Ada") as ada,
        buzzkit(address, person()) as kit,
    ):
        await ada.sees("Message #general")
        (general,) = await kit("list_channels")
        channel = general["channel_id"]
        await kit("set_profile", "Kit")
        assert (await kit("join_channel", channel))["accepted"]
        await kit("listen", channel)

        post = (await kit("send_message", channel, 'héllo **world** 🐝\n"quoted"\\'))["event_id"]
        await ada.sees("Kit joined", "héllo world 🐝")
        assert (await kit("hear"))["id"] == post

        await ada.say("@Kit heard you")
        assert (await kit("hear"))["content"] == "@Kit heard you"

        reply = (await kit("send_message", channel, "first", reply_to=post))["event_id"]
        await ada.sees("1 reply · Kit: first")
        await kit("send_message", channel, "nested", reply_to=reply, reply_root=post)
        await ada.sees("2 replies")

        reaction = (await kit("react", post, "🎉"))["event_id"]
        await ada.sees("🎉 1")
        await kit("remove_reaction", reaction)
        await ada.stops_seeing("🎉")

        await kit("edit_message", channel, post, "second thoughts")
        await ada.sees("second thoughts (edited)")

        assert (await kit("delete_message", channel, post))["accepted"]
        await ada.sees("Kit deleted a message")
        assert "second thoughts" not in ada.text

        await kit("set_topic", channel, "Interop")
        await ada.sees("# general  Interop")


async def test_an_invite_an_attestation_and_an_agent_lookup_on_a_closed_relay(home, tmp_path):
    owner, folder = own_keys(home), tmp_path / "relay"
    async with (
        relay_process(folder, f"--owner={owner.npub}") as (_, address),
        open_context(Options(home=home, relay=address.websocket, name="Ada")) as ada,
    ):
        general = await ada.first_channel()
        scout = await ada.agents.create("Scout", "Job", SCRIPTED_RUNTIME, tmp_path, general)
        link = (await run("buzz-relay", "invites", "create", f"--data-dir={folder}")).out.strip()

        async with buzzkit(address, person(), connect=False) as newcomer:
            assert (await newcomer("claim_invite", link))["status"] == "joined"
            await newcomer("connect")
            (found,) = await newcomer("resolve_agent", "scout", owner.public)
            assert (found["pubkey"], found["verification"]) == (scout.key, "verified")

        agent = agent_of(Identity(owner))
        async with buzzkit(address, agent) as attested:
            assert (await attested("join_channel", general.id))["accepted"]
            assert (await attested("set_profile", "Kit"))["accepted"]
            assert (await attested("send_message", general.id, "over HTTP"))["accepted"]
            await until(lambda: ada.workspace.state.people[agent.key].owner == owner.public)
