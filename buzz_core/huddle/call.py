"""Being in one huddle: who else is, who speaks, and what is said."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from buzz_core.client.live_client import CLOSE_SECONDS, LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Caption
from buzz_core.client.subscription import InMemorySubscriber, Subscription
from buzz_core.client.transport import relay_clock
from buzz_core.errors import BuzzError
from buzz_core.huddle import ipc, models
from buzz_core.huddle.audio_process import AudioProcess
from buzz_core.huddle.ipc import DeviceState, Heard, Report, Setup
from buzz_core.huddle.roster import Roster
from buzz_core.huddle.transcribers import Transcribers
from buzz_core.nostr import Event, nip42
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.text import one_line

CallNews = Heard | Caption | Message | ipc.Problem | None
"""A `Message` is one in the room. `None` says that the call's fields have changed."""

_FIRST_REPEAT_SECONDS, _REPEAT_SECONDS = 0.8, 0.35
_CAPTION_CHARACTERS = 2000


class Call:
    def __init__(self, client: LiveClient, room: str, parent: str | None, setup: Setup) -> None:
        """The client must deliver messages."""
        self.client, self.room, self.parent = client, room, parent
        self.others: tuple[str, ...] = ()
        """A key for each other socket, so it may hold my own."""
        self.speaking: frozenset[str] = frozenset()
        self.devices: DeviceState | None = None
        self.loading: dict[str, float] = {}
        """How far each model is downloaded."""
        self.is_connected = self.has_connected = self.is_microphone_open = False
        self.wants_captions = False
        self._listeners: list[Callable[[CallNews], object]] = []
        self._transcribers = Transcribers(client, room)
        self._has_changed = asyncio.Event()
        self._talked_at = 0.0
        join = ipc.Join(client.relay.link, client.me, room, parent)
        self.audio = AudioProcess(setup, self._on_report, join)

    @property
    def conversation(self) -> Conversation | None:
        """The room. It is listed only once I have been let in."""
        return self.client.state.conversations.get(self.room)

    @property
    def roster(self) -> Roster:
        return Roster.of(self.client.state, self.room)

    @property
    def transcribers(self) -> list[str]:
        me = [self.client.me] if self.audio.setup.transcribes else []
        return [*dict.fromkeys((*me, *(key for key in self.others if key in self._transcribers)))]

    def listen(self, listener: Callable[[CallNews], object]) -> Callable[[], None]:
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def tell(self, news: CallNews = None) -> None:
        for listener in list(self._listeners):
            listener(news)

    def set_muted(self, is_muted: bool) -> None:
        self.audio.change(is_muted=is_muted)
        self.audio.send(ipc.OpenMicrophone(0))
        self.is_microphone_open = not is_muted
        self.tell()

    def talk(self) -> None:
        """Call for each press of a held key. A terminal reports its repeats, not its release."""
        now = time.monotonic()
        is_repeat, self._talked_at = now - self._talked_at < _REPEAT_SECONDS, now
        seconds = _REPEAT_SECONDS if is_repeat else _FIRST_REPEAT_SECONDS
        self.audio.send(ipc.OpenMicrophone(seconds))

    def set_captions(self, is_on: bool) -> None:
        """They begin only once the room has been told."""
        self.wants_captions = is_on
        self.audio.change(transcribes=is_on and self._transcribers.is_announced)
        self._has_changed.set()
        self.tell()

    def say(self, text: str) -> None:
        if text:
            self.audio.send(ipc.Say(text))

    async def run(self) -> str:
        """Stay until it ends, or until this is cancelled. Return the problem, if there was one."""
        following = asyncio.create_task(self._follow_room())
        try:
            return (await self.audio.run()).problem
        except asyncio.CancelledError:
            with suppress(BuzzError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    if self._transcribers.is_announced and self.others:
                        await self._transcribers.announce(is_on=False)
            raise
        finally:
            following.cancel()
            self.is_connected = self.is_microphone_open = False

    async def _follow_room(self) -> None:
        while not self.has_connected:
            await self._has_changed.wait()
            self._has_changed.clear()
        with suppress(BuzzError):
            await self.client.retry(self.client.sync.read_channels)
        self.tell()
        subscriber = InMemorySubscriber(self._on_event, since=0)
        room = Subscription(self.client, subscriber, only=[self.room], fetched_kinds=MESSAGE_KINDS)
        await asyncio.gather(room.run(), self._announce(room.caught_up))

    async def _announce(self, caught_up: asyncio.Event) -> None:
        await caught_up.wait()
        while True:
            self._has_changed.clear()
            is_on, is_twice = self.wants_captions, self.client.me in self.others
            if self._transcribers.is_out_of_date(is_on=is_on, has_other_socket=is_twice):
                try:
                    await self._transcribers.announce(is_on=is_on)
                except BuzzError as error:
                    self.wants_captions = self._transcribers.is_announced = False
                    if is_on:
                        self.tell(ipc.Problem(f"Captions are off: nobody could be told. {error}"))
                self.audio.change(
                    transcribes=self.wants_captions and self._transcribers.is_announced
                )
                self.tell()
            await self._has_changed.wait()

    def _on_event(self, _: str, event: Event) -> None:
        if event.kind not in MESSAGE_KINDS:
            return
        if huddles.says_transcribing(event) is None:
            self.tell(Message.parse(event))
        else:
            self._transcribers.apply(event)
            self._has_changed.set()
            self.tell()

    def _on_report(self, report: Report) -> None:
        match report:
            case ipc.Challenge(challenge):
                relay = self.client.relay
                login = nip42.answer(challenge, relay, relay_clock.now(relay))
                self.audio.send(ipc.Login(self.client.identity.sign(login)))
            case ipc.Connected(others):
                self.others, self.is_connected, self.has_connected = others, True, True
                self._has_changed.set()
            case ipc.Disconnected():
                self.is_connected, self.speaking = False, frozenset()
            case ipc.Speaking():
                self.speaking, self.is_microphone_open = report.keys, report.is_microphone_open
            case DeviceState():
                self.devices = report
            case ipc.Loading(what, fraction):
                self.loading = {
                    x: y for x, y in (self.loading | {what: fraction}).items() if y is not None
                }
            case Heard():
                self._on_heard(report)
            case ipc.Problem():
                self.set_captions(self.wants_captions and report.model != models.RECOGNIZER.label)
                self.tell(report)
        self.tell()

    def _on_heard(self, heard: Heard) -> None:
        if heard.text and self.audio.setup.transcribes:
            # By the relay's clock, so that it stands in order with what is typed.
            at = heard.began + relay_clock.ahead_by(self.client.relay)
            seconds, milliseconds = divmod(round(1000 * at), 1000)
            order = (seconds, milliseconds, f"{heard.speaker} {heard.began}")
            self.tell(Caption(heard.speaker, one_line(heard.text, _CAPTION_CHARACTERS), order))
        self.tell(heard)
