"""What a run on another disk did after its last checkpoint, read from what it left in channels."""

from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents import checkpoints, jobs
from buzz_core.protocol.agents.checkpoints import Checkpoint
from buzz_core.protocol.agents.directory import QUEUED, WORKING
from buzz_core.protocol.agents.jobs import Job
from buzz_core.protocol.chat import reactions
from buzz_core.protocol.chat.messages import Message, RequestStatus
from buzz_core.protocol.kinds import JOB_UPDATE_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.tags import Order

GOODBYE_TAG = ("goodbye", "idle")
"""On the notice with which an idle agent exits, which is about no request."""

_STILL_OPEN = (RequestStatus.ASKING, RequestStatus.DELAYED, RequestStatus.PAUSED)
_STOPPED = (RequestStatus.CANCELLED, RequestStatus.FAILED)


class PreviousRun:
    def __init__(self, checkpoint: Checkpoint, by_channel: dict[str, list[Event]]) -> None:
        self._checkpoint = checkpoint
        self._marks: dict[str, Event] = {}
        self._posted: list[Message] = []
        self._events = {x.id: x for events in by_channel.values() for x in events}
        self._updates: list[Event] = []
        self.marked: dict[str, str] = {}
        """The channel of each event that still carries the harness's reaction."""
        for channel, events in by_channel.items():
            for event in sorted(events, key=tags.order_of):
                if event.kind in JOB_UPDATE_KINDS:
                    self._updates.append(event)
                elif event.kind in MESSAGE_KINDS:
                    if GOODBYE_TAG not in event.tags:
                        self._posted.append(Message.parse(event))
                elif event.content in (QUEUED, WORKING) and (target := reactions.target_of(event)):
                    self._marks[target] = event
                    self.marked[target] = channel
        self.read_at = tags.next_timestamp()
        self.dated_ahead = [x for x in self._posted if x.order >= self.read_at and not x.is_notice]
        """If that run's clock was ahead. By date alone, these would pass for this run's answers."""

    def prompted_at(self, request: AgentRequest) -> Order | None:
        """Return when a model of that run first saw the request, if one did."""
        if noted := self._checkpoint.prompted.get(checkpoints.short_id(request.id)):
            return (*noted, "")
        mark = self._marks.get(request.id)
        if mark and (at := checkpoints.prompt_time_in(mark)):
            return at
        signs = [
            x for x in self._updates if x.kind == Kind.JOB_ACCEPTED and jobs.id_in(x) == request.id
        ]
        if mark and mark.content == WORKING:
            signs.append(mark)
        moments = [*map(tags.order_of, signs)]
        if mark:  # Marks can lag behind a turn, but words in a request's own thread are for it.
            moments += (x.order for x in self._posted if x.root == request.id and not x.is_notice)
        return (*min(moments)[:2], "") if moments else None

    def has_handled(self, request: AgentRequest) -> bool:
        since = self.prompted_at(request) or max(
            (*self._checkpoint.at, ""), tags.order_of(request.event)
        )
        if request.job:
            its = (x for x in self._updates if jobs.id_in(x) == request.job.id)
            job = Job(request.job, [x for x in its if tags.order_of(x) >= since])
            return bool(job.ending or job.spend.turns)  # A turn reports its spend as it ends.
        if request.is_top_level and not request.is_inline:
            # Its thread is newer than it is, even if the agent's clock is behind the asker's.
            since = self.prompted_at(request) or (*self._checkpoint.at, "")
        posted = [x for x in self._posted if x.order >= since and request.shares_thread_with(x)]
        posted = [x for x in posted if checkpoints.may_be_about(self._events[x.id], request.id)]
        if mark := self._marks.get(request.id):  # It was open, so other words were not for it.
            return any(x.status in _STOPPED and x.order > tags.order_of(mark) for x in posted)
        return any(x.status not in _STILL_OPEN for x in posted)
