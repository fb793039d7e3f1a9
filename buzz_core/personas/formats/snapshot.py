"""Buzz's snapshots of an agent or a team, as JSON or within a PNG."""

import base64
import json
from contextlib import suppress
from typing import Any

from buzz_core.errors import BuzzError
from buzz_core.nostr import Keys, nip44
from buzz_core.personas import role_prompt, secrets
from buzz_core.personas.formats import pack, png
from buzz_core.personas.model import BLANK, Bundle, Persona, agent_slug, slug
from buzz_core.personas.parsing import file_tree, values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras, set_path, without_empty
from buzz_core.personas.parsing.problems import FileProblem, FileProblems, InvalidValue
from buzz_core.protocol.agents import memory

FAMILY = "snapshot"
MAX_BYTES = 50 * 2**20
_AGENT = "buzz-agent-snapshot"
_TEAM = "buzz-team-snapshot"
_LOCKED = "buzz-agent-snapshot-encrypted"
_AGENT_CHUNK = "buzz_agent_snapshot"
_TEAM_CHUNK = "buzz_team_snapshot"
_MAX_PROBLEMS = 20
_MEBIBYTES = {"agent.json": 5, "agent.png": 10, "team.json": 25, "team.png": 50}
_PATHS = {
    "prompt": "definition.systemPrompt",
    "runtime": "definition.runtime",
    "model": "definition.model",
    "provider": "definition.provider",
    "parallelism": "definition.parallelism",
    "respond_to": "definition.respondTo",
    "respond_to_allowlist": "definition.respondToAllowlist",
    "name_pool": "definition.namePool",
    "idle_timeout_seconds": "definition.idleTimeoutSeconds",
    "max_turn_duration_seconds": "definition.maxTurnDurationSeconds",
    "description": "profile.about",
    "avatar": "profile.avatarDataUrl",
    "avatar_url": "profile.avatarUrl",
}


def read(data: bytes, file: object, keys: Keys | None = None) -> Bundle:
    """`keys` open a locked card, if they are its owner's or its agent's."""
    is_png = data.startswith(png.MAGIC)
    file_tree.check_size(data, _MEBIBYTES["team.png" if is_png else "team.json"] * 2**20, file)
    text = file_tree.decode(_embedded_text(data, file) if is_png else data, file)
    top = FieldReader.from_json(text, file)
    if _format_of(top) == _LOCKED:
        top = _unlocked(top, keys)
    is_team = _format_of(top) == _TEAM
    format_ = f"{'team' if is_team else 'agent'}.{'png' if is_png else 'json'}"
    file_tree.check_size(data, _MEBIBYTES[format_] * 2**20, file)
    if not is_team:
        persona = _agent(top)
        picture = png.picture_in(data) if is_png and not persona.avatar else None
        if picture and len(picture) <= pack.MAX_AVATAR_BYTES:
            persona.avatar = pack.data_url(picture)
        return Bundle(format=format_, personas=[persona])
    _check_format(top, _TEAM)
    example = '"members": [{"format": "buzz-agent-snapshot", …}]'
    members = top.require("members", example, values.as_list)
    return Bundle(
        format=format_,
        name=top.require("team.name", '"name": "My team"'),
        description=top.text("team.description"),
        instructions=top.text("team.instructions"),
        personas=_members(top, members),
        extras=top.extras(FAMILY),
    )


def write(bundle: Bundle, format_: str) -> bytes:
    members, first = [_member(each, bundle) for each in bundle.personas], bundle.personas[0]
    is_team, is_png = format_.startswith("team"), format_.endswith("png")
    data = members[0]
    if is_team:
        team = {
            "name": bundle.name or first.name,
            "description": bundle.description,
            "instructions": bundle.instructions,
        }
        data = {"format": _TEAM, "version": 1, "team": without_empty(team), "members": members}
        add_extras(data, secrets.without_secrets(bundle.extras.get(FAMILY, {})))
    result = f"{json.dumps(data, indent=2, ensure_ascii=False)}\n".encode()
    if is_png:
        chunk, picture = (_TEAM_CHUNK, None) if is_team else (_AGENT_CHUNK, pack.avatar_of(first))
        result = png.with_text(chunk, base64.b64encode(result), picture)
    return file_tree.check_size(result, _MEBIBYTES[format_] * 2**20, f"The {format_}")


def _member(persona: Persona, bundle: Bundle) -> dict[str, Any]:
    data: dict[str, Any] = {
        "format": _AGENT,
        "version": 1,
        "definition": {"name": persona.id, "sourceIsBuiltin": False},
        "profile": {"displayName": persona.name},
    }
    shaped = {
        "prompt": role_prompt.prompt_for(persona, bundle),
        "avatar": persona.avatar if persona.avatar.startswith("data:") else "",
        "respond_to": "" if persona.respond_to == "nobody" else persona.respond_to,
    }
    for name, path in _PATHS.items():
        if (value := shaped.get(name, getattr(persona, name))) != getattr(BLANK, name):
            set_path(data, path, value)
    if persona.memory.keys() - {memory.CORE}:
        level = "everything"
    else:
        level = "core" if persona.memory else "none"
    entries = [{"slug": name, "body": body} for name, body in persona.memory.items()]
    data["memory"] = {"level": level, "entries": entries}
    return add_extras(data, secrets.without_secrets(persona.extras.get(FAMILY, {})))


def _members(team: FieldReader, members: list[Any]) -> list[Persona]:
    personas, problems = [], []
    for number, member in enumerate(members):
        try:
            personas.append(_agent(team.section(f"members.{number}", member)))
        except FileProblem as problem:
            problems.append(problem)
        if len(problems) == _MAX_PROBLEMS:
            break
    if problems:
        raise FileProblems(problems)
    return personas


def _agent(reader: FieldReader) -> Persona:
    _check_format(reader, _AGENT)
    name = reader.require("definition.name", '"name": "scout"')
    reader.take("definition.sourceIsBuiltin", values.flag)
    persona = Persona(
        id=name,
        name=reader.require("profile.displayName", '"displayName": "Scout"'),
        **reader.take_all(_PATHS, values.CONVERTERS),
    )
    levels = values.choice("none", "core", "everything")
    level = reader.require("memory.level", '"level": "none"', levels)
    persona.memory = reader.take("memory.entries", _entries) or {}
    if level == "none" and persona.memory:
        raise reader.problem(
            "memory.level", "It is none, but there are entries. Empty them, or raise the level."
        )
    if persona.respond_to == "allowlist" and not persona.respond_to_allowlist:
        raise reader.problem(
            "definition.respondToAllowlist",
            "It is empty. List keys, or set respondTo to owner-only.",
        )
    if len(pack.avatar_of(persona) or b"") > pack.MAX_AVATAR_BYTES:
        raise reader.problem("profile.avatarDataUrl", "The picture is over 2 MiB. Make it smaller.")
    reader.take("memory", bool)  # Dropped, so that no other key of it is exported.
    persona.id = name if slug(name) else agent_slug(persona.name)
    persona.extras = reader.extras(FAMILY)
    return persona


def _entries(value: Any) -> dict[str, str]:
    entries = [
        values.mapping(each, '{"slug": "core", "body": "…"}') for each in values.as_list(value)
    ]
    try:
        return {
            memory.slug_for(str(each["slug"])): str.encode(each["body"]).decode()
            for each in entries
        }
    except (KeyError, TypeError, BuzzError):
        raise InvalidValue(
            "Each entry needs a slug, such as core or mem/plans, and a body of text."
        ) from None


def _format_of(reader: FieldReader) -> str:
    return str(reader.peek("format")).strip().lower()


def _check_format(reader: FieldReader, wanted: str) -> None:
    if reader.take("format", lambda value: values.text(value).lower()) != wanted:
        raise reader.problem(
            "format", f"It must be “{wanted}”. Export the agent or team again as a snapshot."
        )
    if reader.take("version", values.count) != 1:
        raise reader.problem(
            "version", "Only version 1 is known. Upgrade buzz-tui, or export it again."
        )


def _embedded_text(data: bytes, file: object) -> bytes:
    texts = png.texts_in(data)
    try:
        return base64.b64decode(texts.get(_AGENT_CHUNK) or texts[_TEAM_CHUNK])
    except (KeyError, ValueError):
        raise FileProblem(
            file, "This picture holds no snapshot. Chat apps strip that, so have it sent as a file."
        ) from None


def _unlocked(card: FieldReader, keys: Keys | None) -> FieldReader:
    owner, agent, text = (
        card.text(f"encryption.{x}") for x in ("ownerPubkey", "agentPubkey", "ciphertext")
    )
    if keys and keys.public in (owner, agent):
        with suppress(BuzzError):
            shared = nip44.conversation_key(keys, agent if keys.public == owner else owner)
            return FieldReader.from_json(nip44.decrypt(text, shared), card.file)
    raise card.problem(
        "encryption",
        "This card is locked. Only its owner or its agent can open it, as with buzz --as-me.",
    )
