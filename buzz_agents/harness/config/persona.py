"""Run as a pack's persona. The operator's variables come first, then flags, then the persona."""

import dataclasses
import logging
import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click
from msgspec.structs import replace

from buzz_agents.config import runtimes
from buzz_agents.config.settings import AgentSettings, Handling
from buzz_agents.harness.config import environment, resolve, rules
from buzz_agents.harness.config.harness_config import HarnessConfig, McpServer
from buzz_core import json_text
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.local.files import write_private, writing
from buzz_core.personas import consent
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle, McpServerSpec, Persona
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.skills import skill_copies
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_COPIED_SKILLS = "copied-skills"


class PersonaConfig:
    """Reads a pack, checks that its commands were agreed to, and applies one of its personas."""

    def __init__(self, pack_path: Path, settings: AgentSettings) -> None:
        self._bundle = pack.read(pack.open_(pack_path))
        self._persona = _find_persona(self._bundle, settings.persona_name)
        self._skipped_skills: list[str] = []
        if settings.without_commands:
            self._skipped_skills += consent.active_skills(self._persona, self._bundle)
            self._persona = consent.without_commands(self._persona, self._bundle)
        self._bundle = self._bundle.with_only(self._persona)
        if missing := sorted(set(self._persona.hooks.values()) - self._bundle.files.keys()):
            raise NotFound(
                f"The hook ./{one_line(missing[0])} is not in the pack. Add it, or give "
                "--without-commands."
            )
        _check_agreed(self._persona, self._bundle, settings.trust_commands)
        # A pack can choose among the runtimes that we know, but can never name a program.
        wanted = runtimes.with_id(self._persona.runtime)
        if wanted and settings.agent_command is None:
            settings = replace(settings, agent_command=wanted.command[0])
        self._settings = settings
        self._runtime = runtimes.for_program(resolve.runtime_program(settings))

    def harness_config(self) -> HarnessConfig:
        """Resolve the settings, and fill in from the persona what they leave open."""
        persona, settings = self._persona, self._settings
        config = resolve.harness_config(settings)
        has_prompt = settings.system_prompt is not None or settings.system_prompt_file
        has_rules = (
            settings.subscribe != "mentions" or settings.keywords or settings.no_mention_filter
        )
        model, variables = self._model()
        spares_folder = config.sandbox and (config.project or settings.read_only)
        at_home = skill_copies.skills_in(self._bundle) if spares_folder else ()
        return replace(
            config,
            prompts=dataclasses.replace(
                config.prompts,
                system=config.prompts.system if has_prompt else persona.prompt,
                team=config.prompts.team or self._bundle.instructions,
            ),
            rules=config.rules if has_rules else tuple(self._rules(config.rules[0])),
            model=model,
            variables=variables,
            joins=() if settings.no_join else tuple(persona.subscribe or ()),
            thread_replies=persona.thread_replies,
            broadcast_replies=persona.broadcast_replies,
            # Of two with one name, the later counts.
            mcp_servers=(*map(_expand_variables, persona.mcp_servers), *config.mcp_servers),
            hooks={name: config.state / "pack" / script for name, script in persona.hooks.items()},
            skills=tuple(config.state / "pack/skills" / name for name in at_home),
            # A steered message would reach the model without passing the hook.
            handling=Handling.QUEUE if "on_message" in persona.hooks else config.handling,
        )

    def unpack(self, config: HarnessConfig) -> None:
        """Copy out its hooks and skills, so that what runs is what was agreed to."""
        folder = config.state / "pack"
        with writing(folder):
            shutil.rmtree(folder, ignore_errors=True)
        for path, data in consent.scripts_of(self._persona, self._bundle).items():
            file_tree.save(
                folder / path, data.replace(b"\r\n", b"\n") if file_tree.is_script(data) else data
            )
        skill_copies.remove(self._skipped_skills, config.workdir)
        _remove_dropped_skills(
            config, () if config.skills else skill_copies.skills_in(self._bundle)
        )
        if config.skills:
            warnings = skill_copies.copy(self._bundle, folder, ["skills"])
        else:
            warnings = skill_copies.copy(self._bundle, config.workdir, self._runtime.skill_folders)
        for warning in self._bundle.warnings + warnings:
            log.warning("%s", warning)

    def _model(self) -> tuple[str | None, dict[str, str]]:
        """Return the model to ask for over ACP, and the variables to set where they are unset."""
        persona, runtime, model = self._persona, self._runtime, self._settings.model
        variables = pack.environment(persona, runtime.id)
        if runtime.context_variable and persona.max_context_tokens:
            variables[runtime.context_variable] = str(persona.max_context_tokens)
        if runtime.model_variable:
            if model:
                variables[runtime.model_variable] = model
            return None, variables
        if not model and runtime.takes_models_of(persona.provider):
            model = persona.model
        return model, variables

    def _rules(self, mention: rules.Rule) -> list[rules.Rule]:
        """A mention wakes it in any of its channels; other triggers only where it subscribes."""
        triggers, subscribed = self._persona.triggers, self._persona.subscribe
        names = None if subscribed is None else frozenset(map(str.casefold, subscribed))
        _, *others = rules.from_flags(
            mention.kinds, triggers.keywords, everything=triggers.all_messages
        )
        others = [dataclasses.replace(rule, channel_names=names) for rule in others]
        return [mention, *others] if triggers.mentions else others


def _remove_dropped_skills(config: HarnessConfig, wanted: Iterable[str]) -> None:
    """Remove the copies that its last start made, but for those that any agent here still has."""

    def listed_in(record: Path) -> set[tuple[str, str]]:
        with suppress(OSError):
            return json_text.decode_or_none(record.read_bytes(), set[tuple[str, str]]) or set()
        return set()

    record = config.state / _COPIED_SKILLS
    now = {(os.path.realpath(config.workdir), name) for name in wanted}
    if (before := listed_in(record)) != now:
        others = (x for x in config.state.parent.glob(f"*/{_COPIED_SKILLS}") if x != record)
        for workdir, name in before.difference(now, *map(listed_in, others)):
            skill_copies.remove([name], Path(workdir))
        write_private(record, json_text.encode(sorted(now)).encode())


def _find_persona(bundle: Bundle, name: str | None) -> Persona:
    matching = [each for each in bundle.personas if name is None or each.id.lower() == name.lower()]
    if len(matching) != 1:
        raise NotFound(f"Give --persona-name one of: {', '.join(x.id for x in bundle.personas)}.")
    return matching[0]


def _check_agreed(persona: Persona, bundle: Bundle, given: str | None) -> None:
    commands, digest = consent.ConsentListing([persona], bundle), consent.digest_of(persona, bundle)
    if not commands or given == digest:
        return
    click.echo("\n  ".join([f"{persona.id} would run these, unasked:", *commands]), err=True)
    if not (sys.stdin and sys.stdin.isatty() and click.confirm("Allow them?", err=True)):
        raise InvalidInput(
            f"Its commands {'have changed' if given else 'are not agreed to'}. Read them, and "
            f"give --trust-commands {digest}, or else --without-commands."
        )


def _expand_variables(server: McpServerSpec) -> McpServer:
    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name.startswith(environment.WITHHELD):
            raise InvalidInput(
                f"The MCP server {one_line(server.id)} asks for {name}, which no pack is given. "
                "Take that out, or give --without-commands."
            )
        known = os.environ.get(name)
        if known is None and default is None:
            raise InvalidInput(
                f"The MCP server {one_line(server.id)} needs {name}. Set it, and start again."
            )
        return known or default or ""

    program, *arguments = (consent.VARIABLE.sub(value, word) for word in server.argv)
    variables = {name: consent.VARIABLE.sub(value, text) for name, text in server.env.items()}
    return McpServer(server.id, (shutil.which(program) or program, *arguments), variables)
