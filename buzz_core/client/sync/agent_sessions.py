"""See and steer my agents' sessions: their options, commands, context, files and questions."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.errors import BuzzError, Refused, Unreachable
from buzz_core.protocol.agents import observer, questions, sessions
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.observer import OwnerControl, Telemetry
from buzz_core.protocol.agents.questions import AnswerValue
from buzz_core.protocol.agents.sessions import ControlResult, OptionKind, SessionState
from buzz_core.text import one_line

_SECONDS = 5
_STARTING_SECONDS = 60
_HARNESS_STARTED = "harness_started"


class AgentSessions:
    def __init__(self, client: LiveClient) -> None:
        self._client = client
        self._waiting: dict[tuple[str, str | None], asyncio.Future[ControlResult]] = {}
        self.states: dict[tuple[str, str], SessionState] = {}
        """By agent and channel. `AgentActivityChanged` follows each change."""
        self._looked_at: set[tuple[str, str]] = set()
        client.state.listen(self._on_notification)

    def should_look(self, agent: str, channel: str) -> bool:
        """True once, and again when what we know may be out of date. Then call `look`."""
        state = self._client.state
        is_reachable = state.people.is_present(agent) and not state.offline_reason
        if is_due := is_reachable and (agent, channel) not in self._looked_at:
            self._looked_at.add((agent, channel))
        return is_due

    async def look(self, agent: str, channel: str) -> None:
        """Bring `states` up to date, and start nothing. Another's harness may never answer."""
        with suppress(BuzzError):
            await self.state(agent, channel, may_start=False)

    async def state(self, agent: str, channel: str, *, may_start: bool) -> SessionState | None:
        """Without `may_start` it is `None` while the channel has no running session."""
        return (await self._ask(agent, sessions.STATE, channel, may_start=may_start)).state

    async def choose(self, agent: str, channel: str, option: OptionKind, value: str) -> None:
        await self._ask(
            agent, sessions.SET_OPTION, channel, option=option, value=value, may_start=True
        )

    async def paths(self, agent: str, channel: str, typed: str) -> tuple[str, ...]:
        """Return the best matches among the files of its folder. A folder's path ends in `/`."""
        return (await self._ask(agent, sessions.COMPLETE_PATH, channel, value=typed)).paths

    async def answer(self, question: Approval, answers: Mapping[str, AnswerValue]) -> None:
        """To decline, deny it as any approval."""
        given = questions.checked_answers(question.fields, answers)
        self._client.identity.refuse_own_secret(str(given))
        agent, channel = question.agent, question.channel
        await self._ask(agent, sessions.ANSWER, channel, value=question.id, answers=given)

    def apply(self, agent: str, event: Telemetry) -> None:
        state = None
        if event.kind == _HARNESS_STARTED:
            self._forget(agent)
        elif event.kind == sessions.STATE:
            state = observer.convert_payload(event.payload, SessionState)
        elif event.kind == sessions.RESULT:
            result = observer.convert_payload(event.payload, ControlResult)
            if result and (waiting := self._waiting.get((agent, result.request_id))):
                if not waiting.done():
                    waiting.set_result(result)
                state = result.state
                if result.type == sessions.STATE and not state:
                    self.states.pop((agent, event.channel_id or ""), None)
        if state and event.channel_id:
            self.states[agent, event.channel_id] = state

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.PresenceChanged):
            for agent in {agent for agent, _ in (*self.states, *self._looked_at)}:
                if not self._client.state.people.is_present(agent):
                    self._forget(agent)
        elif isinstance(notification, notifications.ConnectionChanged):
            self._looked_at.clear()
        elif isinstance(notification, notifications.MessageArrived):
            message = notification.message
            if message.is_notice:  # Its session may have ended, as after `!rotate`.
                self._looked_at.discard((message.author, message.channel))

    def _forget(self, agent: str) -> None:
        self.states = {key: state for key, state in self.states.items() if key[0] != agent}
        self._looked_at = {key for key in self._looked_at if key[0] != agent}

    async def _ask(self, agent: str, type_: str, channel: str, **fields: Any) -> ControlResult:
        client = self._client
        control = OwnerControl(type_, channel, request_id=secrets.token_hex(8), **fields)
        key = (agent, control.request_id)
        self._waiting[key] = asyncio.get_running_loop().create_future()
        name = client.state.people[agent].name
        try:
            async with asyncio.timeout(_STARTING_SECONDS if control.may_start else _SECONDS):
                await client.send_ephemeral(observer.control(client.identity.keys, agent, control))
                result = await self._waiting[key]
        except TimeoutError:
            raise Unreachable(f"{name} did not answer. Check that it is running.") from None
        finally:
            del self._waiting[key]
        if result.error:
            raise Refused(f"{name}: {one_line(result.error, 500)}")
        return result
