"""How a request for approval is put in words. They quote the agent, so show them as text."""

import os
from collections.abc import Iterable

from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_core.text import one_line
from buzz_core.visible import visible

_LEAVE_THE_SANDBOX = frozenset(
    {PermitKind.HOST, PermitKind.READ, PermitKind.WRITE, PermitKind.VARIABLE, PermitKind.PUSH}
)
_PATHS = (PermitKind.READ, PermitKind.WRITE)
_WISHES = {ApprovalKind.PLAN: "has a plan for you", ApprovalKind.QUESTION: "has a question"}
_WISH_CHARACTERS = 69
_MIN_DEED_CHARACTERS = 20


def wish_of(approval: Approval, limit: int = _WISH_CHARACTERS) -> str:
    """Return what follows the agent's name in a request's headline."""
    room = max(limit - len("wants to "), _MIN_DEED_CHARACTERS)
    deed = _keeping_its_end(_deed_of(approval), room) or one_line(approval.title, room)
    return _WISHES.get(approval.kind) or f"wants to {deed}"


def subject_of(approval: Approval) -> str:
    """Return what follows "Allowed" or "Denied". It may be long, and have several lines."""
    if approval.kind is ApprovalKind.PLAN:
        return "the plan"
    if deed := _deed_of(approval):
        return f"to {deed}"
    is_plain = approval.is_command or approval.kind is ApprovalKind.QUESTION
    return approval.action if is_plain else f"to {approval.title}: {approval.action}"


def in_words(permits: Iterable[Permit]) -> str:
    """It follows "may", and its hidden characters are marked."""
    return ", and ".join(str(Permit(x.kind, visible(x.target))) for x in permits)


def permitted_by(approval: Approval) -> str:
    """Return what a rule made from it would permit, as `in_words` does."""
    itself = Permit(PermitKind.COMMAND, approval.action)
    return "run this exact command" if approval.permits == (itself,) else in_words(approval.permits)


def access_asked(approval: Approval) -> Permit | None:
    """Return the one host, path or variable that it asks for. Its `action` then says why."""
    if approval.is_command or approval.changes or len(approval.permits) != 1:
        return None
    permit = approval.permits[0]
    return permit if permit.kind in _LEAVE_THE_SANDBOX - {PermitKind.PUSH} else None


def with_tilde(permit: Permit) -> Permit:
    """For showing only. Nothing but the home folder is shortened, so the path stays exact."""
    home = os.path.expanduser("~")  # noqa: PTH111 - unlike Path's, it never raises
    if permit.kind in _PATHS and permit.target.startswith(f"{home}/"):
        return Permit(permit.kind, f"~{permit.target.removeprefix(home)}")
    return permit


def names_only_its_files(approval: Approval) -> bool:
    """Whether an edit's `action` says nothing that its changes do not."""
    paths = [change.path for change in approval.changes]
    return bool(paths) and approval.action in ("\n".join(paths), ", ".join(paths))


def _deed_of(approval: Approval) -> str:
    if changes := approval.changes:
        verb = "edit" if any(x.new_text is None for x in changes) else "create"
        return f"{verb} {changes[0].path if len(changes) == 1 else f'{len(changes)} files'}"
    leaving = (_in_short(x) for x in approval.permits if x.kind in _LEAVE_THE_SANDBOX)
    return "" if approval.is_command else " and ".join(leaving)


def _keeping_its_end(deed: str, room: int) -> str:
    """The end of a path is its file, and the end of a host is who owns it."""
    verb, _, target = one_line(deed, len(deed) + 1).partition(" ")
    if len(target) > (kept := room - len(verb) - 1):
        end = target[1 - kept :]
        target = f"…{end[max(end.find('/'), 0) :]}"
    return f"{verb} {target}".strip()


def _in_short(permit: Permit) -> str:
    if permit.kind is not PermitKind.PUSH:
        return str(with_tilde(permit))
    from buzz_core.protocol.git.repos import RepoLink  # Late: the client starts without git.

    link = RepoLink.first_in(permit.target)
    return f"push to {link.repo.id}" if link else str(permit)
