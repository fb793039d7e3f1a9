"""How reports, restrictions and the log read on the screen."""

from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from textual.content import Content

from buzz_core.client.api.moderation import ReportGroup
from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.people.moderation import LogEntry, Report, ReportType, Restriction
from buzz_core.text import counted, one_line, printable
from buzz_tui import clock
from buzz_tui.widgets.text import titles

TYPES = {
    ReportType.SPAM: "Spam",
    ReportType.PROFANITY: "Abuse or profanity",
    ReportType.IMPERSONATION: "Impersonation",
    ReportType.MALWARE: "Malware or a scam",
    ReportType.NUDITY: "Nudity",
    ReportType.ILLEGAL: "Illegal content",
    ReportType.OTHER: "Something else",
}
_TYPE_WORDS = {str(type_): name.lower() for type_, name in TYPES.items()}
_DEEDS = {
    "ban": "banned {}",
    "unban": "lifted the ban on {}",
    "timeout": "timed out {}",
    "untimeout": "ended the timeout of {}",
    "delete_message": "deleted a message",
    "kick": "removed {} from a channel",
    "dismiss_report": "dismissed {reports} of {}",
    "escalate": "escalated {reports} of {}",
    "resolve:delete": "closed {reports} of {} with a deletion",
    "resolve:kick": "closed {reports} of {} with a removal",
    "resolve:ban": "closed {reports} of {} with a ban",
    "resolve:timeout": "closed {reports} of {} with a timeout",
}
_LINES_OF_REPORTS = 3


class Restricted(NamedTuple):
    """One ban or one timeout. A key can have both."""

    key: str
    is_ban: bool
    until: datetime | None
    reason: str | None
    by: str

    @classmethod
    def all_in(cls, row: Restriction) -> list["Restricted"]:
        ban = cls(row.pubkey, True, row.ban_expires_at, row.ban_reason, row.actor_pubkey)
        timeout = cls(row.pubkey, False, row.muted_until, row.mute_reason, row.actor_pubkey)
        return [ban] * row.is_banned + [timeout] * row.is_timed_out


def moment(seconds: float) -> str:
    """A local time that can follow “until”."""
    label = clock.moment_label(int(seconds))
    return label.removeprefix("Today ").replace("Tomorrow", "tomorrow")


def is_deleted(state: RelayState, case: ReportGroup) -> bool:
    """Whether its message is missing from a channel that I can read."""
    return case.message is None and case.channel in state.conversations


def subject(state: RelayState, case: ReportGroup) -> str:
    if case.person:
        return state.people[case.person].name
    if case.kind == "blob":
        return "A file"
    return "A deleted message" if is_deleted(state, case) else "A message that you cannot read"


def place(state: RelayState, case: ReportGroup) -> str:
    if conversation := state.conversations.get(case.channel or ""):
        return titles.heading(state, conversation)
    if case.kind == "blob":
        return f"SHA-256 {case.target[:16]}…"
    return "profile or conduct" if case.kind == "pubkey" else ""


def advice(state: RelayState, case: ReportGroup) -> str:
    """What the short names of the keys leave unsaid."""
    if case.message and case.channel:
        return "d deletes the message. r takes its author out of the channel."
    if case.person:
        return "This is about the person, and names no message."
    if case.kind == "blob":
        return "A report of a file does not say who sent it. Ask whoever reported it."
    if is_deleted(state, case):
        return "Its text and author went with it. To ban someone, use the next tab."
    return "It is gone, or private to others. Ask whoever reported it."


def case_row(state: RelayState, case: ReportGroup, held: Restricted | None, width: int) -> Content:
    """`held` is a ban or timeout that its person is under already."""
    age = clock.age_label(int(case.reports[0].created_at.timestamp()))
    details = " · ".join(filter(None, (place(state, case), age)))
    name = (subject(state, case), "bold")
    lines = [Content.assemble(name, _state_of(held) if held else "", (f"  {details}", "$quiet"))]
    if case.message:
        lines.append(Content.assemble(("  │ ", "$quiet"), one_line(case.message.text, width)))
        if case.first_text != case.message.text:
            before = one_line(case.first_text, width)
            lines.append(Content.assemble(("  │ before an edit: ", "$quiet"), before))
    alike: dict[tuple[str, str], list[str]] = {}
    for report in sorted(case.reports, key=lambda each: not each.note):
        names = alike.setdefault((_type(report), report.note or ""), [])
        names.append(state.people[report.reporter_pubkey].name)
    for (type_, note), names in list(alike.items())[:_LINES_OF_REPORTS]:
        said = f": {one_line(note, width)}" if note else ""
        who = f" · from {', '.join(dict.fromkeys(names))}{said}"
        lines.append(Content.assemble((f"  {type_}", "$warning"), (who, "$quiet")))
    if more := sum(map(len, list(alike.values())[_LINES_OF_REPORTS:])):
        lines.append(Content.styled(f"  and {counted(more, 'more report')}", "$quiet"))
    return Content("\n").join(line.truncate(width, ellipsis=True) for line in lines)


def case_text(state: RelayState, case: ReportGroup) -> str:
    parts = [f"SHA-256 {case.target}"] if case.kind == "blob" else []
    for report in case.reports:
        who, when = state.people[report.reporter_pubkey].name, _when(report.created_at)
        note = f": {one_line(report.note, len(report.note))}" if report.note else ""
        parts.append(f"{when}  {who} reported {_type(report)}{note}")
    if case.message:
        parts.append(f"\nThe message:\n{case.message.text}")
        if case.first_text != case.message.text:
            parts.append(f"\nBefore an edit:\n{case.first_text}")
    return printable("\n".join(parts))


def restricted_row(state: RelayState, each: Restricted) -> Content:
    end = f"until {moment(each.until.timestamp())}" if each.until else "for good"
    reason = f"\n  {one_line(each.reason, 300)}" if each.reason else ""
    return Content.assemble(
        (state.people[each.key].name, "bold"),
        _state_of(each),
        f" {end}",
        (f" · by {state.people[each.by].name}{reason}", "$quiet"),
    )


def runs_in(log: list[LogEntry]) -> list[list[LogEntry]]:
    """One decision leaves an entry for each report that it closed, and reads as one line."""

    def decision(x: LogEntry) -> object:
        if "{reports}" not in _DEEDS.get(x.action, ""):
            return x.id
        return (x.actor_pubkey, x.action, x.target_pubkey, x.target_event_id, x.public_reason)

    return [list(run) for _, run in groupby(log, decision)]


def log_row(state: RelayState, run: list[LogEntry]) -> Content:
    entry, reports = run[0], counted(len(run), "report")
    target = "a message" if entry.target_event_id else "a file"
    target = state.people[entry.target_pubkey].name if entry.target_pubkey else target
    deed = _DEEDS.get(entry.action)
    reason = entry.public_reason or entry.private_reason
    return Content.assemble(
        (f"{_when(entry.created_at)}  ", "$quiet"),
        (state.people[entry.actor_pubkey].name, "bold"),
        f" {deed.format(target, reports=reports) if deed else one_line(entry.action, 40)}",
        (f" · {one_line(reason, 300)}" if reason else "", "$quiet"),
    )


def _state_of(each: Restricted) -> tuple[str, str]:
    return ("  banned", "$error") if each.is_ban else ("  timed out", "$warning")


def _type(report: Report) -> str:
    return _TYPE_WORDS.get(report.report_type) or one_line(report.report_type, 20)


def _when(at: datetime) -> str:
    return clock.moment_label(max(int(at.timestamp()), 0))
