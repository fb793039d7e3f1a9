"""Read any path that holds agents, in whichever format it is."""

import re
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from buzz_core.nostr import Keys
from buzz_core.personas.formats import (
    claude,
    codex,
    copilot,
    cursor,
    gemini,
    opencode,
    pack,
    persona_file,
    png,
    snapshot,
    spec,
)
from buzz_core.personas.model import Bundle
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import FileProblem
from buzz_core.personas.project import loader
from buzz_core.personas.project.cycles import DelegationGraph, Handoffs

_READERS = {"persona": persona_file} | {
    each.FAMILY: each for each in (claude, codex, copilot, cursor, gemini, opencode)
}
_FOLDERS = {f".{each}": each for each in ("claude", "cursor", "gemini", "opencode")}
_KNOWN = (
    "a pack, a .persona.md, a snapshot, a spec, or an agent of Claude Code, Copilot, Codex, "
    "Gemini CLI, OpenCode or Cursor"
)


def read(path: Path, keys: Keys | None = None) -> Bundle:
    """A spec in a project brings that project's skills and context packs."""
    try:
        is_folder = path.is_dir()
    except OSError as error:
        raise FileProblem.unreadable(path, error) from None
    if path.name == "plugin.json" and path.parent.name == ".plugin":
        return pack.read(pack.open_(path.parent.parent))
    if is_folder and not (path / pack.MANIFEST).exists() and loader.has_specs(path):
        return loader.load(path).team_bundle()
    data = b"" if is_folder else file_tree.read_bytes(path, snapshot.MAX_BYTES * 2)
    if is_folder or data.startswith(b"PK\x03\x04"):
        return pack.read(pack.open_(path))
    bundle = parse(data, path, keys)
    if not bundle.format.startswith(spec.RICH):
        return bundle
    (persona,) = bundle.personas
    folders = path.absolute().parents
    own = Handoffs(persona.id, persona.delegates_to, partial(_spec_keys, data, path))
    if len(folders) > 2 and folders[1].name in loader.FOLDERS:
        project = loader.load(folders[2], with_specs=bool(own.to))
        cycle = project.cycle_with(own)
        bundle = replace(project.bundle([persona]), format=bundle.format)
    else:
        cycle = DelegationGraph([own]).problem_of(persona.id)
    if cycle:
        raise cycle
    return bundle


def parse(data: bytes, path: Path, keys: Keys | None = None) -> Bundle:
    suffix = path.suffix.lower()
    if not data.strip():
        raise FileProblem(path, "It is empty. Save or export it again.")
    if data.startswith(png.MAGIC) or (suffix in (".json", ".png") and not _is_json_spec(data)):
        return snapshot.read(data, path, keys)
    if suffix in (".yml", ".yaml", ".json"):
        reader = _spec_keys(data, path)
        return Bundle(format=spec.form_of(reader), personas=[spec.read(reader)])
    text = _text_of(data, path)
    if suffix not in (".toml", ".md"):
        raise FileProblem(path, f"Its format cannot be told from its name. Give {_KNOWN}.")
    format_ = "codex" if suffix == ".toml" else _markdown_format(text, path)
    return Bundle(format=format_, personas=[_READERS[format_].read(text, path)])


def _text_of(data: bytes, path: Path) -> str:
    return file_tree.decode(file_tree.check_size(data, file_tree.MAX_TEXT_BYTES, path), path)


def _spec_keys(data: bytes, path: Path) -> FieldReader:
    read_keys = FieldReader.from_json if path.suffix.lower() == ".json" else FieldReader.from_yaml
    return read_keys(_text_of(data, path), path)


def _is_json_spec(data: bytes) -> bool:
    return b'"format"' not in data and re.search(rb'"(role|_metadata)"\s*:', data) is not None


def _markdown_format(text: str, path: Path) -> str:
    name, folders = path.name.lower(), path.absolute().parts[-4:-1]
    if name.endswith(".persona.md"):
        return "persona"
    if nearest := next((x for x in reversed(folders) if x in _FOLDERS), None):
        return _FOLDERS[nearest]
    if folders[-2:] in (("opencode", "agent"), ("opencode", "agents")):  # Within ~/.config.
        return "opencode"
    if name.endswith((".agent.md", ".chatmode.md")) or ".github" in folders:
        return "copilot"
    head, _ = FieldReader.from_markdown(text, path)
    if gemini.is_own(head):
        return "gemini"
    if head.has("display_name"):
        return "persona"
    if opencode.is_own(head):
        return "opencode"
    if any(map(head.has, cursor.OWN_KEYS)):
        return "cursor"
    return "copilot" if any(key in head.unread for key in copilot.OWN_KEYS) else "claude"
