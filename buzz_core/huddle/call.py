"""Being in one huddle: who else is, who speaks, and what is said."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from buzz_core.client.live_client import CLOSE_SECONDS, LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Caption
from buzz_core.client.subscription import InMemorySubscriber, Subscription
from buzz_core.client.transport import relay_clock
from buzz_core.errors import BuzzError
from buzz_core.huddle import messages, models
from buzz_core.huddle.audio_process import AudioProcess
from buzz_core.huddle.messages import DeviceState, Heard, Report, Setup
from buzz_core.nostr import Event, nip42
from buzz_core.protocol import tags
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line

CallNews = Heard | Caption | Message | messages.Problem | None
"""A `Message` is one in the room. `None` says that the call's fields have changed."""

_FIRST_REPEAT_SECONDS, _REPEAT_SECONDS = 0.8, 0.35
_CAPTION_CHARACTERS = 2000


class Call:
    def __init__(self, client: LiveClient, room: str, parent: str | None, setup: Setup) -> None:
        """The client must deliver messages."""
        self.client, self.room, self.parent = client, room, parent
        self.began = time.time()
        self.others: tuple[str, ...] = ()
        """A key for each other socket, so it may hold my own."""
        self.speaking: frozenset[str] = frozenset()
        self.devices: DeviceState | None = None
        self.loading: dict[str, float] = {}
        """How far each model is downloaded."""
        self.is_connected = self.has_connected = self.is_microphone_open = False
        self.wants_captions = False
        self._listeners: list[Callable[[CallNews], object]] = []
        self._notices: dict[str, tuple[tags.Order, bool]] = {}
        self._is_announced = False
        self._has_changed = asyncio.Event()
        self._talked_at = 0.0
        join = messages.Join(client.relay.link, client.me, room, parent)
        self.audio = AudioProcess(setup, self._on_report, join)

    @property
    def conversation(self) -> Conversation | None:
        """The room. It is listed only once I have been let in."""
        return self.client.state.conversations.get(self.room)

    @property
    def members(self) -> list[Profile]:
        """All who could be spoken to. An agent under Buzz's harness has no socket."""
        listed = self.conversation.members if self.conversation else ()
        return [self.client.state.people[key] for key in dict.fromkeys((*listed, *self.others))]

    @property
    def transcribers(self) -> list[str]:
        present = dict.fromkeys((self.client.me, *self.others))
        said = {key for key, (_, is_on) in self._notices.items() if is_on}
        if self.client.me not in self.others:  # Else my other machine may have said so.
            said.discard(self.client.me)
        mine = {self.client.me} if self.audio.setup.transcribes else set()
        return [key for key in present if key in said | mine]

    def listen(self, listener: Callable[[CallNews], object]) -> Callable[[], None]:
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def tell(self, news: CallNews = None) -> None:
        for listener in list(self._listeners):
            listener(news)

    def set_muted(self, is_muted: bool) -> None:
        self.audio.change(is_muted=is_muted)
        self.audio.send(messages.OpenMicrophone(0))
        self.is_microphone_open = not is_muted
        self.tell()

    def talk(self) -> None:
        """Call for each press of a held key. A terminal reports its repeats, not its release."""
        now = time.monotonic()
        is_repeat, self._talked_at = now - self._talked_at < _REPEAT_SECONDS, now
        seconds = _REPEAT_SECONDS if is_repeat else _FIRST_REPEAT_SECONDS
        self.audio.send(messages.OpenMicrophone(seconds))

    def set_captions(self, is_on: bool) -> None:
        """They begin only once the room has been told."""
        self.wants_captions = is_on
        self.audio.change(transcribes=is_on and self._is_announced)
        self._has_changed.set()
        self.tell()

    def say(self, text: str) -> None:
        if text:
            self.audio.send(messages.Say(text))

    async def run(self) -> str:
        """Stay until it ends, or until this is cancelled. Return the problem, if there was one."""
        following = asyncio.create_task(self._follow_room())
        try:
            return (await self.audio.run()).problem
        except asyncio.CancelledError:
            with suppress(BuzzError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    if self._is_announced and self.others:
                        await self.client.publish(huddles.transcribing(self.room, is_on=False))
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
        await asyncio.gather(room.run(), self._announce())

    async def _announce(self) -> None:
        while True:
            self._has_changed.clear()
            if (is_on := self.wants_captions) == self._is_announced:
                await self._has_changed.wait()
                continue
            self._is_announced = False
            try:
                await self.client.publish_once(
                    partial(huddles.transcribing, self.room, is_on=is_on)
                )
                self._is_announced = is_on
            except BuzzError as error:
                self.wants_captions = False
                if is_on:
                    self.tell(
                        messages.Problem(f"Captions are off: the others were not told. {error}")
                    )
            self.set_captions(self.wants_captions)

    def _on_event(self, _: str, event: Event) -> None:
        if event.kind not in MESSAGE_KINDS:
            return
        if (is_on := huddles.says_transcribing(event)) is None:
            self.tell(Message.parse(event))
            return
        notice = (tags.order_of(event), is_on)
        self._notices[event.pubkey] = max(notice, self._notices.get(event.pubkey, notice))
        self.tell()

    def _on_report(self, report: Report) -> None:
        match report:
            case messages.Challenge(challenge):
                relay = self.client.relay
                login = nip42.answer(challenge, relay, relay_clock.now(relay))
                self.audio.send(messages.Login(self.client.identity.sign(login)))
            case messages.Connected(others):
                self.others, self.is_connected, self.has_connected = others, True, True
                self._has_changed.set()
            case messages.Disconnected():
                self.is_connected, self.speaking = False, frozenset()
            case messages.Speaking():
                self.speaking, self.is_microphone_open = report.keys, report.is_microphone_open
            case DeviceState():
                self.devices = report
            case messages.Loading(what, fraction):
                self.loading = {
                    x: y for x, y in (self.loading | {what: fraction}).items() if y is not None
                }
            case Heard():
                self._on_heard(report)
            case messages.Problem():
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
