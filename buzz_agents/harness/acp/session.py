"""One session of a runtime: what is known of it, and who takes its updates and requests now."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from buzz_agents.config.runtimes import RuntimeSpec
from buzz_agents.harness.acp.metering import SessionMeter
from buzz_agents.harness.acp.options import SessionOptions
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import FROM_THE_MODEL, Transcript
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.protocol.agents.observer import SessionUpdate, convert_payload
from buzz_core.protocol.agents.questions import AnswerValue, QuestionField
from buzz_core.protocol.agents.sessions import OptionKind, RuntimeCommand
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_COMMANDS_SECONDS = 3

Answers = dict[str, AnswerValue]


@dataclass(eq=False)
class SessionWork:
    """A turn, or what a runtime does by itself between turns."""

    transcript: Transcript
    permit: Callable[[ToolCall], Awaitable[bool]]
    ask: Callable[[str, Sequence[QuestionField]], Awaitable[Answers | None]]
    watch: Callable[[bool, object], None]
    """It gets whether a JSON-RPC message is incoming, and the message."""
    is_held_outside: Callable[[], bool] = lambda: False
    """Whether one of its tools waits for the owner at the edge of the sandbox."""
    waiting: set["asyncio.Future[Any]"] = field(default_factory=set)
    """The owner's decisions that the runtime waits for."""
    is_cancelled: bool = False

    @property
    def waits_for_owner(self) -> bool:
        """That time does not count toward a turn's limit."""
        return bool(self.waiting) or self.is_held_outside()

    def cancel(self) -> None:
        self.is_cancelled = True
        for decision in self.waiting:
            decision.cancel()


class AcpSession:
    def __init__(self, id_: str, spec: RuntimeSpec) -> None:
        self.id = id_
        self.spec = spec
        self.options = SessionOptions(spec)
        self.meter = SessionMeter(spec.token_report)
        self.is_open = False
        self.is_resumed = False
        self.has_lost_context = False
        """Whether it follows a session that could not go on. The next request is told."""
        self.system_prompt: list[str] = []
        """If the runtime takes none, it goes with a message."""
        self.is_told_system_prompt = False
        self.turns = 0
        self.commands: tuple[RuntimeCommand, ...] = ()
        self.has_commands = asyncio.Event()
        self._commands_due = asyncio.get_running_loop().time() + _COMMANDS_SECONDS
        self.context_used = self.context_size = 0
        self.has_acted_unasked = False
        self.dropped_choice = ""
        """Why a choice of its owner's does not hold, until the thread has been told."""
        self.background_askers: list[AgentRequest] = []
        """Whose turns started a background command that has not been reported on."""
        self.work: SessionWork | None = None
        self.wake: Callable[[], SessionWork] | None = None
        """Gives the `SessionWork` for what the runtime starts by itself."""
        self.on_change: Callable[[], None] = lambda: None

    @property
    def is_planning(self) -> bool:
        plan_mode = self.spec.plan_mode or "plan"
        return self.options.current(OptionKind.MODE) == plan_mode

    def asks_in(self, mode: str) -> bool | None:
        spec = self.spec
        if not spec.agent_name:
            return None
        return not spec.asking_mode or mode in (spec.asking_mode, spec.plan_mode)

    async def wait_for_commands(self) -> None:
        """A runtime lists them soon after it has opened the session, or never."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._commands_due):
                await self.has_commands.wait()

    def current_work(self) -> SessionWork | None:
        if self.work is None and self.wake:
            self.work = self.wake()
        return self.work

    def take(self, update: SessionUpdate) -> None:
        if self._take_state(update):
            self.on_change()
            return
        if update.session_update == "usage_update":
            self.context_used = update.used or self.context_used
            self.context_size = update.size or self.context_size
            work = self.work
            self.meter.take(update, work.transcript.request_number if work else None)
            if self.wake is None and work is None:
                self.meter.start_from_here()
            elif self.meter.has_unbooked_totals:
                self.current_work()
        elif update.session_update in FROM_THE_MODEL:
            self.current_work()
        elif update.session_update == "notice":
            notice = f"{update.title} {update.description or ''}"
            log.info("Its runtime says: %s", one_line(notice, 500))
        if self.work:
            self.work.transcript.take(update)

    def _take_state(self, update: SessionUpdate) -> bool:
        prefix = self.spec.mode_prefix
        if update.available_commands is not None:
            listed = (convert_payload(x, RuntimeCommand) for x in update.available_commands)
            unlisted = map(RuntimeCommand, self.spec.unlisted_commands)
            by_name = {each.name: each for each in (*unlisted, *filter(None, listed))}
            self.commands = tuple(by_name.values())
            self.has_commands.set()
        elif update.config_options is not None:
            self.options.take_config(update.config_options)
        elif update.current_mode_id:
            self.options.set_current(OptionKind.MODE, update.current_mode_id)
        elif prefix and update.text.startswith(prefix):
            self.options.set_current(OptionKind.MODE, update.text.removeprefix(prefix))
        else:
            return False
        return True
