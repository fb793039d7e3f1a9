"""Keep the list of archived identities."""

from buzz_core.protocol import retirement, tags
from buzz_core.protocol.kinds import Kind
from relay.effects.change import Change
from relay.facts import Facts
from relay.policy.records import consent_to_archive


def obey(facts: Facts, change: Change) -> None:
    request = retirement.Request.parse(facts.event)
    record = change.own_record(Kind.ARCHIVED_IDENTITIES, "")
    listed = set(tags.people_of(record)) if record else set()
    if (request.target in listed) != request.archives:
        change.emit(request.notice(facts.event, consent_to_archive(facts) or ""))
        change.emit(retirement.record(listed ^ {request.target}))
