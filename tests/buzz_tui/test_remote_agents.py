import asyncio
from contextlib import suppress

import pytest

from buzz_agents.hosting.remote.provider import info_of
from buzz_core.protocol.agents.gates import RespondTo
from tests.support.provider import installed_in
from tests.support.waiting import until


@pytest.fixture
def providers(tmp_path, monkeypatch):
    monkeypatch.setattr("buzz_agents.hosting.runtime_commands.KNOWN", ())
    with installed_in(tmp_path, monkeypatch) as installed:
        yield installed


@pytest.mark.e2e
async def test_an_agent_made_in_the_form_is_deployed_and_stays_under_its_owners_command(
    in_general, providers, relay
):
    providers.add("0box")
    async with in_general() as ada:
        await ada.press("ctrl+g")
        await ada.fill("Far", "Watch")
        await ada.press("down", "enter")
        await ada.type("scripted")
        await ada.press("tab", "right")
        await ada.sees("Host*", "Where [b]it[/b] runs", "[/]Cores", "● Not set")
        assert "Folder" not in ada.text and "apiToken" not in ada.text
        await ada.press("ctrl+s")
        await ada.sees("Host is needed")
        await ada.type("build")
        await ada.press("tab", "tab", "tab", "right", "tab", "left", "ctrl+s")
        await ada.sees("Another machine cannot reach")
        await ada.say(str(relay.address))
        await ada.sees("Far is ready")
        config = {"host": "build", "cores": 2, "spot": True, "zone": "south"}
        assert providers.requests("deploy")[0]["provider_config"] == config

        await ada.say("@Far run true")
        await ada.sees("Far wants to run a command")
        await ada.allow()
        await ada.sees("The owner said yes")

        await ada.press("f2")
        await ada.sees("on 0box", "0box · box-1")
        await ada.press("b")
        await ada.sees("save for its next launch")
        await ada.press("tab")
        await ada.say("1")
        await ada.sees("It runs with its earlier settings")
        await ada.press("w", "up", "enter")
        await ada.sees("Others can give it work")
        (far,) = ada.app.context.agents.all()
        assert ada.workspace.state.people.gate_of(far.key).mode is RespondTo.OWNER_ONLY
        await ada.press("s")
        await ada.sees("○ Far")
        await until(lambda: not providers.running())
        await ada.stops_seeing("Stopping Far")
        await ada.press("s", "escape")
        await ada.sees("● Far")
        assert ada.workspace.state.people.gate_of(far.key).mode is RespondTo.ANYONE
        await ada.say("@Far hello")
        await ada.sees("I have used today's budget of 1 turn")

        await ada.press("f2", "d")
        await ada.sees("Delete Far?", "API keys are removed")
        await ada.say("Far")
        await ada.sees("Secrets may be left", "This provider cannot remove an agent")
        await ada.press("escape")
        await ada.sees("Your agents")
        assert "Delete Far?" not in ada.text


@pytest.mark.e2e
async def test_a_broken_provider_says_so_in_the_form_and_leaves_this_machine_usable(
    in_general, providers
):
    providers.add("0box", protocol_version=7)
    async with in_general(size=(80, 24)) as ada:
        await ada.press("ctrl+g")
        await ada.fill("Near", "Watch")
        await ada.press("down", "enter")
        await ada.type("scripted")
        await ada.press("tab", "right")
        await ada.sees("whichever")
        await ada.press("left", "enter", "enter")
        await ada.sees("Near is ready")


async def test_a_provider_that_was_passed_over_leaves_no_fields(in_general, providers, monkeypatch):
    async def too_late_to_cancel(name):
        if name == "0box":
            asked.set()
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
        return await info_of(name)

    asked = asyncio.Event()
    monkeypatch.setattr("buzz_agents.hosting.remote.provider.info_of", too_late_to_cancel)
    providers.add("0box")
    rack = {"type": "integer", "title": "Rack", "default": 0}
    providers.add("1box", config_schema={"properties": {"rack": rack}})
    async with in_general() as ada:
        await ada.press("ctrl+g")
        await ada.click("0box")
        await asked.wait()
        await ada.press("right")
        await ada.sees("Rack", "Not set")
        await until(lambda: all(each.name != "_ask" for each in ada.app.workers))
        await ada.picture()
        assert "Host*" not in ada.text
