"""A folder with `.agent-teams/` in it: its specs, teams, profile, skills and context packs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec

from buzz_core.errors import NotFound, StorageError
from buzz_core.local.stores import Document
from buzz_core.personas.formats import spec
from buzz_core.personas.model import ENGRAM, Bundle, Persona, skill_of
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.file_tree import FolderTree
from buzz_core.personas.parsing.problems import FileProblem, FileProblems
from buzz_core.personas.project import context_packs, mcp_config, skill_registry, teams
from buzz_core.personas.project.context_packs import ContextPack, PlaceholderValues
from buzz_core.personas.project.cycles import DelegationGraph, Handoffs
from buzz_core.personas.project.skill_registry import REGISTRY, ProjectSkill
from buzz_core.personas.project.teams import ProjectProfile, Team

FOLDERS = (".agent-teams", ".agent-team")
_STATE = "sync-state.json"
_YAML = (".yml", ".yaml")


class SyncState(Document):
    """What sync has written. It is committed with the project, so that every clone has it."""

    team: str | None = None
    files: dict[str, str] = msgspec.field(default_factory=dict)
    """By path, the hash of each file or block as sync wrote it."""
    registered: list[str] = msgspec.field(default_factory=list)
    """The agents whose Claude Code files start our MCP server, to act in a workspace."""


@dataclass(frozen=True)
class SpecFile:
    file: str
    persona: Persona


@dataclass
class Project:
    root: Path
    folder: str
    state: SyncState = field(default_factory=SyncState)
    profile: ProjectProfile = field(default_factory=ProjectProfile)
    specs: dict[str, SpecFile] = field(default_factory=dict)
    teams: dict[str, Team] = field(default_factory=dict)
    skills: dict[str, ProjectSkill] = field(default_factory=dict)
    skill_files: dict[str, bytes] = field(default_factory=dict)
    context: dict[str, ContextPack] = field(default_factory=dict)
    has_engram: bool = False
    problems: list[FileProblem] = field(default_factory=list)
    is_sync_blocked: bool = False
    """Whether a problem leaves it unknown which agents belong, or how they work together."""
    cycles: list[FileProblem] = field(default_factory=list)
    """Those of the problems that are delegation in a circle."""

    @property
    def team(self) -> Team | None:
        """The one that was chosen or, with no choice made, the only one."""
        if self.state.team is None and len(self.teams) == 1:
            return next(iter(self.teams.values()))
        return self.teams.get(self.state.team or "")

    def choose_team(self, id_: str) -> None:
        """An empty id chooses every agent."""
        if (id_ := id_.lower()) and id_ not in self.teams:
            raise NotFound(
                f"There is no such team. This project has: {', '.join(self.teams) or 'none'}."
            )
        self.state.team = id_

    def save_state(self) -> None:
        file_tree.save(self.own_path(_STATE), self.state.encoded())

    def own_path(self, name: str) -> Path:
        """A clone can bring links, and what we write must not go through one to another file."""
        path = self.root / self.folder / name
        is_inside = Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root))
        if os.path.islink(path) or not is_inside:  # noqa: PTH114 - unlike Path's, it never raises
            raise StorageError(
                f"{self.folder}/{name} is a link, or lies outside the project. Remove the link."
            )
        return path

    def members(self) -> list[Persona]:
        ids = filter(self.team.has, self.specs) if self.team else self.specs
        return [self.resolved(self.specs[id_].persona) for id_ in ids]

    def resolved(self, persona: Persona) -> Persona:
        """Apply the profile, then the team, and fill in placeholders."""
        for overrides in (self.profile.overrides, self.team.overrides if self.team else {}):
            persona = teams.overridden(persona, overrides.get(persona.id, {}))
        if b"{{" not in msgspec.json.encode(persona):
            return persona
        fields = _filled(msgspec.to_builtins(persona), self.profile.placeholders)
        return msgspec.convert(fields, Persona)

    def handoffs(self, excluding: str = "") -> Iterator[list[Handoffs]]:
        """Yield those of the specs and the profile, and then those plus each team's overrides."""
        common = [
            Handoffs(id_, x.persona.delegates_to, partial(self._reader, x.file))
            for id_, x in self.specs.items()
            if id_ != excluding
        ]
        common += self._added_by(self.profile)
        yield common
        yield from (common + x for x in map(self._added_by, self.teams.values()) if x)

    def cycle_with(self, new: Handoffs) -> FileProblem | None:
        """Return the cycle that an agent would be in, if its spec had these."""
        graphs = (DelegationGraph([*others, new]) for others in self.handoffs(excluding=new.agent))
        return next(filter(None, (each.problem_of(new.agent) for each in graphs)), None)

    def without_cycles(self) -> Self:
        """Return the project, or raise if it has a cycle of delegation."""
        if self.cycles:
            raise FileProblems(self.cycles)
        return self

    def _added_by(self, source: ProjectProfile | Team) -> list[Handoffs]:
        return [
            Handoffs(id_, to, partial(self._reader, source.file, id_))
            for id_, changes in source.overrides.items()
            if (to := changes.get("delegates_to"))
        ]

    def _reader(self, file: str, overridden: str = "") -> FieldReader:
        reader = FieldReader.from_yaml(FolderTree(self.root, label="").text(file), file)
        return reader.section("overrides").section(overridden) if overridden else reader

    def bundle(self, personas: Iterable[Persona]) -> Bundle:
        personas = list(personas)
        used = {skill.name for persona in personas for skill in persona.skills}
        named = {name: context_packs.id_of(name) for x in personas for name in x.context_packs}
        return Bundle(
            format="project",
            personas=personas,
            files={x: data for x, data in self.skill_files.items() if skill_of(x) in used},
            context={
                name: self.context[id_].text for name, id_ in named.items() if id_ in self.context
            },
            skill_notes={id_: skill.description for id_, skill in self.skills.items()},
            has_engram=self.has_engram,
            warnings=list(map(str, self.problems)),
        )

    def team_bundle(self) -> Bundle:
        bundle, team = self.without_cycles().bundle(self.members()), self.team
        if not bundle.personas:
            empty = FileProblem(self.root / self.folder, "It has no agent, or its team has none.")
            raise FileProblems(self.problems or [empty])
        bundle.name = team.name if team else self.root.name
        bundle.description = team.description if team else ""
        return bundle

    @contextmanager
    def collecting_problems(self, *, blocks_sync: bool = False) -> Iterator[None]:
        try:
            yield
        except FileProblem as problem:
            self.problems.append(problem)
            self.is_sync_blocked |= blocks_sync


def has_specs(folder: Path) -> bool:
    return any(os.path.isdir(folder / name) for name in FOLDERS)  # noqa: PTH112 - never raises


def root_for(folder: Path) -> Path:
    """Return the nearest folder with specs, looking no higher than the repository's root."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 - it also folds ".."
    for each in (folder, *folder.parents):
        if has_specs(each) or os.path.lexists(each / ".git"):
            return each
    return folder


def load(root: Path, *, with_specs: bool = True) -> Project:
    """A bad file is noted in `problems`, and the rest is read."""
    present = (name for name in FOLDERS if os.path.isdir(root / name))  # noqa: PTH112
    folder = next(present, FOLDERS[0])
    project, files = Project(root, folder), FolderTree(root, label="")
    project.state = SyncState.load(project.own_path(_STATE)) or SyncState()
    with project.collecting_problems(blocks_sync=True):
        for path in (f"{folder}/project.profile{suffix}" for suffix in _YAML):
            if files.has(path):
                project.profile = ProjectProfile.read(FieldReader.from_yaml(files.text(path), path))
    _load_teams(project, files)
    _load_skills(project, files)
    _load_context(project, files)
    project.has_engram = mcp_config.VSCODE.has_server(files, ENGRAM)
    for path in _listed(project, files, "agents", _YAML) if with_specs else ():
        with project.collecting_problems():
            reader = FieldReader.from_yaml(files.text(path), path)
            persona = spec.read(reader)
            if first := project.specs.get(persona.id):
                raise reader.problem("id", f"{first.file} has this id too. Change one of them.")
            project.specs[persona.id] = SpecFile(path, persona)
    with project.collecting_problems(blocks_sync=True):
        _note_cycles(project)
    return project


def _note_cycles(project: Project) -> None:
    """Their specs stay in the project, so that they can be opened and corrected."""
    found = {str(x): x for each in project.handoffs() for x in DelegationGraph(each).problems()}
    project.cycles = list(found.values())
    project.problems += project.cycles
    project.is_sync_blocked |= bool(found)


def _listed(project: Project, files: FolderTree, name: str, suffixes: tuple[str, ...]) -> list[str]:
    with project.collecting_problems(blocks_sync=True):
        found = files.paths_in(f"{project.folder}/{name}")
        return [x for x in found if x.lower().endswith(suffixes) and Path(x).name[0] != "."]
    return []


def _load_teams(project: Project, files: FolderTree) -> None:
    before = len(project.problems)
    for path in _listed(project, files, "teams", _YAML):
        with project.collecting_problems():
            reader = FieldReader.from_yaml(files.text(path), path)
            team = Team.read(reader)
            if project.teams.setdefault(team.id, team) is not team:
                raise reader.problem("id", "Another team has this id too. Change one of them.")
    if project.state.team and not project.team:
        reason = (
            f"The chosen team, “{project.state.team}”, is not there. Choose another: buzz teams use"
        )
        project.problems.append(FileProblem(f"{project.folder}/teams", reason))
    is_chosen = project.state.team == "" or project.state.team in project.teams
    project.is_sync_blocked |= len(project.problems) > before and not is_chosen


def _load_skills(project: Project, files: FolderTree) -> None:
    with project.collecting_problems():
        if files.has(REGISTRY):
            project.skills = skill_registry.read(files.text(REGISTRY), project.problems)
    for path in _listed(project, files, "skills", ("/skill.md",)):
        folder, id_ = Path(path).parent, Path(path).parent.name
        if folder.parent.name == "skills" and len(folder.parts) == 3:
            with project.collecting_problems():
                found = files.files(str(folder))
                known = project.skills.pop(id_, None)  # Left out if its folder is unreadable.
                own = skill_registry.read_skill(id_, found[path], path)
                project.skills[id_] = known or own
                found[f"{folder}/SKILL.md"] = found.pop(path)
                project.skill_files |= {x.partition("/")[2]: data for x, data in found.items()}


def _load_context(project: Project, files: FolderTree) -> None:
    raw: dict[str, ContextPack] = {}
    for path in _listed(project, files, "context-packs", (".md",)):
        with project.collecting_problems():
            id_ = Path(path).stem.lower()
            if first := raw.get(id_):
                raise FileProblem(path, f"{first.file} has this name too. Rename one of them.")
            raw[id_] = ContextPack.read(id_, files.text(path), path)
    for id_, pack in raw.items():
        with project.collecting_problems():
            text = context_packs.expand(
                pack, project.profile.placeholders, lambda x: raw.get(context_packs.id_of(x))
            )
            project.context[id_] = replace(pack, text=text)


def _filled(value: Any, placeholders: PlaceholderValues) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each, placeholders) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, placeholders) for each in value]
    return placeholders.fill(value) if isinstance(value, str) else value
