"""Tell the model what has happened to its task's checkout since its last turn."""

from collections.abc import Sequence
from pathlib import Path

from buzz_agents.checkouts.info import HistoryEntry, HistoryKind
from buzz_agents.harness.turn.prompt import indented
from buzz_core.client.state.people import People
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.text import counted, one_line

_NEW_CHECKOUT = "the checkout is a new one, from their folder as it is now."
ENDED = {
    TaskState.DISCARDED: f"Your owner discarded this task's changes, and {_NEW_CHECKOUT}",
    TaskState.LANDED: f"Your owner landed this task's earlier changes, and {_NEW_CHECKOUT}",
}
UNREADABLE = "Another agent has work in this thread that you cannot read now. Say so if it matters."
MADE_ANEW = "The checkout is a new one, from your owner's folder as it is now."
FROM_DELEGATED_WORK = "The checkout began from the work that your job was delegated from."
SOURCE_WAS_BUSY = "A turn was still running in that work, so what it had changed may be missing."
_KEPT_FROM_JOBS = (
    "A merged job's commits are under refs/jobs/, and the ignored files that it made are in "
    ".git/jobs/. Take from there what is needed."
)
_RESOLVE = (
    "Resolve each conflict. Git's markers are in the file, or the other version is beside it as "
    "NAME.from-job or NAME.from-project, or else one side has deleted it."
)

_MAX_ENTRIES = 10


def section(lines: Sequence[str]) -> list[str]:
    return ["[Task]\n" + "\n".join(lines)] if lines else []


def of_history(entries: Sequence[HistoryEntry], me: str, people: People) -> list[str]:
    told = [each for each in entries if each.kind is not HistoryKind.TURN or each.by != me]
    lines = [_line(each, people) for each in told[-_MAX_ENTRIES:]]
    return lines + [_KEPT_FROM_JOBS] * any(each.kind is HistoryKind.MERGE for each in told)


def _line(entry: HistoryEntry, people: People) -> str:
    label = f"“{one_line(entry.label, 100)}”"
    paths = one_line(", ".join(entry.paths), 400)
    where = f" Files: {paths}." if paths else ""
    match entry.kind:
        case HistoryKind.UNDO:
            return (
                f"Your owner undid {label}. Those changes are gone from the checkout, so do not "
                f"make them again unless you are asked.{where}"
            )
        case HistoryKind.REDO:
            return f"Your owner restored {label}, which they had undone.{where}"
        case HistoryKind.MERGE:
            return f"The work of {label} was merged into the checkout.{where}"
        case HistoryKind.UPDATE:
            return (
                "Your owner's folder, as it is now, was merged into the checkout. Your work is "
                f"on top of their latest commit, and is not committed.{where}"
            )
        case HistoryKind.TURN:
            return f"{people[entry.by].name} has worked in this checkout, on {label}.{where}"
    return f"Files were changed between turns, perhaps by your owner. Keep that.{where}"


def of_changes(file_count: int, diff: Path) -> str:
    return f"So far the task has changed {counted(file_count, 'file')}. Its whole diff is in {diff}"


def of_other_project(name: str, diff: Path) -> str:
    return f"This thread also has work in another folder, {one_line(name)}. Its diff is in {diff}"


def of_other_machine(agent: str, diff: Path) -> str:
    return f"This thread has work by {agent} on another machine. Its diff is in {diff}"


def of_conflicts(conflicts: Sequence[str]) -> list[str]:
    return [*conflicts, _RESOLVE] if conflicts else []


def of_failed_setup(command: str, output: str) -> str:
    return f"The project's set-up command failed: {indented(command)}\n    {indented(output)}"


def of_skipped_setup(command: str) -> str:
    return f"The project names a set-up command, which has not been run: {indented(command)}"
