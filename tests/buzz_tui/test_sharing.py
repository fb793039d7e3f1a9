import re
import shlex
import stat

import pytest

from buzz_agents.hosting.own_relay import own_keys
from buzz_agents.hosting.sharing import Sharing, SharingMethod
from buzz_core.errors import BuzzError
from buzz_core.local.process_lock import ProcessLock
from buzz_core.nostr import Keys
from buzz_tui.context import Options, open_context
from tests.support.programs import run, unused_port
from tests.support.waiting import until
from tests.support.window import window


async def invite(host, *keys_in_the_share_form, where):
    await host.sees("Message #general")
    await host.say("/invite")
    await host.sees("How will others reach")
    await host.press(*keys_in_the_share_form, "enter", "ctrl+u")
    await host.say(where)
    await host.pick("the link works once")
    await host.sees("Send them this")
    return await until(lambda: host.app.clipboard)


async def test_an_invite_to_a_shared_workspace_works_once_from_another_address(homes):
    async with window(homes("ada"), name="Ada") as ada:
        link = shlex.split(await invite(ada, "down", where="127.0.0.2"))[-1]
        assert link.startswith(f"https://127.0.0.2:{ada.workspace.relay.port}/invite/")
        await ada.press("escape")
        async with window(homes("bo"), relay=link, name="Bo") as bo:
            await bo.sees("Message #general")
            await bo.say("hello from afar")
            await ada.sees("hello from afar")
            await bo.say("/invite")
            await bo.pick("the link works once")
            await bo.sees("The relay refused")
            with pytest.raises(BuzzError, match="used up"):
                await open_context(Options(home=homes("cy"), relay=link)).__aenter__()

            await bo.press("escape")
            await ada.say("/people")
            await ada.pick("Everyone in the workspace", "bo")
            await ada.click("Remove from the workspace")
            await ada.pick("cut off at once")
            await bo.sees("Offline.")


async def test_a_tunnel_invite_has_the_ssh_command_and_a_proxy_invite_its_url(homes):
    async with window(homes("ada"), name="Ada") as ada:
        port = ada.workspace.relay.port
        assert re.fullmatch(
            rf"ssh -fNL {port}:127.0.0.1:{port} ada@box\n"
            rf"buzz-tui --relay http://127.0.0.1:{port}/invite/\w+",
            await invite(ada, where="ada@box"),
        )
    async with window(homes("bo"), name="Bo") as bo:
        command = await invite(bo, "down", "down", where="chat.example.com")
        assert command.startswith("buzz-tui --relay https://chat.example.com/invite/")


@pytest.mark.parametrize(
    ("way", "where"),
    [
        (SharingMethod.TUNNEL, "a; rm -rf ~"),
        (SharingMethod.TUNNEL, "-oProxyCommand=x"),
        (SharingMethod.ADDRESS, "0.0.0.0"),
        (SharingMethod.ADDRESS, "box"),
        (SharingMethod.PROXY, "ftp://box"),
        (SharingMethod.PROXY, "http://chat.example.com"),
    ],
)
def test_a_bad_place_to_share_at_is_refused(way, where):
    with pytest.raises(BuzzError):
        Sharing.checked(way, where)


def test_an_address_that_the_machine_has_lost_is_not_listened_on():
    assert Sharing(SharingMethod.ADDRESS, "no longer ours").relay_flags(20000) == []


async def test_joining_another_relay_checks_it_first_and_lists_it_after(home, relay):
    async with window(home, name="Ada") as ada:
        await ada.sees("Message #general")
        await ada.say("/relays")
        await ada.pick("Join another")
        await ada.pick("An invite link", f"ws://127.0.0.1:{unused_port()}")
        await ada.sees("Cannot reach the relay")
        await ada.press("ctrl+u")
        await ada.type(relay.address.websocket)
        await ada.press("enter")
        await ada.sees(relay.address.authority, "Ada created this channel", "● My workspace")
    async with window(home) as ada:
        await ada.say("/relays")
        await ada.sees("Switch from My workspace", relay.address.websocket)


async def test_a_key_is_backed_up_and_each_key_keeps_its_own_workspace(home, tmp_path):
    backup, other = tmp_path / "backup.key", Keys.generate()
    async with window(home, name="Ada") as ada:
        first = ada.workspace.identity.keys
        await ada.sees("Message #general")
        await ada.workspace.send(ada.panes.current, "under the first key")
        await ada.say("/backup")
        await ada.sees("Back up your secret key")
        await ada.press("ctrl+u")
        await ada.fill(str(backup), "", "")
        await ada.sees("Your key is in")
        assert (backup.read_text(), stat.S_IMODE(backup.stat().st_mode)) == (
            f"{first.nsec}\n",
            0o600,
        )
        await ada.say("/restore")
        await ada.sees("Import a secret key")
        await ada.paste(other.nsec)
        await ada.sees("••••••")
        assert other.nsec[:20] not in ada.text
        ada.hit("enter")
        await until(lambda: ada.app.return_value)
    assert (
        own_keys(home).public == other.public and not ProcessLock(home / "workspace").is_running()
    )
    async with window(home) as ada:
        await ada.sees("No messages yet")

    assert other.nsec not in (await run("buzz-tui", "--import-key", other.nsec)).complaint
    assert f"You are now {first.npub}" in (await run("buzz-tui", "--import-key", backup)).out
    async with open_context(Options(home=home)) as context:
        await context.workspace.wait_for_first_sync()
        general = await context.first_channel()
        await context.workspace.load(general)
        assert general.timeline()[-1].message.text == "under the first key"
    assert other.nsec in "".join(path.read_text() for path in home.glob("former-keys/*/*.key"))


async def test_the_doctor_changes_nothing_and_fails_for_what_would_stop_the_app(home, relay):
    fresh = await run("buzz-tui", "--doctor")
    assert (fresh.code, home.exists()) == (0, False) and "The first run makes one" in fresh.out
    keys = own_keys(home)
    well = await run("buzz-tui", "--doctor", "--relay", relay.address.websocket)
    assert well.code == 0 and keys.npub in well.out and "admits you" in well.out
    (home / "identity.key").chmod(0o644)
    (home / "settings.toml").write_text("theme = 'pink'")
    ill = await run("buzz-tui", "--doctor", "--relay", f"ws://127.0.0.1:{unused_port()}")
    failed = [line.split()[1] for line in ill.out.splitlines() if line.startswith("FAIL")]
    assert (ill.code, failed) == (1, ["settings", "key", "relay"]) and keys.nsec not in ill.out
