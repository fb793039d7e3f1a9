"""See and steer my agents' sessions: their options, commands, context and files."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.sync.buzz_harnesses import SWITCH_FAILURES, BuzzHarnesses
from buzz_core.errors import AgentSilent, BuzzError, Conflict, Refused, Unsupported
from buzz_core.protocol.agents import observer, sessions
from buzz_core.protocol.agents.observer import OwnerControl, Telemetry
from buzz_core.protocol.agents.sessions import ControlResult, OptionKind, SessionState
from buzz_core.text import one_line

_SECONDS = 5
_STARTING_SECONDS = 60

SessionKey = tuple[str, str, str | None]
"""An agent, a channel, and a thread's root or `None`."""


class AgentSessions:
    """A `thread_root` is ignored by an agent with one session for the channel, and in a DM."""

    def __init__(self, client: LiveClient) -> None:
        self._client = client
        self.under_buzz = BuzzHarnesses(client)
        self._waiting: dict[tuple[str, str], asyncio.Future[ControlResult]] = {}
        self.states: dict[tuple[str, str], SessionState] = {}
        """By agent and channel. `AgentActivityChanged` follows each change."""
        self.thread_states: dict[SessionKey, SessionState] = {}
        self._looked_at: set[SessionKey] = set()
        client.state.listen(self._on_notification)

    def known(self, agent: str, channel: str, thread_root: str | None) -> SessionState | None:
        """A thread with no state of its own has its channel's."""
        own = self.thread_states.get(self._key(agent, channel, thread_root))
        return own or self.states.get((agent, channel))

    def should_look(self, agent: str, channel: str, thread_root: str | None = None) -> bool:
        """True once, and again when what we know may be out of date. Then call `look`."""
        state, key = self._client.state, self._key(agent, channel, thread_root)
        is_reachable = state.people.is_present(agent) and not state.offline_reason
        if is_due := is_reachable and key not in self._looked_at:
            self._looked_at.add(key)
        return is_due

    async def look(self, agent: str, channel: str, thread_root: str | None = None) -> None:
        """Bring `known` up to date, and start nothing. Another's harness may never answer."""
        with suppress(BuzzError):
            await self.state(agent, channel, thread_root, may_start=False)

    async def state(
        self, agent: str, channel: str, thread_root: str | None = None, *, may_start: bool
    ) -> SessionState | None:
        """Without `may_start` it is `None` while there is no running session."""
        result = await self.ask(agent, sessions.STATE, channel, thread_root, may_start=may_start)
        return result.state

    async def choose(
        self,
        agent: str,
        channel: str,
        option: OptionKind,
        value: str,
        thread_root: str | None = None,
    ) -> None:
        fields = {"option": option, "value": value, "may_start": True}
        try:
            await self.ask(agent, sessions.SET_OPTION, channel, thread_root, **fields)
        except Unsupported:
            if option is not OptionKind.MODEL or agent not in self.under_buzz:
                raise
            await self._switch_under_buzz(agent, channel, value)
        if thread_root is None:  # Its threads may follow the channel.
            self._looked_at = {x for x in self._looked_at if x[:2] != (agent, channel) or not x[2]}

    async def _switch_under_buzz(self, agent: str, channel: str, model: str) -> None:
        try:
            result = await self.ask(agent, sessions.SWITCH_MODEL, channel, model_id=model)
        except AgentSilent:
            raise self.under_buzz.cannot(agent, "takes that only with --relay-observer") from None
        if why := SWITCH_FAILURES.get(result.status):
            raise Refused(f"{self._client.state.people[agent].name} did not switch: {why}")
        if listed := self.under_buzz.models.get(agent):
            self.under_buzz.models[agent] = replace(listed, current=model)

    async def paths(
        self, agent: str, channel: str, typed: str, thread_root: str | None = None
    ) -> tuple[str, ...]:
        """Return the best matches among the files that it works on. A folder's path ends in `/`."""
        result = await self.ask(agent, sessions.COMPLETE_PATH, channel, thread_root, value=typed)
        return result.paths

    def apply(self, agent: str, event: Telemetry) -> None:
        self.under_buzz.apply(agent, event)
        if event.kind == observer.HARNESS_STARTED:
            self._forget(agent)
        elif event.kind == sessions.STATE:
            if state := observer.convert_payload(event.payload, SessionState):
                self._keep(agent, event, state)
        elif event.kind == sessions.RESULT:
            result = observer.convert_payload(event.payload, ControlResult)
            if result and (waiting := self._waiting.get((agent, result.request_id or result.type))):
                if not waiting.done():
                    waiting.set_result(result)
                if result.state or result.type == sessions.STATE:
                    self._keep(agent, event, result.state)

    def _keep(self, agent: str, event: Telemetry, state: SessionState | None) -> None:
        if not (channel := event.channel_id):
            return
        key = self._key(agent, channel, event.thread_root or None)
        if key[2] and state:
            self.thread_states[key] = state
        elif key[2]:
            self.thread_states.pop(key, None)
        elif state:
            self.states[agent, channel] = state
        else:
            self.states.pop((agent, channel), None)

    def _key(self, agent: str, channel: str, thread_root: str | None) -> SessionKey:
        conversation = self._client.state.conversations.get(channel)
        return (agent, channel, None if conversation and conversation.is_direct else thread_root)

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.PresenceChanged):
            self.under_buzz.forget_absent()
            in_threads = {agent for agent, _, _ in (*self.thread_states, *self._looked_at)}
            for agent in in_threads | {agent for agent, _ in self.states}:
                if not self._client.state.people.is_present(agent):
                    self._forget(agent)
        elif isinstance(notification, notifications.ConnectionChanged):
            self._looked_at.clear()
        elif isinstance(notification, notifications.MessageArrived):
            message = notification.message
            if message.is_notice:  # Its sessions may have ended, as after `!rotate`.
                where = (message.author, message.channel)
                self._looked_at = {key for key in self._looked_at if key[:2] != where}

    def _forget(self, agent: str) -> None:
        self.states = {key: state for key, state in self.states.items() if key[0] != agent}
        self.thread_states = {key: x for key, x in self.thread_states.items() if key[0] != agent}
        self._looked_at = {key for key in self._looked_at if key[0] != agent}

    async def ask(
        self, agent: str, type_: str, channel: str, thread_root: str | None = None, **fields: Any
    ) -> ControlResult:
        client = self._client
        fields["thread_root"] = self._key(agent, channel, thread_root)[2]
        is_buzzs = type_ == sessions.SWITCH_MODEL  # Its result repeats no id.
        if agent in self.under_buzz and not is_buzzs:
            raise self.under_buzz.cannot(agent)
        id_ = None if is_buzzs else secrets.token_hex(8)
        control = OwnerControl(type_, channel, request_id=id_, **fields)
        key = (agent, id_ or type_)
        answer = self._waiting.setdefault(key, asyncio.get_running_loop().create_future())
        name = client.state.people[agent].name
        try:
            async with asyncio.timeout(_STARTING_SECONDS):
                await client.send_ephemeral(observer.control(client.identity.keys, agent, control))
                await asyncio.wait([answer], timeout=_SECONDS)
                if not (answer.done() or is_buzzs) and await self.under_buzz.check(agent):
                    raise self.under_buzz.cannot(agent)
                if control.may_start:
                    await answer
        except TimeoutError:
            answer.cancel()
        finally:
            self._waiting.pop(key, None)
        if answer.cancelled() or not answer.done():
            raise AgentSilent(f"{name} did not answer. Check that it is running.")
        if (result := answer.result()).error:
            failure = Conflict if result.status == sessions.CONFLICT else Refused
            raise failure(f"{name}: {one_line(result.error, 500)}")
        return result
