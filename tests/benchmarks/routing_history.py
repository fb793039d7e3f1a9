"""Route the subjects of a repository's commits, and compare with the folders that they changed.

    python -m tests.benchmarks.routing_history REPOSITORY...

The team and the files are as they were before the first of those commits.
"""

import asyncio
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from buzz_core.personas.model import Glob, Persona
from buzz_core.personas.routing import project_files
from buzz_core.personas.routing.router import Router

COMMITS, MOST_AGENTS, LEAST_FILES = 500, 8, 5
# A prefix such as "fix(ui):" often gives the answer away, and no request has one.
PREFIX = re.compile(r"^\W*[\w/ -]{1,20}(\([^)]*\))?!?: +|^\W+| *\(#\d+\)")
ROUTINE = re.compile(r"\b(bump|merge|revert|release|translat\w+|dependenc\w+|deps)\b", re.I)


def git(repository, *arguments):
    command = ["git", "-C", repository, "-c", "core.quotePath=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


def lines(repository, *arguments):
    return git(repository, *arguments).decode(errors="replace").splitlines()


def areas_of(paths):
    """The largest top folders. One with over 70% of the files is split into its own folders."""
    sizes = Counter(x.split("/")[0] for x in paths if "/" in x)
    ((largest, size),) = sizes.most_common(1)
    if size > 0.7 * len(paths):
        del sizes[largest]
        inside = (x.split("/") for x in paths if x.startswith(f"{largest}/"))
        sizes.update("/".join(x[:2]) for x in inside if len(x) > 2)
    return [area for area, size in sizes.most_common(MOST_AGENTS) if size >= LEAST_FILES]


def requests_in(repository, areas, *revisions):
    """The subjects of people's commits that changed one area only, each with that area."""
    log = git(repository, "log", "--no-merges", "--no-renames", "--name-only",
              "--format=%x00%an%n%s", *revisions)  # fmt: skip
    found = {}
    for commit in log.decode(errors="replace").split("\0")[1:]:
        author, subject, *paths = commit.splitlines()
        changed = {area for area in areas for path in paths if path.startswith(f"{area}/")}
        is_routine = re.search(r"bot\b|actions", author, re.I) or ROUTINE.search(subject)
        if len(changed) == 1 and not is_routine:
            found.setdefault(PREFIX.sub("", subject), changed.pop())
    return found


def case_of(repository):
    """Return the team, the files, the requests, and the area that was changed most until then."""
    history = lines(repository, "rev-list", "--first-parent", "HEAD")
    start = history[min(COMMITS, len(history) // 2)]
    areas = areas_of(lines(repository, "ls-tree", "-r", "--name-only", start))
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xC", folder], input=git(repository, "archive", start), check=True)
        project = asyncio.run(project_files.read(Path(folder)))
    team = [
        Persona(id=x, name=x, role="worker", domain=Path(x).name, path_globs=[Glob(f"{x}/**")])
        for x in areas
    ]
    earlier = Counter(requests_in(repository, areas, f"-{COMMITS}", start).values())
    busiest = max(areas, key=earlier.__getitem__)
    return team, project, requests_in(repository, areas, f"{start}..HEAD"), busiest


def tally(team, project, requests):
    router, counts = Router(team), Counter()
    for text, area in requests.items():
        chosen = [each.to.id for each in router.route(text, project=project).handoffs]
        counts["right" if chosen == [area] else "wrong" if chosen else "none"] += 1
    return counts


def row(name, agents, counts):
    total = counts[0].total()
    cells = (" / ".join(f"{x[y] / total:.0%}" for y in ("right", "wrong", "none")) for x in counts)
    return f"| {name} | {agents} | {total} | {' | '.join(cells)} |"


def main(repositories):
    print("Each cell is right / wrong / no answer.\n")
    print("| Repository | Agents | Requests | Always the busiest | Specs alone | With files |")
    print("|---|---|---|---|---|---|")
    totals = [Counter(), Counter(), Counter()]
    for repository in repositories:
        team, project, requests, busiest = case_of(repository)
        if not requests:
            sys.exit(f"{repository} has no commit that changed one folder. Give a longer history.")
        trivial = Counter("right" if x == busiest else "wrong" for x in requests.values())
        counts = [trivial, tally(team, None, requests), tally(team, project, requests)]
        print(row(repository, len(team), counts))
        totals = [x + y for x, y in zip(totals, counts, strict=True)]
    print(row("All", "", totals))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
