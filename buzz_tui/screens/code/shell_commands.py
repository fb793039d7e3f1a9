"""Commands to copy. They hold only checked ids, never a name that an author chose."""

import shlex

from buzz_core.client.api.repositories import TicketState
from buzz_core.protocol.git.repos import RepoName
from buzz_tui.context import Context


def clone(context: Context, repo: RepoName) -> str:
    return _repos(context, "clone", repo)


def connect(context: Context, repo: RepoName) -> str:
    return _repos(context, "connect", repo)


def check_out(context: Context, ticket_state: TicketState) -> str:
    if (tip := ticket_state.tip) is None:
        return ""
    return f"git fetch {_url(context, ticket_state)} {tip.commit} && git switch --detach FETCH_HEAD"


def merge(context: Context, ticket_state: TicketState) -> str:
    url, tip = _url(context, ticket_state), ticket_state.tip
    return f"git pull --no-rebase {url} {tip.commit} && git push {url} HEAD" if tip else ""


def _url(context: Context, ticket_state: TicketState) -> str:
    """A clone may know the relay by any name, and `origin` may be another host."""
    return shlex.quote(ticket_state.ticket.repo.clone_url(context.workspace.relay))


def _repos(context: Context, verb: str, repo: RepoName) -> str:
    relay = [] if context.own else ["--relay", context.workspace.relay.websocket]
    name = ["--", repo.id] if repo.id.startswith("-") else [repo.id]
    return shlex.join(["buzz", "--as-me", *relay, "repos", verb, *name])
