"""Reactions, and votes on forum posts."""

from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import emoji as custom
from buzz_core.protocol.kinds import Kind

MAX_EMOJI_CHARACTERS = 64
UP, DOWN = "+", "-"


def react(target: str, emoji: str) -> Template:
    """A reaction names no channel: the relay files it with its target."""
    return tags.stamped(Kind.REACTION, emoji, (tags.TARGET, target))


def react_with_picture(target: str, shortcode: str, url: str) -> Template:
    tag = custom.tag_for(shortcode, url)
    return react(target, f":{tag[1]}:").with_tags(tag)


def vote(channel: str, target: str, *, up: bool) -> Template:
    return tags.in_channel(Kind.VOTE, channel, UP if up else DOWN, (tags.TARGET, target))


def emoji_of(reaction: Event) -> str:
    return reaction.content or UP


def target_of(reaction: Event) -> str | None:
    targets = tags.targets_of(reaction)
    return targets[-1] if targets else None


def to(target: str) -> Filter:
    return Filter(kinds=[Kind.REACTION], tags={tags.TARGET: [target]})


def by(author: str, channel: str, target: str) -> Filter:
    wanted = {tags.CHANNEL: [channel], tags.TARGET: [target]}
    return Filter(kinds=[Kind.REACTION], authors=[author], tags=wanted)
