"""Create a channel, or change its settings."""

from textual.app import ComposeResult
from textual.widgets import Static

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat.channels import ChannelChanges, Visibility
from buzz_core.protocol.people.members import Role
from buzz_core.text import one_line
from buzz_tui.screens.common.form import Form, field, focus_on_error, text_input
from buzz_tui.widgets.common.choice import Choice

_ACCESS = {
    Visibility.OPEN: ("Open", "anyone here can join"),
    Visibility.PRIVATE: ("Private", "only those you add"),
}
_KINDS = {False: ("Chat", "a running conversation"), True: ("Forum", "posts, comments and votes")}
_JOINERS = {
    Role.MEMBER: ("Write", "an ordinary channel"),
    Role.GUEST: ("Only read", "for announcements"),
}
_FOR_MEMBERS = ("topic", "purpose")
"""On Block's relay, even the owner of an agent that owns the channel must join to change these."""
_DAY = 86400


class ChannelForm(Form[Conversation]):
    def __init__(self, workspace: Workspace, name: str = "") -> None:
        super().__init__("New channel", "Create")
        self._workspace = workspace
        self._name_input = text_input("e.g. release", name)
        self._about = text_input("What it is for (optional)")
        self._access = Choice(_ACCESS)
        self._kind = Choice(_KINDS)

    def fields(self) -> ComposeResult:
        yield field("Name", self._name_input)
        yield field("About", self._about)
        yield field("Access", self._access)
        yield field("Kind", self._kind)

    async def submit(self) -> Conversation:
        return await self._workspace.client.create_channel(
            self._name_input.value,
            self._about.value,
            private=self._access.value is Visibility.PRIVATE,
            forum=self._kind.value,
        )


class ConfigureForm(Form[None]):
    def __init__(self, workspace: Workspace, conversation: Conversation) -> None:
        channel = conversation.channel
        super().__init__(f"Settings of #{channel.label}", "Save")
        self._workspace, self._conversation = workspace, conversation
        self._texts = {
            "name": text_input("", channel.label),
            "topic": text_input("What is going on now", one_line(channel.topic, 1000)),
            "purpose": text_input("What it should achieve", one_line(channel.purpose, 1000)),
            "about": text_input("What the channel browser says", one_line(channel.about, 1000)),
        }
        days = f"{channel.ttl / _DAY:g}" if channel.ttl else ""
        self._idle = text_input("After how many idle days; never if empty", days)
        self._access = Choice(_ACCESS, Visibility.PRIVATE if channel.is_private else None)
        self._joiners = Choice(_JOINERS, channel.join_role)
        self._before = self._values()

    def fields(self) -> ComposeResult:
        is_admin = self._conversation.can_manage or self._conversation.is_mine
        is_member = self._workspace.state.is_member(self._conversation)
        for name, box in self._texts.items():
            if (is_member or not is_admin) if name in _FOR_MEMBERS else is_admin:
                yield field(name.title(), box)
        if is_admin:
            yield field("Archive", self._idle)
            yield field("Access", self._access)
            yield field("Joiners", self._joiners)
        else:
            yield Static("Its owner or an admin can change the rest.", classes="note")

    async def submit(self) -> None:
        """Send only what was changed, so that someone else's change to another field stays."""
        with focus_on_error(self._idle):
            changed = {k: v for k, v in self._values().items() if v != self._before[k]}
        if changed:
            changes = ChannelChanges(**changed)  # type: ignore[arg-type]
            await self._workspace.client.update_channel(self._conversation, changes)

    def _values(self) -> dict[str, object]:
        return {
            **{name: box.value.strip() for name, box in self._texts.items()},
            "ttl": _seconds(self._idle.value),
            "visibility": self._access.value,
            "join_role": self._joiners.value,
        }


def _seconds(days: str) -> int:
    try:
        seconds = round(float(days.strip() or 0) * _DAY)
    except (ValueError, OverflowError):
        seconds = -1
    if not 0 <= seconds < 10**9:
        raise InvalidInput("Give a number of days, such as 30, or leave it empty.")
    return seconds
