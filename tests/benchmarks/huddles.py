"""Print its tables in docs/benchmarks.md: real audio processes, on PulseAudio's null devices."""

import asyncio
import itertools
import os
import random
import re
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import miniaudio
import numpy as np
import psutil

from buzz_core.client.state.entries import Caption
from buzz_core.huddle import models, rooms
from buzz_core.huddle.audio import codec
from buzz_core.huddle.ipc import DeviceChoice, Voice
from buzz_core.huddle.user_call import UserCall
from buzz_core.protocol.chat import huddles, messages
from tests.benchmarks.client.measuring import SIZE, answer_ms, keystrokes
from tests.benchmarks.figures import p95
from tests.support.agent import Scout
from tests.support.peers import installed
from tests.support.programs import program, relay_process
from tests.support.relay import clients_of, person
from tests.support.sound import attending, repeating, sound_server, speech, talker
from tests.support.terminal import on_terminal
from tests.support.waiting import until

RECORDINGS = Path("/usr/share/pocketsphinx/test/data")
"""From Debian's pocketsphinx-testdata."""
SENTENCES = (
    "Scout, fix the failing test.",
    "Can you look at why the checkout page is slow today?",
    "I think we should land the discount codes before lunch.",
    "The build failed because the database migration ran twice.",
    "What is the status of the release?",
    "Please open a pull request and ask for a review.",
    "That function returns nothing when the list is empty.",
    "We could cache the result, but then we have to clear it on every write.",
    "The branch has a conflict with main, so I will merge it again.",
    "Does anyone know who changed the timeout in the client?",
    "I would rather delete that option than document it.",
    "Let us add a test first, and then see whether it still fails.",
)


def spread(name, seconds):
    print(f"| {name}, ms | {1000 * statistics.median(seconds):,.0f} | {1000 * max(seconds):,.0f} |")


def words_of(text):
    return re.findall(r"[a-z0-9']+", text.lower().replace("mr.", "mister"))


def errors(wanted, got):
    row = range(len(got) + 1)
    for i, word in enumerate(wanted, 1):
        above, row = row, [i]
        for j, other in enumerate(got, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (word != other)))
    return row[-1]


def recorded():
    assert RECORDINGS.exists(), "Install pocketsphinx-testdata."
    for listing in ("librivox/transcription", "cards/cards.transcription"):
        for text, name in re.findall(r"<s> (.*) </s> \((.*)\)", (RECORDINGS / listing).read_text()):
            path = (RECORDINGS / listing).with_name(f"{name}.wav")
            decoded = miniaudio.decode_file(str(path), nchannels=1, sample_rate=codec.RATE)
            yield text, np.array(decoded.samples, np.int16)


async def call_in(relay, room, parent, devices):
    client = (await relay.workspace(f"Peer {random.random()}")).client
    call = UserCall(client, room, parent.id, devices, Voice("john"))
    await relay.clients.enter_async_context(attending(call))
    return call


async def mouth_to_ear(relay, scout, sound):
    await sound.control(
        "load-module",
        "module-null-sink",
        "sink_name=void",
        "norewinds=1",
        "sink_properties=device.description=Void",
    )
    room = await rooms.start(scout.owner.client, scout.channel)
    (await call_in(relay, room, scout.channel, DeviceChoice(speaker="Void"))).set_muted(False)
    await call_in(relay, room, scout.channel, DeviceChoice())
    word, delays = await speech("Take."), []
    async with sound.recording("mouth") as mouth, sound.recording("ears") as ears:
        for _ in range(21):
            await asyncio.sleep(1)
            mouth.parts.clear()
            ears.parts.clear()
            await sound.play(word)
            delays.append((await until(ears.sounds))[0] - mouth.sounds()[0])
    spread("Mouth to ear", delays[1:])


async def captions(relay, scout, sound):
    room = await rooms.start(scout.owner.client, scout.channel)
    peer = await talker(relay, room, scout.owner.identity)
    call, got = await call_in(relay, room, scout.channel, None), []
    call.listen(lambda x: isinstance(x, Caption) and got.append((time.perf_counter(), x.text)))
    call.set_captions(True)
    await until(lambda: call.transcribers and not call.loading)
    await peer.say("Hello there.")
    await until(lambda: got)
    voices = zip(SENTENCES, itertools.cycle(models.VOICES))
    sets = {"recorded": [*recorded()], "synthetic": [(x, await speech(x, y)) for x, y in voices]}
    delays, chance = [], random.Random(1)
    for (name, said), loss in itertools.product(sets.items(), (0, 0.05)):
        wrong = total = 0
        for text, samples in said:
            got.clear()
            ended = await peer.play(samples, lambda loss=loss: chance.random() < loss)
            await asyncio.sleep(1.5)
            delays += [at - ended for at, _ in got[-1:]]
            wrong += errors(words_of(text), words_of(" ".join(x for _, x in got)))
            total += len(words_of(text))
        print(f"| Word errors, {name} ({total} words), {loss:.0%} lost | {wrong / total:.1%} | |")
    spread("Caption after the end of speech", delays)
    process = next(x for x in psutil.Process().children() if "huddle.audio" in str(x.cmdline()))
    print(f"| Audio process with captions, MB | {process.memory_info().rss / 1e6:.0f} | |")


async def agent(relay, scout, sound):
    ada = scout.owner
    room = await rooms.start(ada.client, scout.channel)
    peer = await talker(relay, room, ada.identity)
    objection, heard = await speech("Take it back."), peer.heard(scout.key)
    await relay.clients.enter_async_context(scout.running("--voice=kristin"))
    await ada.client.sync.refresh()
    await rooms.add_agent(ada.client, ada.state.conversations[room], scout.channel, scout.key)
    await until(lambda: scout.key in peer.keys.values())
    request = messages.post(scout.channel.id, "@Scout hello", mentions=[scout.key])
    question = await ada.client.publish(huddles.asked_aloud(request, room))
    await until(heard.sounds)
    first, stops = [], []
    for sentence in SENTENCES[1:]:
        await asyncio.sleep(3)
        heard.parts.clear()
        began = time.perf_counter()
        await scout.post_as_agent(f"{sentence} {SENTENCES[7]}", question)
        first.append((await until(heard.sounds))[0] - began)
        await asyncio.sleep(1)
        began = time.perf_counter()
        await peer.play(objection)
        stops.append(heard.parts[-1][0] - began)
    spread("An agent's first sound", first)
    spread("An agent stops", stops)


async def key_to_paint(relay, scout, sound):
    variables = {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
    command = (program("buzz-tui"), f"--relay={relay.address}", "--name=Bo", "--channel=lab")
    spoken = [await speech(x, y) for x, y in zip(SENTENCES[1:], models.VOICES, strict=False)]
    async with on_terminal(*command, size=SIZE, **variables) as terminal, AsyncExitStack() as stack:

        async def measure(name):
            await asyncio.sleep(5)
            times, _ = await keystrokes(terminal)
            print(
                f"| Key to paint {name}, ms | {statistics.median(times):.1f} | {p95(times):.1f} |"
            )

        await terminal.shows("Message #lab")
        await measure("before joining")
        room = await rooms.start(scout.owner.client, scout.channel)
        peers = itertools.cycle([(await talker(relay, room, person()), x) for x in spoken])

        async def take_a_turn():
            peer, samples = next(peers)
            await peer.play(samples)

        await stack.enter_async_context(repeating(take_a_turn))
        await answer_ms(terminal, "\x1b[18~", "hold f9")
        await measure("in a huddle")
        await answer_ms(terminal, "/captions\r", "transcribed")
        await measure("with captions")


async def main(names):
    os.environ[models.FOLDER_VARIABLE] = str(installed("speech-models"))
    for part in (mouth_to_ear, captions, agent, key_to_paint):
        if part.__name__ in names or not names:
            async with AsyncExitStack() as stack:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                sound = await stack.enter_async_context(sound_server())
                os.environ |= {"BUZZ_HOME": str(folder / "home"), "PULSE_SERVER": sound.address}
                _, address = await stack.enter_async_context(relay_process(folder / "relay"))
                relay = await stack.enter_async_context(clients_of(address))
                await part(relay, await Scout.enrol(relay, folder / "work"), sound)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
