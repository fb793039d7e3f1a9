"""Which huddles the agent is in. Nothing else of them is loaded until it is added to one."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from buzz_agents.harness.events.classifier import Classified, HuddleMessage
from buzz_agents.harness.huddles.links import HarnessLinks
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.nostr import Event
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.kinds import MESSAGE_KINDS

if TYPE_CHECKING:
    from buzz_agents.harness.huddles.participant import Participant

_MAX_CALLS = 2
"""Each has a process with two models."""


@dataclass
class HuddleService:
    links: HarnessLinks

    def __post_init__(self) -> None:
        self._rooms: dict[str, tuple[Participant, asyncio.Task[None]]] = {}
        self._places = asyncio.Semaphore(_MAX_CALLS)

    def follow_channels(self) -> None:
        state = self.links.client.state
        rooms = (x for x in state.conversations.values() if x.is_huddle_room)
        live = {x.id: x for x in rooms if state.is_member(x) and not x.channel.archived}
        for id_ in self._rooms.keys() - live.keys():
            self._rooms.pop(id_)[1].cancel()
        for id_ in live.keys() - self._rooms.keys():
            from buzz_agents.harness.huddles.participant import Participant  # Late: see above.

            participant = Participant(self.links, live[id_], self._places)
            self._rooms[id_] = (
                participant,
                self.links.background_tasks.start_service(participant.run()),
            )
        for participant, _ in self._rooms.values():
            participant.check_members()

    def stop(self) -> None:
        for _, task in self._rooms.values():
            task.cancel()

    def note(self, event: Event, classified: Classified) -> None:
        """Call with each new event of any channel."""
        if isinstance(classified, HuddleMessage):
            self.follow_channels()
            if found := self._rooms.get(classified.room):
                found[0].read(classified)
        for participant, _ in self._rooms.values() if event.kind in MESSAGE_KINDS else ():
            participant.answers.note(event)

    def prompt_sections(self, requests: Sequence[AgentRequest]) -> list[str]:
        found = ((x, self._rooms.get(huddles.asked_in(x.event) or "")) for x in requests)
        inside = [room[0] for x, room in found if room and x.author in room[0].room.members]
        return [each.prompt_section() for each in inside[-1:]]
