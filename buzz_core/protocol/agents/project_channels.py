"""An agent's request that its owner add a channel to a project, for Buzz's desktop app."""

import uuid
from datetime import UTC, datetime
from typing import Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys, Template
from buzz_core.protocol.agents import observer

_TYPE = "project_channel_request"
_LIMITS = (
    ("name", "--name", 120),
    ("description", "--description", 2048),
    ("template_name", "--template", 300),
)


class ChannelRequest(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    home_channel_id: str
    name: str
    visibility: str
    description: str | None = None
    ttl_seconds: int | None = None
    template_name: str | None = None

    def checked(self) -> Self:
        """Return it trimmed, or say what the app would reject."""
        trimmed = {}
        for field, flag, most in _LIMITS:
            if (text := getattr(self, field)) is not None:
                trimmed[field] = text.strip()
                if not 0 < len(trimmed[field]) <= most:
                    raise InvalidInput(f"Give {flag} 1 to {most:,} characters.")
        return msgspec.structs.replace(self, **trimmed)

    def frame(self, agent: Keys, owner: str) -> tuple[str, Template]:
        """Return a new id for the request, and the frame that carries it."""
        id_ = str(uuid.uuid4())
        payload = {"type": _TYPE, "action": "create", "requestId": id_, "request": self}
        when = datetime.now(UTC).isoformat()
        event = observer.Telemetry(_TYPE, payload, timestamp=when, channel_id=self.home_channel_id)
        return id_, observer.telemetry(agent, owner, [event])
