"""Permissions in a repository, worked out from its channel each time they are needed."""

from dataclasses import dataclass
from enum import Enum, auto

from buzz_core.protocol.git import repos
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from relay.state import AccessLookup, ChannelState, Principal, RepoState, owners_of

_RANKS = (None, Role.GUEST, *repos.PUSH_ROLES)


class RefUpdate(Enum):
    CREATE = auto()
    ADVANCE = auto()
    REWRITE = auto()
    DELETE = auto()


@dataclass(frozen=True, slots=True)
class RepoPermissions:
    repo: RepoState
    channel: ChannelState | None
    role: Role | None
    can_enter_channel: bool
    """Whether the channel's visibility admits them. A deleted repository is hidden even so."""
    is_agent: bool
    owner_is_agent: bool
    """Whether an agent announced the repository, and so chooses its maintainers and protections."""
    is_named_by_agent: bool
    """Whether only an agent made them a maintainer. They then have an agent's limits."""

    @classmethod
    def of(cls, principal: Principal, repo: RepoState, lookup: AccessLookup) -> "RepoPermissions":
        """An agent has its owner's role if it shows its attestation, and never a higher one."""
        bound = lookup.channel(repo.info.channel) if repo.info.channel else None
        channel = bound if bound and not bound.deleted else None
        role = _role(principal.key, repo, channel, lookup)
        owner = principal.attested_owner or lookup.owner_of(principal.key)
        if owner:
            owners_role = _role(owner, repo, channel, lookup)
            inherits = principal.attested_owner and role is not Role.GUEST
            role = owners_role if inherits else min(role, owners_role, key=_RANKS.index)
            # Or else an agent whose owner was removed could push through a key that it attests.
            above = (_role(key, repo, channel, lookup) for key in owners_of(owner, lookup))
            role = min([role, *above], key=_RANKS.index)
        if channel:
            keys = (principal.key, principal.attested_owner)
            can_enter_channel = not channel.info.is_private or any(
                x in channel.members for x in keys
            )
        else:  # Deleting the channel must not show its code to everyone.
            can_enter_channel = repo.info.channel is None or role is not None
        held = channel.members if channel else {}
        is_agent = owner is not None or held.get(principal.key) is Role.BOT
        owners_owner = lookup.owner_of(repo.info.owner)
        owner_is_agent = owners_owner is not None or held.get(repo.info.owner) is Role.BOT
        has_own_rank = principal.key == owners_owner or held.get(principal.key) in ADMIN_ROLES
        is_named_by_agent = owner_is_agent and role in ADMIN_ROLES and not has_own_rank
        return cls(
            repo, channel, role, can_enter_channel, is_agent, owner_is_agent, is_named_by_agent
        )

    @property
    def can_read(self) -> bool:
        return self.can_enter_channel and not self.repo.deleted

    @property
    def is_maintainer(self) -> bool:
        return self.role in ADMIN_ROLES

    def why_not_push(self) -> str | None:
        if self.channel and self.channel.info.archived:
            return "the repository's channel is archived"
        if self.role in repos.PUSH_ROLES:
            return None
        who = "members of the repository's channel" if self.channel else "its owner and maintainers"
        return f"only {who} can push{', and their agents' if self.is_agent else ''}"

    def why_not_drop(self) -> str | None:
        if not self.is_maintainer:
            return "only a maintainer can drop a kept ref; ask one"
        return self._why_only_a_person("drop a kept ref")

    def why_not_choose_default(self) -> str | None:
        """An agent that could would then be free to rewrite the former default branch."""
        if not self.is_maintainer:
            return "only a maintainer can change the default branch; ask one"
        return self.why_not_push() or self._why_only_a_person("change the default branch")

    def protections_of(self, ref: str) -> list[repos.Protection]:
        return [each for each in self.repo.info.protections if each.covers(ref)]

    def why_not_merge(self, ref: str) -> str | None:
        """Only the role counts here. `MergeRules` has the approvals and checks."""
        if why := self.why_not_push():
            return f"{why}; ask a maintainer to merge it"
        if needed := self._role_lacked(RefUpdate.ADVANCE, ref):
            return f"that branch needs the role {needed}, and you have {self.role}; ask who has it"
        return None

    def why_not(self, update: RefUpdate, ref: str, *, default_branch: str | None) -> str | None:
        """A protection binds the owner too. `default_branch` is None while it is not yet known."""
        protections = self.protections_of(ref)
        rules = {rule for each in protections for rule in each.rules}
        if why := self._why_only_a_merge(update, protections):
            return why
        if update is RefUpdate.REWRITE and repos.NO_FORCE_PUSH in rules:
            return "this ref's history cannot be rewritten (no-force-push)"
        if update is RefUpdate.DELETE and repos.NO_DELETE in rules:
            return "this ref cannot be deleted (no-delete)"
        if needed := self._role_lacked(update, ref):
            what = "a forced update" if update is RefUpdate.REWRITE else "this"
            return f"{what} needs the role {needed}, and you have {self.role}; push another branch"
        is_opted_in = repos.AGENTS_MAY_FORCE in rules and not self.owner_is_agent
        if update in (RefUpdate.CREATE, RefUpdate.ADVANCE) or is_opted_in:
            return None
        verb = "delete" if update is RefUpdate.DELETE else "rewrite"
        if ref == default_branch:
            return self._why_only_a_person(f"{verb} the default branch")
        # Whoever pushes first chooses the default branch, so the usual names count as well.
        if ref in repos.USUAL_DEFAULTS:
            return self._why_only_a_person(f"{verb} {repos.short_name(ref)}")
        if ref.startswith("refs/tags/"):
            return self._why_only_a_person(f"{verb} a tag")
        return None

    def _why_only_a_merge(
        self, update: RefUpdate, protections: list[repos.Protection]
    ) -> str | None:
        if any(repos.REQUIRE_PATCH in each.rules for each in protections):
            return "this ref takes no pushes (require-patch); send a patch or a pull request"
        if not any(each.takes_only_merges for each in protections):
            return None
        if update is not RefUpdate.CREATE:
            return (
                "this ref requires approvals or checks, so only a merge changes it; "
                "push another branch, and open a pull request"
            )
        action = "create a ref that requires approvals or checks"
        if not self.is_maintainer:
            return f"only a maintainer can {action}; ask one"
        return self._why_only_a_person(action)

    def _role_lacked(self, update: RefUpdate, ref: str) -> Role | None:
        usual = {RefUpdate.CREATE: repos.BRANCHES_AND_TAGS, RefUpdate.ADVANCE: ("refs/heads/",)}
        default = Role.MEMBER if ref.startswith(usual.get(update, ())) else Role.ADMIN
        named = (role for each in self.protections_of(ref) for role in each.roles)
        needed = max([default, *named], key=_RANKS.index)
        return needed if _RANKS.index(self.role) < _RANKS.index(needed) else None

    def _why_only_a_person(self, action: str) -> str | None:
        if self.is_agent:
            return f"an agent cannot {action}; ask a person who maintains the repository"
        if self.is_named_by_agent:
            return f"a maintainer named by an agent cannot {action}; ask that agent's owner"
        return None


def _role(
    key: str, repo: RepoState, channel: ChannelState | None, lookup: AccessLookup
) -> Role | None:
    info = repo.info
    held = channel.members.get(key) if channel else None
    if channel and held in (None, Role.GUEST):
        return held
    if key in (info.owner, lookup.owner_of(info.owner)):
        return Role.OWNER
    if key in info.maintainers and held is not Role.OWNER:
        return Role.ADMIN
    return Role.MEMBER if held is Role.BOT else held
