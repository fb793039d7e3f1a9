"""Which events of a channel an agent is woken for. The first rule that matches wins."""

import re
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec

from buzz_core import toml_errors
from buzz_core.conditions import Condition
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event
from buzz_core.nostr.event import KindNumber, is_ephemeral
from buzz_core.protocol import tags
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.kinds import (
    AMENDING_KINDS,
    JOB_KINDS,
    MESSAGE_KINDS,
    RELAY_ONLY_KINDS,
    Kind,
)

MENTION, JOB = "@mention", "job"
ADDRESSING_KINDS = frozenset({*MESSAGE_KINDS, Kind.REMINDER, Kind.APPROVAL_REQUESTED})

_FILTER_VARIABLES = {"content": "", "author": "", "kind": 0, "channel_id": "", "timestamp": 0}
"""What a filter can name, each with a value of its type."""


@dataclass(frozen=True)
class Rule:
    tag: str
    kinds: frozenset[int] = ADDRESSING_KINDS
    channels: frozenset[str] | None = None
    needs_mention: bool = False
    condition: Condition | None = None
    words: re.Pattern[str] | None = None
    channel_names: frozenset[str] | None = None

    def matches(self, event: Event, channel: Channel, is_addressed: bool) -> bool:
        values = (event.content, event.pubkey, event.kind, channel.id, event.created_at)
        return (
            event.kind in self.kinds
            and (self.channels is None or channel.id in self.channels)
            and (self.channel_names is None or channel.label.casefold() in self.channel_names)
            and (is_addressed or not self.needs_mention)
            and (self.words is None or self.words.search(event.content) is not None)
            and (
                not self.condition
                or self.condition.holds(dict(zip(_FILTER_VARIABLES, values, strict=True)))
            )
        )

    def takes_job(self, request: Event, channel: Channel) -> bool:
        """Whether the rule would match the job's text if it came as a mention."""
        try:
            return replace(self, kinds=frozenset([request.kind])).matches(request, channel, True)
        except InvalidInput:
            return False


class _RuleEntry(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    channels: str | list[str]
    kinds: list[KindNumber] = []
    require_mention: bool = False
    filter: str | None = None
    prompt_tag: str | None = None


class _RulesFile(msgspec.Struct, forbid_unknown_fields=True):
    rules: Annotated[list[_RuleEntry], msgspec.Meta(min_length=1, max_length=100)]


def from_flags(kinds: Collection[int], keywords: Sequence[str], *, everything: bool) -> list[Rule]:
    wanted = _kinds_that_wake(kinds)
    rules = [Rule(MENTION, wanted, needs_mention=True)]
    if keywords:
        pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, keywords))})(?!\w)"
        rules.append(Rule("keyword", wanted, words=re.compile(pattern, re.IGNORECASE)))
    return [*rules, Rule("all", wanted)] if everything else rules


def from_config(text: str, path: Path) -> list[Rule]:
    try:
        return [_rule(each) for each in msgspec.convert(tomllib.loads(text), _RulesFile).rules]
    except (
        tomllib.TOMLDecodeError,
        msgspec.ValidationError,
        RecursionError,
        InvalidInput,
    ) as error:
        why = toml_errors.explained(error, text)
        raise InvalidInput(
            f"In {path}: {why}. Each [[rules]] has a name and channels, and may "
            "have kinds, require_mention, filter and prompt_tag, all in lower case."
        ) from None


def channel_ids(listed: Collection[str]) -> frozenset[str]:
    ids = frozenset(each.strip().lower() for each in listed)
    if not all(map(tags.is_channel_id, ids)):
        raise InvalidInput("A channel is named by its id here; `buzz channels list` shows them.")
    return ids


def _rule(entry: _RuleEntry) -> Rule:
    listed = [entry.channels] if isinstance(entry.channels, str) else entry.channels
    return Rule(
        entry.prompt_tag or entry.name,
        _kinds_that_wake(entry.kinds),
        None if [each.lower() for each in listed] == ["all"] else channel_ids(listed),
        entry.require_mention,
        Condition(entry.filter, _FILTER_VARIABLES) if entry.filter else None,
    )


def _kinds_that_wake(kinds: Collection[int]) -> frozenset[int]:
    """Leave out reactions, deletions and signals: two harnesses would wake each other."""
    never = AMENDING_KINDS | JOB_KINDS | RELAY_ONLY_KINDS
    return frozenset(x for x in kinds or ADDRESSING_KINDS if x not in never and not is_ephemeral(x))
