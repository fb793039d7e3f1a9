"""An agent in a huddle, with no window open."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import numpy as np
import pytest

from buzz_core.client.api.queries import Queries
from buzz_core.client.state.entries import Post
from buzz_core.client.transport.http import HttpClient
from buzz_core.huddle import rooms
from buzz_core.huddle.ipc import DeviceChoice, Problem, Voice
from buzz_core.huddle.user_call import UserCall
from buzz_core.local import own_port
from buzz_core.local.process_lock import ProcessLock
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people.members import Role
from tests.support.acp_steps import END, says
from tests.support.agent import Scout, acp_log, prompts_in
from tests.support.relay import person
from tests.support.sandboxed import git, write
from tests.support.sound import attending, repeating, speech, talker, tone
from tests.support.waiting import until

pytestmark = pytest.mark.interop

REQUEST = "Scout, fix the failing test."


@pytest.fixture
async def scout(relay, tmp_path):
    return await Scout.enrol(relay, tmp_path / "work")


@pytest.fixture
def own_relay(tmp_path):
    """The variables of an agent on its owner's own relay."""
    lock = ProcessLock(tmp_path / "own")
    with lock.claim("It is taken."):
        lock.announce_ready()
        yield os.environ | {own_port.VARIABLE: str(tmp_path / "own")}


@pytest.fixture
def in_a_huddle(relay, scout):
    """The owner's voice, from a client that signs none of it, with `room` and its `lines`."""

    @asynccontextmanager
    async def opening(*flags, parent=None, **options):
        ada, parent = scout.owner, parent or scout.channel
        async with scout.running("--voice=kristin", *flags, **options):
            id_ = await rooms.start(ada.client, parent)
            peer = await talker(relay, id_, ada.identity)
            await ada.client.sync.refresh()
            await ada.load(room := ada.state.conversations[id_])
            await rooms.add_agent(ada.client, room, parent, scout.key)
            peer.room, peer.lines = room, lambda: [x.text for x in said_in(room, scout.key)]
            await until(lambda: "I am transcribing this huddle on my machine." in peer.lines())
            yield peer

    return opening


def said_in(conversation, author):
    posts = (x.message for x in conversation.timeline() if isinstance(x, Post))
    return [each for each in posts if each.author == author and not each.starts_huddle]


async def test_a_spoken_request_starts_a_task_in_the_channel_and_is_answered_aloud(
    scout, in_a_huddle, own_relay
):
    write(scout.folder / "cart.py", "total = 1\n")
    git(scout.folder, "init")
    git(scout.folder, "add", ".")
    git(scout.folder, "commit", "-m", "Begin")
    async with in_a_huddle("--work-in=tasks", env=own_relay) as ada:
        await ada.say("The checkout page is slow today.")
        await ada.say("Scout was very helpful yesterday.")
        await ada.say(REQUEST)

        (quote,) = await until(lambda: said_in(scout.channel, scout.key))
        assert quote.text == "Ada asked in the huddle: fix the failing test."
        assert await scout.answer_to(quote) == ["You said: fix the failing test."]
        await ada.hears(scout.key, "You said: fix the failing test.")
        assert "You said: fix the failing test." in ada.lines()

    (checkout,) = scout.folder.parent.glob("home/tasks/**/acp.jsonl")
    (prompt,) = prompts_in(checkout.parent)
    assert "Your answer is read aloud" in prompt
    assert "Ada: The checkout page is slow today." in prompt


async def test_my_client_signs_what_i_ask_so_it_counts_once_on_any_relay(scout, in_a_huddle, sound):
    spoken = await speech(REQUEST)
    async with in_a_huddle() as peer:
        ada = scout.owner
        call = UserCall(ada.client, peer.room.id, scout.channel.id, DeviceChoice(), Voice("john"))
        async with attending(call):
            await until(lambda: call.audio.setup.transcribes_me)
            call.set_muted(False)

            async def asks():
                await sound.play(np.pad(spoken, (0, 3 * 48_000)))
                return said_in(scout.channel, ada.me)

            request = (await until(asks))[0]
            call.set_muted(True)
            assert request.text.startswith("@Scout ") and request.mentions == (scout.key,)
            assert (await scout.answer_to(request))[0].startswith("You said: ")
            await until(lambda: peer.heard(scout.key).sounds())

            call.say_typed("Scout, also update the docs")
            await until(lambda: "You said: also update the docs" in peer.lines())
            last = said_in(scout.channel, ada.me)[-1]
            assert scout.said(last)[-1].text == "You said: also update the docs"
        assert said_in(scout.channel, scout.key) == []
        assert not any("Only the relay says" in line for line in peer.lines())


async def test_the_gate_holds_for_speech(relay, scout, in_a_huddle):
    bo = await relay.workspace("Bo")
    async with in_a_huddle() as ada:
        await (await talker(relay, ada.room.id, bo.identity)).say(REQUEST)
        await until(lambda: "I answer only my owner, Ada." in ada.lines(), ada.lines)
        await ada.hears(scout.key, "I answer only my owner, Ada.")

        await ada.say(REQUEST)  # Another's relay could have made this up.
        await until(
            lambda: any(x.startswith("Only the relay says whose voice") for x in ada.lines())
        )
    assert scout.prompts == [] and said_in(scout.channel, scout.key) == []


async def test_talk_that_is_not_addressed_to_it_neither_wakes_nor_cancels_it(
    relay, scout, in_a_huddle
):
    async with in_a_huddle("--multiple-event-handling=interrupt", "--subscribe=all") as ada:

        async def as_buzzs_desktop(text):
            await scout.owner.client.publish(messages.post(ada.room.id, text, mentions=[scout.key]))

        await as_buzzs_desktop("Scout, hang")
        await until(lambda: "I am on it." in ada.lines())
        await as_buzzs_desktop("I think Scout is busy")
        await ada.say("We should stop the release.")
        stranger = await talker(relay, ada.room.id, person())
        await stranger.say(REQUEST)  # Its refusal shows that all before it has been heard.
        await until(lambda: "I answer only my owner, Ada." in ada.lines())
        assert len(scout.prompts) == 1 and acp_log(scout.folder, "session/cancel") == []
        assert [x.text for x in said_in(scout.channel, scout.key)] == [
            "Ada asked in the huddle: hang"
        ]


async def test_only_the_start_of_an_answer_is_spoken_and_speaking_over_it_stops_it(
    scout, in_a_huddle, own_relay
):
    opening = " ".join(["The cart rounds each line before it adds the tax."] * 7)
    answer = f"{opening}\n\n```python\ntotal = round(net + tax, 2)\n```"
    (scout.folder / "play.json").write_text(json.dumps([says(answer), END]))
    objection = await speech("Wait, that is not right, let me think about it.")
    whole = await speech(opening, "kristin")
    async with in_a_huddle(env=own_relay) as ada:
        await scout.owner.send(ada.room, "Scout, please play")
        heard = ada.heard(scout.key)
        await until(
            lambda: f"{opening} The rest is in the thread." in ada.lines() and heard.seconds > 2
        )

        await ada.play(objection)
        await scout.owner.send(ada.room, "Scout, open a new branch")
        await until(lambda: "You said: open a new branch" in ada.lines(), ada.lines)
        await ada.hears(scout.key, "You said: open a new branch")
        assert len(heard.samples) < 0.8 * len(whole)
        assert scout.said(said_in(scout.channel, scout.key)[0])[0].text == answer


async def test_nothing_is_spoken_that_someone_in_the_huddle_could_not_read(
    relay, scout, in_a_huddle
):
    ada, bo = scout.owner, await relay.workspace("Bo")
    async with in_a_huddle(parent=await ada.client.open_dm([bo.me])) as peer:
        await ada.send(peer.room, "@Scout hello")
        await until(lambda: "You said: hello" in peer.lines())
        await ada.load(private := await until(lambda: ada.state.dm_with([scout.key])))

        await talker(relay, peer.room.id, bo.identity)
        await ada.send(peer.room, "@Scout again")
        await until(lambda: "You said: again" in peer.lines())
        assert ada.state.dm_with([scout.key, bo.me])
        async with HttpClient(relay.address, scout.identity) as http:
            await Queries(http).send(private.id, "A secret reminder.")
        await ada.send(peer.room, "@Scout last")
        await until(lambda: "You said: last" in peer.lines())
        assert not any("secret" in line for line in peer.lines())


@pytest.mark.parametrize("is_late", [False, True])
async def test_speech_that_also_comes_as_text_is_one_request(
    scout, in_a_huddle, own_relay, is_late
):
    async with in_a_huddle(env=own_relay) as ada:
        await ada.say(REQUEST)
        await until(lambda: not is_late or said_in(scout.channel, scout.key))
        await scout.owner.client.publish(messages.post(ada.room.id, REQUEST, mentions=[scout.key]))
        await ada.say("Scout, what is the status of the release?")
        await scout.owner.send(ada.room, "@Scout last")
        await until(lambda: "You said: last" in ada.lines())
        assert [x.text.partition(": ")[2] for x in said_in(scout.channel, scout.key)] == [
            *("fix the failing test.", "last")
        ]


async def test_what_my_microphone_picks_up_while_others_are_played_is_not_signed(
    relay, scout, in_a_huddle, sound
):
    spoken, problems = await speech(REQUEST), []
    async with in_a_huddle() as peer:
        ada, bo = scout.owner, await talker(relay, peer.room.id, person())
        call = UserCall(ada.client, peer.room.id, scout.channel.id, DeviceChoice(), Voice("john"))
        call.listen(lambda news: isinstance(news, Problem) and problems.append(news.text))
        async with attending(call), repeating(lambda: bo.play(tone(3000, 60))):
            await until(lambda: call.audio.setup.transcribes_me and call.speaking)
            call.set_muted(False)
            async with repeating(lambda: sound.play(np.pad(spoken, (0, 48_000)))):
                await until(lambda: problems)
        assert problems[0] == "That was not sent to Scout, since someone else was speaking."
        assert said_in(scout.channel, ada.me) == []


async def test_it_joins_no_huddle_of_someone_whom_it_does_not_answer(relay, scout):
    bo = await relay.workspace("Bo")
    lab = await bo.client.create_or_join("lab")
    async with scout.running():
        peer = await talker(relay, id_ := await rooms.start(bo.client, lab), bo.identity)
        await bo.client.sync.refresh()
        await bo.load(room := bo.state.conversations[id_])
        await bo.client.add_member(room, scout.key, Role.BOT)
        (notice,) = await until(lambda: said_in(room, scout.key))
        assert (notice.text, [*peer.keys.values()]) == ("I answer only my owner, Ada.", [bo.me])


async def test_it_leaves_when_no_person_is_left_so_the_huddle_ends(scout, in_a_huddle):
    async with in_a_huddle() as ada:
        has_ended = asyncio.Event()
        scout.owner.state.listen(lambda _: ada.room.channel.archived and has_ended.set())
        await ada.leave()
        await has_ended.wait()
