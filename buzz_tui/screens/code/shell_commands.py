"""Commands to copy. They hold only checked ids, never a name that an author chose."""

import shlex

from buzz_core.client.api.repositories import TicketState
from buzz_core.protocol.git.repos import RepoName
from buzz_tui.context import Context


def clone(context: Context, repo: RepoName) -> str:
    return _repos(context, "clone", repo)


def connect(context: Context, repo: RepoName) -> str:
    return _repos(context, "connect", repo)


def check_out(ticket_state: TicketState) -> str:
    tip = ticket_state.tip
    return f"git fetch origin {tip.commit} && git switch --detach FETCH_HEAD" if tip else ""


def merge(ticket_state: TicketState) -> str:
    tip = ticket_state.tip
    return f"git pull --no-rebase origin {tip.commit} && git push" if tip else ""


def _repos(context: Context, verb: str, repo: RepoName) -> str:
    relay = [] if context.own else ["--relay", context.workspace.relay.websocket]
    name = ["--", repo.id] if repo.id.startswith("-") else [repo.id]
    return shlex.join(["buzz", "--as-me", *relay, "repos", verb, *name])
