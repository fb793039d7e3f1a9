"""A task as JSON for a program, and as words for a person."""

from collections import Counter
from collections.abc import Iterator, Sequence

from buzz_agents.cli.common import output
from buzz_agents.cli.tasks.lookup import COMMAND, SHORT_ID
from buzz_core.client.state import task_progress
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.protocol.reviews import PostedRemark
from buzz_core.protocol.tasks.activity import ActivityPage, Step, StepKind, StepStatus
from buzz_core.protocol.tasks.records import ChangedFile, TaskState
from buzz_core.review.discussion import Comment
from buzz_core.text import counted, one_line, printable

_COMPACT = ("id", "state", "title")
_PATH_CHARACTERS = 1000


def list_rows(state: RelayState, tasks: Sequence[Task]) -> list[dict[str, object]]:
    if not output.is_table():
        rows = [row_of(task) for task in tasks]
        return [{x: row[x] for x in _COMPACT} for row in rows] if output.is_compact() else rows
    starts = Counter(task.id[:SHORT_ID] for task in state.tasks.all())
    return [
        {
            "task": x.id[:SHORT_ID] if starts[x.id[:SHORT_ID]] == 1 else x.checkout,
            "state": x.state,
            "title": one_line(x.title, 60),
            "agent": _agents_of(state, x),
            "channel": _channel_of(state, x),
            "changes": _changes_of(x)
            + (", conflicts" if x.branch_conflict else "")
            + (", overlaps" if state.tasks.overlaps(x) else ""),
        }
        for x in tasks
    ]


def row_of(task: Task) -> dict[str, object]:
    latest, changes = task.latest, task.changes
    return {
        "id": task.id,
        "checkout": task.checkout,
        "state": task.state,
        "reason": task.current.reason or None,
        "title": task.title,
        "channel": task.channel,
        "thread": latest.thread_root,
        "owner": task.owner,
        "agents": [record.agent for record in task.records],
        "project": latest.project_name,
        "branch": latest.branch,
        "file_count": changes.file_count,
        "added": changes.added,
        "removed": changes.removed,
        "spend": task.spend,
        "created_at": task.first.created_at,
        "updated_at": task.updated_at,
    }


def details_of(state: RelayState, task: Task) -> dict[str, object]:
    current, changes = task.current, task.changes
    discussion = task_progress.discussion_of(state, task)
    return row_of(task) | {
        "doing": current.doing or None,
        "model": current.model or None,
        "context": {"used": current.context_used, "size": current.context_size},
        "files": [*map(_file_row, changes.files)],
        "ports": [{"port": x, "forwarded_to": local} for x, local in _ports_of(task).items()],
        "overlaps": [
            {"id": x.other.id, "owner": x.other.owner, "title": x.other.title, "paths": x.paths}
            for x in state.tasks.overlaps(task)
        ],
        "conflicts": changes.conflicts,
        "branch_conflict": task.branch_conflict,
        "undo": changes.undo or None,
        "redo": changes.redo or None,
        "askers": sorted({key for record in task.records for key in record.askers}),
        "shared_with": task.latest.shared_with,
        "tree": changes.tree or None,
        "checks": task.checks.results if task.checks else [],
        "approved_by": discussion.approvers,
        "stale_approvals": discussion.stale_approvers,
        "changes_requested_by": discussion.objectors,
        "comments": [*map(_comment_row, discussion.comments)],
        "summaries": [*map(_remark_row, discussion.summaries)],
        "landing": task.landing,
    }


def step_rows(pages: Sequence[ActivityPage]) -> list[dict[str, object]]:
    return [
        {"agent": page.agent, "turn": page.turn}
        | {name: getattr(step, name) for name in step.__struct_fields__}
        for page in pages
        for step in page.steps
    ]


def describe(state: RelayState, task: Task, pages: Sequence[ActivityPage]) -> str:
    """Each value is on one line, so that an agent's text cannot pass for another field."""
    facts = [(x, one_line(text, 2000)) for x, text in _facts_of(state, task) if text]
    parts = [
        [f"{label:<10}{text}" for label, text in facts],
        [*_file_lines(task)],
        [*_comment_lines(state, task)],
        [line for page in pages for step in page.steps for line in _step_lines(step)],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _facts_of(state: RelayState, task: Task) -> Iterator[tuple[str, str]]:
    current, spend, people = task.current, task.spend, state.people
    yield "task", task.id
    yield "title", task.title
    yield "state", ": ".join(filter(None, (task.state or "no changes", current.reason)))
    yield "agent", f"{_agents_of(state, task)} in {_channel_of(state, task)}"
    yield "branch", task.latest.branch
    yield "changes", _changes_of(task)
    cost = f", ${spend.cost:.2f}" if spend.cost else ""
    yield "spend", f"{counted(spend.turns, 'turn')}, {spend.tokens:,} tokens{cost}"
    yield "model", current.model
    if current.context_size:
        yield "context", f"{current.context_used:,} of {current.context_size:,} tokens"
    for port, local in _ports_of(task).items():
        yield "port", f"{port}, forwarded to {local}" if local else str(port)
    for each in state.tasks.overlaps(task):
        other = each.other
        yield "overlaps", f"{other.id[:SHORT_ID]} “{other.title}” in {', '.join(each.paths)}"
    yield "conflicts", ", ".join(task.changes.conflicts)
    if conflict := task.branch_conflict:
        fix = f"`{COMMAND} fix {task.id[:SHORT_ID]}` hands that to its agent"
        first = "" if conflict.is_checked_out else f"Check out {conflict.branch}. Then "
        yield "conflicts", f"with {conflict.branch} in {', '.join(conflict.paths)}. {first}{fix}."
    yield "undo", task.changes.undo
    yield "redo", task.changes.redo
    yield "shared", ", ".join(people[key].name for key in task.latest.shared_with)
    yield (
        "checks",
        ", ".join(f"{x.name} {x.state}" for x in (task.checks.results if task.checks else ())),
    )
    discussion = task_progress.discussion_of(state, task)
    yield "approved", ", ".join(people[key].name for key in discussion.approvers)
    yield "stale", ", ".join(f"{people[key].name}'s approval" for key in discussion.stale_approvers)
    yield (
        "review",
        ", ".join(f"{people[key].name} requests changes" for key in discussion.objectors),
    )
    if landing := task.landing:
        reverted = f", reverted by {landing.reverted_by[:10]}" if landing.reverted_by else ""
        label = "pushed" if task.pull_request else "landed"
        when = "" if task.pull_request or task.state is TaskState.LANDED else "earlier, as "
        yield label, f"{when}{landing.commit[:10]} on {landing.branch}{reverted} {landing.url}"


def _comment_lines(state: RelayState, task: Task) -> Iterator[str]:
    def line(id_: str, posted: PostedRemark) -> str:
        name, text = state.people[posted.author].name, one_line(posted.remark.text, 4000)
        return f"{id_[:SHORT_ID]:<10}{name}: {text}"

    discussion = task_progress.discussion_of(state, task)
    yield from (line(each.id, each) for each in discussion.summaries)
    for comment in discussion.comments:
        status = "  (resolved)" if comment.is_resolved else ""
        place = one_line(str(comment.anchor), _PATH_CHARACTERS)
        yield f"{comment.id[:SHORT_ID]:<10}{place}{status}"
        yield line("", comment.first)
        yield from (line(each.id, each) for each in comment.said[1:])


def _comment_row(comment: Comment) -> dict[str, object]:
    anchor = comment.anchor
    return {
        "id": comment.id,
        "path": anchor.path,
        "line": anchor.line,
        "last_line": anchor.last_line,
        "side": "old" if anchor.is_old else "new",
        "tree": comment.first.remark.version,
        "resolved": comment.is_resolved,
        "messages": [*map(_remark_row, comment.said)],
    }


def _remark_row(posted: PostedRemark) -> dict[str, object]:
    return {"id": posted.id, "pubkey": posted.author, "content": posted.remark.text}


def _file_lines(task: Task) -> Iterator[str]:
    changes = task.changes
    for file in changes.files:
        path = " → ".join(one_line(x, _PATH_CHARACTERS) for x in (file.old_path, file.path) if x)
        size = "binary" if file.is_binary else f"+{file.added} -{file.removed}"
        yield f"{file.status:<10}{path}  {size}"
    if changes.file_count > len(changes.files):
        yield f"and {changes.file_count - len(changes.files)} more, which the diff has"


def _step_lines(step: Step) -> Iterator[str]:
    first, *rest = printable(step.text).strip().split("\n")
    status = "" if step.status is StepStatus.DONE else step.status
    result = ", ".join(filter(None, (status, one_line(step.summary))))
    yield f"{step.kind:<10}{first}" + (f"  ({result})" if result else "")
    rest += [f"[{item.status}] {one_line(item.text)}" for item in step.plan]
    if step.status is StepStatus.FAILED and step.kind is not StepKind.PLAN:
        rest += printable(step.output).splitlines()
    yield from (f"{'':<10}{line}".rstrip() for line in rest)


def _file_row(file: ChangedFile) -> dict[str, object]:
    return {
        "path": file.path,
        "status": file.status,
        "old_path": file.old_path or None,
        "added": file.added,
        "removed": file.removed,
        "binary": file.is_binary,
    }


def _ports_of(task: Task) -> dict[int, int | None]:
    return {port: x.forwarded.get(port) for x in reversed(task.records) for port in x.ports}


def _changes_of(task: Task) -> str:
    changes = task.changes
    return f"{counted(changes.file_count, 'file')} +{changes.added} -{changes.removed}"


def _agents_of(state: RelayState, task: Task) -> str:
    by_age = sorted(task.records, key=lambda record: record.created_at)
    return ", ".join(state.people[record.agent].name for record in by_age)


def _channel_of(state: RelayState, task: Task) -> str:
    if (conversation := state.conversations.get(task.channel)) is None:
        return "a channel that is gone"
    return ("@" if conversation.is_direct else "#") + state.title_of(conversation)
