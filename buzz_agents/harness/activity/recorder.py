"""Turn what a runtime sends in one turn into steps, in the order in which they began."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from buzz_agents.harness.acp.answer import AnswerChunks
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import KEPT_WHOLE, Transcript
from buzz_agents.harness.activity import output, plans
from buzz_agents.harness.activity.calls import CallStep
from buzz_agents.harness.activity.folders import RuntimePaths
from buzz_agents.harness.activity.pages import PageEntry, TurnPages
from buzz_agents.harness.activity.secrets import SecretFilter
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.protocol.agents.observer import SessionUpdate
from buzz_core.protocol.tasks.activity import PlanItem, Step, StepKind, StepStatus

_NARRATION_BYTES = 16_000
_ITEM_BYTES = 300

T = TypeVar("T", Step, PlanItem)


def ended(item: T) -> T:
    """As it is once its turn is over."""
    is_running = item.status is StepStatus.RUNNING
    return replace(item, status=StepStatus.UNFINISHED) if is_running else item


@dataclass
class _Narration:
    entry: PageEntry
    passage: int
    chunks: AnswerChunks = field(default_factory=AnswerChunks)
    has_changed: bool = False


class TurnRecorder:
    """A `TranscriptListener`. What streams is only collected here, until `refresh`."""

    def __init__(
        self,
        pages: TurnPages,
        folders: RuntimePaths,
        secrets: SecretFilter,
        on_step: Callable[[Step], None],
    ) -> None:
        self.has_work = False
        """Whether it has a tool call or a plan. Words alone are an answer."""
        self.has_ended = False
        self._pages, self._folders, self._secrets, self._on_step = pages, folders, secrets, on_step
        self._transcript = Transcript()
        self._calls: dict[str, CallStep] = {}
        self._running: dict[CallStep, None] = {}
        self._changed: set[CallStep] = set()
        self._ended: deque[tuple[str, CallStep]] = deque()
        self._plan: PageEntry | None = None
        self._narration: _Narration | None = None
        self._last_words: PageEntry | None = None
        self._has_posted = False

    def follow(self, transcript: Transcript) -> None:
        """A session's first turn may have two prompts."""
        if transcript is not self._transcript:
            self._end_prompt(has_answer=True)
            self._transcript, transcript.listener = transcript, self

    def add_requests(self, requests: Iterable[AgentRequest]) -> None:
        for request in requests:
            self._pages.add_request(request.id)

    def end(self, *, has_answer: bool) -> None:
        self._end_prompt(has_answer=has_answer)
        if self._plan and (step := self._plan.step):
            self._pages.set(self._plan, replace(step, plan=tuple(map(ended, step.plan))))
        self.has_ended = True
        self._pages.has_changed.set()

    def refresh(self) -> None:
        while self._changed:
            self._show_call(self._changed.pop())
        if self._narration and self._narration.has_changed:
            self._show_narration(self._narration, is_whole=False)

    def on_text(self, update: SessionUpdate) -> None:
        passage = self._transcript.answer.passage
        self._narration = self._narration or _Narration(self._pages.add(), passage)
        self._narration.chunks.add(update.content, update.message_id)
        self._narration.has_changed = True
        if self.has_work:
            self._pages.has_changed.set()

    def on_text_voided(self) -> None:
        if self._narration:
            self._pages.set(self._narration.entry, None)
            self._narration = None

    def on_plan(self, entries: Sequence[dict[str, Any]]) -> None:
        self._show_plan(list(plans.items_in([*entries])))

    def on_call(self, update: SessionUpdate, call: ToolCall, is_new: bool) -> None:
        if self._narration and self._narration.passage != self._transcript.answer.passage:
            self._end_narration()
        elif self._narration and call.is_bookkeeping:
            self._narration.chunks.end_paragraph()
        id_ = update.tool_call_id
        if self._transcript.is_cancelled and call.status == "failed":
            return  # The cancel ended it.
        if is_new and (step := self._begin(update)):
            self._calls[id_] = step
        if (step := self._calls.get(id_)) is None:
            return
        had_ended = step.has_ended
        step.take(update, call)
        if step.has_ended and not had_ended:
            self._end_call(id_, step)
        elif step.entry.step is None and not step.has_ended:
            self._show_call(step)
        else:
            self._changed.add(step)
            self._pages.has_changed.set()

    def on_decision(self, id_: str, is_allowed: bool) -> None:
        if (step := self._calls.get(id_)) and not self._transcript.is_cancelled:
            step.restart_clock()
            step.is_denied = not is_allowed

    def _begin(self, update: SessionUpdate) -> CallStep | None:
        """An update alone may be the end of a call of an earlier turn."""
        if update.session_update == "tool_call_update" and not (update.title or update.raw_input):
            return None
        earlier = self._calls.get(update.tool_call_id)
        if earlier and not earlier.has_ended and not update.session_update:
            return earlier  # A request for permission, for one of several calls with this id.
        step = CallStep(self._pages.add(), self._folders, self._secrets)
        self._running[step] = None
        return step

    def _end_call(self, id_: str, step: CallStep) -> None:
        self._running.pop(step, None)
        self._changed.discard(step)
        self._show_call(step)
        if step.entry.step is None:
            self._has_posted |= step.is_post
            if plans.keeps_a_list(step.call) and (items := plans.given_to(step.call)) is not None:
                self._show_plan(items)
        self._ended.append((id_, step))
        if len(self._ended) > KEPT_WHOLE:
            id_, old = self._ended.popleft()
            if self._calls.get(id_) is old:
                del self._calls[id_]

    def _show_call(self, call: CallStep, *, is_cut_off: bool = False) -> None:
        before, step = call.entry.step, call.step(self._pages.room, is_cut_off=is_cut_off)
        self._pages.set(call.entry, step)
        self.has_work |= step is not None
        if step and (before is None or before.status is StepStatus.RUNNING is not step.status):
            self._on_step(step)

    def _show_plan(self, items: list[PlanItem]) -> None:
        if items or self._plan:
            self._plan = self._plan or self._pages.add()
            plan = tuple(
                PlanItem(output.line(x.text, self._secrets, _ITEM_BYTES), x.status) for x in items
            )
            step = Step(StepKind.PLAN, self._plan.at, plan=plan) if plan else None
            self._pages.set(self._plan, step)
            self.has_work = True

    def _show_narration(self, narration: _Narration, *, is_whole: bool) -> None:
        narration.has_changed = False
        text = narration.chunks.text
        text = text if is_whole else self._secrets.without_start_of_one(text)
        text = output.shown(text, self._secrets, self._pages.room(_NARRATION_BYTES))
        step = Step(StepKind.NARRATION, narration.entry.at, text) if text else None
        self._pages.set(narration.entry, step)

    def _end_narration(self) -> bool:
        """Return whether there were any words."""
        narration, self._narration = self._narration, None
        if narration:
            self._show_narration(narration, is_whole=True)
        if narration and narration.entry.step:
            self._last_words = narration.entry
            return True
        return False

    def _end_prompt(self, *, has_answer: bool) -> None:
        """The last words are posted as the answer, or quoted in the notice of a failure."""
        self._transcript.listener = None
        self.refresh()
        for step in self._running:
            self._show_call(step, is_cut_off=True)
        errors = self._transcript.spec.error_prefixes
        is_error = self._narration and self._narration.chunks.text.startswith(errors)
        is_closing = self._end_narration()
        if self._last_words and (is_error or (has_answer and (is_closing or not self._has_posted))):
            self._pages.set(self._last_words, None)
        self._calls.clear()
        self._running.clear()
        self._ended.clear()
        self._last_words = None
