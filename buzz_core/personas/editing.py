"""Create and change a project's specs and teams. A file's comments, order and other keys stay."""

import codecs
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from buzz_core import yaml_text
from buzz_core.errors import InvalidInput
from buzz_core.personas.convert import Conversion, LostField, convert
from buzz_core.personas.formats import spec
from buzz_core.personas.model import BLANK, Bundle, Persona, slug
from buzz_core.personas.parsing import field_reader, file_tree, values, yaml_editor
from buzz_core.personas.parsing.field_reader import FieldReader, find_keys, pop_keys
from buzz_core.personas.parsing.problems import FileProblem, InvalidValue
from buzz_core.personas.project.cycles import DelegationGraph, Handoffs
from buzz_core.personas.project.loader import Project
from buzz_core.personas.project.teams import Team

_ENTRY_KEYS = ("when", "priority", "type", "command", "args", "env", "url", "headers")
_BY_HAND = "It cannot be changed from here with its comments kept. Edit it by hand."


def create_spec(project: Project, persona: Persona) -> str:
    name = f"agents/{persona.id}.yml"
    return _create(project, name, spec.write(persona), persona.id in project.specs)


def change_spec(path: Path, before: Persona, after: Persona) -> None:
    """Only what differs is written, so a hand edit made meanwhile to another key survives."""
    file_tree.save(path, changed_spec(file_tree.read_bytes(path), path, before, after))


def changed_spec(old: bytes, file: object, before: Persona, after: Persona) -> bytes:
    data = _editable(old, file)
    form = spec.form_of(FieldReader(data, file))
    for name, paths in spec.PATHS.items():
        if getattr(before, name) == getattr(after, name):
            continue
        found = [path for path in paths.split() if find_keys(data, path)]
        if getattr(after, name) != getattr(BLANK, name):
            path = found.pop(0) if found else spec.path_of(name, form)
            _set(data, path, spec.yaml_value(after, name, form), spec.CONVERTERS[name])
        for path in found:
            pop_keys(data, find_keys(data, path) or [])
    return _rewritten(old, file, data)


def save_team(
    project: Project, team: Team | None, name: str, about: str, members: list[str]
) -> str:
    """Return the team's id."""
    if not (team or slug(name)) or not name.strip():
        raise InvalidInput("Give the team a name that has a letter from a to z, or a digit.")
    fields: dict[str, Any] = {"name": name.strip(), "description": about.strip()}
    if team is None:
        id_ = slug(name)
        data = {"id": id_, **fields, "agents": {"enable": members}}
        # A project's only team is in use, and a new one is not to be.
        if project.state.team is None:
            project.choose_team(project.team.id if project.team else "")
            project.save_state()
        _create(project, f"teams/{id_}.yml", yaml_text.dump(data).encode(), id_ in project.teams)
        return id_
    old = file_tree.read_bytes(project.root / team.file)
    data = _editable(old, team.file)
    for key, value in fields.items():
        if value != getattr(team, key):
            _set(data, key, value)
    if set(members) != set(filter(team.has, project.specs)):
        without_spec = [x for x in team.enabled or () if x not in project.specs]
        _set(data, "agents.enable", without_spec + members)
        if disabled := find_keys(data, "agents.disable"):
            pop_keys(data, disabled)
    file_tree.save(project.root / team.file, _rewritten(old, team.file, data))
    return team.id


def add_bundle(project: Project, bundle: Bundle) -> list[LostField]:
    """Add agents of any format as specs, with their skills and team. Return what did not fit."""
    skills = {path: data for path, data in bundle.files.items() if path.startswith("skills/")}
    others = {path: data for path, data in bundle.files.items() if path not in skills}
    is_team = len(bundle.personas) > 1 and slug(bundle.name) not in ("", *project.teams)
    left = replace(bundle, files=others, name="", description="" if is_team else bundle.description)
    specs = convert(left, spec.RICH)
    ids = [Path(name).stem for name in specs.files]
    if taken := sorted(project.specs.keys() & set(ids)):
        raise InvalidInput(
            f"An agent here has the id {taken[0]} already. "
            f"To replace it, first delete {project.specs[taken[0]].file}."
        )
    _check_for_cycles(project, specs.files)
    files = {f"agents/{name}": data for name, data in specs.files.items()} | skills
    Conversion(files, is_folder=True, losses=[]).save(project.root / project.folder)
    if is_team:
        save_team(project, None, bundle.name, bundle.description, ids)
    return specs.losses


def add_team(
    project: Project, name: str, about: str, members: list[str], new: list[Persona]
) -> None:
    """Add a team, unless it is there, with the specs of its new members."""
    specs = {f"{persona.id}.yml": spec.write(persona) for persona in new}
    _check_for_cycles(project, specs)
    files = {f"agents/{file}": data for file, data in specs.items()}
    if files:
        Conversion(files, is_folder=True, losses=[]).save(project.root / project.folder)
    if slug(name) not in project.teams:
        save_team(project, None, name, about, members)


def _check_for_cycles(project: Project, new: dict[str, bytes]) -> None:
    added = []
    for name, data in new.items():
        keys = partial(FieldReader.from_yaml, data.decode(), f"{project.folder}/agents/{name}")
        persona = spec.read(keys())
        added.append(Handoffs(persona.id, persona.delegates_to, keys))
    for present in project.handoffs():
        # The last handoff of a cycle is blamed, and that should be in a file that exists.
        graph = DelegationGraph([*added, *present])
        for each in added:
            if cycle := graph.problem_of(each.agent):
                raise cycle


def _create(project: Project, name: str, data: bytes, is_taken: bool) -> str:
    path = f"{project.folder}/{name}"
    if is_taken or (project.root / path).exists():
        raise InvalidInput(f"The id {Path(name).stem} is in use already. Choose another name.")
    file_tree.save(project.root / path, data)
    return path


def _editable(old: bytes, file: object) -> dict[str, Any]:
    data = field_reader.load_yaml(file_tree.decode(old, file), file)
    if not isinstance(data, dict):
        raise FileProblem(file, _BY_HAND)
    return dict(yaml_editor.deep_copy(data))


def _rewritten(old: bytes, file: object, data: dict[str, Any]) -> bytes:
    """The file keeps its line endings, and its byte order mark."""
    text = yaml_editor.edited(file_tree.decode(old, file), data)
    if text is None:
        raise FileProblem(file, _BY_HAND)
    if b"\r\n" in old:
        text = text.replace("\n", "\r\n")
    return text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")


def _set(data: Any, path: str, value: object, read: values.Converter = values.texts) -> None:
    data, key = field_reader.place_for(data, path)
    if isinstance(value, list) and isinstance(data.get(key), list):
        value = _with_old_items(data[key], value, read)
    data[key] = value


def _with_old_items(old: list[Any], new: list[Any], read: values.Converter) -> list[Any]:
    """Return the new list. The items that stay keep their spelling and their unknown keys."""

    def meaning(item: Any) -> object:
        with suppress(InvalidValue):
            return read([item])
        return item

    unused, items = list(old), []
    for item in new:
        wanted = meaning(item)
        if equal := [each for each in unused if meaning(each) == wanted]:
            unused.remove(equal[0])
            items.append(equal[0])
        elif changed := [each for each in unused if yaml_editor.is_same_entry(each, item)]:
            unused.remove(changed[0])
            items.append(item | {k: v for k, v in changed[0].items() if k not in _ENTRY_KEYS})
        else:
            items.append(item)
    return items
