"""The wizard's model: the values entered so far, their errors, previews, and saving."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from buzz_agents.checkouts.source import project_settings
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.personas import editing, files, role_prompt, secrets
from buzz_core.personas.delegation import CHANNEL
from buzz_core.personas.formats import spec
from buzz_core.personas.formats.claude import ENGRAM_SERVER
from buzz_core.personas.model import (
    BLANK,
    CLAUDE,
    CODEX,
    COPILOT,
    CURSOR,
    GEMINI,
    OPENCODE,
    ROUTER,
    WORKER,
    Persona,
    slug,
)
from buzz_core.personas.parsing import file_tree, values
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import InvalidValue
from buzz_core.personas.project.cycles import Handoffs
from buzz_core.personas.project.loader import Project, SpecFile
from buzz_core.personas.proposals import starters
from buzz_core.personas.proposals.project_facts import ProjectFacts
from buzz_core.personas.proposals.proposal import ToolReason, propose
from buzz_core.personas.sync.outputs import TARGETS, refusal
from buzz_tui.screens.studio.field_values import FieldInput, from_input, parse_capability, to_input
from buzz_tui.screens.studio.steps import FIELDS, WizardField, WizardStep

PREVIEWS = {
    "Prompt": CHANNEL,
    "Spec": "",
    "Claude": CLAUDE,
    "Copilot": COPILOT,
    "Codex": CODEX,
    "Gemini": GEMINI,
    "OpenCode": OPENCODE,
    "Cursor": CURSOR,
}
_PROPOSED_FROM = ("name", "description", "role")


class SpecDraft:
    def __init__(
        self,
        project: Project,
        edited: SpecFile | None = None,
        start: Persona | None = None,
        *,
        proposes: bool = False,
        is_starter: bool = False,
    ) -> None:
        """If it `proposes`, each field that the user has not changed follows the sentence."""
        self.project, self.edited, self.proposes = project, edited, proposes
        self._base = edited.persona if edited else start or Persona(role=WORKER)
        self._untouched = _inputs_of(self._base)
        self.typed: dict[str, FieldInput] = dict(self._untouched)
        self.reasons: dict[str, ToolReason] = {}
        """Why each tool was proposed."""
        self.task = ""
        self._is_ours = proposes or is_starter
        self._usual = _inputs_of(Persona(role=WORKER))

    @property
    def role(self) -> str:
        return str(self.typed["role"])

    @property
    def draft(self) -> str:
        return draft_of(self._changed, self.task)

    def restore(self, draft: str) -> None:
        kept: dict[str, FieldInput] = {}
        with suppress(msgspec.DecodeError):
            kept = msgspec.json.decode(draft or "{}", type=dict[str, FieldInput])
        self.typed = dict(self._untouched)
        self.task = task if isinstance(task := kept.get("task"), str) else ""
        fitting = {k: v for k, v in kept.items() if type(v) is type(self._untouched.get(k))}
        # The sentence first, since the rest differs from what was proposed for that.
        self.enter({k: v for k, v in fitting.items() if k in _PROPOSED_FROM})
        self.enter(fitting)

    def enter(self, typed: dict[str, FieldInput]) -> None:
        self.task = str(typed.get("task", self.task))
        self.typed |= {name: x for name, x in typed.items() if name in self.typed}
        if not self._is_ours:
            return
        own = self._changed
        if self.proposes:
            self._propose()
        if "permissions" not in own:
            # A rule that was proposed must not take away a tool that the user ticks.
            lines = own.get("tools", _inputs_of(self._base)["tools"])
            ticked = [parse_capability(line).name for line in lines]
            self._base = replace(self._base, permissions=starters.permissions_for(ticked))
        kept = {name: self._untouched[name] for name in _PROPOSED_FROM}
        self._untouched = _inputs_of(self._base) | kept
        self._usual = self._untouched | {"role": WORKER}
        self.typed = self._untouched | own

    def is_unusual(self, field: WizardField) -> bool:
        """Whether it holds something besides the default, or what we proposed."""
        return self.typed[field.name] != self._usual[field.name]

    def shows_step(self, step: WizardStep) -> bool:
        return any(map(self.shows, step.fields))

    def shows(self, field: WizardField) -> bool:
        return _is_shown(field, self.typed)

    def result(self) -> tuple[Persona, dict[str, str]]:
        """Return the persona as far as it can be read, and by field what is wrong."""
        fields: dict[str, Any] = {}
        errors: dict[str, str] = {}
        for field in FIELDS:
            name = field.name
            if not self.shows(field):
                # It is not saved, unless it is already in a person's file and was hidden all along.
                if not self.edited or _is_shown(field, self._untouched):
                    fields[name] = getattr(BLANK, name)
            elif self.typed[name] != self._untouched[name]:
                try:
                    fields[name] = from_input(field, self.typed[name], getattr(self._base, name))
                except InvalidValue as error:
                    errors[name] = str(error)
        persona = replace(self._base, **fields)
        persona.id = persona.id if self.edited else slug(persona.name)
        is_new = not self.edited
        is_turned_on = persona.engram_mode == "autonomous" and (is_new or "engram_mode" in fields)
        if is_turned_on and not (self.project.has_engram or persona.names_engram):
            persona.mcp_servers = [*persona.mcp_servers, ENGRAM_SERVER]
        # A spec that was written by hand may break these rules, and can still be saved.
        broken = {k: v for k, v in self._errors(persona) if is_new or {k, "role"} & {*fields}}
        return persona, broken | errors

    def preview(self, name: str) -> tuple[str, str]:
        """Return a text and its language."""
        persona = self.result()[0]
        project = self.project
        try:
            if not PREVIEWS[name]:
                return file_tree.decode(self._spec_of(persona), ""), "yaml"
        except InvalidInput as problem:
            return str(problem), ""
        if not (persona.name and persona.description) and PREVIEWS[name] == CHANNEL:
            return "Give it a name and a job, and its prompt appears here.", ""
        bundle = project.bundle([persona := project.resolved(persona)])
        if target := TARGETS.get(PREVIEWS[name]):
            if why_not := refusal(persona, PREVIEWS[name]):
                return why_not, ""
            language = "toml" if PREVIEWS[name] == CODEX else "markdown"
            return target.write(persona, bundle).decode(), language
        return role_prompt.prompt_for(persona, bundle), "markdown"

    def warning(self) -> str:
        """Return a warning to show before saving, or an empty string."""
        persona = self.result()[0]
        for server in persona.all_servers:
            if server not in self._base.all_servers and (names := secrets.masked(server)[1]):
                name = names[0]
                return f"{name} looks like a secret, and specs are shared: write ${{{name}}}."
        if self._file:
            now = files.parse(file_tree.read_bytes(self._file), self._file).personas[0]
            for x in FIELDS:
                if len({repr(getattr(each, x.name)) for each in (self._base, persona, now)}) == 3:
                    return f"“{x.label}” was changed in the file meanwhile, and would be replaced."
        return ""

    def save(self) -> SpecFile:
        persona = self.result()[0]
        if self.edited is None:
            return SpecFile(editing.create_spec(self.project, persona), persona)
        if self._file:
            editing.change_spec(self._file, self._base, persona)
        else:
            file_tree.save(self.project.root / self.edited.file, spec.write(persona))
        return SpecFile(self.edited.file, persona)

    @property
    def _changed(self) -> dict[str, FieldInput]:
        return {name: x for name, x in self.typed.items() if x != self._untouched[name]}

    @cached_property
    def _facts(self) -> ProjectFacts:
        return facts_of(self.project)

    def _propose(self) -> None:
        workers = (x.id for x in self.project.members() if x.role == WORKER)
        proposed = propose(str(self.typed["description"]), self.role, self._facts, workers)
        self._base = replace(proposed.persona, role=str(self._untouched["role"]))
        self.reasons = proposed.reasons

    @property
    def _file(self) -> Path | None:
        """None for a new agent, and for one whose file was deleted meanwhile."""
        path = self.edited and self.project.root / self.edited.file
        return path if path and path.exists() else None

    def _spec_of(self, persona: Persona) -> bytes:
        if self.edited is None or (path := self._file) is None:
            return spec.write(persona)
        old = file_tree.read_bytes(path)
        return editing.changed_spec(old, self.edited.file, self._base, persona)

    def _keys_of(self, persona: Persona) -> FieldReader:
        name = Path(self.edited.file).name if self.edited else f"{persona.id}.yml"
        return FieldReader.from_yaml(file_tree.decode(self._spec_of(persona), name), name)

    def _cycle_with(self, persona: Persona) -> str:
        own = Handoffs(persona.id, persona.delegates_to, partial(self._keys_of, persona))
        try:
            cycle = self.project.cycle_with(own)
        except InvalidInput as problem:  # The file was spoiled meanwhile.
            return str(problem)
        return f"{cycle.file}:{cycle.line}: {cycle.reason}" if cycle else ""

    def _identity_errors(self, persona: Persona) -> Iterator[tuple[str, str]]:
        if not 3 <= len(persona.name) <= 80:
            yield "name", "Give a name of 3 to 80 characters."
        elif not persona.id:
            yield "name", "Its id needs a letter from a to z, or a digit."
        elif not self.edited and persona.id in self.project.specs:
            yield "name", f"An agent here has the id {persona.id} already."
        if not 10 <= len(persona.description) <= 600:
            yield "description", f"Write 10 to 600 characters; this is {len(persona.description)}."

    def _errors(self, persona: Persona) -> Iterator[tuple[str, str]]:
        yield from self._identity_errors(persona)
        if persona.role != ROUTER:
            if not persona.intents:
                yield "intents", "Give at least one, such as review."
            if not all(re.fullmatch(r"[a-z0-9_]+", x) for x in persona.intents):
                yield "intents", "Use only a-z, 0-9 and _."
        if not all(re.fullmatch(r"\w[\w-]*", skill.name) for skill in persona.skills):
            yield "skills", "A skill's id has only letters, digits, - and _."
        if not all(tool.name for tool in persona.tools):
            yield "tools", "Put the tool's name before the ::."
        if cycle := self._cycle_with(persona):
            yield "delegates_to", cycle
        if not persona.targets:
            yield "targets", "Tick at least one."


def draft_of(changed: dict[str, FieldInput], task: str) -> str:
    kept = changed | ({"task": task} if task else {})
    return msgspec.json.encode(kept).decode() if kept else ""


def facts_of(project: Project) -> ProjectFacts:
    """A test command that the project names itself is better than one that is guessed."""
    commands = dict(project.profile.placeholders.groups.get("commands", {}))
    with suppress(BuzzError):  # A task says what is wrong with the file.
        commands |= project_settings.read(project.root).checks
    named = (x for name, x in commands.items() if name.lower() in ("test", "tests"))
    return ProjectFacts.read(project.root, next(named, ""))


def _inputs_of(persona: Persona) -> dict[str, FieldInput]:
    return {x.name: to_input(x, getattr(persona, x.name)) for x in FIELDS}


def _is_shown(field: WizardField, typed: dict[str, FieldInput]) -> bool:
    if typed["role"] in field.hidden_for:
        return False
    if field.needs is None:
        return True
    other, wanted = field.needs
    return wanted in values.as_list(typed[other])
