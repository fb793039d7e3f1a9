"""What the relay's admins read and do: reports, bans, timeouts and their log."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from urllib.parse import urlencode

from buzz_core import json_text
from buzz_core.batches import batched
from buzz_core.client.api.queries import Queries
from buzz_core.client.transport import failures
from buzz_core.client.transport.http import HttpClient, error_in
from buzz_core.errors import NotAdmitted, Refused, Unsupported
from buzz_core.nostr import Event, Template, nip98
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.people import moderation
from buzz_core.protocol.people.moderation import LogEntry, Report, Resolution, Restriction

T = TypeVar("T")

_IDS_PER_QUERY = 100
_NO_MODERATION = "This relay has no reports, timeouts or log of them. Ask its owner to update it."
_NOT_A_MODERATOR = "Only the workspace's owner and admins can moderate it. Ask one of them."
_CHANNEL_RULES = ("channel owner/admin", "actor not authorized")
_ONLY_ITS_ADMINS = (
    "On this relay only the channel's own owner and admins can do that. Ask one of them."
)


class NotAModerator(NotAdmitted):
    """The relay knows this key, and it is neither its owner's nor an admin's."""


@contextmanager
def explaining_channel_rules() -> Iterator[None]:
    """Block's relay gives the workspace's admins no rights in a channel."""
    try:
        yield
    except Refused as refusal:
        if any(rule in str(refusal) for rule in _CHANNEL_RULES):
            raise Refused(_ONLY_ITS_ADMINS) from None
        raise


@dataclass(frozen=True)
class ReportGroup:
    """The open reports of one message, person or file, newest first."""

    reports: tuple[Report, ...]
    message: Message | None = None
    """As edited. `None` also if it is deleted, or in a channel that I cannot read."""
    first_text: str = ""
    """The message before any edit, which may have removed what was reported."""

    @property
    def kind(self) -> moderation.TargetKind:
        return self.reports[0].target_kind

    @property
    def target(self) -> str:
        return self.reports[0].target

    @property
    def channel(self) -> str | None:
        return self.reports[0].channel_id

    @property
    def person(self) -> str | None:
        """A report does not say who wrote a message, so only one that I can read has an author."""
        if self.kind == "pubkey":
            return self.target
        return self.message.author if self.message else None


@dataclass(frozen=True)
class ModerationApi:
    http: HttpClient

    async def reports(self, status: str | None, limit: int) -> list[Report]:
        return await self.get(moderation.REPORTS_PATH, list[Report], limit=limit, status=status)

    async def log(self, limit: int) -> list[LogEntry]:
        return await self.get(moderation.AUDIT_PATH, list[LogEntry], limit=limit)

    async def restrictions(self) -> list[Restriction]:
        return await self.get(moderation.RESTRICTED_PATH, list[Restriction])

    async def open_cases(self) -> list[ReportGroup]:
        grouped: dict[tuple[str, str], list[Report]] = {}
        for report in await self.reports("open", moderation.MAX_ROWS):
            grouped.setdefault((report.target_kind, report.target), []).append(report)
        ids = [target for kind, target in grouped if kind == "event"]
        found: dict[tuple[str, str], tuple[Message, str]] = {}
        for batch in batched(ids, _IDS_PER_QUERY):
            events = await self._events(batch)
            edited = await Queries(self.http).as_edited(events)
            found |= {("event", x.id): (y, x.content) for x, y in zip(events, edited, strict=True)}
        return [
            ReportGroup(tuple(each), *found.get(key, (None, ""))) for key, each in grouped.items()
        ]

    async def in_channel(self, command: Template) -> None:
        """Delete a message, or remove a member."""
        with explaining_channel_rules():
            await self.http.publish(command)

    async def close(
        self, case: ReportGroup, resolution: Resolution, reason: str | None = None
    ) -> None:
        """Record a decision, of which the reporters are told. So carry it out first."""
        for report in case.reports:
            try:
                await self.http.publish(
                    moderation.resolve(report.report_event_id, resolution, reason)
                )
            except Refused as refusal:
                if "report is not open" not in str(refusal):  # Another admin was quicker.
                    raise

    async def get(self, path: str, shape: type[T], **query: str | int | None) -> T:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        path = f"{path}?{given}" if given else path
        answer = await failures.retry_while_busy(partial(self._get_once, path))
        if (rows := json_text.decode_or_none(answer, shape)) is None:
            raise Unsupported(_NO_MODERATION)  # A relay may serve its web page for any path.
        return rows

    async def _get_once(self, path: str) -> bytes:
        http, headers = self.http, {}
        if not http.identity.signer:
            url, keys = http.relay.http + path, http.identity.keys
            headers["Authorization"] = nip98.authorization(keys, "GET", url, b"", await http.now())
        async with http.stream("GET", path, headers) as (status, _, chunks):
            answer = b"".join([chunk async for chunk in chunks])
        if status == 200:
            return answer
        if http.identity.signer and (refusal := failures.from_signer(answer)):
            raise refusal
        if status in (404, 405):
            raise Unsupported(_NO_MODERATION)
        if (reason := error_in(answer)) is None:
            raise failures.not_a_relay(http.relay, status)
        if "moderator access required" in reason:
            raise NotAModerator(_NOT_A_MODERATOR)
        if status in (401, 403):
            raise failures.not_admitted(http.relay, http.identity, reason)
        raise failures.refused(reason, is_busy=status == 429)

    async def _events(self, ids: list[str]) -> list[Event]:
        found = await self.http.query(messages.by_id(*ids))
        return list({event.id: event for event in found if event.id in ids}.values())
