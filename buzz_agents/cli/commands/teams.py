import os
from pathlib import Path

import click

from buzz_agents import model_question
from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import PATH, local
from buzz_agents.cli.common.group import CommandGroup
from buzz_agents.cli.common.paging import PageRequest, paged
from buzz_agents.hosting import launcher
from buzz_agents.model_question import ModelQuestion
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.personas import consent
from buzz_core.personas.model import Bundle
from buzz_core.personas.project import loader as projects
from buzz_core.personas.project.loader import Project
from buzz_core.personas.routing import choice, project_files
from buzz_core.personas.routing.router import Router
from buzz_core.personas.skills import installer
from buzz_core.personas.sync import planner
from buzz_core.personas.sync.planner import FileChange, SyncAction, SyncPlan
from buzz_core.text import counted, one_line

_project_option = click.option(
    "--project", "folder", type=PATH, metavar="DIR", help="Default: the one that you are in."
)

group = CommandGroup(
    "teams",
    "Turn the specs in .agent-teams/ into agents for your coding tools.",
    """
    sync --dry-run
    sync --check --project ~/src/app
    list
    use web
    register form-builder
    route "The login form is slow" --file web/login.tsx
    skills
    skills --catalogue --query pdf
    install https://github.com/example/skills pdf
    """,
)


@group.command()
@_project_option
@click.option("--dry-run", is_flag=True, help="Show the changes, with diffs, and write nothing.")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if it is out of date.")
@local
async def sync(folder: Path | None, dry_run: bool, check: bool) -> object:
    """Write each tool's files. What a person wrote is never overwritten."""
    plan = planner.plan(_project(folder))
    if is_written := not (dry_run or check):
        plan.apply()
    await output.show(_sync_report(plan, with_diffs=dry_run, is_written=is_written), None)
    if problems := plan.project.problems:
        raise InvalidInput("\n".join(map(str, problems)))
    stale = len(plan.changes) - plan.count(SyncAction.SKIP)
    if check and stale:
        remedy = "Run `buzz teams sync`."
        if kept := plan.count(SyncAction.KEEP):
            advice = "For each `keep`, do as its reason says."
            remedy = f"{remedy} {advice}" if kept < stale else advice
        raise InvalidInput(f"{counted(stale, 'file is', 'files are')} out of date. {remedy}")
    return output.SILENT


@group.command("list")
@_project_option
@local
async def list_(folder: Path | None) -> object:
    """List the teams and their agents."""
    project = _report_problems(_project(folder))
    return [
        {
            "team": x.id,
            "name": x.name,
            "active": x is project.team,
            "agents": [*filter(x.has, project.specs)],
        }
        for x in project.teams.values()
    ]


@group.command()
@click.argument("team")
@_project_option
@local
async def use(team: str, folder: Path | None) -> object:
    """Choose the team to sync, or `all` for every agent."""
    project = _report_problems(_project(folder))
    project.choose_team("" if team.lower() == "all" and "all" not in project.teams else team)
    project.save_state()
    return {"team": project.state.team or None}


@group.command()
@click.argument("agent")
@click.option("--undo", is_flag=True)
@_project_option
@local
async def register(agent: str, undo: bool, folder: Path | None) -> object:
    """Have sync give an agent's Claude Code file the tools to post and to give out jobs."""
    project = _report_problems(_project(folder))
    id_ = agent.lower()
    if id_ not in project.specs and not undo:
        raise NotFound(f"No spec has that id. This project has: {', '.join(project.specs)}.")
    registered = set(project.state.registered)
    project.state.registered = sorted(registered - {id_} if undo else registered | {id_})
    project.save_state()
    return {"registered": project.state.registered}


@group.command()
@click.argument("text")
@click.option("--file", "files", multiple=True, metavar="PATH", help="A file that it is about.")
@click.option("--with-model", is_flag=True, help="If it is unclear, ask buzz-agent's model.")
@_project_option
@local
async def route(text: str, files: tuple[str, ...], with_model: bool, folder: Path | None) -> object:
    """Rank the team for a request, with reasons, and say who should get it."""
    project = _report_problems(_project(folder))
    router = Router(project.members())
    paths = [_relative_to_project(project, each) for each in files]
    found = router.route(text, paths)
    if found.candidates:
        found = router.route(text, paths, await project_files.read(project.root))
    if with_model and found.candidates and not found.handoffs:
        asked = ModelQuestion(choice.INSTRUCTIONS, choice.question(found, text, paths))
        answer = await model_question.ask(asked, launcher.inherited_variables())
        if chosen := choice.chosen_in(answer.text, found):
            found = router.settled(found, chosen)
    ranking = [
        {
            "agent": score.persona.id,
            "score": score.score,
            "reasons": [{"points": x.points, "reason": x.text} for x in score.reasons],
        }
        for score in found.ranking
    ]
    if output.is_table():
        lines = (f"{x.score:>4}  {x.persona.id}: {one_line(x.why, 2000)}" for x in found.ranking)
        return "\n".join([one_line(found.verdict, 2000), *lines])
    return {"to": [x.to.id for x in found.handoffs], "verdict": found.verdict, "ranking": ranking}


@group.command()
@_project_option
@click.option("--catalogue", is_flag=True, help="The community's, and not the project's.")
@click.option("--query", default="", help="Part of a name or description.")
@paged(50, 500)
@local
async def skills(folder: Path | None, catalogue: bool, query: str, paging: PageRequest) -> object:
    """List skills."""
    if catalogue:
        offers = await installer.catalogue(query)
        return paging.of(
            [{"skill": x.id, "installs": x.installs, "description": x.description} for x in offers]
        )
    known = _report_problems(_project(folder, must_exist=False)).skills.values()
    return paging.of(
        [
            {
                "skill": x.id,
                "title": x.title,
                "category": x.category,
                "security_level": x.security_level,
                "roles": x.roles,
            }
            for x in known
            if query.lower() in f"{x.id} {x.title} {x.description}".lower()
        ]
    )


@group.command()
@click.argument("source")
@click.argument("name", default="")
@click.option("--trust-commands", metavar="DIGEST", help="Agree to the commands that it would run.")
@_project_option
@local
async def install(
    source: str, name: str, trust_commands: str | None, folder: Path | None
) -> object:
    """Add a skill from a folder, a git URL or the catalogue. NAME picks one of several."""

    async def agree(skill: Bundle) -> None:
        consent.check_agreed(skill, trust_commands)

    project = _project(folder, must_exist=False)
    return {"installed": await installer.install(project, source, name, agree)}


def _project(folder: Path | None, *, must_exist: bool = True) -> Project:
    root = folder or projects.root_for(Path.cwd())
    if not projects.has_specs(root) and (must_exist or not root.is_dir()):
        raise NotFound(
            f"{one_line(str(root), 300)} has no .agent-teams folder. Give --project, "
            "or create an agent with f3 in buzz-tui."
        )
    return projects.load(root)


def _relative_to_project(project: Project, file: str) -> str:
    """Patterns start at the project's root, and a path that is typed may start anywhere."""
    path = Path(os.path.realpath(file))
    root = os.path.realpath(project.root)
    is_from_here = Path(file).is_absolute() or os.path.lexists(file)
    return path.relative_to(root).as_posix() if is_from_here and path.is_relative_to(root) else file


def _report_problems(project: Project) -> Project:
    for problem in project.problems:
        output.write_notice("problem", str(problem))
    return project


def _sync_report(plan: SyncPlan, *, with_diffs: bool, is_written: bool) -> object:
    def diff(change: FileChange) -> str:
        return change.diff() if with_diffs and change.action is not SyncAction.SKIP else ""

    counts = {action.value: plan.count(action) for action in SyncAction}
    if output.is_table():
        lines = []
        for change in plan.changes:
            if change.action is not SyncAction.SKIP:
                heading = f"{change.action:<7}{change.path}  {change.reason}".rstrip()
                lines += [heading, diff(change)]
        total = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        summary = total or "Nothing to sync"
        if not is_written:
            summary += ". Nothing was written."
        return "\n".join([*filter(None, lines), *plan.notes, summary])
    rows = (
        {"path": x.path, "action": x.action, "reason": x.reason, "diff": diff(x)}
        for x in plan.changes
    )
    return {
        "team": plan.project.team.id if plan.project.team else None,
        "written": is_written,
        "counts": counts,
        "changes": [{name: value for name, value in row.items() if value} for row in rows],
        "notes": plan.notes,
    }
