"""An agent with `--delegates-to` gives jobs only to those agents, and to people."""

from collections.abc import Collection

from buzz_core.client.api.queries import Queries
from buzz_core.errors import Refused
from buzz_core.nostr import Event
from buzz_core.personas.delegation import NOBODY
from buzz_core.personas.model import slug
from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.jobs import JobRequest
from buzz_core.protocol.people.members import Role


async def check(event: Event, allowed: Collection[str], queries: Queries) -> None:
    job = JobRequest.parse(event)
    who = (await queries.people([job.assignee]))[job.assignee]
    if not (who.owner or (await queries.members(job.channel)).get(who.key) is Role.BOT):
        return
    if NOBODY in allowed:
        raise Refused("You may not give jobs to other agents. Do the work, or say that you cannot.")
    records = await queries.http.query(directory.record_of(who.key, who.owner)) if who.owner else []
    names = {who.given_name, *filter(None, map(directory.persona_of, records))}
    if {*map(_comparable, names)}.isdisjoint(map(_comparable, allowed)):
        raise Refused(f"You may not give a job to {who.name}. Choose one of: {', '.join(allowed)}.")


def _comparable(name: str) -> str:
    """An id is a slug, but a name in another script would lose its letters as one."""
    return slug(name) if name.isascii() else name.casefold()
