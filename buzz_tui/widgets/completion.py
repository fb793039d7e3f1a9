"""What could come next in the composer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from buzz_core.nostr import to_npub
from buzz_core.protocol.agents import OwnerCommand
from buzz_core.protocol.profiles import MAX_NAME_CHARACTERS, Profile
from buzz_tui import actions, emoji

_MAX_SUGGESTIONS = 6
_MENTION = re.compile(rf"(?:^|(?<=[\s(*\[]))@([^@\n]{{0,{MAX_NAME_CHARACTERS}}})\Z")
_EMOJI = re.compile(r"(?<!\S):([a-z0-9_+-]{2,40}):?\Z")
_SLASH = re.compile(r"/[a-z]*")


@dataclass(frozen=True)
class Suggestion:
    typed: str
    """The end of the text, which this would replace."""
    text: str
    note: str
    key: str | None = None
    """The member that it names, if it names one."""


def suggest(before_cursor: str, members: Sequence[Profile]) -> list[Suggestion]:
    found = _slash(before_cursor) or _command(before_cursor, members)
    return (found or _emoji(before_cursor) or _mention(before_cursor, members))[:_MAX_SUGGESTIONS]


def _slash(text: str) -> list[Suggestion]:
    if not _SLASH.fullmatch(text):
        return []
    matching = (action for action in actions.ACTIONS if action.name.startswith(text[1:]))
    return [Suggestion(text, f"/{action.name}", action.summary) for action in matching]


def _command(text: str, members: Sequence[Profile]) -> list[Suggestion]:
    lead, bang, word = text.rpartition("!")
    agents = [member for member in members if member.owner]
    return [
        Suggestion(bang + word, command, summary)
        for command, summary in actions.AGENT_COMMANDS
        if bang and agents and command.startswith(bang + word)
        if (not lead or lead.endswith(" ")) and OwnerCommand.parse(lead + command, agents)
    ]


def _emoji(text: str) -> list[Suggestion]:
    match = _EMOJI.search(text[-50:])
    return (
        [Suggestion(match[0], glyph, name) for name, glyph in emoji.matching(match[1])]
        if match
        else []
    )


def _mention(text: str, members: Sequence[Profile]) -> list[Suggestion]:
    match = _MENTION.search(text)
    if match is None or match[1].startswith(" "):
        return []
    typed, names = match[1].casefold(), [member.name.casefold() for member in members]
    suggestions = []
    for member, name in sorted(zip(members, names, strict=True), key=lambda pair: pair[1]):
        if name.startswith(typed) or f" {typed}" in name:
            notes = ["agent"] if member.owner else []
            if names.count(name) > 1:
                notes.append(to_npub(member.key)[:16])
            suggestions.append(Suggestion(match[0], f"@{member.name}", " ".join(notes), member.key))
    return suggestions
