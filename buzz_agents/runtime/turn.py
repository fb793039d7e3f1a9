"""One turn: ask the model, run its tools, and go round until it has no more to do."""

import itertools
import uuid

from buzz_agents.runtime import compaction, hints, history
from buzz_agents.runtime.audience import Audience
from buzz_agents.runtime.calls import Calls
from buzz_agents.runtime.history import Call, Prompt, Reply, Result
from buzz_agents.runtime.model import ContextFull, Model
from buzz_agents.runtime.session import Session, Spent
from buzz_agents.runtime.wires.wire import Answer, Request, Speak
from buzz_core.errors import BuzzError

MAX_REMINDERS = 2
_PUBLISHING = ("messages send", "reactions add")
_REMINDER = (
    "[Reminder]\nYou have posted nothing in this turn, and nobody sees what you write here. If an "
    "answer is due, post it with `buzz messages send`. If none is, you may end in silence."
)


class Turn:
    def __init__(self, session: Session, model: Model, audience: Audience, prompt: Prompt) -> None:
        self.spent = Spent()
        self.interjections: list[Prompt] = []
        """What the client has added while the turn ran."""
        self._session, self._model, self._audience = session, model, audience
        self._limits = session.config.limits
        self._prompts = [prompt]
        self._system = ""
        self._handoffs = self._rejections = self._reminders = 0
        self._has_published = self._was_just_stopped = False

    async def take(self) -> str:
        """Return ACP's reason for its end."""
        session, before = self._session, list(self._session.history)
        session.add(*self._prompts)
        try:
            reason = await self._go_round()
        except BuzzError:
            if session.history[-1] is self._prompts[0]:  # It will be sent again.
                session.start_from(session.history[:-1])
            raise
        if reason == "refusal":  # By ACP, what was refused is not part of the next prompt.
            session.start_from(before)
        return reason

    async def _go_round(self) -> str:
        calls = await self._prepare()
        for number in itertools.count(1):
            is_last = number == self._limits.max_rounds
            self._hear_interjections()
            answer = await self._next_answer()
            if answer.stop == "refusal":
                return "refusal"
            if answer.reply.calls:
                self._has_published |= any(map(_publishes, answer.reply.calls))
                self._was_just_stopped = False
                await calls.run(answer.reply.calls)
            elif answer.stop == "max_tokens":
                return "max_tokens"
            elif (is_last or not await self._is_held_back(answer.reply)) and not self.interjections:
                return "end_turn"
            if is_last:
                break
        return "max_turn_requests"

    async def _prepare(self) -> Calls:
        """The folder's hints are read afresh, since a session may last for weeks."""
        session = self._session
        await session.toolbox.open()
        skills = [] if self._limits.no_hints else hints.skills_for(session.folder)
        notes = "" if self._limits.no_hints else hints.section(session.folder, skills)
        problems = [
            f"[Missing tools]\n{each} Say so if that hinders you."
            for each in session.toolbox.problems
        ]
        self._system = "\n\n".join(filter(None, [session.system_prompt, notes, *problems]))
        for problem in session.toolbox.problems:
            await self._audience.speak("thought", f"{problem}\n")
        return Calls(session, self._audience, [skill.path.parent for skill in skills])

    def _hear_interjections(self) -> None:
        self._prompts += self.interjections
        self._session.add(*self.interjections)
        self.interjections = []

    async def _next_answer(self) -> Answer:
        session, tools = self._session, self._session.toolbox.described()
        if compaction.is_full(session):
            await self._make_room()
        while True:
            request = Request(
                session.model, self._system, session.history, tools, self._limits.max_output_tokens
            )
            self._audience.begin_round()
            try:
                answer = await self._ask(request, self._audience.speak)
                break
            except ContextFull:
                if not await self._make_room(is_refused=True):
                    raise
        await self._note(answer)
        return answer

    async def _note(self, answer: Answer) -> None:
        session = self._session
        guess = history.tokens_in([Prompt(self._system), *session.history, answer.reply])
        session.tokens = (
            answer.input_tokens + answer.output_tokens if answer.input_tokens else guess
        )
        await self._audience.count()
        session.history.append(answer.reply)  # Last: a cancel must not leave a call with no result.

    async def _make_room(self, *, is_refused: bool = False) -> bool:
        session, size = self._session, history.size_of(self._session.history)
        if not compaction.can_shrink(session, self._prompts):
            return False
        await self._audience.speak("thought", "My context is full, so I am making room in it.\n")
        self._handoffs += 1
        may_summarise = self._handoffs <= self._limits.max_handoffs
        is_done = may_summarise and await compaction.summarise(session, self._prompts, self._ask)
        if not is_done or (is_refused and history.size_of(session.history) >= size):
            compaction.cut(session, self._prompts)
        return True

    async def _ask(self, request: Request, speak: Speak | None = None) -> Answer:
        answer = await self._model.ask(request, speak or _keep_quiet, self._audience.pause)
        for spent in (self.spent, self._session.spent):
            spent.input_tokens += answer.input_tokens
            spent.output_tokens += answer.output_tokens
            if answer.cost is not None:
                spent.cost = (spent.cost or 0) + answer.cost
        return answer

    async def _is_held_back(self, reply: Reply) -> bool:
        """Give the `_Stop` hooks, and then the reply guard, a say. They share one budget."""
        if self._rejections >= self._limits.stop_max_rejections:
            return False
        objections = {} if self._was_just_stopped else await self._session.toolbox.hook("_Stop")
        self._was_just_stopped |= bool(objections)
        for hook, words in objections.items():
            reply.calls.append(Call(f"hook_{uuid.uuid4().hex[:24]}", hook, "{}"))
            self._session.add(Result(reply.calls[-1].id, words))
        is_silent = self._limits.require_reply and not self._has_published
        if reminds := is_silent and not objections and self._reminders < MAX_REMINDERS:
            self._reminders += 1
            self._session.add(Prompt(_REMINDER))
        self._rejections += bool(objections or reminds)
        return bool(objections or reminds)


def _publishes(call: Call) -> bool:
    """An attempt counts, even if it fails: the model has then seen the failure."""
    command = str((call.parsed() or {}).get("command")) if call.name.endswith("__shell") else ""
    return call.name.endswith("__send_message") or any(words in command for words in _PUBLISHING)


async def _keep_quiet(sort: str, text: str) -> None:
    pass
