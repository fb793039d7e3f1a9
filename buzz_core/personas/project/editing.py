"""Change some keys of a person's YAML file. Its comments, order and other keys stay."""

import codecs
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import walk_tree
from ruamel.yaml.util import load_yaml_guess_indent

from buzz_core.errors import InvalidInput
from buzz_core.personas.convert import Converted, Loss, convert
from buzz_core.personas.formats import spec
from buzz_core.personas.model import BLANK, Bundle, Persona, slug
from buzz_core.personas.parsing import field_reader, file_tree, values, yaml_text
from buzz_core.personas.parsing.field_reader import FieldReader, InvalidValue, keys_along, pop_along
from buzz_core.personas.parsing.problems import FileProblem
from buzz_core.personas.project.cycles import DelegationGraph, Handoffs
from buzz_core.personas.project.loader import Project
from buzz_core.personas.project.teams import Team

_ENTRY_KEYS = ("when", "priority", "type", "command", "args", "env", "url", "headers")


def create_spec(project: Project, persona: Persona) -> str:
    return _create(
        project, f"agents/{persona.id}.yml", spec.write(persona), persona.id in project.specs
    )


def change_spec(path: Path, before: Persona, after: Persona) -> None:
    """Only what differs is written, so a hand edit made meanwhile to another key survives."""
    file_tree.save(path, changed_spec(field_reader.bytes_of(path), path, before, after))


def changed_spec(old: bytes, file: object, before: Persona, after: Persona) -> bytes:
    with _editing(old, file) as (data, result):
        form = spec.form_of(FieldReader(data, file))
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
                        spec.CONVERTERS[name],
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
        # A project's only team is in use, and a new one is not to be.
        if project.state.team is None:
            project.choose_team(project.team.id if project.team else "")
            project.save_state()
        _create(
            project,
            f"teams/{slug(name)}.yml",
            yaml_text.dump(data).encode(),
            slug(name) in project.teams,
        )
        return slug(name)
    with _editing(field_reader.bytes_of(project.root / team.file), team.file) as (data, result):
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
    file_tree.save(project.root / team.file, result.getvalue())
    return team.id


def adopt(project: Project, bundle: Bundle) -> list[Loss]:
    """Add agents of any format as specs, with their skills and team. Return what did not fit."""
    skills = {path: data for path, data in bundle.files.items() if path.startswith("skills/")}
    others = {path: data for path, data in bundle.files.items() if path not in skills}
    is_team = bool(bundle.personas[1:]) and slug(bundle.name) not in ("", *project.teams)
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
    Converted(files, is_folder=True, losses=[]).save(project.root / project.folder)
    if is_team:
        save_team(project, None, bundle.name, bundle.description, ids)
    return specs.losses


def _check_for_cycles(project: Project, new: dict[str, bytes]) -> None:
    added = []
    for name, data in new.items():
        keys = partial(FieldReader.of_yaml, data.decode(), f"{project.folder}/agents/{name}")
        added.append(Handoffs((persona := spec.read(keys())).id, persona.delegates_to, keys))
    for present in project.handoffs():
        chart = DelegationGraph(
            [*added, *present]
        )  # So that a file which exists is the one that is named.
        for each in added:
            if cycle := chart.problem_of(each.agent):
                raise cycle


def _create(project: Project, name: str, data: bytes, is_taken: bool) -> str:
    path = f"{project.folder}/{name}"
    if is_taken or (project.root / path).exists():
        raise InvalidInput(f"The id {Path(name).stem} is in use already. Choose another name.")
    file_tree.save(project.root / path, data)
    return path


@contextmanager
def _editing(old: bytes, file: object) -> Iterator[tuple[Any, io.BytesIO]]:
    text, result, yaml = field_reader.decoded(old, file), io.BytesIO(), YAML()
    FieldReader.of_yaml(text, file)  # Our limits and our messages come first.
    yaml.preserve_quotes, yaml.width = True, 2**30
    by_hand = FileProblem(
        file, "It cannot be changed from here with its comments kept. Edit it by hand."
    )
    # The library hangs a comment on the value before it, and so would lose it with that value.
    lines, remarks = _without_remarks(text)
    try:
        data, indent, dash = load_yaml_guess_indent(bare := "".join(lines), yaml=yaml)
        if data is None:
            raise by_hand
        yaml.indent(
            mapping=_key_indent(text), sequence=max(indent or 2, (dash or 0) + 2), offset=dash or 0
        )
        yaml.explicit_start = bare.startswith("---")
        yield data, result
        yaml.dump(data, written := io.StringIO())
    except (YAMLError, KeyError):
        raise by_hand from None
    wanted = yaml_text.load(dumped := written.getvalue(), file)
    flush = [[line.lstrip(" \t") for line in each] for each in remarks]
    attempts = (
        _with_remarks(lines, kept, body)
        for body in (_with_untouched_keys(bare, dumped, file), dumped)
        for kept in (remarks, flush)
    )
    if (new := next((x for x in attempts if _means(x, wanted)), None)) is None:
        raise by_hand
    new = new.replace("\n", "\r\n" if b"\r\n" in old else "\n")
    result.write(codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + new.encode())


def _means(text: str, wanted: object) -> bool:
    try:
        return bool(yaml_text.load(text, "") == wanted)
    except FileProblem:
        return False


def _lines(text: str) -> list[str]:
    """As YAML counts them."""
    return re.findall(r".*?[\n\x85\u2028\u2029]", text if text.endswith("\n") else f"{text}\n")


def _without_remarks(text: str) -> tuple[list[str], list[list[str]]]:
    """Return the other lines, and the comments and blank lines before each and after the last."""
    lines, remarks = list[str](), [list[str]()]
    within_values = yaml_text.continued_lines(text)
    for number, line in enumerate(_lines(text)):
        if line.strip(" \t")[0] in "#\n" and number not in within_values:
            remarks[-1].append(line)
        else:
            lines.append(line)
            remarks.append([])
    return lines, remarks


def _with_remarks(old: list[str], remarks: list[list[str]], text: str) -> str:
    new = _lines(text)
    before: list[list[str]] = [[] for _ in range(len(new) + 1)]
    for _, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        for number in range(start, end):
            before[min(first + number - start, last)] += remarks[number]
    before[-1] += remarks[-1]
    for number in sorted(yaml_text.continued_lines(text)):
        before[number + 1][:0], before[number] = before[number], []
    return "".join("".join(each) + line for each, line in zip(before, [*new, ""], strict=True))


def _with_untouched_keys(old: str, new: str, file: object) -> str:
    """The library would wrap and indent these in its own way."""
    was, now = yaml_text.load(old, file), yaml_text.load(new, file)
    kept = {k: v for k, v in _by_key(old).items() if k is None or was.get(k) == now.get(k)}
    return "".join(kept.get(key, text) for key, text in _by_key(new).items())


def _by_key(text: str) -> dict[str | None, str]:
    """Return the text of each top key, and under None what comes before the first."""
    top, lines = yaml_text.outline(text), _lines(text)
    pairs = top.value if top and not top.flow_style else []
    names = [None, *(key.value for key, _ in pairs)]
    starts = [0, *(key.start_mark.line for key, _ in pairs), len(lines)]
    spans = zip(names, itertools.pairwise(starts), strict=True)
    return {name: "".join(lines[start:end]) for name, (start, end) in spans}


def _key_indent(text: str) -> int:
    lines = [
        line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")
    ]
    nested = (b for a, b in itertools.pairwise(lines) if a[0] != " " and a.rstrip().endswith(":"))
    return next(
        (len(x) - len(x.lstrip()) for x in nested if x[0] == " " and x.lstrip()[0] != "-"), 2
    )


def _set(data: Any, path: str, value: object, read: values.Converter = values.texts) -> None:
    *holders, last = path.split(".")
    for wanted in holders:
        key = (keys_along(data, wanted) or [wanted])[0]
        if not isinstance(data.get(key), dict):
            data[key] = {}
        data = data[key]
    key, held = (keys_along(data, last) or [last])[0], [value]
    walk_tree(held)  # A text of several lines is written as a block.
    if isinstance(value, list) and isinstance(data.get(key), list):
        _align(data[key], value, read)
    elif isinstance(value, dict) and isinstance(data.get(key), dict):
        _update(data[key], value, list(data[key]))
    else:
        data[key] = held[0]


def _update(old: Any, new: dict[str, Any], known: Iterable[str]) -> None:
    for key in known:
        if key in old and key not in new:
            del old[key]
    for key, value in new.items():
        if key not in old or old[key] != value:
            old[key] = value


def _align(old: Any, new: list[Any], read: values.Converter) -> None:
    """Change a list in place, so that the items that stay keep their comments and unknown keys."""

    def meaning(item: Any) -> object:
        with suppress(InvalidValue):
            return read([item])
        return item

    for index, item in enumerate(new):
        later, wanted = range(index, len(old)), meaning(item)
        found = next((n for n in later if meaning(old[n]) == wanted), None)
        if found is None:
            found = next((n for n in later if _is_same_entry(old[n], item)), None)
            if found is not None:
                _update(old[found], item, _ENTRY_KEYS)
        if found is None:
            old.insert(index, item)
        elif found != index:
            comment, moved = old.ca.items.get(found), old[found]
            del old[found]
            old.insert(index, moved)
            old.ca.items.update({index: comment} if comment else {})
    while len(old) > len(new):
        del old[len(old) - 1]


def _is_same_entry(old: Any, new: Any) -> bool:
    """An entry's first key names it."""
    is_keyed = isinstance(old, dict) and isinstance(new, dict)
    return is_keyed and next(iter(new.items())) in old.items()
