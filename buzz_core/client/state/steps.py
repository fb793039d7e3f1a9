"""Put the steps of agents' turns among a thread's or a direct message's entries, by time."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import BY_ORDER, AnswerLine, EntryList, StepLine, StoredEntry
from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.approvals import ApprovalKind
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.tasks.activity import ActivityPage, Step, StepKind, StepStatus
from buzz_core.protocol.tasks.records import TaskState

_FOLDED = (StepKind.READ, StepKind.SEARCH)


class StepMerger:
    """It keeps the lines of each page that it last saw, so only a changed page costs much."""

    def __init__(self, state: RelayState) -> None:
        self._state = state
        self._known: dict[tuple[str, str], tuple[ActivityPage, int, list[StepLine]]] = {}

    def entries(self, conversation: Conversation, root: str | None) -> EntryList:
        entries = conversation.thread(root) if root else conversation.timeline()
        has_steps = entries.stored and (root or conversation.is_direct)
        pages = self._state.tasks.pages_in(conversation.id, root) if has_steps else []
        lines = self._lines(conversation, pages)
        if not lines:
            return entries
        first, *rest = entries.stored
        if not root:  # Older steps wait for their messages to be loaded.
            lines = [line for line in lines if line.order > first.order]
        answered = (x.approval for x in rest if isinstance(x, AnswerLine))
        if questions := {x.action.strip() for x in answered if x.kind is ApprovalKind.QUESTION}:
            lines = [line for line in lines if not _asks(line.steps[0], questions)]
        stored = [first, *_folded(sorted([*rest, *lines], key=BY_ORDER))]
        _open_latest_failure(stored)
        actors = frozenset(page.agent for page in pages)
        return replace(entries, stored=stored, actors=actors)

    def _lines(self, conversation: Conversation, pages: Sequence[ActivityPage]) -> list[StepLine]:
        # A note has a turn of its own, and may come in the middle of another.
        worked = (x for x in pages if any(step.kind is not StepKind.NOTE for step in x.steps))
        latest_turns = {(page.agent, page.checkout): page.turn for page in worked}
        known, self._known = self._known, {}
        ends: dict[tuple[str, str], int] = {}
        lines: list[StepLine] = []
        for page in pages:
            key, turn = (page.agent, page.slot), (page.agent, page.turn)
            earliest = ends.get(turn) or _just_after(conversation, page)
            kept = known.get(key)
            if kept is None or kept[0] is not page or kept[1] != earliest:
                kept = (page, earliest, list(_lines_of(page, earliest)))
            self._known[key] = kept
            seconds, milliseconds, _ = kept[2][-1].order
            ends[turn] = 1000 * seconds + milliseconds
            is_latest = latest_turns.get((page.agent, page.checkout)) == page.turn
            lines += (
                replace(x, running_as=self._running_as(conversation, page, x.steps[0]))
                if is_latest and (x.steps[0].status is StepStatus.RUNNING or x.steps[0].plan)
                else x
                for x in kept[2]
            )
        return lines

    def _running_as(self, conversation: Conversation, page: ActivityPage, step: Step) -> StepStatus:
        """An agent that was killed has had no chance to say that its steps ended."""
        state = self._state
        if state.offline_reason:
            return StepStatus.PENDING
        task = state.tasks.get(page.owner, page.checkout)
        record = next((x for x in task.records if x.agent == page.agent), None) if task else None
        status = record.state if record else None
        is_idle = record and status not in (TaskState.WORKING, TaskState.NEEDS_YOU)
        has_ended = record and is_idle and record.updated_at > step.at / 1000
        if has_ended or not state.people.is_present(page.agent):
            return StepStatus.UNFINISHED
        is_asking = state.waits_for_owner(conversation, page.agent, page.thread_root)
        is_waiting = is_asking or status is TaskState.NEEDS_YOU
        return StepStatus.PENDING if is_waiting else StepStatus.RUNNING


def _asks(step: Step, questions: set[str]) -> bool:
    """The line with my answer has the question too."""
    return step.kind is StepKind.TOOL and step.text.strip() in questions


def _just_after(conversation: Conversation, page: ActivityPage) -> int:
    """A turn follows its request, even if the agent's clock is behind the asker's."""
    seconds, milliseconds, _ = conversation.order_of(page.request or "") or (0, 0, "")
    return 1000 * seconds + milliseconds + 1


def _lines_of(page: ActivityPage, earliest: int) -> Iterator[StepLine]:
    for index, step in enumerate(page.steps):
        earliest = max(earliest, step.at)
        id_ = f"{page.agent}:{page.turn}:{page.number:06}:{index:04}"
        seconds, milliseconds = divmod(earliest, 1000)
        # The space sorts it before a message of the same millisecond, which it may have sent.
        yield StepLine(id_, page.agent, (step,), (seconds, milliseconds, f" {id_}"))


def _folded(entries: Iterable[StoredEntry]) -> Iterator[StoredEntry]:
    """Join each run of reads and searches, and drop narration that is then sent as a message."""
    run: list[StepLine] = []
    for entry in entries:
        if run and isinstance(entry, StepLine) and _joins(run[-1], entry):
            run.append(entry)
            continue
        if run and not (isinstance(entry, Message) and _repeats(run[0], entry)):
            yield _joined(run)
        run = [entry] if isinstance(entry, StepLine) else []
        if not run:
            yield entry
    if run:
        yield _joined(run)


def _joins(line: StepLine, following: StepLine) -> bool:
    first, second = line.steps[0], following.steps[0]
    are_alike = first.kind in _FOLDED and second.kind in _FOLDED and line.agent == following.agent
    return are_alike and StepStatus.FAILED not in (first.status, second.status)


def _repeats(line: StepLine, message: Message) -> bool:
    step = line.steps[0]
    is_narration = step.kind is StepKind.NARRATION and line.agent == message.author
    return is_narration and step.text.strip() == message.text.strip()


def _joined(run: Sequence[StepLine]) -> StepLine:
    if len(run) == 1:
        return run[0]
    running = next((x for x in run if x.steps[0].status is StepStatus.RUNNING), run[0])
    return replace(run[0], steps=tuple(x.steps[0] for x in run), running_as=running.running_as)


def _open_latest_failure(stored: list[StoredEntry]) -> None:
    """A failed check is open only until somebody goes on from it."""
    kinds = {StepKind.COMMAND, StepKind.NOTE}
    for index in reversed(range(len(stored))):
        if not isinstance(line := stored[index], StepLine):
            kinds.discard(StepKind.NOTE)
        else:
            step = line.steps[0]
            if step.status is StepStatus.FAILED and step.kind in kinds:
                stored[index] = replace(line, is_latest_failure=True)
                return
