"""The results of several jobs as one text, with what is missing and where they may clash."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from posixpath import normpath

from buzz_core.client.state.people import People
from buzz_core.protocol.agents.jobs import MAX_FILES, Job, JobState
from buzz_core.text import counted, one_line

_RESULT_BYTES = 40_000
_CLASHES_SHOWN = 10
_FILES_LINE = re.compile(r"^[*_ \t]*Files[*_]*:(.*)$", re.MULTILINE | re.IGNORECASE)


def files_in(result: str) -> list[str]:
    """An assignee that works in place is asked to end its result with a line `Files: a, b`."""
    listed = (
        x.strip(" \t\r`*").rstrip(".`")
        for line in _FILES_LINE.findall(result)
        for x in line.split(",")
    )
    return [each for each in listed if each.lower() not in ("", "none", "n/a", "-")][:MAX_FILES]


def conflicts(
    agents: Mapping[str, Sequence[str]], people: People, is_kept: Mapping[str, bool] | None = None
) -> list[str]:
    """`agents` has, for each file that git could not merge, those who changed it.

    `is_kept` is for files that one side deleted, and says whether each is there now.
    """
    lines = []
    for path, keys in agents.items():
        names = " and ".join(people[key].name for key in keys)
        whose = f" by {names}" if names else ""
        line = f"Conflict: git could not merge the changes to {one_line(path)}{whose}."
        if is_kept:
            outcome = "kept" if is_kept[path] else "gone"
            line += f" One side deleted or moved it, and it is {outcome}."
        lines.append(line)
    return _first(lines, "Conflict")


def warnings(ended: Sequence[Job], people: People) -> list[str]:
    missing = (_missing(each, people) for each in ended if each.state is not JobState.DONE)
    return [*_possible_conflicts(ended, people), *missing]


def separate_tasks(ended: Sequence[Job], people: People) -> str:
    """For an asker whose jobs no model has gathered."""
    done = (x for x in ended if x.state is JobState.DONE and x.has_own_task and x.may_have_work)
    listed = ", ".join(f"{x.id[:8]} ({people[x.details.assignee].name})" for x in done)
    return listed and (
        f"The work is in separate tasks: {listed}. The next turn in this thread merges those "
        "that are on its agent's machine."
    )


def _possible_conflicts(ended: Sequence[Job], people: People) -> list[str]:
    """Git has the last word on the jobs whose checkouts are all on one disk."""
    touched: defaultdict[str, dict[str, None]] = defaultdict(dict)
    disks: defaultdict[str, set[str]] = defaultdict(set)
    for job in ended:
        for _, each in job.walk():
            for path in map(
                normpath, each.files or ([] if each.disk else files_in(each.final_text))
            ):
                touched[path][people[job.details.assignee].name] = None
                disks[path].add(each.disk or each.id)
    lines = [
        f"Possible conflict: {' and '.join(names)} each report a change to {one_line(path)}."
        for path, names in touched.items()
        if len(names) > 1 and len(disks[path]) > 1
    ]
    return _first(lines, "Possible conflict")


def _missing(job: Job, people: People) -> str:
    name, why = people[job.details.assignee].name, one_line(job.final_text)
    line = f"Missing: the job of {name} is {job.state}. {why}".strip()
    if job.ending and job.has_own_task and job.may_have_work:
        line += f"\nNot merged: any work of {name} stays in its own task, {job.id[:8]}."
    return line


def _first(lines: list[str], heading: str) -> list[str]:
    more = len(lines) - _CLASHES_SHOWN
    return lines[:_CLASHES_SHOWN] + [f"{heading}: in {counted(more, 'more file')}."] * (more > 0)


def digest(ended: Sequence[Job], people: People) -> str:
    room = _RESULT_BYTES // len(ended)

    def part(job: Job) -> str:
        text = job.final_text.encode()[:room].decode(errors="ignore")
        cut = "" if text == job.final_text else f"\n[Cut short. The rest: buzz jobs get {job.id}]"
        return f"Result from {people[job.details.assignee].name}:\n{text.strip()}{cut}"

    parts = [part(job) for job in ended if job.state is JobState.DONE]
    return "\n\n".join(filter(None, (*parts, "\n".join(warnings(ended, people)))))
