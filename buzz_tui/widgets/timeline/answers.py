"""The quiet line that an answered request leaves in its thread."""

from rich.text import Text

from buzz_core.client.state.entries import AnswerLine
from buzz_core.protocol.agents.approval_words import in_words, subject_of, with_tilde
from buzz_core.protocol.agents.approvals import ApprovalKind, ApprovalStatus, Scope
from buzz_core.text import one_line
from buzz_core.visible import visible
from buzz_tui.theme import palette

_VERBS = {
    ApprovalKind.ACTION: ("Allowed", "Denied"),
    ApprovalKind.PLAN: ("Approved", "Rejected"),
    ApprovalKind.QUESTION: ("Answered:", "Declined:"),
}
_SCOPES = {Scope.ONCE: "", Scope.THREAD: " · this thread", Scope.ALWAYS: " · always"}
_MAX_CHARACTERS = 300


def answer_line(line: AnswerLine, width: int) -> Text:
    colors, approval = palette(), line.approval
    yes, no = _VERBS[approval.kind]
    reason = one_line(line.reason, max(width // 2, 2))
    said = reason and f" · “{reason}”"
    if line.outcome is ApprovalStatus.ALLOWED:
        glyph, verb, after = ("✓", colors.good), yes, said or _SCOPES[line.scope]
    elif line.outcome is ApprovalStatus.DENIED:
        glyph, verb, after = ("✗", colors.bad), no, said
    else:
        glyph, verb, after = ("✗", colors.quiet), no, " · no answer in time"
    first, _, more = subject_of(approval)[:_MAX_CHARACTERS].strip().partition("\n")
    subject = visible(first, is_prose=approval.kind is not ApprovalKind.ACTION)
    if line.outcome is ApprovalStatus.ALLOWED and line.scope is not Scope.ONCE and approval.permits:
        # A rule permits more than the request that it was made from.
        subject, more = f"to {in_words(map(with_tilde, approval.permits))}", ""
    end = Text(after, colors.quiet)
    start = Text.assemble(glyph, (f" {verb} {subject}{' …' if more else ''}", colors.quiet))
    start.truncate(max(width - end.cell_len, 1), overflow="ellipsis")
    return start + end
