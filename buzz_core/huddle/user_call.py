"""A person's side of a call: their devices, what they type, and what they ask of agents."""

import asyncio
import os

from buzz_core.client.live_client import LiveClient
from buzz_core.errors import BuzzError
from buzz_core.huddle import addressing, spoken_text
from buzz_core.huddle.addressing import RequestGatherer, SpokenRequest
from buzz_core.huddle.call import Call, CallNews
from buzz_core.huddle.ipc import DeviceChoice, Heard, Problem, Setup, Voice
from buzz_core.huddle.requests import RequestPoster


def devices_here(chosen: DeviceChoice) -> DeviceChoice | None:
    """Over SSH this machine's microphone is in another room, so it is used only if chosen."""
    is_remote = os.environ.get("SSH_CONNECTION") and not os.environ.get("PULSE_SERVER")
    return None if is_remote and not (chosen.microphone or chosen.speaker) else chosen


class UserCall(Call):
    """What I ask of an agent is transcribed and signed here, so it passes the gate as text does."""

    def __init__(
        self, client: LiveClient, room: str, parent: str, devices: DeviceChoice | None, voice: Voice
    ) -> None:
        super().__init__(client, room, parent, Setup(devices=devices))
        self.voice = voice
        self._gatherer = RequestGatherer()
        self._poster = RequestPoster(client, room, parent)
        self._requests: asyncio.Queue[SpokenRequest] = asyncio.Queue()
        self.listen(self._on_news)

    @property
    def has_microphone(self) -> bool:
        return self.devices is not None and self.devices.has_microphone

    def prepare_voice(self) -> None:
        self.audio.change(voice=self.voice)

    def say_typed(self, text: str) -> None:
        """Speak a message that I have posted in the room."""
        self.prepare_voice()
        self.say(spoken_text.prose_of(text))
        request = addressing.addressee(text, roster := self.roster)
        if request and request.text and request.member.key in roster.agents:
            self._requests.put_nowait(request)

    async def run(self) -> str:
        posting = asyncio.create_task(self._post_requests())
        stop_listening = self.client.state.listen(lambda _: self._listen_for_requests())
        try:
            return await super().run()
        finally:
            stop_listening()
            posting.cancel()

    def _listen_for_requests(self) -> None:
        self.audio.change(transcribes_me=self.has_microphone and bool(self.roster.agents))

    def _on_news(self, news: CallNews) -> None:
        if news is None:
            self._listen_for_requests()
        elif isinstance(news, Heard) and news.is_from_microphone and news.signs_requests:
            self._on_own_speech(news)

    def _on_own_speech(self, heard: Heard) -> None:
        """If an echo got past its cancellation, I would sign what someone else has said."""
        text, roster = "" if heard.may_be_echo else heard.text, self.roster
        if request := self._gatherer.add(heard.speaker, text, roster, goes_on=heard.goes_on):
            self._requests.put_nowait(request)
        dropped = addressing.addressee(heard.text, roster) if heard.may_be_echo else None
        if dropped and dropped.member.key in roster.agents:
            name = dropped.member.name
            self.tell(Problem(f"That was not sent to {name}, since someone else was speaking."))

    async def _post_requests(self) -> None:
        while True:
            request = await self._requests.get()
            agent = request.member
            text = f"@{agent.given_name} {request.text}"
            try:
                await self._poster.post(
                    agent.key, self.client.me, text, follows_up=request.follows_up
                )
            except BuzzError as error:
                self.tell(Problem(f"{agent.name} did not get that. {error}"))
