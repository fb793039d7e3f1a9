"""Change some keys of a person's YAML file. Its comments, order and other keys stay."""

import codecs
import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import walk_tree
from ruamel.yaml.util import load_yaml_guess_indent

from buzz_core.errors import InvalidInput
from buzz_core.personas import sheet, tree, yaml_text
from buzz_core.personas.convert import Converted, Loss, convert
from buzz_core.personas.formats import spec
from buzz_core.personas.model import BLANK, Bundle, Persona, slug
from buzz_core.personas.problems import Problem
from buzz_core.personas.project import Project
from buzz_core.personas.sheet import Sheet, keys_along, pop_along
from buzz_core.personas.teams import Team


def create_spec(project: Project, persona: Persona) -> str:
    return _create(
        project, f"agents/{persona.id}.yml", spec.write(persona), persona.id in project.specs
    )


def change_spec(path: Path, before: Persona, after: Persona) -> None:
    """Only what differs is written, so a hand edit made meanwhile to another key survives."""
    tree.save(path, changed_spec(sheet.bytes_of(path), path, before, after))


def changed_spec(old: bytes, file: object, before: Persona, after: Persona) -> bytes:
    with _editing(old, file) as (data, result):
        form = spec.form_of(Sheet(data, file))
        for name, paths in spec.PATHS.items():
            if getattr(before, name) != getattr(after, name):
                found = [path for path in paths.split() if keys_along(data, path)]
                is_default = getattr(after, name) == getattr(BLANK, name)
                for path in found[not is_default :]:
                    pop_along(data, keys_along(data, path) or [])
                if not is_default:
                    _set(
                        data,
                        found[0] if found else spec.path_of(name, form),
                        spec.plain(after, name, form),
                    )
    return result.getvalue()


def save_team(
    project: Project, team: Team | None, name: str, about: str, members: list[str]
) -> str:
    """Return the team's id."""
    if not (team or slug(name)) or not name.strip():
        raise InvalidInput("Give the team a name that has a letter from a to z, or a digit.")
    fields: dict[str, Any] = {"name": name.strip(), "description": about.strip()}
    if team is None:
        data = {"id": slug(name), **fields, "agents": {"enable": members}}
        if (
            project.state.team is None
        ):  # A project's only team is in use, and a new one is not to be.
            project.choose_team(project.team.id if project.team else "")
            project.save_state()
        _create(
            project,
            f"teams/{slug(name)}.yml",
            yaml_text.dump(data).encode(),
            slug(name) in project.teams,
        )
        return slug(name)
    with _editing(sheet.bytes_of(project.root / team.file), team.file) as (data, result):
        for key, value in fields.items():
            if value != getattr(team, key):
                _set(data, key, value)
        if set(members) != set(filter(team.has, project.specs)):
            _set(
                data,
                "agents.enable",
                [x for x in team.enabled or () if x not in project.specs] + members,
            )
            if disabled := keys_along(data, "agents.disable"):
                pop_along(data, disabled)
    tree.save(project.root / team.file, result.getvalue())
    return team.id


def adopt(project: Project, bundle: Bundle) -> list[Loss]:
    """Add agents of any format as specs, with their skills and team. Return what did not fit."""
    skills = {path: data for path, data in bundle.files.items() if path.startswith("skills/")}
    others = {path: data for path, data in bundle.files.items() if path not in skills}
    specs = convert(replace(bundle, files=others, name=""), spec.RICH)
    ids = [Path(name).stem for name in specs.files]
    if taken := sorted(project.specs.keys() & set(ids)):
        raise InvalidInput(f"This project has a {taken[0]} already. Rename that one first.")
    files = {f"agents/{name}": data for name, data in specs.files.items()} | skills
    Converted(files, is_folder=True, losses=[]).save(project.root / project.folder)
    if ids[1:] and slug(bundle.name) and slug(bundle.name) not in project.teams:
        save_team(project, None, bundle.name, bundle.description, ids)
    return specs.losses


def _create(project: Project, name: str, data: bytes, is_taken: bool) -> str:
    path = f"{project.folder}/{name}"
    if is_taken or (project.root / path).exists():
        raise InvalidInput(f"This project has a {Path(name).stem} already. Choose another name.")
    tree.save(project.root / path, data)
    return path


@contextmanager
def _editing(old: bytes, file: object) -> Iterator[tuple[Any, io.BytesIO]]:
    text, result, yaml = sheet.decoded(old, file), io.BytesIO(), YAML()
    Sheet.of_yaml(text, file)  # Our limits and our messages come first.
    yaml.preserve_quotes, yaml.width = True, 2**30
    try:
        data, indent, dash = load_yaml_guess_indent(text, yaml=yaml)
    except YAMLError:
        raise Problem(
            file, "It cannot be changed from here with its comments kept. Edit it by hand."
        ) from None
    yaml.indent(
        mapping=_key_indent(text), sequence=max(indent or 2, (dash or 0) + 2), offset=dash or 0
    )
    yaml.explicit_start = text.lstrip().startswith("---")
    yield data, result
    yaml.dump(data, written := io.StringIO())
    new = written.getvalue().replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
    result.write(codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + new)


def _key_indent(text: str) -> int:
    lines = [
        line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")
    ]
    nested = (b for a, b in itertools.pairwise(lines) if a[0] != " " and a.rstrip().endswith(":"))
    return next(
        (len(x) - len(x.lstrip()) for x in nested if x[0] == " " and x.lstrip()[0] != "-"), 2
    )


def _set(data: Any, path: str, value: object) -> None:
    *holders, last = path.split(".")
    for wanted in holders:
        key = (keys_along(data, wanted) or [wanted])[0]
        if not isinstance(data.get(key), dict):
            data[key] = {}
        data = data[key]
    key, held = (keys_along(data, last) or [last])[0], [value]
    walk_tree(held)  # A text of several lines is written as a block.
    if isinstance(value, list) and isinstance(data.get(key), list):
        _align(data[key], value)
    else:
        data[key] = held[0]


def _align(old: Any, new: list[Any]) -> None:
    """Change a list in place, so that the items that stay keep their comments."""
    for index in reversed(range(len(old))):
        if old[index] not in new:
            _remove(old, index)
    for index, item in enumerate(new):
        if index >= len(old) or old[index] != item:
            old.insert(index, item)
    while len(old) > len(new):
        _remove(old, len(old) - 1)


def _remove(items: Any, index: int) -> None:
    """The parser hangs the lines after an item on it, and those are about what follows."""
    comment = (getattr(getattr(items, "ca", None), "items", {}).get(index) or [None])[0]
    following = comment.value.partition("\n")[2] if comment else ""
    del items[index]
    if comment and following.strip() and index:
        slot = items.ca.items.setdefault(index - 1, [None] * 4)
        comment.value = (slot[0].value if slot[0] else "\n") + following
        slot[0] = comment
