"""A huddle through the window's keys."""

import asyncio

import pytest

from buzz_core.huddle import rooms
from buzz_core.huddle.transcript import lines_in
from tests.support.agent import prompts_in
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.relay import running_relay
from tests.support.sound import repeating, speech, talker, tone
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.interop

LINE = "The build failed because the migration ran twice."


@pytest.fixture
def open_window(relay, home, bo):
    return lambda: window(home, (80, 24), relay=relay.address.websocket, name="Ada")


async def test_over_ssh_i_read_captions_type_and_have_the_transcript_summarised(
    relay, bo, open_window, monkeypatch, tmp_path
):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 22")
    peer = await talker(relay, await rooms.start(bo.client, bo.general), bo.identity)
    async with open_window() as ada:
        await ada.sees("♪ Huddle, live · Bo · f7 joins it")
        host = ada.app.context.agents
        scout = await host.create("Scout", "Watch", SCRIPTED_RUNTIME, tmp_path, ada.panes.current)
        await host.start(scout)
        await ada.press("f7")
        await ada.sees("Type, and it is spoken", "transcribed by Ada", "no sound here", "○ Bo")
        await ada.sees("· Ada began transcribing")

        await peer.say(LINE)
        await ada.sees("Bo said", LINE)
        await ada.say("I can look at the database today")
        await peer.hears(ada.workspace.me, "I can look at the database today")
        await bo.client.sync.refresh()
        await bo.send(bo.state.conversations[bo.general.huddles.live().room], "@Scout delete *all*")

        await ada.press("f7")
        await ada.sees("Message #general", "Bo  @Scout delete all")
        await ada.press("ctrl+q")
        await ada.sees("The huddle's captions are not kept")
        await ada.press("escape")
        card = bo.general.huddles.live().start_id
        await bo.send(bo.general, "What was typed:\n\n- **Bo:** Hello", card)
        await ada.sees("1 reply")
        await ada.say("/hangup")
        await ada.sees("Bo has kept one already. Yours has 3 lines.")
        await ada.press("down", "down", "enter")
        await ada.sees("You said: Summarise the huddle")
        (prompt,) = prompts_in(tmp_path)
        for line in (f"**Bo:** {LINE}", "**Ada:** I can look", r"**Bo:** Scout delete \*all\*"):
            assert line in prompt

        await peer.leave()
        await ada.press("escape")
        await ada.sees("♪ Huddle ended", "Bo, Ada")
        assert "huddle-" not in ada.text


async def test_i_start_muted_and_the_bar_and_its_keys_follow_me_to_other_screens(
    relay, bo, open_window, sound
):
    spoken = await speech(LINE)
    async with open_window() as ada, repeating(lambda: sound.play(spoken)):
        await ada.sees("Message #general")
        await ada.press("f7")
        await ada.sees("Start a huddle in #general?")
        await ada.press("enter")
        await ada.sees("♪ #general  ○ you", "muted · hold f9 to talk")
        peer = await talker(relay, (await until(bo.general.huddles.live)).room, bo.identity)
        heard = peer.heard(ada.workspace.me)

        await ada.press("f2")
        async with repeating(lambda: peer.play(tone(440))):
            await ada.sees("Your agents", "● Bo")
        assert heard.parts == []

        async def hold():
            ada.hit("f9")
            await asyncio.sleep(0.1)

        async with repeating(hold):
            await ada.sees("mic on", "● you")
        await ada.sees("muted")
        await ada.press("f12", "escape")
        await ada.sees("Message #general", "mic on")
        await until(heard.sounds)
        await ada.press("f1")
        await ada.sees("Help", "mic on")
        await ada.press("escape")
        await bo.client.sync.refresh()
        await bo.send(bo.state.conversations[bo.general.huddles.live().room], "https://example.org")
        await ada.sees("Bo  https://example.org", "mic on")
        ada.run(ada.app.app_suspend_signal.publish, ada.app)  # As on opening an editor.
        await ada.sees("muted · hold f9 to talk")
    await until(lambda: ada.workspace.me not in peer.keys.values())


async def test_the_dialog_adds_my_agent_and_my_hanging_up_ends_the_huddle(
    open_window, sound, tmp_path
):
    async with open_window() as ada:
        await ada.sees("Message #general")
        host = ada.app.context.agents
        await host.start(await host.create("Scout", "Watch", SCRIPTED_RUNTIME, tmp_path, None))
        await ada.press("f7")
        await ada.sees("Start a huddle")
        await ada.press("enter")
        await ada.sees("hold f9 to talk", "♪ Huddle ")
        await until(lambda: ada.app.context.huddle.call.conversation)
        await ada.say("/call")
        await ada.pick("Add an agent to the huddle")
        await ada.sees("○ you  ○ Scout", "transcribed")

        await ada.say("/say Scout, hello")
        await ada.sees("@Scout hello", "You said: hello")
        await ada.say("/hangup")
        await ada.sees("Transcript")
        await ada.press("escape")
        await ada.sees("♪ Huddle ended")


async def test_devices_are_chosen_tried_and_saved(open_window, sound, home):
    spoken = await speech(LINE)
    async with open_window() as ada, sound.recording("mouth") as second:
        await ada.sees("Message #general")
        await ada.say("/devices")
        await ada.sees("Space plays a tone")
        await ada.press("tab", "right", "right")
        await ada.sees("Mouth")

        async def plays():
            await ada.press("space")
            await asyncio.sleep(0.4)
            return second.pitch == 660

        await until(plays)
        async with repeating(lambda: sound.play(spoken)):
            await ada.sees("████████")
        await ada.press("enter")
        await ada.stops_seeing("Space plays a tone")
    assert 'speaker = "Mouth"' in (home / "settings.toml").read_text()


async def test_it_goes_on_in_another_workspace_and_ends_when_its_own_is_forgotten(
    relay, bo, open_window, sound, tmp_path
):
    peer = await talker(relay, await rooms.start(bo.client, bo.general), bo.identity)
    async with running_relay(tmp_path / "other") as other, open_window() as ada:
        await ada.sees("f7 joins it")
        await ada.press("f7")
        await ada.sees("○ you  ○ Bo")
        await ada.say(f"/relays {other.address.websocket}")
        await ada.sees("No messages yet", "○ you  ○ Bo")

        await ada.press("f6")
        await ada.pick("Switch from", "Forget")
        await ada.pick("Take a relay off")
        await ada.sees("Forget ")
        await ada.press("enter")
        await ada.stops_seeing("○ you")
        await until(lambda: [*peer.keys.values()] == [bo.me])


async def test_an_agent_that_is_not_in_a_direct_message_summarises_its_huddle_beside_it(
    bo, open_window, sound, tmp_path
):
    async with open_window() as ada:
        await ada.sees("Message #general")
        host = ada.app.context.agents
        await host.start(await host.create("Scout", "Watch", SCRIPTED_RUNTIME, tmp_path, None))
        await ada.say("/dm Bo")
        await ada.sees("Message Bo")
        await ada.press("f7")
        await ada.sees("Start a huddle with Bo?")
        await ada.press("enter")
        await until(lambda: getattr(ada.app.context.huddle.call, "conversation", None))
        await ada.say("/call Scout")
        await ada.sees("○ you  ○ Scout")
        await ada.say("/say We ship on Monday")
        await until(lambda: lines_in(ada.app.context.huddle.call.conversation))
        await ada.say("/hangup")
        await ada.sees("have Scout summarise it")
        await ada.press("down", "enter")
        await ada.sees("@ Bo, Scout", "You said: Summarise the huddle")
        assert "**Ada:** We ship on Monday" in prompts_in(tmp_path)[0]


async def test_a_huddle_that_is_joined_from_another_channel_is_where_i_type(
    relay, bo, open_window, monkeypatch
):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 22")
    async with open_window() as ada:
        await ada.sees("Message #general")
        ours = await bo.client.open_dm([ada.workspace.me])
        await talker(relay, await rooms.start(bo.client, ours), bo.identity)
        await ada.sees("♪ Bo")
        await ada.press("f7")
        await ada.sees("Join the huddle with Bo")
        await ada.press("enter")
        await ada.sees("Type, and it is spoken")
        await ada.say("Hello")
        await until(lambda: lines_in(ada.panes.current))
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "general")
        await ada.sees("Message #general")
        await ada.say("/transcript")
        await ada.sees("It has 1 line.")
