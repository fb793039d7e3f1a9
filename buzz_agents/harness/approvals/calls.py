"""A runtime's call as an approval: what the owner is shown, and what a rule for it would permit."""

import hashlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from buzz_agents.harness.acp.tool_calls import ToolCall, argument_lines
from buzz_agents.harness.approvals import auto_allow, commands, edits
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_core.protocol.agents.permits import Permit, PermitKind

_MAX_TARGET_CHARACTERS = 2000
_REMARKS = (
    *("description", "justification", "reason", "prefix_rule", "commands", "mode"),
    *("timeout", "timeout_ms", "timeout_secs", "initial_wait", "yield_time_ms"),
    *("max_output_tokens", "run_in_background", "is_background"),
)
"""These come with a command, and do not change what it runs."""


def forms_of(blank: Approval, call: ToolCall, folder: Path) -> list[Approval]:
    """Return the ways to show it, the most readable first. That one may be too long."""
    if call.plan:
        title = "carry out this plan"
        return [replace(blank, kind=ApprovalKind.PLAN, title=title, action=call.plan)]
    title, action = call.describe(folder)
    whole = replace(
        blank,
        title=title,
        action=action,
        arguments=call.other_arguments(),
        is_command=call.command is not None,
    )
    if paths := auto_allow.paths_read(call):
        rest = {k: x for k, x in (call.arguments or {}).items() if k not in auto_allow.PATH_KEYS}
        return [replace(whole, action="\n".join(paths), arguments=argument_lines(rest))]
    if (edit := edits.shown(call, folder)) is None:
        return [whole]
    files = "\n".join(change.path for change in edit.changes)
    return [replace(whole, action=files, changes=edit.changes, arguments=edit.arguments), whole]


def permits_for(call: ToolCall, folder: Path) -> tuple[Permit, ...] | None:
    """Return `None` if no rule can cover it. With no permits, it needs none."""
    if call.command is not None:
        extra = _extra_arguments(call)
        start = folder.joinpath(*call.places())
        programs = None if extra else commands.programs_in(call.command, folder, start)
        if programs is not None:
            return tuple(Permit(PermitKind.PROGRAM, each) for each in programs)
        whole = "\n".join(filter(None, [call.describe(folder)[1], extra]))
        is_short = len(whole) <= _MAX_TARGET_CHARACTERS
        return (Permit(PermitKind.COMMAND, whole),) if is_short else None
    if auto_allow.edits_within(call, folder):
        return (Permit(PermitKind.EDIT),)
    # A rule for one of a runtime's own tools would cover every file, or every command.
    is_tool = call.kind in ("other", "fetch") or auto_allow.is_wrapped_tool(call)
    is_tool &= 0 < len(call.name) <= _MAX_TARGET_CHARACTERS and not (call.diffs or call.locations)
    return (Permit(PermitKind.TOOL, call.name),) if is_tool else None


def hosts_of(call: ToolCall) -> list[Permit]:
    """Return the hosts that whoever allows this call has seen that it will reach."""
    if call.command is None or _extra_arguments(call):
        return []
    return [Permit(PermitKind.HOST, str(each)) for each in commands.hosts_in(call.command)]


def key_of_call(approval: Approval, call: ToolCall) -> str:
    """When a call comes again, its remarks may be worded anew, and its lines may have moved."""
    arguments = _extra_arguments(call) if call.command else approval.arguments
    changes = [(x.new_text, edits.changed_lines(x.diff.split("\n"))) for x in approval.changes]
    return key_of(approval.title, approval.action.strip(), arguments, changes)


def _extra_arguments(call: ToolCall) -> str:
    """Gemini CLI tells only in its note that a command runs in another folder."""
    is_elsewhere = str(call.arguments.get("note")).startswith("[in ")
    return call.other_arguments(without=_REMARKS if is_elsewhere else (*_REMARKS, "note"))


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(msgspec.to_builtins(parts)).encode()).hexdigest()
