"""The text that a runtime receives. Section headers follow Buzz's, which its desktop app parses."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files

from buzz_agents.harness.settings import Settings
from buzz_core.client.people import People
from buzz_core.nostr import to_npub
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.messages import Message

CONTEXT_MESSAGES = 12


def standing(settings: Settings, people: People) -> list[str]:
    """What opens a session. It goes in the message, as few runtimes take a system prompt."""
    base = files(__package__).joinpath("base_prompt.md").read_text("utf-8").strip()
    me, owner = people[settings.identity.key], people[settings.owner]
    who = f"Your name is {me.name}. Your owner is {owner.name} ({owner.key})."
    return [
        f"[Workspace]\n{settings.workdir}",
        f"[Base]\n{base}",
        f"[System]\n{who}\n\n{settings.system_prompt}".strip(),
    ]


def turn(
    channel: Channel, batch: Sequence[Message], earlier: Sequence[Message], people: People
) -> list[str]:
    sections = [_context(channel, batch[-1])]
    if earlier:
        lines = (
            f"[{number}] {people[each.author].name} ({each.author}) ({_time(each)}): {_body(each)}"
            for number, each in enumerate(earlier, 1)
        )
        sections.append("[Thread Context]\n" + "\n".join(lines))
    events = [_event(channel, message, people) for message in batch]
    if len(events) == 1:
        return [*sections, f"[Buzz event: @mention]\n{events[0]}"]
    parts = (f"--- Event {n} (@mention) ---\n{event}" for n, event in enumerate(events, 1))
    return [*sections, f"[Buzz events — {len(events)} events]\n" + "\n".join(parts)]


def _context(channel: Channel, last: Message) -> str:
    lines = ["[Context]", f"Scope: {'thread' if last.thread else 'channel'}", _channel(channel)]
    if last.thread:
        lines += [f"Thread root: {last.thread.root}", f"Parent: {last.thread.parent}"]
    lines.append(f"Answer with: buzz messages send --channel {channel.id} --reply-to {last.root}")
    return "\n".join(lines)


def _event(channel: Channel, message: Message, people: People) -> str:
    author = people[message.author]
    return "\n".join(
        [
            f"Event ID: {message.id}",
            _channel(channel),
            f"From: {author.name} (npub: {to_npub(author.key)}, hex: {author.key})",
            f"Time: {_time(message)}",
            f"Content: {message.text}",
        ]
    )


def _channel(channel: Channel) -> str:
    return f"Channel: {channel.label} (#{channel.id})"


def _body(message: Message) -> str:
    """Indent, so that another member's text cannot pose as a section of the prompt."""
    return "\n    ".join(message.text.splitlines())


def _time(message: Message) -> str:
    return datetime.fromtimestamp(message.created_at, UTC).isoformat()
