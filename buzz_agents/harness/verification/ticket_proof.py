"""Verify a post about a repository against the signed ticket or comment that it reports."""

from dataclasses import replace

from buzz_agents.harness.verification.proof import Proof, fetch, thread_root_of
from buzz_core.client.live_client import LiveClient
from buzz_core.nostr import Event
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.git.repos import Repo, RepoName
from buzz_core.protocol.git.tickets import Ticket
from buzz_core.protocol.kinds import GIT_KINDS, TICKET_KINDS, Kind
from buzz_core.workflows.verification import VerificationError


async def check(client: LiveClient, channel: str, post: Event, actor: str) -> Proof:
    event = await _event(client, tickets.reported_by(post), actor)
    if event.kind == Kind.REPO:
        repo = Repo.parse(event).name
        lines = [f"added the repository {repo.id}", repo.link]
    else:
        is_opening = event.kind in TICKET_KINDS
        ticket = Ticket.parse(
            event if is_opening else await _event(client, tickets.ticket_of(event))
        )
        repo = ticket.repo
        heading = f"{tickets.describe_action(event, ticket)}: {ticket.title}"
        lines = [heading, "" if event.kind == Kind.PATCH else event.content, ticket.link]
    if await _channel_of(client, repo) != channel:
        raise VerificationError("The repository's owner has not put it in this channel.")
    is_for_me = event.kind in tickets.ADDRESSING_KINDS and client.me in tags.people_of(event)
    if not is_for_me and client.me in tags.people_of(post):
        raise VerificationError("The signed ticket or comment does not name me.")
    fields = [
        *thread_root_of(post),
        *([(tags.PERSON, client.me)] if is_for_me else []),
        *tickets.channel_post_tags(event),
    ]
    text = f"{client.state.people[actor].name} " + "\n".join(filter(None, lines))
    return Proof(text, fields, event.created_at, event.created_at, [[("news", event.id)]])


async def _event(client: LiveClient, id_: str | None, author: str | None = None) -> Event:
    if id_ and is_hex_id(id_):
        wanted = replace(messages.by_id(id_), authors=[author] if author else None)
        for event in await fetch(client, wanted):
            if event.kind in GIT_KINDS:
                return event
    raise VerificationError(
        "I can read no such ticket or comment, signed by the member whom it names."
    )


async def _channel_of(client: LiveClient, repo: RepoName) -> str | None:
    found = await fetch(client, repos.announcements(repo.id, repo.owner))
    return Repo.parse(found[0]).channel if found else None
