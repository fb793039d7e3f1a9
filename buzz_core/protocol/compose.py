"""Compose a message: the one place that decides its kind and whom it notifies."""

from collections.abc import Iterable, Sequence

import msgspec

from buzz_core.nostr import Template
from buzz_core.protocol.agents.directory import OwnerCommand
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.media import File
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.kinds import FORUM_KINDS, Kind
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.profiles import Profile


class OutgoingMessage(msgspec.Struct, frozen=True, kw_only=True):
    """A message that is not yet dated or signed."""

    channel: str
    text: str
    kind: int
    thread: Thread | None = None
    mentions: tuple[str, ...] = ()
    """Everyone it notifies."""
    named: tuple[str, ...] = ()
    """Those the author named, as opposed to those notified for being in a direct message."""
    broadcast: bool = False
    files: tuple[File, ...] = ()

    def template(self) -> Template:
        """Date it now. Raises `InvalidInput` for a message that no relay would accept."""
        return messages.post(
            self.channel,
            self.text,
            thread=self.thread,
            mentions=self.mentions,
            broadcast=self.broadcast,
            kind=self.kind,
            files=self.files,
        )


def compose(
    channel: Channel,
    author: str,
    text: str,
    *,
    thread: Thread | None = None,
    parent_kind: int | None = None,
    members: Iterable[Profile] | None = None,
    chosen: Iterable[str] = (),
    mention: Sequence[str] = (),
    lenient: bool = False,
    kind: int | None = None,
    broadcast: bool = False,
    files: Sequence[File] = (),
) -> OutgoingMessage:
    """Build a message for a channel.

    It notifies the keys in `mention`, and whom the text names if `members` is given. `chosen`
    picks among members who share a name. `lenient` is for text whose author cannot be asked: an
    ambiguous name, and mentions past the limit, are dropped instead of raising `InvalidInput`.
    A direct message notifies all its other participants, since only a mention wakes an agent.

    With no `kind`, it is a forum post or comment in a forum, or if `parent_kind` is one.
    """
    named = list(mention)
    if members is not None:
        skip_ambiguous = lenient or bool(channel.participants)
        named += mentions.resolve(text, members, [*chosen, *mention], skip_ambiguous=skip_ambiguous)
    named = list(dict.fromkeys(named))
    if lenient:
        named = named[: messages.MAX_MENTIONS]
    notified = named
    if channel.participants:
        notified = [key for key in channel.participants if key != author]
        named = [key for key in named if key in notified]
    in_forum = channel.is_forum or parent_kind in FORUM_KINDS
    return OutgoingMessage(
        channel=channel.id,
        text=text,
        kind=kind or messages.kind_for(thread, in_forum=in_forum),
        thread=thread,
        mentions=tuple(notified),
        named=tuple(named),
        broadcast=broadcast,
        files=tuple(files),
    )


def compose_command(
    channel: str, command: OwnerCommand, agents: Sequence[str], thread: Thread | None = None
) -> OutgoingMessage:
    """An owner's command is a plain message even in a forum, and notifies only these agents."""
    return OutgoingMessage(
        channel=channel, text=str(command), kind=Kind.MESSAGE, thread=thread, mentions=tuple(agents)
    )
