"""Write agents in another format, and say what that could not hold."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from buzz_core.errors import InvalidInput
from buzz_core.local.files import writing
from buzz_core.personas import files, limits, role_prompt, secrets, tools
from buzz_core.personas.formats import (
    claude,
    codex,
    copilot,
    cursor,
    gemini,
    mcp,
    opencode,
    pack,
    persona_file,
    snapshot,
    spec,
)
from buzz_core.personas.model import (
    BLANK,
    Bundle,
    Capability,
    McpServerSpec,
    Persona,
    agent_slug,
    slug,
)
from buzz_core.personas.parsing import file_tree, values
from buzz_core.protocol.agents.memory import CORE
from buzz_core.text import one_line

MEMORY_LEVELS = ("none", "core", "everything")
_NO_PLACE = "has no place there"
_AS_LIST = "became the nearest list of tools that allows no more"
_ANTHROPIC = "anthropic"


def _as_spec(form: str, persona: Persona, _: Bundle) -> bytes:
    """Other formats take values that a spec does not. Those are left out, and so listed."""
    effort, mode = persona.claude_effort, persona.claude_permission_mode
    fitting = replace(
        persona,
        claude_effort=effort if effort in values.EFFORTS else "",
        claude_permission_mode=mode if mode in values.PERMISSION_MODES else "",
        mcp_servers=[x for x in persona.mcp_servers if x.is_defined],
    )
    return spec.write(fitting, form)


def _as_snapshot(format_: str, persona: Persona, bundle: Bundle) -> bytes:
    return snapshot.write(replace(bundle, personas=[persona]), format_)


_SINGLE_AGENT_FORMATS: dict[str, tuple[str, Callable[[Persona, Bundle], bytes]]] = {
    **{form: (".yml", partial(_as_spec, form)) for form in (spec.RICH, spec.SHORT, spec.OLDEST)},
    "claude": (".md", claude.write),
    "copilot": (".agent.md", copilot.write),
    "codex": (".toml", codex.write),
    "gemini": (".md", gemini.write),
    "opencode": (".md", opencode.write),
    "cursor": (".md", cursor.write),
    "persona": (".persona.md", persona_file.write),
    **{each: (f".{each}", partial(_as_snapshot, each)) for each in ("agent.json", "agent.png")},
}
SUFFIXES = {name: suffix for name, (suffix, _) in _SINGLE_AGENT_FORMATS.items()} | {
    "team.json": ".team.json",
    "team.png": ".team.png",
    "pack": "",
    "pack.zip": ".zip",
}
FORMATS = tuple(SUFFIXES)


@dataclass(frozen=True)
class LostField:
    agent: str
    """Empty for the pack or team as a whole."""
    field: str
    why: str

    def __str__(self) -> str:
        text = f"{self.field} {self.why}"
        return f"{self.agent}: {text}" if self.agent else text


@dataclass(frozen=True)
class Conversion:
    files: dict[str, bytes]
    is_folder: bool
    losses: list[LostField]

    def save(self, out: Path, *, overwrite: bool = False) -> list[Path]:
        """`out` is the file or, for a pack or several agents, the folder."""
        with writing(out):
            into_folder = self.is_folder or out.is_dir()
            paths = {out / name if into_folder else out: data for name, data in self.files.items()}
            for path, data in paths.items():
                is_there = path.exists() and not overwrite
                if is_there and not (path.is_file() and path.read_bytes() == data):
                    raise InvalidInput(
                        f"{one_line(str(path), 300)} exists. Choose another path, or overwrite it."
                    )
        for path, data in paths.items():
            file_tree.save(path, data)
        return list(paths)


def convert(
    bundle: Bundle, format_: str, memory: str = "none", *, drop_limits: bool = False
) -> Conversion:
    """Losses are found by reading the result back, so there is no list of them to maintain.

    It stops if an agent would gain rights, unless the user has chosen to `drop_limits`.
    """
    losses: list[LostField] = []
    personas = [_translated(_for_export(x, memory, losses), format_) for x in bundle.personas]
    personas = [_within_limits(x, format_, drop_limits, losses) for x in personas]
    if not format_.startswith("team"):
        personas = list(_with_unique_ids(personas, losses))
    bundle = replace(bundle, personas=personas)
    if format_ in _SINGLE_AGENT_FORMATS:
        suffix, write = _SINGLE_AGENT_FORMATS[format_]
        personas = [replace(each, prompt=bundle.whole_prompt(each)) for each in personas]
        written = {f"{agent_slug(x.id)}{suffix}": write(x, bundle) for x in personas}
        folder = Path(f".{format_}")
        read_back = [files.parse(data, folder / name).personas[0] for name, data in written.items()]
        back = Bundle(personas=read_back, instructions=bundle.instructions)
    else:
        written, back = _write_team(bundle, format_)
    _refuse_secrets(back)
    losses += _bundle_losses(bundle, back)
    for before, after in zip(personas, back.personas, strict=True):
        losses += _persona_losses(before, after, bundle)
        if format_ == "copilot" and (excess := copilot.size_warning(before, bundle)):
            losses.append(LostField(before.id, "prompt", excess))
        if format_ == "codex" and after.mcp_servers and bundle.format != format_:
            why = "is not read from an agent's file. Move it to .codex/config.toml"
            losses.append(LostField(before.id, "mcp_servers", why))
    return Conversion(written, format_ == "pack" or len(written) > 1, losses)


def _within_limits(
    persona: Persona, format_: str, drop_limits: bool, losses: list[LostField]
) -> Persona:
    family = {"persona": "pack"}.get(format_) or re.split(r"[-.]", format_)[0]
    if refusal := limits.refusal(persona, family):
        if not drop_limits:
            raise InvalidInput(
                f"{persona.id} would gain rights. {refusal}. Choose a format that can, such as "
                "spec or claude, or drop its limits (--drop-limits)."
            )
        losses.append(LostField(persona.id, "tools", "is no longer limited, as you chose"))
    fitting = limits.with_fitting_servers(persona, family)
    for server in persona.all_servers:
        if server not in fitting.all_servers:
            why = "is left out, since the limits on its tools have no place there"
            losses.append(LostField(persona.id, f"mcp_servers ({server.id})", why))
    return fitting


def _refuse_secrets(written: Bundle) -> None:
    secrets.check_none("", written.files)
    for persona in written.personas:
        secrets.check_none(persona.id, msgspec.to_builtins(persona.changed_fields(), enc_hook=str))
    team = {"instructions": written.instructions, "description": written.description}
    secrets.check_none("The team", team | written.extras)


def _write_team(bundle: Bundle, format_: str) -> tuple[dict[str, bytes], Bundle]:
    name = (slug(bundle.name or bundle.personas[0].id) or "team") + SUFFIXES[format_]
    if format_.startswith("team"):
        data = snapshot.write(bundle, format_)
        return {name: data}, snapshot.read(data, name)
    written = pack.write(bundle)
    back = pack.read(file_tree.MemoryTree(written))
    return (written if format_ == "pack" else {name: file_tree.zipped(written)}), back


def _for_export(persona: Persona, level: str, losses: list[LostField]) -> Persona:
    def masked(server: McpServerSpec) -> McpServerSpec:
        server, names = secrets.masked(server)
        for name in names:
            why = f"looks secret, so it became ${{{name}}}"
            losses.append(LostField(persona.id, f"{server.id}.{name}", why))
        return server

    wanted = {"none": (), "core": (CORE,), "everything": persona.memory}[level]
    kept = {slug_: text for slug_, text in persona.memory.items() if slug_ in wanted}
    if kept != persona.memory:
        losses.append(LostField(persona.id, "memory", "is exported only by choice"))
    shared, own = [*map(masked, persona.mcp_servers)], [*map(masked, persona.claude_mcp_servers)]
    return replace(persona, memory=kept, mcp_servers=shared, claude_mcp_servers=own)


def _translated(persona: Persona, format_: str) -> Persona:
    """Move a value to the field in which the other format holds the same thing."""
    has_own_model = persona.claude_model != BLANK.claude_model
    if format_ == "claude" or format_.startswith(spec.RICH):
        if persona.provider == _ANTHROPIC and persona.model and not has_own_model:
            return replace(persona, claude_model=persona.model, provider="", model="")
    elif format_ in ("copilot", "codex", "gemini"):
        if not persona.role:  # A spec means these for Claude alone. Claude's file has no others.
            scoped = persona.claude_mcp_servers
            return replace(
                persona,
                mcp_servers=[*persona.mcp_servers, *(x for x in scoped if x.is_defined)],
                claude_mcp_servers=[x for x in scoped if not x.is_defined],
            )
    elif persona.claude_model.startswith("claude-") and not (persona.model or persona.provider):
        model = persona.claude_model
        return replace(persona, claude_model=BLANK.claude_model, provider=_ANTHROPIC, model=model)
    return persona


def _with_unique_ids(personas: list[Persona], losses: list[LostField]) -> Iterator[Persona]:
    """A team's members may share a name, which their files cannot."""
    wanted = [agent_slug(each.id) for each in personas]
    taken, used = set(wanted), set()
    for name, persona in zip(wanted, personas, strict=True):
        if name in used:
            numbered = (f"{name[:56].rstrip('-')}-{n}" for n in itertools.count(2))
            name = next(x for x in numbered if x not in taken)
            taken.add(name)
            losses.append(LostField(persona.id, "id", f"is taken, so it became “{name}”"))
            persona = replace(persona, id=name)
        used.add(name)
        yield persona


def _bundle_losses(before: Bundle, after: Bundle) -> Iterator[LostField]:
    for name in ("name", "id", "version", "description", "instructions"):
        if getattr(before, name) not in ("", getattr(after, name)):
            yield LostField("", f"The team's {name}", _NO_PLACE)
    lost_paths = (x for x in before.files if x not in after.files and x != "hooks/hooks.json")
    for folder in dict.fromkeys("/".join(path.split("/")[:2]) for path in lost_paths):
        yield LostField("", folder, "is a file that only a pack can hold")
    for key in _lost_keys(before.extras, after.extras):
        yield LostField("", key, _NO_PLACE)


def _persona_losses(before: Persona, after: Persona, bundle: Bundle) -> Iterator[LostField]:
    for name, value in before.changed_fields().items():
        if name == "extras":
            for key in _lost_keys(value, after.extras):
                if key == "name":  # OpenCode's, which is also the persona's own.
                    continue
                is_listed = key in limits.SOURCE_KEYS and before.tools and after.tools
                yield LostField(before.id, key, _AS_LIST if is_listed else _NO_PLACE)
        elif name == "prompt" and value in after.prompt:
            continue
        elif lost := _missing(name, value, after):
            yield LostField(before.id, lost, _loss_reason(name, before, after, bundle))


def _loss_reason(name: str, before: Persona, after: Persona, bundle: Bundle) -> str:
    default, value = getattr(BLANK, name), getattr(after, name)
    if before.role and not after.role and name in role_prompt.FIELDS:
        without = replace(before, **{name: default})
        if role_prompt.prompt_for(without, bundle) != role_prompt.prompt_for(before, bundle):
            return "is kept only as words in the prompt"
    is_changed = isinstance(value, str) and value != default
    return f"became “{one_line(value, 60)}”" if is_changed else _NO_PLACE


def _missing(name: str, value: Any, after: Persona) -> str:
    """Return the field, with the items of it that are gone if only some are, or else nothing."""
    kept = getattr(after, name)
    if name.endswith("mcp_servers"):
        kept = [_comparable(x) for x in after.all_servers]
        gone = [x.id for x in value if _comparable(x) not in kept and not _is_in_shell(x, after)]
    elif name == "tools":
        names = {tools.canonical_name(x.name) for x in kept}
        names |= {tools.NONE, *tools.rights_of(after)} if kept else set()
        gone = [x.name for x in value if tools.canonical_name(x.name) not in names]
        changed = (x for x in value if x not in kept)
        gone += [f"when to use {x.name}" for x in changed if x.when not in after.prompt]
    elif name == "skills":
        in_prompt = (x for x in value if Capability(x.name) in kept and x.when in after.prompt)
        kept = [*kept, *in_prompt]
        gone = [x.name for x in value if x not in kept]
    else:
        is_same = value == kept or (name == "description" and value.split() == kept.split())
        return "" if is_same else name
    return f"{name} ({one_line(', '.join(gone), 120)})" if gone else ""


def _is_in_shell(server: McpServerSpec, after: Persona) -> bool:
    """Say whether it is there, started by a shell that fills in its variables."""
    forms = (mcp.through_shell(server, names_variables=x)[0].argv for x in (True, False))
    return any(
        argv != server.argv and argv in (x.argv for x in after.all_servers) for argv in forms
    )


def _comparable(server: McpServerSpec) -> object:
    server = mcp.with_plain_variables(server)
    unknown = {key: value for extras in server.extras.values() for key, value in extras.items()}
    type_ = server.type or ("http" if server.url else "")
    return (server.id, server.argv, server.env, type_, server.url, server.headers, unknown)


def _lost_keys(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    def walk(old: dict[str, Any], new: Any, path: str) -> Iterator[str]:
        for key, value in old.items():
            kept = new.get(key) if isinstance(new, dict) else None
            if isinstance(value, dict) and (
                isinstance(kept, dict) or key in ("_metadata", "definition")
            ):
                yield from walk(value, kept, f"{path}{key}.")
            elif kept != value:
                yield path + key

    for family, keys in before.items():
        yield from walk(keys, after.get(family), "")
