"""One relay under several URLs: other names for my own, and ws:// from before it had TLS."""

import asyncio
import os
import socket
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.deployments import RemoteTarget
from buzz_agents.hosting.own_relay import OwnRelay, own_keys, stop_own_relay
from buzz_agents.hosting.sharing import Sharing, SharingMethod
from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people.roster import InviteTerms
from buzz_tui.context import Options, open_context
from buzz_tui.storage.relay_folder import folder_of
from buzz_tui.storage.window_state import Draft, WindowState
from tests.support.programs import SCRIPTED_RUNTIME, run, started
from tests.support.provider import installed_in
from tests.support.waiting import until

SHARED = Sharing(SharingMethod.ADDRESS, "127.0.0.2")


def texts_in(conversation):
    return [each.message.text for each in conversation.timeline() if hasattr(each, "message")]


async def test_every_spelling_of_my_relay_is_my_workspace(home, tmp_path):
    port = OwnRelay(own_keys(home).public, home).start(None, SHARED).port
    async with open_context(Options(home=home, name="Ada")) as context:
        await context.agents.create("Scout", "Job", SCRIPTED_RUNTIME, tmp_path, None)
        link = await context.workspace.client.http.invite(InviteTerms())
    hosts = ("localhost", "[::1]", socket.gethostname().upper(), "127.0.0.2")
    for url in (link, *(f"http://{host}:{port}/" for host in hosts)):
        async with open_context(Options(home=home, relay=url)) as context:
            assert context.own and [agent.name for agent in context.agents.all()] == ["Scout"]
    await asyncio.to_thread(stop_own_relay, home)
    listed = await run("buzz", "--as-me", "agents", "list", BUZZ_RELAY_URL=f"ws://localhost:{port}")
    assert [row["name"] for row in listed.json] == ["Scout"]


def test_a_tunnel_on_my_port_or_another_keys_workspace_is_not_mine(home):
    own = OwnRelay(own_keys(home).public, home)
    address = own.start()
    assert own.is_at(address) and not OwnRelay("a" * 64, home).is_at(address)
    assert not own.is_at(RelayAddress("localhost", address.port + 1))
    stop_own_relay(home)
    with socket.create_server((address.host, address.port)):
        assert not own.is_at(address)


@pytest.mark.parametrize("opened_by", ["buzz", "buzz-tui"])
async def test_what_was_stored_under_my_relays_url_is_found(home, tmp_path, opened_by):
    async with open_context(Options(home=home, name="Ada")) as context:
        relay, general = context.workspace.relay, await context.first_channel()
        agent = await context.agents.create("Scout", "Job", SCRIPTED_RUNTIME, tmp_path, None)
    (record,) = home.glob("agents/*/agent.json")
    replace(agent, relay=relay.websocket).save(record)
    if opened_by == "buzz":
        assert (await run("buzz", "--as-me", "agents", "list")).json[0]["name"] == "Scout"
        return
    WindowState(home, relay).save()
    with closing(Outbox(folder_of(relay, agent.owner, home) / "outbox.db")) as outbox:
        outbox.add(OutboxEntry(general.id, None, "unsent", (), 0))
    async with open_context(Options(home=home)) as context:
        assert context.agents.to_resume() == [agent] == [AgentConfig.load(record)]
        assert context.window_state.other_relays() == []
        await context.workspace.wait_for_first_sync()
        await context.workspace.load(general := await context.first_channel())
        await until(
            lambda: "unsent" in texts_in(general) and not context.workspace.state.outbox_entries
        )


@pytest.mark.e2e
async def test_a_guest_from_before_tls_keeps_everything_with_the_new_link(homes, tmp_path):
    ada, bo = homes("ada"), homes("bo")
    own = OwnRelay(own_keys(ada).public, ada)
    port = own.start(None, SHARED).port
    await asyncio.to_thread(stop_own_relay, ada)
    folder, old_url = f"--data-dir={ada / 'workspace'}", f"ws://127.0.0.2:{port}"
    plain = ("--host=127.0.0.2", f"--port={port}", "--no-tls", folder)
    async with started("buzz-relay", *plain, ready="Listening", env=os.environ):
        old_link = (await run("buzz-relay", "invites", "create", folder)).out.strip()
        async with open_context(Options(home=bo, relay=old_link, name="Bo")) as guest:
            general = await guest.first_channel()
            agent = await guest.agents.create("Scout", "Job", SCRIPTED_RUNTIME, tmp_path, general)
            await guest.agents.start(agent)
            guest.window_state.keep_draft(general.id, Draft("half a thought"))
            guest.window_state.last_channel = general.id
            guest.window_state.save()

    async with open_context(Options(home=ada, name="Ada")) as host:
        async with open_context(Options(home=bo, relay=old_url)) as guest:
            await guest.workspace.wait_for_first_sync()
            assert "new invite link" in guest.workspace.state.offline_reason
            guest.workspace.post(
                guest.workspace.state.conversations[general.id], "written meanwhile"
            )
        link = await host.workspace.client.http.invite(InviteTerms())
        async with open_context(Options(home=bo, relay=link)) as guest:
            assert guest.window_state.draft(general.id).text == "half a thought"
            assert (guest.window_state.last_channel, guest.window_state.other_relays()) == (
                general.id,
                [],
            )
            await guest.workspace.wait_for_first_sync()
            await guest.workspace.load(general := await guest.first_channel())
            await until(lambda: not guest.workspace.state.outbox_entries)
            assert texts_in(general).count("written meanwhile") == 1
            await guest.agents.start(*guest.agents.to_resume())
            await guest.workspace.send(general, "@Scout hello")
            assert (await until(general.unread))[0].author == agent.key

        await asyncio.to_thread(own.start, None, Sharing(SharingMethod.ADDRESS, "127.0.0.3"))
        link = await host.workspace.client.http.invite(InviteTerms())
        async with open_context(Options(home=bo, relay=link)) as guest:
            assert [each.key for each in guest.agents.to_resume()] == [agent.key]
            await guest.agents.stop(agent)


async def test_a_remote_agent_is_given_the_pin(home, tmp_path, monkeypatch):
    port = OwnRelay(own_keys(home).public, home).start(None, SHARED).port
    with installed_in(tmp_path, monkeypatch) as providers:
        providers.add("box")
        async with open_context(Options(home=home, name="Ada")) as context:
            general = await context.first_channel()
            place = RemoteTarget("box", {"host": "h"}, f"ws://127.0.0.2:{port}")
            agent = await context.agents.create(
                "Far", "Watch", ["scripted"], Path(), general, place=place
            )
            await context.agents.start(agent)
            (deploy,) = providers.requests("deploy")
            assert deploy["agent"]["relay_url"].startswith(f"wss://127.0.0.2:{port}#pin=")
            await context.workspace.send(general, "@Far hello")
            assert (await until(general.unread))[0].author == agent.key
