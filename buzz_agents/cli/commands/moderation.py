from datetime import datetime
from typing import Any

import click

from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import connected, pubkey_option, stacked
from buzz_agents.cli.common.group import CommandGroup
from buzz_core.client.api.moderation import ModerationApi
from buzz_core.client.api.queries import Queries
from buzz_core.errors import InvalidInput
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.people import moderation
from buzz_core.protocol.people.moderation import Resolution

group = CommandGroup(
    "moderation",
    "Read reports, and ban or time out members. For the relay's owner and admins.",
    """
    reports --status open --limit 20
    resolve --report REPORT_EVENT_ID --status dismissed --action dismiss
    ban --pubkey Bo --expires-in 604800 --reason "Repeated spam"
    unban --pubkey Bo
    timeout --pubkey Bo --expires-in 3600 --reason "Cool off"
    untimeout --pubkey Bo
    restricted
    audit --limit 20
    """,
)

_Rows = list[dict[str, Any]]
"""JSON output is what the relay answered, with any fields that it has added."""

_LAST_TIME = 253_402_000_000  # Late in the year 9999.
_TIME = click.IntRange(0, _LAST_TIME)

_limit_option = click.option(
    "--limit", type=int, default=50, help=f"Default 50, at most {moderation.MAX_ROWS}."
)
_terms = stacked(
    pubkey_option,
    click.option("--expires-in", type=_TIME, metavar="SECONDS", help="How long it lasts."),
    click.option("--expires-at", type=_TIME, metavar="SECONDS", help="When it ends: Unix seconds."),
    click.option("--reason", help="It is logged, and sent to the member."),
)


@group.command()
@click.option(
    "--status",
    type=click.Choice(["open", "resolved", "dismissed", "escalated"]),
    help="Default: all.",
)
@_limit_option
@connected
async def reports(queries: Queries, status: str | None, limit: int) -> object:
    """List reports, newest first."""
    api = ModerationApi(queries.http)
    if not output.is_table():
        return await api.get(moderation.REPORTS_PATH, _Rows, limit=limit, status=status)
    found, people = await api.reports(status, limit), await queries.people()
    nouns = {"event": "a message", "blob": "a file"}
    return [
        {
            "created_at": int(each.created_at.timestamp()),
            "status": each.status,
            "type": each.report_type,
            "about": nouns.get(each.target_kind) or people[each.target].name,
            "channel": each.channel_id,
            "by": people[each.reporter_pubkey].name,
            "note": each.note,
            "id": each.report_event_id,
        }
        for each in found
    ]


@group.command()
@click.option("--report", required=True, metavar="ID", help="Its report_event_id.")
@click.option("--status", required=True, type=click.Choice(["resolved", "dismissed"]))
@click.option("--action", required=True, type=click.Choice([each.value for each in Resolution]))
@click.option("--reason", help="The reporter is told it.")
@connected
async def resolve(
    queries: Queries, report: str, status: str, action: str, reason: str | None
) -> object:
    """Close a report. This only records the action: delete, remove, time out or ban first."""
    report, resolution = report.strip().lower(), Resolution(action)
    if not is_hex_id(report):
        raise InvalidInput(
            "--report is 64 hex digits. Copy a report_event_id from `buzz moderation reports`."
        )
    if status != resolution.status:
        raise InvalidInput(f"--action {action} goes with --status {resolution.status}.")
    return await queries.http.publish(moderation.resolve(report, resolution, reason))


@group.command()
@_terms
@connected
async def ban(
    queries: Queries,
    pubkey: str,
    expires_in: int | None,
    expires_at: int | None,
    reason: str | None,
) -> object:
    """Shut a member out: for good, unless you give an end."""
    until = await _end(queries, expires_in, expires_at)
    return await queries.http.publish(moderation.ban(await queries.key_of(pubkey), until, reason))


@group.command()
@pubkey_option
@connected
async def unban(queries: Queries, pubkey: str) -> object:
    """Lift a ban."""
    return await queries.http.publish(moderation.unban(await queries.key_of(pubkey)))


@group.command()
@_terms
@connected
async def timeout(
    queries: Queries,
    pubkey: str,
    expires_in: int | None,
    expires_at: int | None,
    reason: str | None,
) -> object:
    """Stop a member from writing for a while. They can still read."""
    if (until := await _end(queries, expires_in, expires_at)) is None:
        raise InvalidInput("A timeout needs an end. Give --expires-in or --expires-at.")
    key = await queries.key_of(pubkey)
    return await queries.http.publish(moderation.timeout(key, until, reason))


@group.command()
@pubkey_option
@connected
async def untimeout(queries: Queries, pubkey: str) -> object:
    """End a timeout early."""
    return await queries.http.publish(moderation.end_timeout(await queries.key_of(pubkey)))


@group.command()
@connected
async def restricted(queries: Queries) -> object:
    """List who is banned or timed out now."""
    api = ModerationApi(queries.http)
    if not output.is_table():
        return await api.get(moderation.RESTRICTED_PATH, _Rows)
    found, people = await api.restrictions(), await queries.people()
    return [
        {
            "pubkey": each.pubkey,
            "is": state,
            "until": _local(until) if until else "it is lifted",
            "by": people[each.actor_pubkey].name,
            "reason": reason,
        }
        for each in found
        for holds, state, until, reason in (
            (each.is_banned, "banned", each.ban_expires_at, each.ban_reason),
            (each.is_timed_out, "timed out", each.muted_until, each.mute_reason),
        )
        if holds
    ]


@group.command()
@_limit_option
@connected
async def audit(queries: Queries, limit: int) -> object:
    """List what moderators have done, newest first."""
    api = ModerationApi(queries.http)
    if not output.is_table():
        return await api.get(moderation.AUDIT_PATH, _Rows, limit=limit)
    found, people = await api.log(limit), await queries.people()
    return [
        {
            "created_at": int(each.created_at.timestamp()),
            "by": people[each.actor_pubkey].name,
            "action": each.action,
            "pubkey": each.target_pubkey,
            "reason": each.public_reason or each.private_reason,
            "event_id": each.target_event_id,
        }
        for each in found
    ]


async def _end(queries: Queries, expires_in: int | None, expires_at: int | None) -> int | None:
    if expires_in is not None and expires_at is not None:
        raise InvalidInput("Give only one of --expires-in and --expires-at.")
    if expires_in is None and expires_at is None:
        return None
    now = await queries.http.now()
    until = min(now + expires_in, _LAST_TIME) if expires_in is not None else expires_at or 0
    if until <= now:  # A relay would take it, tell the member, and restrict nothing.
        raise InvalidInput("That end is not in the future. For an hour: --expires-in 3600")
    return until


def _local(moment: datetime) -> str:
    return f"{datetime.fromtimestamp(min(moment.timestamp(), _LAST_TIME)):%Y-%m-%d %H:%M}"
