"""The owner's rules, as the relay has them, and what a set of permits covers."""

from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.nostr import Event
from buzz_core.protocol.agents.permits import Permit, PermitKind, PermitRule


class RuleBook:
    def __init__(self, config: HarnessConfig, ledger: Ledger) -> None:
        self._config = config
        self._ledger = ledger
        self._rules: dict[str, PermitRule] = {}
        self._revoked = ledger.revoked_rules()
        self.on_change: list[Callable[[], None]] = []

    @property
    def ids(self) -> set[str]:
        return set(self._rules)

    def take(self, events: Iterable[Event], replacing: Collection[str] = ()) -> None:
        """`replacing` are the rules that were known before the relay was asked for them all."""
        before = self._rules
        rules = {id_: x for id_, x in before.items() if id_ not in replacing}
        for rule in filter(None, map(self._read, events)):
            rules[rule.id] = rule
            if rule.is_revoked and rule.id not in self._revoked:
                self._revoked.add(rule.id)
                self._ledger.revoke_rule(rule.id)
        self._rules = {id_: x for id_, x in rules.items() if id_ not in self._revoked}
        if self._rules != before:
            for listener in self.on_change:
                listener()

    def permits_in(self, thread_root: str | None) -> frozenset[Permit]:
        """With no thread, those that hold everywhere."""
        holding = (x for x in self._rules.values() if x.holds_in(thread_root))
        return frozenset(permit for rule in holding for permit in rule.permits)

    def has_rule_for_just(self, permits: tuple[Permit, ...]) -> bool:
        return any(rule.permits == permits for rule in self._rules.values())

    def _read(self, event: Event) -> PermitRule | None:
        if event.pubkey != self._config.owner:
            return None
        rule = PermitRule.decrypt(event, self._config.identity.keys)
        return rule if rule and rule.agent == self._config.identity.key else None


def covers(held: Collection[Permit], wanted: Iterable[Permit]) -> bool:
    return all(any(_includes(each, permit) for each in held) for permit in wanted)


def _includes(held: Permit, wanted: Permit) -> bool:
    match held.kind, wanted.kind:
        case PermitKind.PROGRAM, PermitKind.PROGRAM:
            return f"{wanted.target} ".startswith(f"{held.target} ")
        case PermitKind.PUSH, PermitKind.PUSH:
            return held.target in ("", wanted.target)
        case (PermitKind.READ, PermitKind.READ) | (
            PermitKind.WRITE,
            PermitKind.READ | PermitKind.WRITE,
        ):
            path = PurePosixPath(wanted.target)
            is_plain = path.is_absolute() and ".." not in path.parts
            return held.target == wanted.target or (is_plain and path.is_relative_to(held.target))
    return held == wanted
