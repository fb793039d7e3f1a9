"""What could come next in the composer."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents.directory import OwnerCommand
from buzz_core.protocol.people.names import folded
from buzz_core.protocol.people.profiles import MAX_NAME_CHARACTERS, Profile
from buzz_core.text import one_line
from buzz_tui import actions, emoji
from buzz_tui.storage.window_state import split_attached

_MAX_SUGGESTIONS = 6
_MENTION = re.compile(rf"(?:^|(?<=[\s(*\[]))@([^@\n]{{0,{MAX_NAME_CHARACTERS}}})\Z")
_EMOJI = re.compile(r"(?<!\S):([a-z0-9_+-]{2,40}):?\Z")
_CHANNEL = re.compile(r"(?<![^\s(*\[])#([^\s#]{0,80})\Z")
_OUTSIDE = "not in this channel"
_SLASH = re.compile(r"/[a-z]*")


class Suggestion(msgspec.Struct, frozen=True):
    typed: str
    """The end of the text, which this would replace."""
    text: str
    """Empty for a row that only says something, such as that an answer is on its way."""
    note: str
    key: str | None = None
    """The member that it names, if it names one."""
    is_path: bool = False


@dataclass
class Completer:
    state: RelayState
    conversation: Conversation | None = None
    from_agent: Callable[[str, bool], list[Suggestion]] = lambda text, wants_path: []
    """Commands and paths, if the text is for an agent of mine."""

    def suggest(self, before_cursor: str, *, wants_path: bool = False) -> list[Suggestion]:
        text = split_attached(before_cursor)[1]
        found = next(filter(None, self._candidates(before_cursor)), [])
        if text.startswith("/") and " " not in text:
            both = [*found, *self.from_agent(text, wants_path)]
            return sorted(both, key=lambda each: each.text != text)
        return found[:_MAX_SUGGESTIONS] or self.from_agent(text, wants_path)

    def _candidates(self, text: str) -> Iterator[list[Suggestion]]:
        state = self.state
        end = text[-2 * MAX_NAME_CHARACTERS :]
        yield _slash(split_attached(text)[1])
        yield _emoji(end)
        if match := _CHANNEL.search(end):
            yield _channel(match, state.active_conversations())
        if self.conversation and ("@" in end or "!" in end):
            others = [x for x in state.members_of(self.conversation) if x.key != state.me]
            yield _command(text, others)
            here = self.conversation.members
            outsiders = [x for x in state.people.all_profiles() if x.key not in here]
            is_closed = self.conversation.is_direct
            yield _mention(end, others) + ([] if is_closed else _mention(end, outsiders, _OUTSIDE))


def _channel(match: re.Match[str], conversations: Sequence[Conversation]) -> list[Suggestion]:
    named = (each.channel for each in conversations if not each.is_direct)
    return [
        Suggestion(match[0], f"#{channel.label}", one_line(channel.topic or channel.about, 60))
        for channel in named
        if _searchable(channel.label).startswith(_searchable(match[1]))
    ]


def _slash(text: str) -> list[Suggestion]:
    if not _SLASH.fullmatch(text):
        return []
    matching = [action for action in actions.ACTIONS if action.name.startswith(text[1:])]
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
    if (match := _EMOJI.search(text)) is None:
        return []
    return [Suggestion(match[0], glyph, name) for name, glyph in emoji.matching(match[1])]


def _mention(text: str, members: Sequence[Profile], note: str = "") -> list[Suggestion]:
    match = _MENTION.search(text)
    if match is None or match[1][:1].isspace():
        return []
    typed = _searchable(match[1])
    names = [_searchable(member.given_name) for member in members]
    suggestions = []
    for member, name in sorted(zip(members, names, strict=True), key=lambda pair: pair[1]):
        if name.startswith(typed) or f" {typed}" in name:
            mark = member.name.removeprefix(member.given_name).strip()
            notes = [mark, "agent" if member.owner else "", note]
            words = " · ".join(filter(None, notes))
            suggestions.append(Suggestion(match[0], f"@{member.given_name}", words, member.key))
    return suggestions


def _searchable(text: str) -> str:
    return folded(text).casefold()
