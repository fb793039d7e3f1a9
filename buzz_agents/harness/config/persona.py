"""Run as a pack's persona. The operator's variables come first, then flags, then the persona."""

import logging
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from buzz_agents.harness.config import environment, rules
from buzz_agents.harness.config.settings import Handling, HarnessConfig, McpServer
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.local.files import writing
from buzz_core.personas import consent
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle, McpServerSpec, Persona
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.skills import skill_copies
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_COMMANDS = {"claude": "claude-agent-acp", "codex": "codex-acp", "buzz-agent": "buzz-agent"}
_PROVIDER_OF = {"claude": "anthropic", "codex": "openai"}
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")


class PersonaConfig:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._bundle = pack.read(pack.open_(options["persona_pack"]))
        self._persona = _chosen(self._bundle, options["persona_name"])
        self._left_out: list[str] = []
        if options["without_commands"]:
            self._left_out += consent.active_skills(self._persona, self._bundle)
            self._persona = consent.without_commands(self._persona, self._bundle)
        self._bundle = self._bundle.with_only(self._persona)
        if missing := sorted(set(self._persona.hooks.values()) - self._bundle.files.keys()):
            raise NotFound(
                f"The hook ./{one_line(missing[0])} is not in the pack. Add it, or give "
                "--without-commands."
            )
        _check_agreed(self._persona, self._bundle, options["trust_commands"])

    @property
    def command(self) -> str | None:
        """A pack can choose among the runtimes that we know, and never name a program."""
        return _COMMANDS.get(self._persona.runtime.lower())

    def applied_to(self, settings: HarnessConfig) -> HarnessConfig:
        persona, options = self._persona, self._options
        has_prompt = options["system_prompt"] is not None or options["system_prompt_file"]
        system = settings.prompts.system if has_prompt else persona.prompt
        has_rules = (
            options["subscribe"] != "mentions"
            or options["keywords"]
            or options["no_mention_filter"]
        )
        model, variables = self._model(settings)
        return replace(
            settings,
            prompts=replace(
                settings.prompts,
                system=system,
                team=settings.prompts.team or self._bundle.instructions,
            ),
            rules=settings.rules if has_rules else tuple(self._rules(settings.rules[0])),
            model=model,
            variables=variables,
            joins=() if options["no_join"] else tuple(persona.subscribe or ()),
            thread_replies=persona.thread_replies,
            broadcast_replies=persona.broadcast_replies,
            # Of two with one name, the later counts.
            mcp_servers=(*map(_filled, persona.mcp_servers), *settings.mcp_servers),
            hooks={
                name: settings.state / "pack" / script for name, script in persona.hooks.items()
            },
            # A steered message would reach the model without passing the hook.
            handling=Handling.QUEUE if "on_message" in persona.hooks else settings.handling,
        )

    def unpack(self, settings: HarnessConfig) -> None:
        """Hooks run from a copy, so that what runs is what was agreed to."""
        with writing(folder := settings.state / "pack"):
            shutil.rmtree(folder, ignore_errors=True)
        for path, data in consent.scripts_of(self._persona, self._bundle).items():
            file_tree.save(
                folder / path, data.replace(b"\r\n", b"\n") if file_tree.is_script(data) else data
            )
        skill_copies.remove(self._left_out, settings.workdir)
        places = skill_copies.PLACES if self._runtime == "claude" else skill_copies.PLACES[:1]
        for warning in self._bundle.warnings + skill_copies.copy(
            self._bundle, settings.workdir, places
        ):
            log.warning("%s", warning)

    @property
    def _runtime(self) -> str:
        name = Path(self._options["agent_command"]).name
        return next((x for x in ("goose", *_COMMANDS) if name.startswith(x)), name)

    def _model(self, settings: HarnessConfig) -> tuple[str | None, dict[str, str]]:
        """Return the model to ask for over ACP, and the variables to set where they are unset."""
        persona, runtime = self._persona, self._runtime
        variables = pack.environment(persona, runtime)
        if runtime == "buzz-agent" and persona.max_context_tokens:
            variables["BUZZ_AGENT_MAX_CONTEXT_TOKENS"] = str(persona.max_context_tokens)
        if variable := {"goose": "GOOSE_MODEL", "buzz-agent": "BUZZ_AGENT_MODEL"}.get(runtime):
            return None, variables | ({variable: settings.model} if settings.model else {})
        is_suitable = persona.provider in ("", _PROVIDER_OF.get(runtime, persona.provider))
        return settings.model or (persona.model if is_suitable else None), variables

    def _rules(self, mention: rules.Rule) -> list[rules.Rule]:
        """A mention is heard in any of its channels. Other triggers, where it subscribes."""
        triggers, subscribed = self._persona.triggers, self._persona.subscribe
        names = None if subscribed is None else frozenset(map(str.casefold, subscribed))
        _, *others = rules.from_flags(
            mention.kinds, triggers.keywords, everything=triggers.all_messages
        )
        return [mention] * triggers.mentions + [replace(x, channel_names=names) for x in others]


def _chosen(bundle: Bundle, name: str | None) -> Persona:
    fitting = [each for each in bundle.personas if name is None or each.id.lower() == name.lower()]
    if len(fitting) != 1:
        raise NotFound(f"Give --persona-name one of: {', '.join(x.id for x in bundle.personas)}.")
    return fitting[0]


def _check_agreed(persona: Persona, bundle: Bundle, given: str | None) -> None:
    commands, digest = consent.listing_of([persona], bundle), consent.digest_of(persona, bundle)
    if not commands or given == digest:
        return
    click.echo("\n  ".join([f"{persona.id} would run these, as you:", *commands]), err=True)
    if not (sys.stdin and sys.stdin.isatty() and click.confirm("Allow them?", err=True)):
        raise InvalidInput(
            f"Its commands {'have changed' if given else 'are not agreed to'}. Read them, and "
            f"give --trust-commands {digest}, or else --without-commands."
        )


def _filled(server: McpServerSpec) -> McpServer:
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

    program, *arguments = (_VARIABLE.sub(value, word) for word in server.argv)
    variables = {name: _VARIABLE.sub(value, text) for name, text in server.env.items()}
    return McpServer(server.id, (shutil.which(program) or program, *arguments), variables)
