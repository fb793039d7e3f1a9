"""The harness's live activity, sent to its owner at most once a second."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output import rate_limits
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client.live_client import LiveClient
from buzz_core.nostr import nip44
from buzz_core.protocol.agents import observer, sessions
from buzz_core.protocol.agents.observer import HarnessReport, Telemetry
from buzz_core.protocol.agents.sessions import ControlResult, SessionState

_FRAME_SECONDS = 1
_BACKLOG = 2000
_FEW_EVENTS = 100
_EVENT_BYTES = 30_000
_FRAME_BYTES = nip44.MAX_PLAINTEXT_BYTES * 2 // 3  # As base64, it then fits any relay's frame.
_STRING_CHARACTERS = 4000


class Observer:
    def __init__(
        self, *, config: HarnessConfig, client: LiveClient, publisher: Publisher, term: LeaseTerm
    ) -> None:
        self._client = client
        self._publisher = publisher
        self._term = term
        self._owner = config.owner
        self._sandbox = {
            "sandbox": config.sandbox.name if config.sandbox else config.limits.sandbox.value,
            "sandbox_problem": str(config.support) if config.lacks_sandbox else "",
        }
        self._is_on = config.settings.relay_observer
        # After a takeover, the owner's last report names this harness as a standby.
        self._told_standbys: list[str] | None = None if term.waited_since else []
        self._told_timed_out = ""
        self._unsent: deque[Telemetry] = deque(maxlen=_BACKLOG)
        self._states: dict[tuple[str, str | None], Callable[[], SessionState]] = {}
        """By channel and thread, for those that have changed. Only the newest is worth sending."""
        self._pace = rate_limits.for_frames()
        self._numbers = itertools.count(1)
        self._has_unsent = asyncio.Event()

    def tell(self, kind: str, payload: object = None, **where: Any) -> None:
        if self._is_on:
            self._add(kind, payload, **where)

    def report(self, report: HarnessReport) -> None:
        """The owner hears of a standby, and of a timeout, even if activity is not sent."""
        standbys = self._term.standbys
        has_changed = (standbys, report.timed_out) != (self._told_standbys, self._told_timed_out)
        if self._is_on or standbys or report.timed_out or has_changed:
            report = report if self._is_on else HarnessReport(timed_out=report.timed_out)
            report = msgspec.structs.replace(report, **self._sandbox)
            if standbys:
                report = msgspec.structs.replace(report, where=self._term.where, standbys=standbys)
            self._told_standbys, self._told_timed_out = standbys, report.timed_out
            self._add(observer.REPORT, report)

    def session_state(
        self, channel: str, thread: str | None, get_state: Callable[[], SessionState]
    ) -> None:
        if self._is_on:
            self._states[channel, thread] = get_state
            self._has_unsent.set()

    async def reply(self, key: ConversationKey, result: ControlResult) -> None:
        """Answer a control at once, even if activity is not sent."""
        if self._owner:
            number, keys = next(self._numbers), self._client.identity.keys
            event = Telemetry(sessions.RESULT, result, number, iso_now())
            event.channel_id, event.thread_root = key.channel, key.thread
            await self._client.send_ephemeral(observer.telemetry(keys, self._owner, [event]))

    def _add(self, kind: str, payload: object, **where: Any) -> None:
        if self._owner:
            if kind == observer.REPORT:  # Only the newest is worth sending.
                self._unsent = deque((x for x in self._unsent if x.kind != kind), _BACKLOG)
            self._unsent.append(Telemetry(kind, payload, next(self._numbers), iso_now(), **where))
            self._has_unsent.set()

    async def run(self) -> None:
        while await self._has_unsent.wait():
            while self._states and len(self._unsent) < _FEW_EVENTS:  # Or it would arrive stale.
                (channel, thread), get_state = self._states.popitem()
                self._add(sessions.STATE, get_state(), channel_id=channel, thread_root=thread)
            if self._owner and not self._publisher.is_behind and (events := self._next_frame()):
                keys = self._client.identity.keys
                await self._client.send_ephemeral(observer.telemetry(keys, self._owner, events))
            if not (self._unsent or self._states):
                self._has_unsent.clear()
            await asyncio.gather(asyncio.sleep(_FRAME_SECONDS), self._pace.wait(self._client))

    def _next_frame(self) -> list[Telemetry]:
        events = []
        room = _FRAME_BYTES
        while self._unsent:
            event = self._unsent[0]
            event.payload = _shortened(event.payload)
            if (size := len(msgspec.json.encode(event))) > _EVENT_BYTES:
                event.payload = {"truncated": True}
                size = 1000
            if (room := room - size - 1) < 0:
                break
            events.append(self._unsent.popleft())
        return events


def iso_now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _shortened(value: object, depth: int = 0) -> object:
    if depth > 12:
        return None
    if isinstance(value, str):
        text = value.encode(errors="replace").decode()
        return text if len(text) <= _STRING_CHARACTERS else text[: _STRING_CHARACTERS - 1] + "…"
    if isinstance(value, dict):
        return {_shortened(key): _shortened(each, depth + 1) for key, each in value.items()}
    return [_shortened(each, depth + 1) for each in value] if isinstance(value, list) else value
