"""What a card says about an agent's request, or a workflow's."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from rich.cells import cell_len

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.agents import approval_words
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind, FileChange
from buzz_core.protocol.agents.permits import Permit
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import one_line
from buzz_core.visible import visible
from buzz_tui import clock
from buzz_tui.widgets.text import origins
from buzz_tui.widgets.text.exact_text import TextSection

Request = Approval | WorkflowApproval

_PLAIN_SIGN = "│"
_SHELL_FILE = "command.sh"
_DESCRIPTION = '"description": '


def title_of(state: RelayState, request: Request, width: int) -> str:
    if isinstance(request, WorkflowApproval):
        return f"{one_line(request.workflow_name, 40)} needs your approval"
    name, access = state.people[request.agent].name, approval_words.access_asked(request)
    if access and any(access.target in line for line in _reasons(request, access)):
        return f"{name} wants to leave its sandbox"  # The body names it twice already.
    return f"{name} {approval_words.wish_of(request, width - cell_len(name) - 1)}"


def intro_of(state: RelayState, request: Request, note: str, channel: str, root: str | None) -> str:
    """The card stands in `channel`, and in the thread of `root` if there is one."""
    if isinstance(request, Approval):
        return origins.of_approval_in(state, request, channel, root)
    origin = origins.of_workflow_approval(state, request)
    yours = f"\nYour note: {one_line(note)}" if note else ""
    return f"{origin} Expires {clock.moment_label(request.expires_at)}.{yours}"


def sections_of(state: RelayState, request: Request) -> Iterator[TextSection]:
    if isinstance(request, WorkflowApproval):
        yield TextSection("", request.message or " ", sign=_PLAIN_SIGN)
        return
    agent, access = state.people[request.agent].name, approval_words.access_asked(request)
    if request.is_unsandboxed:
        what = "This" if request.kind is ApprovalKind.ACTION else agent
        yield TextSection(f"{what} runs as you, with no sandbox.", is_note=True, tone="warning")
    yield from _action_sections(request, access)
    yield from map(_section_of, request.changes)
    description, arguments = _split_arguments(request)
    if description:
        yield TextSection("", description, is_prose=True, sign="#", tone="quiet")
    if arguments:
        yield TextSection("Its other arguments", arguments, sign=_PLAIN_SIGN)
    if request.permits and not access:  # With access, a rule permits just what is shown above.
        rule = f"If allowed for longer, {agent} may {approval_words.permitted_by(request)}"
        yield TextSection(rule, is_note=True, tone="quiet")


def _action_sections(request: Approval, access: Permit | None) -> Iterator[TextSection]:
    if request.kind is not ApprovalKind.ACTION:
        yield TextSection("", request.action, is_markdown=True)
    elif request.is_command:
        yield TextSection("", request.action or " ", file_name=_SHELL_FILE, sign="$")
    elif access:
        yield TextSection("", str(approval_words.with_tilde(access)), sign=_PLAIN_SIGN)
        for line in _reasons(request, access):
            yield TextSection(visible(line, is_prose=True), is_note=True)
    elif not approval_words.names_only_its_files(request):
        yield TextSection("", request.action or " ", sign=_PLAIN_SIGN)


def _reasons(request: Approval, access: Permit) -> list[str]:
    """Return the harness's sentences, but for one that only names the target again."""
    repeats = ("", access.target, str(access), f"It was blocked in: Read {access.target}")
    return [x for line in request.action.split("\n") if (x := line.strip(" ")) not in repeats]


def _split_arguments(request: Approval) -> tuple[str, str]:
    """Return a command's description, and its other arguments."""
    lines = request.arguments.split("\n")
    for at, line in enumerate(lines if request.is_command else ()):
        if line.startswith(_DESCRIPTION):
            with suppress(msgspec.DecodeError):
                text = msgspec.json.decode(line.removeprefix(_DESCRIPTION), type=str)
                if text and "\n" not in text:  # Numbered lines would pass for the command's.
                    return text, "\n".join(lines[:at] + lines[at + 1 :])
    return "", request.arguments


def _section_of(change: FileChange) -> TextSection:
    if change.new_text is None:
        return TextSection(change.path, change.diff, file_name=change.path, is_diff=True)
    heading = f"{change.path} (new{'' if change.new_text else ', empty'})"
    return TextSection(heading, change.new_text.removesuffix("\n"), file_name=change.path)
