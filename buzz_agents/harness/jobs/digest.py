"""The results of several jobs as one text, with what is missing and where they may clash."""

import re
from collections import defaultdict
from collections.abc import Sequence
from posixpath import normpath

from buzz_core.client.state.people import People
from buzz_core.protocol.agents.jobs import MAX_FILES, Job, JobState
from buzz_core.text import one_line

_RESULT_BYTES = 40_000
_CLASHES_SHOWN = 10
_FILES_LINE = re.compile(r"^[*_ \t]*Files[*_]*:(.*)$", re.MULTILINE | re.IGNORECASE)


def files_in(result: str) -> list[str]:
    """An assignee is asked to end its result with a line `Files: a, b`."""
    listed = (
        x.strip(" \t\r`*").rstrip(".`")
        for line in _FILES_LINE.findall(result)
        for x in line.split(",")
    )
    return [each for each in listed if each.lower() not in ("", "none", "n/a", "-")][:MAX_FILES]


def warnings(ended: Sequence[Job], people: People) -> list[str]:
    touched: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for job in ended:
        for _, each in job.walk():
            for path in each.files or files_in(each.final_text):
                touched[normpath(path)][people[job.details.assignee].name] = None
    clashes = [
        f"Conflict: {one_line(path)} was changed by {' and '.join(names)}."
        for path, names in touched.items()
        if len(names) > 1
    ]
    if more := clashes[_CLASHES_SHOWN:]:
        clashes[_CLASHES_SHOWN:] = [f"Conflict: {len(more)} more files were changed twice."]
    missing = (
        f"Missing: the job of {people[x.details.assignee].name} is {x.state}. "
        f"{one_line(x.final_text)}".strip()
        for x in ended
        if x.state is not JobState.DONE
    )
    return [*clashes, *missing]


def digest(ended: Sequence[Job], people: People) -> str:
    room = _RESULT_BYTES // len(ended)

    def part(job: Job) -> str:
        text = job.final_text.encode()[:room].decode(errors="ignore")
        cut = "" if text == job.final_text else f"\n[Cut short. The rest: buzz jobs get {job.id}]"
        return f"Result from {people[job.details.assignee].name}:\n{text.strip()}{cut}"

    parts = [part(job) for job in ended if job.state is JobState.DONE]
    return "\n\n".join(filter(None, (*parts, "\n".join(warnings(ended, people)))))
