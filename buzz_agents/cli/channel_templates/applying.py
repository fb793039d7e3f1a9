"""Create a channel with a template's canvas and agents."""

from dataclasses import dataclass, field, replace

import msgspec

from buzz_agents.cli.channel_templates.store import ChannelTemplate, Roster
from buzz_agents.cli.common import output
from buzz_core import json_text
from buzz_core.client.api.queries import Queries
from buzz_core.errors import BuzzError, InvalidInput, NotFound
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.agents import directory, personas
from buzz_core.protocol.chat import canvas
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from buzz_core.text import one_line


class _Team(msgspec.Struct):
    persona_ids: list[str] = []


@dataclass
class _Agents:
    chosen: list[dict[str, str]] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    archived: list[dict[str, str]] = field(default_factory=list)


async def create(queries: Queries, channel: Channel, template: ChannelTemplate) -> object:
    """Doubt about an agent stops it before the channel exists. A later failure is only reported."""
    agents = await _agents_for(queries, template.agents)
    await queries.http.publish(channel.create())
    has_canvas = await _write_canvas(queries, channel, template)
    added, failures = [], []
    for agent in agents.chosen:
        try:
            await queries.http.publish(members.add(channel.id, agent["pubkey"], Role.BOT))
            added.append(agent)
        except BuzzError as error:
            failures.append(agent | {"error": str(error)})
            persona = one_line(agent["persona_id"], 70)
            output.write_notice("partial", f"The agent for “{persona}” was not added. {error}")
    return {
        "status": "partial" if failures else "ok",
        "channel_id": channel.id,
        "template": template.name,
        "canvas_applied": has_canvas,
        "members_added": added,
        "skipped": agents.skipped,
        "archived_excluded": agents.archived,
        "member_failures": failures,
    }


async def _write_canvas(queries: Queries, channel: Channel, template: ChannelTemplate) -> bool:
    if template.canvas_template is None:
        return False
    text = template.canvas_template.replace("{channel.name}", channel.name)
    text = text.replace("{template.name}", template.name)
    try:
        await queries.http.publish(canvas.save(channel.id, text, None))
    except BuzzError as error:
        output.write_notice("no_canvas", f"The channel has no canvas. {error}")
        return False
    return True


async def _agents_for(queries: Queries, roster: Roster) -> _Agents:
    """Only the caller's own records count or, for an agent, its owner's."""
    attestation = queries.http.identity.attestation
    owner = attestation.owner if attestation else queries.me
    agents = _Agents()
    if not (slugs := await _personas_in(queries, roster, owner)):
        return agents
    records = await queries.http.query_all(replace(directory.directory(), authors=[owner]))
    living = [x for x in records if not directory.is_deleted(x)]
    archived = await queries.archived()
    for slug in slugs:
        subjects = (directory.subject_of(x) for x in living if directory.persona_of(x) == slug)
        found = [{"persona_id": slug, "pubkey": key} for key in subjects if is_hex_id(key)]
        agents.archived += [each for each in found if each["pubkey"] in archived]
        in_use = [each for each in found if each["pubkey"] not in archived]
        if len(in_use) > 1:
            keys = ", ".join(each["pubkey"] for each in in_use)
            raise InvalidInput(
                f"Several agents have the persona “{one_line(slug, 70)}”: {keys}. "
                "Archive all but one, or take it out of the template."
            )
        agents.chosen += in_use
        if not in_use:
            reason = "all instances archived" if found else "no live instances"
            agents.skipped.append({"persona_id": slug, "reason": reason})
    return agents


async def _personas_in(queries: Queries, roster: Roster, owner: str) -> list[str]:
    slugs = [each.persona_id for each in roster.personas]
    for team in roster.teams:
        record = await queries.current(personas.team_by(owner, team.team_id))
        if record is None:
            raise NotFound(
                f"The template's team “{one_line(team.team_id, 70)}” is not on this relay. "
                "Publish it, or take it out of the template."
            )
        slugs += (json_text.decode_or_none(record.content, _Team) or _Team()).persona_ids
    return list(dict.fromkeys(slugs))
