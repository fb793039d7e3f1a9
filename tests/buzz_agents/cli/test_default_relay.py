from buzz_agents.hosting.own_relay import has_own_workspace
from tests.support.programs import run
from tests.support.window import window


async def test_as_me_uses_the_joined_relay_until_there_is_an_own_workspace(relay, ada, home):
    async def channels(*flags):
        listed = await run("buzz", "--as-me", *flags, "channels", "list")
        return {each["name"] for each in listed.json}

    await ada.create("team-room")
    async with window(home, relay=relay.address.websocket, name="Bo") as bo:
        await bo.sees("team-room")
    assert "team-room" in await channels()
    assert not (home / "workspace").exists()

    assert await channels("--relay=") == set()
    assert has_own_workspace(home)
    assert await channels() == set()
