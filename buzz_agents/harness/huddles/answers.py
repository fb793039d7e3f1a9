"""Speak the start of what the agent posts where it was asked aloud."""

import asyncio
from collections.abc import Callable
from functools import partial

from buzz_agents.harness.huddles.links import HarnessLinks
from buzz_core.client.state.conversation import Conversation
from buzz_core.huddle import spoken_text
from buzz_core.huddle.roster import Roster
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat import huddles, messages
from buzz_core.protocol.chat.messages import Message, RequestStatus

_ACKNOWLEDGE_SECONDS = 3
_ACKNOWLEDGEMENT = "I am on it."

_Place = tuple[str, str | None]


class SpokenAnswers:
    def __init__(self, links: HarnessLinks, room: Conversation, speak: Callable[[str], None]):
        self._links, self._room, self._speak = links, room, speak
        self._unanswered: dict[_Place, str | None] = {}
        """Each thread or DM whose last request was spoken, with its id until it is answered."""
        self._seen: set[str] = set()

    def say(self, text: str) -> None:
        """The room gets the words too, for those who read and do not listen."""
        self._speak(text)
        build = partial(messages.post, self._room.id, text)
        publish = self._links.publisher.publish(lambda: build().with_tags(huddles.TRANSCRIPT))
        self._links.background_tasks.spawn(publish)

    def note(self, event: Event) -> None:
        me, message = self._links.client.me, Message.parse(event)
        place = self._place_of(message)
        is_aloud = huddles.asked_in(event) == self._room.id and event.pubkey in self._room.members
        if event.id in self._seen or not (is_aloud or place in self._unanswered):
            return
        self._seen.add(event.id)
        if is_aloud and me in (event.pubkey, *tags.people_of(event)):
            self._unanswered[place] = event.id
            loop = asyncio.get_running_loop()
            loop.call_later(_ACKNOWLEDGE_SECONDS, self._acknowledge, place, event.id)
        elif event.pubkey == me:
            self._unanswered[place] = None
            if self._can_all_read(message.channel) and (message.status or not message.is_notice):
                self.say(self._opening_of(message))
        elif not message.is_notice and not self._links.client.state.people[event.pubkey].owner:
            self._unanswered.pop(place, None)  # What is asked in writing is not answered aloud.

    def _place_of(self, message: Message) -> _Place:
        conversation = self._links.client.state.conversations.get(message.channel)
        is_inline = conversation and conversation.is_direct and message.thread is None
        return message.channel, None if is_inline else message.root

    def _can_all_read(self, channel: str) -> bool:
        """Someone may have joined who is not in that channel or DM."""
        state = self._links.client.state
        if (place := state.conversations.get(channel)) is None:
            return False
        is_open = not (place.channel.is_private or place.is_direct)
        return is_open or Roster.of(state, self._room.id).people <= place.members.keys()

    def _acknowledge(self, place: _Place, request: str) -> None:
        is_live = not self._room.channel.archived
        if is_live and self._unanswered.get(place) == request and self._links.is_open(request):
            self.say(_ACKNOWLEDGEMENT)

    def _opening_of(self, message: Message) -> str:
        text, is_all = spoken_text.opening_of(message.text)
        where = "in the thread" if message.thread else "in our direct message"
        if message.status is RequestStatus.ASKING:
            owner = self._links.client.state.people[self._links.config.owner or ""].name
            return f"I need {owner} to answer me on screen, {where}."
        if not text:
            return f"My answer is {where}."
        return text if is_all else f"{text.rstrip(':.')}. The rest is {where}.".replace("?.", "?")
