"""Keep personas and teams on the relay, where their owner's other machines find them."""

from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event
from buzz_core.personas import limits, role_prompt, secrets
from buzz_core.personas.model import Bundle, Persona, agent_slug, slug
from buzz_core.protocol.agents import owner_events, personas
from buzz_core.protocol.agents.personas import PersonaRecord, TeamRecord


async def publish(queries: Queries, bundle: Bundle, *, shared: bool | None = None) -> list[str]:
    """Return the personas' slugs. If `shared` is `None`, each keeps its visibility."""
    slugs, records = [agent_slug(persona.id) for persona in bundle.personas], []
    if shared_slug := next((x for x in slugs if slugs.count(x) > 1), None):
        raise InvalidInput(f"Two personas would be {shared_slug} on the relay. Rename one.")
    for name, persona in zip(slugs, bundle.personas, strict=True):
        previous = await queries.current(personas.personas_by(queries.me, name))
        prompt, avatar = role_prompt.prompt_for(persona, bundle), persona.avatar_url
        earlier = PersonaRecord.parse(previous) if previous else None
        kept = limits.of(persona, earlier.tool_limits if earlier else None)
        named = " ".join([*kept.allowed, *kept.denied]) if kept else ""
        secrets.check_none(name, {"prompt": prompt, "avatar": avatar, "tools": named})
        record = PersonaRecord(
            persona.name,
            prompt or None,
            avatar or None,
            persona.runtime or None,
            persona.model or None,
            persona.provider or None,
            persona.name_pool,
            kept,
        )
        was_shared = bool(previous and owner_events.is_shared(previous))
        is_shared = was_shared if shared is None else shared
        try:
            records.append(record.save(name, previous, shared=is_shared))
        except InvalidInput as problem:
            raise InvalidInput(f"{name} cannot go to the relay. {problem}") from None
    if id_ := slug(bundle.id or bundle.name):
        texts = {"description": bundle.description, "instructions": bundle.instructions}
        secrets.check_none("The team", texts)
        team = TeamRecord(
            bundle.name, bundle.description or None, bundle.instructions or None, slugs
        )
        records.append(team.save(id_, await queries.current(personas.team_by(queries.me, id_))))
    for template in records:
        await queries.http.publish(template)
    return slugs


async def on_relay(queries: Queries) -> list[Persona]:
    """Return the user's own personas and the shared ones. The author is the publisher's key."""
    return [
        _persona_of(event, record)
        for event in await queries.http.query_all(personas.personas_by(None))
        if (record := PersonaRecord.parse(event))
    ]


def _persona_of(event: Event, record: PersonaRecord) -> Persona:
    persona = Persona(
        id=personas.slug_of(event),
        name=record.display_name,
        author=event.pubkey,
        prompt=record.system_prompt or "",
        avatar_url=record.avatar_url or "",
        runtime=record.runtime or "",
        model=record.model or "",
        provider=record.provider or "",
        name_pool=record.name_pool,
    )
    return limits.within(persona, record.tool_limits)
