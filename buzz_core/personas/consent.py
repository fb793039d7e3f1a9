"""The commands that a persona would run, for its owner to see and agree to first."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.personas.model import Bundle, McpServerSpec, Persona, skill_of
from buzz_core.personas.skills.privileges import privileges_of
from buzz_core.text import printable, size_label
from buzz_core.visible import WRAPPED, folded, visible

VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
"""In an MCP server's command or variables: a name, and perhaps a default."""

_MAX_SHOWN_BYTES = 1_000_000
_ROW_CELLS = 74


def servers_of(persona: Persona) -> list[McpServerSpec]:
    """Return the MCP servers that are commands, since a runtime can be given no others."""
    named = {server.id: server for server in persona.all_servers}
    return [named[id_] for id_ in sorted(named) if named[id_].command]


def variables_needed_by(server: McpServerSpec) -> list[str]:
    """Return those that it names with no default."""
    found = (x for text in (*server.argv, *server.env.values()) for x in VARIABLE.finditer(text))
    return sorted({each[1] for each in found if each[2] is None})


def commands_of(persona: Persona, bundle: Bundle) -> list[str]:
    return [visible(command) for command in _all_commands(persona, bundle)]


def active_skills(persona: Persona, bundle: Bundle) -> dict[str, list[str]]:
    """Return the skills that can run commands or approve tools, each with what it can do."""
    privileges = {skill.name: privileges_of(skill.name, bundle.files) for skill in persona.skills}
    return {name: each for name, each in privileges.items() if each}


def _all_commands(persona: Persona, bundle: Bundle) -> list[str]:
    skills = active_skills(persona, bundle).items()
    return [*_commands(persona), *(f"Skill {name}: {', '.join(does)}" for name, does in skills)]


def _commands(persona: Persona) -> list[str]:
    def line(server: McpServerSpec) -> str:
        variables = (f"{name}={shlex.quote(value)}" for name, value in server.env.items())
        return f"MCP server {server.id}: {' '.join([*variables, shlex.join(server.argv)])}"

    hooks = (f"Hook {name}: ./{script}" for name, script in persona.hooks.items() if script)
    return [*map(line, servers_of(persona)), *hooks]


@dataclass(frozen=True)
class ConsentListing:
    """What the personas would run: their commands, and then the files of their hooks and skills.

    Iterating gives rows for a terminal.
    """

    personas: Sequence[Persona]
    bundle: Bundle

    def __bool__(self) -> bool:
        return any(_all_commands(x, self.bundle) for x in self.personas)

    def __iter__(self) -> Iterator[str]:
        for heading, text in self.parts():
            yield from _rows("", heading)
            if text:
                for line in text.removesuffix("\n").split("\n"):
                    yield from _rows("  | ", line)

    def parts(self) -> list[tuple[str, str]]:
        """Return each heading and the text under it, before hidden characters are marked."""
        personas, bundle = self.personas, self.bundle
        parts = [(f"{x.id}: {each}", "") for x in personas for each in _all_commands(x, bundle)]
        hooks = {script for x in personas for script in x.hooks.values()}
        files = {path: data for x in personas for path, data in scripts_of(x, bundle).items()}
        skills = tuple(f"skills/{name}/" for x in personas for name in active_skills(x, bundle))
        files |= {path: data for path, data in bundle.files.items() if path.startswith(skills)}
        hooks |= {path for path in files if path.lower().endswith("/skill.md")}
        texts = {path: data for path, data in files.items() if path in hooks or _is_text(data)}
        if (size := sum(map(len, texts.values()))) > _MAX_SHOWN_BYTES:
            raise InvalidInput(
                f"The hooks, skills and files beside them come to {size_label(size)}, and at most "
                f"{size_label(_MAX_SHOWN_BYTES)} can be shown for you to agree to. Take out "
                "what they do not need, or go on without its commands."
            )
        for path, data in files.items():
            if path in texts:
                parts.append((f"./{path} is:", data.decode(errors="surrogateescape")))
            else:
                parts.append((f"./{path} is not text, and has {size_label(len(data))}", ""))
        return parts


def _rows(prefix: str, line: str) -> list[str]:
    """Folded here, since a terminal's own wrapping looks like a new line."""
    first, *rest = folded(visible(line), _ROW_CELLS)
    return [prefix + first, *(f"  {WRAPPED} {row}" for row in rest)]


def _is_text(data: bytes) -> bool:
    """A shell runs a script with stray bytes in it, so only a known binary type is left out."""
    import filetype  # Late: most starts have no pack that needs consent.

    return not (b"\0" in data[:80] and filetype.guess(data))


def scripts_of(persona: Persona, bundle: Bundle) -> dict[str, bytes]:
    """Return every file that its hooks come with."""
    scripts = set(persona.hooks.values())
    files = sorted(bundle.files.items()) if scripts else []
    return {path: data for path, data in files if path in scripts or not skill_of(path)}


def digest_of(persona: Persona, bundle: Bundle) -> str:
    """An agreement holds only while the commands and the files they can run stay the same.

    Those include its skills, which its commands can reach.
    """
    parts = (
        sorted(printable(x).replace("\n", "\\n") for x in _commands(persona)),
        [(x.argv, x.env) for x in servers_of(persona)],
        scripts_of(persona, bundle),
        {x: data for x, data in bundle.with_only(persona).files.items() if x.startswith("skills/")},
    )
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


def digest_of_all(bundle: Bundle) -> str:
    digests = " ".join(digest_of(persona, bundle) for persona in bundle.personas)
    return hashlib.sha256(digests.encode()).hexdigest()[:32]


def without_commands(persona: Persona, bundle: Bundle) -> Persona:
    active = active_skills(persona, bundle)
    skills = [skill for skill in persona.skills if skill.name not in active]
    return msgspec.structs.replace(
        persona, mcp_servers=[], claude_mcp_servers=[], hooks={}, skills=skills
    )


def all_without_commands(bundle: Bundle) -> Bundle:
    personas = [without_commands(persona, bundle) for persona in bundle.personas]
    kept = {path: data for x in personas for path, data in bundle.with_only(x).files.items()}
    return msgspec.structs.replace(bundle, personas=personas, files=kept)


def check_agreed(bundle: Bundle, given: str | None, otherwise: str = "") -> None:
    """For a command line: list what would run, unless `given` is its digest."""
    commands = ConsentListing(bundle.personas, bundle)
    if commands and given != (digest := digest_of_all(bundle)):
        advice = f"If you agree, give --trust-commands {digest}. {otherwise}"
        raise InvalidInput("\n".join(["These would run unasked:", *commands, advice.strip()]))
