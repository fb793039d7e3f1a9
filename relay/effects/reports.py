"""The queue of reports (NIP-56). A report is not stored as an event, so no member can read it."""

from msgspec.structs import replace

from buzz_core.nostr import Event
from buzz_core.protocol.people import moderation
from buzz_core.protocol.people.moderation import Report, ReportRequest, Resolution
from relay import limits
from relay.effects import moderation_log, roster
from relay.policy.moderation import check_moderator, check_reasons, check_text
from relay.read import visibility
from relay.refusal import invalid, restricted
from relay.state import Principal, is_repo, owners_of
from relay.write.write_context import WriteContext


def add(event: Event, write: WriteContext) -> None:
    request = ReportRequest.parse(event)
    if write.store.report(event.id):
        write.outcome.message = "duplicate:"
        return
    check_text(event.content, "report's note")
    *_, person = event.pubkey, *owners_of(event.pubkey, write.store)
    earlier = filter(None, map(write.store.report, write.store.reports_counted_for(person)))
    still_open = [each.report_event_id for each in earlier if each.status == "open"]
    if len(still_open) >= limits.OPEN_REPORTS:
        raise restricted(f"you have {limits.OPEN_REPORTS} open reports; wait for a moderator")
    report = Report(
        id=moderation.row_id(event),
        report_event_id=event.id,
        reporter_pubkey=event.pubkey,
        target_kind=request.target_kind,
        target=request.target,
        channel_id=_channel_of(request, write),
        report_type=request.type.value,
        note=event.content or None,
        created_at=moderation.now(),
    )
    write.store.put_report(report)
    write.store.put_reports_counted_for(person, [*still_open, event.id])


def resolve(command: Event, write: WriteContext) -> None:
    if moderation_log.is_repeated(command, write):
        return
    report_event, resolution = moderation.resolution_of(command)
    reason = moderation.reason_of(command)
    check_moderator(roster.actor_role(write))
    check_reasons(command)
    report = write.store.report(report_event)
    if report is None:
        raise invalid("report not found in this community")
    if report.status != "open":
        raise invalid("report is not open (already resolved or dismissed)")
    entry = moderation_log.record(
        command,
        resolution.logged_as,
        write,
        key=report.target if report.target_kind == "pubkey" else None,
        event=report.target if report.target_kind == "event" else None,
    )
    write.store.put_report(
        replace(
            report,
            status=resolution.status,
            resolved_by=write.actor,
            resolved_at=entry.created_at,
            action_id=entry.id,
        )
    )
    if not write.store.owner_of(report.reporter_pubkey):
        verdict = "took no action" if resolution is Resolution.DISMISS else "acted on it"
        text = f"A moderator read your report, and {verdict}.\n\n{reason or ''}".strip()
        moderation_log.notify(report.reporter_pubkey, text, command, report.id, write)


def _channel_of(request: ReportRequest, write: WriteContext) -> str | None:
    """What the reporter cannot see is not found, so that a report cannot probe for it."""
    if request.target_kind == "event":
        target = write.store.event(request.target)
        if not (target and visibility.can_see(Principal(write.actor, None), target, write.store)):
            raise invalid("report target event not found")
        return None if is_repo(target.channel) else target.channel or None
    is_file = request.target_kind == "blob"
    if is_file and not visibility.fetchable(write.actor, request.target, write.store):
        raise invalid("report target blob not found")
    return None
