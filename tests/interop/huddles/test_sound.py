"""The audio process, between a real relay and PulseAudio's null devices."""

import asyncio
import json
import signal
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

from buzz_core.client.state.entries import Caption
from buzz_core.client.workspace import Workspace
from buzz_core.huddle import rooms
from buzz_core.huddle.audio import codec
from buzz_core.huddle.ipc import NOT_A_MEMBER, DeviceChoice, Problem, Voice
from buzz_core.huddle.user_call import UserCall
from buzz_core.protocol.people.members import Role
from tests.support.peers import installed
from tests.support.programs import program, run, variables_for
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import person
from tests.support.sound import attending, is_said_in, repeating, speech, talker, tone
from tests.support.terminal import on_terminal
from tests.support.waiting import until

pytestmark = pytest.mark.interop

LINE = "The build failed because the migration ran twice."
DEFAULTS = DeviceChoice()


def call_of(workspace, room, parent, devices=DEFAULTS):
    call = UserCall(workspace.client, room, parent.id, devices, Voice("kristin"))
    call.news = []
    call.listen(call.news.append)
    return call


def captions_of(call):
    return [(x.author, x.text) for x in call.news if isinstance(x, Caption)]


def audio_process():
    (found,) = (x for x in psutil.Process().children() if "buzz_core.huddle.audio" in x.cmdline())
    return found


@pytest.fixture
def meeting(relay, bo):
    """Ada's call, and Bo as a peer that only talks."""

    @asynccontextmanager
    async def opening(devices=DEFAULTS, version=2):
        room = await rooms.start(bo.client, bo.general)
        peer = await talker(relay, room, bo.identity, version)
        call = call_of(await relay.workspace("Ada"), room, bo.general, devices)
        async with attending(call):
            yield call, peer

    return opening


async def hears_a_tone(sound, peer, hertz=440, device="ears"):
    async with sound.recording(device) as ears, repeating(lambda: peer.play(tone(hertz, 2))):
        await until(lambda: ears.pitch == hertz, lambda: f"it heard {ears.pitch} Hz")


async def test_buzzkit_and_our_client_hear_each_other(relay, bo, sound, tmp_path):
    source, record = tmp_path / "said.pcm", tmp_path / "heard.pcm"
    source.write_bytes(np.pad(await speech(LINE), (0, 2 * codec.RATE)).tobytes())
    pipe, script = asyncio.subprocess.PIPE, Path(__file__).with_name("buzzkit_peer.py")
    process = await asyncio.create_subprocess_exec(
        installed("python/bin/python"), script, stdin=pipe, stdout=pipe, env={}
    )
    relay.clients.push_async_callback(process.wait)
    relay.clients.callback(process.kill)
    given = [
        relay.address.websocket,
        bo.general.id,
        bo.identity.keys.nsec,
        str(source),
        str(record),
    ]
    process.stdin.write(json.dumps(given).encode() + b"\n")
    room = (await process.stdout.readline()).decode().strip()
    call = call_of(await relay.workspace("Ada"), room, bo.general)

    async def has_said(sentence):
        await asyncio.sleep(1)
        return await is_said_in(np.fromfile(record, np.int16)[-6 * codec.RATE :], sentence)

    async with attending(call), sound.recording() as ears:
        call.set_captions(True)
        await until(lambda: any("migration" in text for _, text in captions_of(call)))
        assert {author for author, _ in captions_of(call)} == {bo.me}
        await until(lambda: len(ears.sounds()) > 100)

        call.set_captions(False)
        call.say_typed("I will look at the **database** today.")
        await until(lambda: has_said("I will look at the database today"))
        call.audio.change(devices=DeviceChoice(speaker="Ears"))
        call.set_muted(False)
        spoken = await speech("Please review the release notes.")
        async with repeating(lambda: sound.play(spoken)):
            await until(lambda: has_said("Please review the release notes"))


async def test_nothing_leaves_a_muted_microphone_and_a_held_key_opens_it_for_a_moment(
    sound, meeting
):
    spoken = await speech(LINE)
    async with meeting() as (call, peer), repeating(lambda: sound.play(spoken)):
        heard = peer.heard(call.client.me)
        await hears_a_tone(sound, peer)
        assert (call.has_microphone, heard.parts) == (True, [])

        async def hold():
            call.talk()
            await asyncio.sleep(0.05)

        async with repeating(hold):
            await until(lambda: heard.sounds() and call.client.me in call.speaking)
        await until(lambda: not call.is_microphone_open)
        await hears_a_tone(sound, peer, 660)
        count = len(heard.parts)
        await hears_a_tone(sound, peer, 880)
        assert len(heard.parts) == count


async def test_what_the_speaker_plays_is_not_sent_back(sound, meeting):
    spoken = await speech(LINE)
    async with meeting(DeviceChoice(microphone="Monitor of Ears")) as (call, peer):
        call.set_muted(False)
        heard = peer.heard(call.client.me)

        async def is_cancelled():
            heard.parts.clear()
            async with sound.recording() as ears:
                await peer.play(spoken)
            played, returned = map(codec.level_of, (ears.samples, heard.samples))
            return heard.seconds > 1 and played > -35 and returned < played - 20

        await until(is_cancelled)


async def test_with_headphones_no_echo_is_cancelled(sound, meeting):
    spoken = await speech(LINE)
    async with meeting(DeviceChoice("Monitor of Ears", has_headphones=True)) as (call, peer):
        call.set_muted(False)
        async with repeating(lambda: peer.play(spoken)):
            await peer.hears(call.client.me, LINE)


@pytest.mark.parametrize("version", [1, 3])
async def test_it_takes_the_version_that_the_room_has(sound, meeting, version):
    async with meeting(version=version) as (call, peer):
        await hears_a_tone(sound, peer)
        call.say_typed("Good morning.")
        await until(lambda: len(peer.heard(call.client.me).sounds()) > 10)


async def test_it_goes_on_after_its_device_its_sound_server_or_its_process_is_lost(sound, meeting):
    sink = ("module-null-sink", "sink_name=usb", "sink_properties=device.description=Headset")
    async with meeting(DeviceChoice(speaker="Headset")) as (call, peer):
        await hears_a_tone(sound, peer)
        await sound.control("load-module", *sink, "norewinds=1")
        await hears_a_tone(sound, peer, 660, "usb")

        await sound.stop()
        await until(lambda: not call.devices.has_speaker and not call.has_microphone)
        await sound.start()
        await hears_a_tone(sound, peer, 880)

        audio_process().kill()
        await until(lambda: not call.is_connected)
        await hears_a_tone(sound, peer, 550)
        assert call.audio.setup.is_muted and peer.heard(call.client.me).parts == []


async def test_it_comes_back_after_a_lost_connection_and_the_huddle_waits(sound, tmp_path):
    async with (
        relay_behind_proxy(tmp_path / "relay") as (relay, proxy),
        Workspace.open(proxy.address, person()) as ada,
    ):
        general = await ada.client.create_or_join("general")
        call = call_of(ada, await rooms.start(ada.client, general), general)
        async with attending(call):
            proxy.drop(stay_down=True)
            await until(lambda: not call.is_connected)
            proxy.is_down = False
            await until(lambda: call.is_connected)
            await hears_a_tone(sound, await talker(relay, call.room, person()))


async def test_someone_who_is_removed_from_the_channel_is_told_why_the_call_ends(relay, bo):
    ada = await relay.workspace("Ada")
    secret = await bo.client.create_channel("secret", private=True)
    await bo.client.add_member(secret, ada.me, Role.MEMBER)
    call = call_of(ada, await rooms.start(bo.client, secret), secret, None)
    async with attending(call) as running:
        await bo.client.remove_member(secret, ada.me)
        assert await running == NOT_A_MEMBER


async def test_transcribing_is_announced_first_and_leaves_nothing_on_disk(
    relay, bo, meeting, tmp_path, monkeypatch
):
    for name in ("HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("BUZZ_PRIVATE_KEY", bo.identity.keys.nsec)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    async with meeting(None) as (call, peer):
        other = call_of(bo, call.room, bo.general, None)
        async with attending(other):
            call.set_captions(True)
            assert not call.audio.setup.transcribes
            await until(lambda: other.transcribers == [call.client.me])
            await peer.say(LINE)
            await until(lambda: captions_of(call))
            assert captions_of(call) == [(bo.me, LINE)] and captions_of(other) == []
            call.set_captions(False)
            await until(lambda: other.transcribers == [])
        process = audio_process()
        assert {x.raddr.port for x in process.net_connections()} == {relay.address.port}
        assert "BUZZ_PRIVATE_KEY" not in process.environ()
    assert [*(tmp_path / "empty").iterdir()] == []


async def test_my_other_machines_leaving_does_not_hide_that_i_transcribe(relay, bo):
    ada, room = await relay.workspace("Ada"), await rooms.start(bo.client, bo.general)
    other, window, laptop = (call_of(x, room, bo.general, None) for x in (bo, ada, ada))
    async with attending(other), attending(window):
        window.set_captions(True)
        async with attending(laptop):
            laptop.set_captions(True)
            await until(lambda: window.audio.setup.transcribes and laptop.audio.setup.transcribes)
        await ada.send(window.conversation, "fence")
        await until(lambda: any(getattr(x, "text", "") == "fence" for x in other.news))
        await until(lambda: other.transcribers == [ada.me])


async def test_a_list_of_numbers_gives_no_endless_speech():
    assert len(await speech("777,777,777 " * 9)) < 45 * codec.RATE


async def test_a_damaged_model_is_reported_and_sound_goes_on(sound, meeting, tmp_path, monkeypatch):
    for path in installed("speech-models").glob("onnx-community/**/*.*"):
        copy = tmp_path / "models" / path.relative_to(installed("speech-models"))
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            copy.write_bytes(b"half")
    monkeypatch.setenv("BUZZ_SPEECH_MODELS", str(tmp_path / "models"))
    async with meeting() as (call, peer):
        call.set_captions(True)
        call.say_typed("Hello")
        await until(lambda: len({x for x in call.news if isinstance(x, Problem)}) == 2)
        problems = " ".join(x.text for x in call.news if isinstance(x, Problem))
        assert "Could not load the model for captions" in problems
        assert "BUZZ_SPEECH_MODELS names a folder without en_US-kristin" in problems
        await until(lambda: not call.wants_captions and call.transcribers == [])
        await hears_a_tone(sound, peer)


async def test_the_command_joins_as_the_ears_and_microphone_of_a_window_elsewhere(
    relay, sound, meeting
):
    spoken = await speech(LINE)
    async with meeting(None) as (window, peer):
        me = variables_for(window.client.identity, relay.address)
        listed = (await run("buzz", "huddles", "devices")).json
        assert {"type": "speaker", "name": "Ears"} in listed
        wrong = await run("buzz", "huddles", "join", "--speaker=nothing", **me)
        assert "names no one device" in wrong.complaint

        async with on_terminal(
            program("buzz"), "huddles", "join", "--speaker=ears", **me
        ) as laptop:
            await laptop.shows("In the huddle in general, with Bo.")
            await laptop.shows("You are muted.")
            await hears_a_tone(sound, peer)
            laptop.write("\n")
            await laptop.shows("Your microphone is ON.")
            async with repeating(lambda: sound.play(spoken)):
                await until(lambda: window.client.me in window.speaking)
                laptop.process.send_signal(signal.SIGTSTP)
                await laptop.shows("You are muted.", len(laptop.output))
                await until(lambda: window.client.me not in window.speaking)
                laptop.process.send_signal(signal.SIGCONT)
                laptop.write("\n")
                await until(lambda: window.client.me in window.speaking)
                since = len(laptop.output)
                audio_process().kill()
                await laptop.shows("Your window has left the huddle", since)
                await laptop.shows("You are muted.", since)
            laptop.process.kill()
            await until(lambda: window.is_connected and window.client.me not in window.others)
