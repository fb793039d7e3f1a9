"""Reactions, and votes on forum posts."""

from collections.abc import Iterable

from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import emoji as custom
from buzz_core.protocol.chat import emoji_spelling
from buzz_core.protocol.kinds import Kind

MAX_EMOJI_CHARACTERS = 64
UP, DOWN = "+", "-"


def react(target: str, emoji: str) -> Template:
    """A reaction names no channel: the relay files it with its target."""
    return tags.stamped(Kind.REACTION, emoji_spelling.as_glyph(emoji), (tags.TARGET, target))


def react_with_picture(target: str, shortcode: str, url: str) -> Template:
    tag = custom.tag_for(shortcode, url)
    return tags.stamped(Kind.REACTION, f":{tag[1]}:", (tags.TARGET, target), tag)


def vote(channel: str, target: str, *, up: bool) -> Template:
    return tags.in_channel(Kind.VOTE, channel, UP if up else DOWN, (tags.TARGET, target))


def emoji_of(reaction: Event) -> str:
    return reaction.content or UP


def is_of(reaction: Event, emoji: str) -> bool:
    return emoji_spelling.key_of(emoji_of(reaction)) == emoji_spelling.key_of(emoji)


def reactors(reactions: Iterable[Event]) -> dict[str, list[str]]:
    """Return who reacted with each emoji, however they spelled it, under its first spelling."""
    shown: dict[tuple[str, bool], str] = {}
    keys: dict[str, dict[str, None]] = {}
    for each in reactions:
        written, is_custom = emoji_of(each), bool(each.tags_named("emoji"))
        label = written if is_custom else emoji_spelling.as_glyph(written)
        label = shown.setdefault((emoji_spelling.key_of(written), label.isascii()), label)
        keys.setdefault(label, {})[each.pubkey] = None
    return {label: [*each] for label, each in keys.items()}


def target_of(reaction: Event) -> str | None:
    targets = tags.targets_of(reaction)
    return targets[-1] if targets else None


def to(target: str) -> Filter:
    return Filter(kinds=[Kind.REACTION], tags={tags.TARGET: [target]})


def by(author: str, channel: str, target: str) -> Filter:
    wanted = {tags.CHANNEL: [channel], tags.TARGET: [target]}
    return Filter(kinds=[Kind.REACTION], authors=[author], tags=wanted)
