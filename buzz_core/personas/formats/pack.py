"""Buzz's persona pack: a manifest, personas, skills, MCP servers and hooks."""

import base64
import json
import os
import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any

import filetype
from msgspec.structs import replace

from buzz_core.personas.formats import persona_file
from buzz_core.personas.formats.persona_file import FAMILY
from buzz_core.personas.model import (
    Bundle,
    Capability,
    McpServerSpec,
    Persona,
    PersonaTriggers,
    skill_of,
    slug,
)
from buzz_core.personas.parsing import file_tree, values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras, without_empty
from buzz_core.personas.parsing.file_tree import FileTree
from buzz_core.personas.parsing.problems import FileProblem, FileProblems

MANIFEST = ".plugin/plugin.json"
MAX_AVATAR_BYTES = 2 * 2**20
_MAX_PERSONAS = 1000
_MAX_WARNINGS = 50
_KEPT = ("$schema", "author", "license", "homepage", "repository", "keywords", "engines")


def open_(path: Path) -> FileTree:
    if not os.path.lexists(path):
        raise FileProblem(path, "There is no such folder or zip. Check the path.")
    return file_tree.FolderTree(path) if path.is_dir() else file_tree.unzipped(path, MANIFEST)


def read(files: FileTree) -> Bundle:
    if not files.has(MANIFEST):
        raise FileProblem(
            files.label(MANIFEST), "A pack needs this file, with id, name, version and personas."
        )
    manifest = FieldReader.from_json(files.text(MANIFEST), files.label(MANIFEST))
    bundle = Bundle(
        format="pack",
        id=manifest.require("id", '"id": "com.example.team"'),
        name=manifest.require("name", '"name": "My team"'),
        version=manifest.require("version", '"version": "0.1.0"'),
        description=manifest.text("description"),
        instructions=_declared(files, manifest, "pack_instructions", "instructions.md")[0].strip(),
    )
    defaults = _defaults(manifest.section("defaults"), bundle)
    servers = _shared_servers(*_declared(files, manifest, "mcp_config", ".mcp.json"), bundle)
    text, name = _declared(files, manifest, "hooks_config", "hooks/hooks.json")
    scripts = FieldReader.from_json(text or "{}", name).unread
    hooks = FieldReader({"hooks": scripts}, name, text).take("hooks", persona_file.hooks) or {}
    personas = _personas(files, manifest, defaults)
    skills = _skills(files, bundle)
    claimed = {skill for persona in personas for skill in persona.skills}
    unclaimed = [skill for skill in map(Capability, skills) if skill not in claimed]
    for persona in personas:
        own = {server.id: server for server in (*servers, *persona.mcp_servers)}
        persona.mcp_servers = [own[id_] for id_ in sorted(own)]
        persona.hooks = without_empty(hooks | persona.hooks)
        persona.skills += unclaimed
        persona.version = bundle.version
        _gather_files(files, persona, bundle)
    _warn_of_keys(manifest, _KEPT, bundle)
    return replace(bundle, personas=personas, extras=manifest.extras(FAMILY))


def write(bundle: Bundle) -> dict[str, bytes]:
    """Every persona gets its resolved values, so the pack needs no defaults."""
    files = dict(bundle.files)
    first = bundle.personas[0]
    paths = []
    for persona in bundle.personas:
        name = persona_file.name_of(persona)
        if picture := avatar_of(persona):
            extension = filetype.guess_extension(picture) or "png"
            persona = replace(persona, avatar=f"avatars/{name}.{extension}")
            files[persona.avatar] = picture
        paths.append(f"agents/{name}.persona.md")
        files[paths[-1]] = persona_file.write(persona, bundle)
    manifest: dict[str, Any] = {
        "id": bundle.id or slug(bundle.name or first.id) or "pack",
        "name": bundle.name or first.name,
        "version": bundle.version or first.version or "1.0.0",
        "description": bundle.description or first.description,
        "personas": paths,
    }
    if bundle.instructions:
        manifest["pack_instructions"] = "instructions.md"
        files["instructions.md"] = f"{bundle.instructions}\n".encode()
    files.pop("hooks/hooks.json", None)
    add_extras(manifest, bundle.extras.get(FAMILY, {}))
    text = json.dumps(manifest, indent=2, ensure_ascii=False)
    return files | {MANIFEST: f"{text}\n".encode()}


def environment(persona: Persona, runtime: str | None = None) -> dict[str, str]:
    """Return the variables through which a runtime learns the persona's model."""
    prefix = "BUZZ_AGENT" if (runtime or persona.runtime) == "buzz-agent" else "GOOSE"
    given = {
        f"{prefix}_PROVIDER": persona.provider,
        f"{prefix}_MODEL": persona.model,
        "GOOSE_TEMPERATURE": persona.temperature,
        "GOOSE_CONTEXT_LIMIT": persona.max_context_tokens,
    }
    return {name: str(value) for name, value in given.items() if value not in (None, "")}


def avatar_of(persona: Persona) -> bytes | None:
    heading, _, content = persona.avatar.partition(",")
    with suppress(ValueError):
        if heading.startswith("data:") and heading.endswith(";base64"):
            return base64.b64decode(content)
    return None


def data_url(picture: bytes) -> str:
    type_ = filetype.guess_mime(picture) or "image/png"
    return f"data:{type_};base64,{base64.b64encode(picture).decode()}"


def _declared(files: FileTree, manifest: FieldReader, key: str, usual: str) -> tuple[str, str]:
    """Return a file's text and name. One that is not declared is read if it is there."""
    path = manifest.text(key) or (usual if files.has(usual) else "")
    return (_text_of(files, manifest, key, path) if path else "", files.label(path or usual))


def _text_of(files: FileTree, manifest: FieldReader, key: str, path: str) -> str:
    """A wrong path is the manifest's fault, so the message points there."""
    path = path.replace("\\", "/")
    if not file_tree.is_inside(path):
        raise manifest.problem(key, persona_file.OUTSIDE_PACK.format(path))
    if not files.has(path):
        raise manifest.problem(key, f"There is no “{path}”. Add it, or fix the path.")
    text = files.text(path)
    if path.endswith(".json") and not text.strip():
        raise FileProblem(files.label(path), "It is empty. Write {} in it, or remove it.")
    return text


def _defaults(defaults: FieldReader, bundle: Bundle) -> dict[str, Any]:
    if isinstance(triggers := defaults.unread.get("triggers"), dict):
        known = PersonaTriggers.__struct_fields__
        _warn_of_keys(defaults.section("triggers", triggers), known, bundle)
    fields = persona_file.behaviour_in(defaults)
    _warn_of_keys(defaults, (), bundle)
    return fields


def _shared_servers(text: str, name: str, bundle: Bundle) -> list[McpServerSpec]:
    config = FieldReader.from_json(text or "{}", name)
    servers = config.take("mcpServers", values.servers(FAMILY)) or []
    for server in [each for each in servers if not each.command][:_MAX_WARNINGS]:
        reason = "It has no command, so it is left out. A pack can hold only stdio servers."
        bundle.warnings.append(str(config.problem(f"mcpServers.{server.id}", reason)))
    return [server for server in servers if server.command]


def _personas(files: FileTree, manifest: FieldReader, defaults: dict[str, Any]) -> list[Persona]:
    personas: dict[str, Persona] = {}
    problems = []
    paths = manifest.require("personas", '"personas": ["agents/scout.persona.md"]', values.texts)
    if len(paths) > _MAX_PERSONAS:
        raise manifest.problem("personas", f"It lists over {_MAX_PERSONAS:,}. Split the pack.")
    for number, path in enumerate(paths):
        try:
            text = _text_of(files, manifest, f"personas.{number}", path)
            persona = persona_file.read(text, files.label(path), defaults)
            if personas.setdefault(persona.id.lower(), persona) is not persona:
                head, _ = FieldReader.from_markdown(text, files.label(path))
                raise head.problem("name", f"Another persona is called {persona.id}. Rename one.")
        except FileProblem as problem:
            problems.append(problem)
    if problems:
        raise FileProblems(problems)
    return list(personas.values())


def _skills(files: FileTree, bundle: Bundle) -> list[str]:
    found, names = files.files("skills"), []
    for path in (x for x in found if x.count("/") == 2 and x.endswith("/SKILL.md")):
        file, folder = files.label(path), skill_of(path)
        try:
            head, _ = FieldReader.from_markdown(file_tree.decode(found[path], file), file)
            name = head.require("name", "name: deploy")
            head.require("description", "description: How to ship")
        except FileProblem as problem:
            bundle.warnings.append(f"{problem} Until then the skill is left out.")
            continue
        if name != folder:
            mismatch = head.problem("name", f"It differs from its folder. Make it “{folder}”.")
            bundle.warnings.append(str(mismatch))
        names.append(folder)
    bundle.files |= {path: data for path, data in found.items() if skill_of(path) in names}
    return names


def _gather_files(files: FileTree, persona: Persona, bundle: Bundle) -> None:
    """A hook may call the scripts beside it, so those come too."""
    for script in persona.hooks.values():
        if not files.has(script):
            reason = "This hook is missing. Add it, or fix its path."
            bundle.warnings.append(str(FileProblem(files.label(script), reason)))
        elif script not in bundle.files:
            bundle.files[script] = files.read(script, file_tree.MAX_FILE_BYTES)
            if folder := posixpath.dirname(script):
                bundle.files |= files.files(folder)
    if persona.avatar and file_tree.is_inside(persona.avatar) and files.has(persona.avatar):
        try:
            picture = files.read(persona.avatar, MAX_AVATAR_BYTES)
            persona.avatar = data_url(picture) if filetype.is_image(picture) else persona.avatar
        except FileProblem as problem:
            bundle.warnings.append(str(problem))


def _warn_of_keys(reader: FieldReader, known: tuple[str, ...], bundle: Bundle) -> None:
    for key in [key for key in reader.unread if key not in known][:_MAX_WARNINGS]:
        bundle.warnings.append(str(reader.problem(key, "This key is unknown. Check its spelling.")))
