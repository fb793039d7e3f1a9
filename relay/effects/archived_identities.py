"""Keep the list of archived identities."""

from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import archived_identities
from relay.policy.records import consent_to_archive
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


def handle_command(context: EventContext, write: WriteContext) -> None:
    request = archived_identities.ArchiveRequest.parse(context.event)
    record = write.relay_record(Kind.ARCHIVED_IDENTITIES, "")
    listed = set(tags.people_of(record)) if record else set()
    if (request.target in listed) != request.archives:
        write.emit(request.notice(context.event, consent_to_archive(context) or ""))
        write.emit(archived_identities.record(listed ^ {request.target}))
