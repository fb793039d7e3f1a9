"""A member's rights in a repository. They follow from its channel each time they are asked for."""

from dataclasses import dataclass
from enum import Enum, auto

from buzz_core.protocol import repos
from buzz_core.protocol.members import ADMIN_ROLES, Role
from relay.state import ChannelState, Member, Places, RepoState

_RANKS = (None, Role.GUEST, *repos.PUSH_ROLES)


class Update(Enum):
    CREATE = auto()
    ADVANCE = auto()
    REWRITE = auto()
    DELETE = auto()


@dataclass(frozen=True, slots=True)
class Rights:
    repo: RepoState
    channel: ChannelState | None
    role: Role | None
    is_inside: bool
    """Whether the channel lets them in. A deleted repository is hidden even so."""
    is_agent: bool

    @classmethod
    def of(cls, member: Member, repo: RepoState, places: Places) -> "Rights":
        """An agent has its owner's role if it shows its attestation, and never a higher one."""
        bound = places.channel(repo.info.channel) if repo.info.channel else None
        channel = bound if bound and not bound.deleted else None
        role = _role(member.key, repo, channel, places)
        owner = member.vouched_by or places.owner_of(member.key)
        if owner:
            owners = _role(owner, repo, channel, places)
            inherits = member.vouched_by and role is not Role.GUEST
            role = owners if inherits else min(role, owners, key=_RANKS.index)
        if channel:
            keys = (member.key, member.vouched_by)
            is_inside = not channel.info.is_private or any(x in channel.members for x in keys)
        else:  # The channel's end must not show its code to everyone.
            is_inside = repo.info.channel is None or role is not None
        return cls(repo, channel, role, is_inside, owner is not None)

    @property
    def can_read(self) -> bool:
        return self.is_inside and not self.repo.deleted

    @property
    def is_maintainer(self) -> bool:
        return self.role in ADMIN_ROLES

    def why_not_push(self) -> str | None:
        if self.channel and self.channel.info.archived:
            return "the repository's channel is archived"
        if self.role in repos.PUSH_ROLES:
            return None
        who = "members of the repository's channel" if self.channel else "its owner and maintainers"
        return f"only {who} can push" + ", and their agents" * self.is_agent

    def why_not(self, update: Update, ref: str) -> str | None:
        """A protection can only ask for more than the default does, and binds the owner too."""
        protections = [each for each in self.repo.info.protections if each.covers(ref)]
        rules = {rule for each in protections for rule in each.rules}
        if repos.REQUIRE_PATCH in rules:
            return "this ref takes no pushes (require-patch); send a patch or a pull request"
        if update is Update.REWRITE and repos.NO_FORCE_PUSH in rules:
            return "this ref's history cannot be rewritten (no-force-push)"
        if update is Update.DELETE and repos.NO_DELETE in rules:
            return "this ref cannot be deleted (no-delete)"
        usual = {Update.CREATE: repos.BRANCHES_AND_TAGS, Update.ADVANCE: ("refs/heads/",)}
        default = Role.MEMBER if ref.startswith(usual.get(update, ())) else Role.ADMIN
        needed = max([default, *(x for each in protections for x in each.roles)], key=_RANKS.index)
        if _RANKS.index(self.role) < _RANKS.index(needed):
            return f"this needs the role {needed}, and you have {self.role}; push another branch"
        return None


def _role(key: str, repo: RepoState, channel: ChannelState | None, places: Places) -> Role | None:
    info, held = repo.info, channel.members.get(key) if channel else None
    if channel and held in (None, Role.GUEST):
        return held
    if key in (info.owner, places.owner_of(info.owner)):
        return Role.OWNER
    if key in info.maintainers and held is not Role.OWNER:
        return Role.ADMIN
    return Role.MEMBER if held is Role.BOT else held
