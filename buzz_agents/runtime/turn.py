"""One turn: ask the model, run its tools, and go round until it has no more to do."""

import itertools

from buzz_agents.runtime import compaction, hints, history
from buzz_agents.runtime.audience import Audience
from buzz_agents.runtime.calls import Calls
from buzz_agents.runtime.guards import Reluctance, Rut
from buzz_agents.runtime.history import Prompt
from buzz_agents.runtime.model import ContextFull, Model, Rejected
from buzz_agents.runtime.session import Session, Spent
from buzz_agents.runtime.wires.wire import Answer, Request, Speak
from buzz_core.errors import BuzzError

_CUTS = 3
"""In one turn, once it may make no more summaries."""


class Turn:
    def __init__(self, session: Session, model: Model, audience: Audience, prompt: Prompt) -> None:
        self.spent = Spent()
        self.interjections: list[Prompt] = []
        """What the client has added while the turn ran."""
        self._session, self._model, self._audience = session, model, audience
        self._limits = session.config.limits
        self._prompts = [prompt]
        self._system = ""
        self._handoffs = 0

    async def take(self) -> str:
        """Return ACP's reason for its end."""
        session, before = self._session, list(self._session.history)
        session.add(*self._prompts)
        try:
            reason = await self._go_round()
        except BuzzError as error:
            # What a provider rejects would fail every later turn. A bare prompt will be sent again.
            if isinstance(error, Rejected) or session.history[len(before) :] == self._prompts:
                session.start_from(before)
            raise
        finally:
            self._hear_interjections()
        if reason == "refusal":  # By ACP, what was refused is not part of the next prompt.
            session.start_from(before)
        return reason

    async def _go_round(self) -> str:
        calls, rut, reluctance = await self._prepare(), Rut(), Reluctance(self._session)
        for number in itertools.count(1):
            is_last = number == self._limits.max_rounds
            self._hear_interjections()
            answer = await self._next_answer()
            if answer.stop == "refusal":
                return "refusal"
            if answer.reply.calls:
                reluctance.note(answer.reply.calls)
                rut.note(answer, all_failed=await calls.run(answer.reply.calls))
            elif answer.stop == "max_tokens":
                return "max_tokens"
            elif (
                is_last or not await reluctance.holds_back(answer.reply)
            ) and not self.interjections:
                return "end_turn"
            if is_last:
                break
        return "max_turn_requests"

    async def _prepare(self) -> Calls:
        """The folder's hints are read afresh, since a session may last for weeks."""
        session = self._session
        await session.toolbox.open()
        skills = [] if self._limits.no_hints else hints.skills_for(session.folder)
        parts = [
            session.system_prompt,
            "" if self._limits.no_hints else hints.section(session.folder, skills),
        ]
        for problem in session.toolbox.problems:
            parts.append(f"[Missing tools]\n{problem} Say so if that hinders you.")
            await self._audience.speak("thought", f"{problem}\n")
        self._system = history.mended("\n\n".join(filter(None, parts)))
        return Calls(session, self._audience, [skill.path.parent for skill in skills])

    def _hear_interjections(self) -> None:
        self._prompts += self.interjections
        self._session.add(*self.interjections)
        self.interjections = []

    async def _next_answer(self) -> Answer:
        await self._session.toolbox.refresh()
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
                if not (
                    compaction.shorten_unseen(session) or await self._make_room(is_refused=True)
                ):
                    raise
        guess = history.tokens_in([Prompt(self._system), *session.history, answer.reply])
        session.tokens = (
            answer.input_tokens + answer.output_tokens if answer.input_tokens else guess
        )
        await self._audience.count()
        session.history.append(answer.reply)  # Last: a cancel must not leave a call with no result.
        return answer

    async def _make_room(self, *, is_refused: bool = False) -> bool:
        session, size = self._session, history.size_of(self._session.history)
        if not compaction.can_shrink(session, self._prompts):
            return False
        self._handoffs += 1
        if self._handoffs > self._limits.max_handoffs + _CUTS:
            raise BuzzError("The context filled again and again. Ask for less, or enlarge it.")
        await self._audience.speak("thought", "My context is full, so I am making room in it.\n")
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


async def _keep_quiet(sort: str, text: str) -> None:
    pass
