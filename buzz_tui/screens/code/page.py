"""What one ticket looks like: its facts, its text, the files that it changes, and its history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rich.style import Style
from rich.text import Text

from buzz_core.client.api.repositories import TicketState, TicketUpdate
from buzz_core.client.api.review import ChangeSet
from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.profiles import Profile
from buzz_core.protocol.tickets import TicketStatus
from buzz_core.text import counted
from buzz_tui import clock
from buzz_tui.screens.code import looks
from buzz_tui.theme import palette
from buzz_tui.widgets.markdown import Markdown, wrapped
from buzz_tui.widgets.timeline.rows import rule

_WIDEST = 110
_MOST_FILES = 12
_MOST_STEPS = 200
_HISTORY_CHARACTERS = 150_000


@dataclass(frozen=True)
class Page:
    model: RelayState = field(compare=False)
    case: TicketState
    members: Sequence[Profile]
    changes: ChangeSet | None
    problem: str
    """Why there are no changes to show, if they could not be fetched."""

    def lines(self, width: int) -> list[Text]:
        width = min(width, _WIDEST)
        text = Markdown(self.case.text, self.members).lines(width) if self.case.text else []
        parts = (self._facts(width), text, [*self._files(width)], [*self._history(width)])
        return [line for part in parts if part for line in (*part, Text())][:-1]

    def _facts(self, width: int) -> list[Text]:
        case, ticket, colors = self.case, self.case.ticket, palette()
        inks = {
            TicketStatus.OPEN: colors.good,
            TicketStatus.DONE: colors.link,
            TicketStatus.CLOSED: colors.bad,
        }
        state = f"{looks.SIGNS[case.status][0]} {case.status_word}"
        commit = case.tip.commit[:10] if case.tip else ""
        facts = (clock.age_label(case.opened_at), f"{ticket.branch} {commit}".strip())
        byline = Text.assemble(
            (state, inks.get(case.status, colors.quiet)),
            "  ",
            self._name(ticket.author),
            ("".join(f" · {fact}" for fact in facts if fact), colors.quiet),
            *((f"  {label}", colors.link) for label in ticket.labels[:20]),
        )
        title = Text(ticket.title or "(no title)", Style(bold=True))
        return [*wrapped(title, width), *wrapped(byline, width)]

    def _files(self, width: int) -> Iterator[Text]:
        if not self.case.has_changes:
            return
        colors, files = palette(), self.changes.files if self.changes else []
        yield rule(f"{counted(len(files), 'file')} changed" if self.changes else "Changes", width)
        if self.changes is None:
            words = f"{self.problem} d tries again." if self.problem else "Fetching…"
            yield from wrapped(Text(words, colors.bad if self.problem else colors.quiet), width)
            return
        if self.changes.remark:
            yield from wrapped(Text(self.changes.remark, colors.warning), width)
        shown = files[:_MOST_FILES]
        column = max((len(x.path) + looks.extent(x).cell_len + 4 for x in shown), default=0)
        yield from (looks.file_line(each, min(column, width)) for each in shown)
        if rest := len(files) - len(shown):
            yield Text(f"and {rest:,} more; d shows them all", colors.quiet)

    def _history(self, width: int) -> Iterator[Text]:
        steps, quiet = self.case.steps, palette().quiet
        shown, size = steps[-_MOST_STEPS:], sum(len(x.text) for x in steps[-_MOST_STEPS:])
        while size > _HISTORY_CHARACTERS and shown[1:]:
            size -= len(shown.pop(0).text)
        yield rule("History", width)
        if not steps:
            yield Text("No comment yet. Press r to write one.", quiet)
        if left_out := len(steps) - len(shown):
            yield Text(f"{counted(left_out, 'earlier entry', 'earlier entries')} left out", quiet)
        for number, step in enumerate(shown):
            yield from [Text()] * bool(number)
            yield from self._step(step, width)

    def _step(self, step: TicketUpdate, width: int) -> list[Text]:
        when = (f"  {clock.moment_label(step.created_at)}", palette().quiet)
        heading = Text.assemble(self._name(step.author), f" {step.deed}".rstrip(), when)
        text = Markdown(step.text, self.members).lines(width) if step.text else []
        return [*wrapped(heading, width), *text]

    def _name(self, key: str) -> tuple[str, Style]:
        return self.model.people[key].name, palette().author(key, self.model.me)
