"""The flags of `buzz-acp`: Buzz's, and then ours."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from buzz_agents.harness.config.settings import Handling, Permissions
from buzz_core.protocol.gates import RespondTo

Command = TypeVar("Command", bound=Callable[..., Any])

_WEEK = 7 * 86400
_SECONDS = click.FloatRange(0, _WEEK, min_open=True)
_SECONDS_OR_OFF = click.FloatRange(0, _WEEK)
_COUNT = click.IntRange(0)
_FILE = click.Path(path_type=Path)


def _flag(name: str, help_: str, default: object = None, **more: Any) -> Callable[[Any], Any]:
    if default is False:
        more["is_flag"] = True
    return click.option(*name.split(), default=default, help=help_, **more)


def _choice(*values: str) -> click.Choice[str]:
    return click.Choice([str(value) for value in values], case_sensitive=False)


_FLAGS = (
    _flag("--relay-url", "The relay.", "ws://localhost:3000", envvar="BUZZ_RELAY_URL"),
    _flag("--private-key", "Hex or nsec.", envvar=["BUZZ_PRIVATE_KEY", "BUZZ_ACP_PRIVATE_KEY"]),
    _flag("--private-key-file", "A file that holds the key.", envvar="BUZZ_PRIVATE_KEY_FILE"),
    _flag("--auth-tag", "The owner's attestation, as JSON.", envvar="BUZZ_AUTH_TAG"),
    _flag("--agent-owner", "The owner, if there is no attestation.", metavar="KEY"),
    _flag("--agent-command", "The ACP runtime.", "goose"),
    _flag("--agent-args", "Its arguments, separated by commas.", "acp"),
    _flag("--agent-arg", "One more argument, which may hold commas.", (), multiple=True),
    _flag("--mcp-command", "One more MCP server for each session.", ""),
    _flag("--workdir", "Where it works.", ".", type=_FILE),
    _flag("--agents", "The most runtime processes.", 1, type=click.IntRange(1, 32)),
    _flag("--model", "The runtime's id for a model."),
    _flag("--effort-level", "The runtime's id for how hard the model thinks."),
    _flag("--respond-to", "Whom it answers.", RespondTo.OWNER_ONLY.value, type=_choice(*RespondTo)),
    _flag("--respond-to-allowlist", "Their keys, separated by commas.", ""),
    _flag("--subscribe", "What wakes it.", "mentions", type=_choice("mentions", "all", "config")),
    _flag("--keywords", "Words that also wake it, separated by commas.", ""),
    _flag("--kinds", "Only these event kinds, separated by commas.", ""),
    _flag("--channels", "Only these channel ids, separated by commas.", ""),
    _flag("--no-mention-filter", "As --subscribe all.", False),
    _flag("--config", "The rules for --subscribe config.", "buzz-acp.toml", type=_FILE),
    _flag("--no-ignore-self", "Let its own messages wake it.", False),
    _flag(
        "--dedup",
        "drop turns away what comes while it is busy.",
        "queue",
        type=_choice("queue", "drop"),
    ),
    _flag(
        "--multiple-event-handling",
        "What a message does to a running turn. [default: steer]",
        type=_choice(*Handling),
    ),
    _flag("--system-prompt", "The agent's job."),
    _flag("--system-prompt-file", "A file that holds it.", type=_FILE),
    _flag("--base-prompt-file", "In place of the built-in base prompt.", type=_FILE),
    _flag("--no-base-prompt", "Send no base prompt.", False),
    _flag("--team-instructions", "Text that follows the job.", ""),
    _flag("--initial-message", "Sent first in each new session.", ""),
    _flag("--session-title", "A title for runtimes that show one."),
    _flag(
        "--context-message-limit", "Earlier messages in a prompt.", 12, type=click.IntRange(0, 100)
    ),
    _flag("--max-turns-per-session", "Then a new session starts; 0 is never.", 0, type=_COUNT),
    _flag("--heartbeat-interval", "Seconds between unasked turns; 0 is none.", 0, type=_COUNT),
    _flag("--heartbeat-prompt", "The prompt for them."),
    _flag("--heartbeat-prompt-file", "A file that holds it.", type=_FILE),
    _flag("--permission-mode", f"One of {', '.join(Permissions)}.", Permissions.ASK.value),
    _flag(
        "--silence-notice",
        "Seconds until it says that a runtime has not begun; 0 is never.",
        60,
        type=_SECONDS_OR_OFF,
    ),
    _flag("--approval-timeout", "Seconds until silence denies.", 600, type=click.IntRange(1, 3600)),
    _flag(
        "--idle-timeout --turn-timeout idle_timeout",
        "Seconds of silence in a turn.",
        900,
        type=_SECONDS,
        envvar=["BUZZ_ACP_IDLE_TIMEOUT", "BUZZ_ACP_TURN_TIMEOUT"],
    ),
    _flag("--max-turn-duration", "Seconds.", 7200, type=_SECONDS),
    _flag("--retry-delay", "Seconds after a provider's limit; doubles to 300.", 5, type=_SECONDS),
    _flag("--poll-interval", "Seconds between checks for missed events.", 30, type=_SECONDS),
    _flag("--max-agent-turns", "Turns with no person, then it pauses.", 20, type=click.IntRange(1)),
    _flag("--daily-turns", "0 is no limit.", 0, type=_COUNT),
    _flag("--daily-tokens", "0 is no limit.", 0, type=_COUNT),
    _flag("--daily-cost", "In US dollars; 0 is no limit.", 0, type=click.FloatRange(0, 10**9)),
    _flag("--no-final-text", "Never post a turn's closing text for it.", False),
    _flag("--no-presence", "Do not show it as online.", False),
    _flag("--no-typing", "Do not show it as typing.", False),
    _flag("--relay-observer", "Send its owner its live activity.", False),
    _flag(
        "--turn-liveness-secs", "Seconds between signs of life there; 0 is none.", 10, type=_COUNT
    ),
    _flag("--exit-after-inactivity", "Seconds; 0 is never.", 0, type=_SECONDS_OR_OFF),
    _flag(
        "--idle-pool-sleep",
        "Seconds until idle runtimes stop; 0 is never.",
        0,
        type=_SECONDS_OR_OFF,
    ),
    _flag("--lazy-pool", "Always so: runtimes start on demand.", False, expose_value=False),
    _flag(
        "--route-team",
        "Be a router, with no model, for the team in this file or project.",
        type=_FILE,
    ),
    _flag(
        "--job-timeout", "Seconds of silence that fail a router's job.", 180, type=click.IntRange(0)
    ),
    _flag("--persona-pack", "A pack, as a folder or a zip.", type=_FILE),
    _flag("--persona-name", "Which of its personas, if it has several."),
    _flag("--trust-commands", "Agree to its MCP servers and hooks.", metavar="DIGEST"),
    _flag("--without-commands", "Run the persona without them.", False),
    _flag("--no-join", "Do not join the channels that the persona subscribes to.", False),
    _flag("--no-memory", "Leave the core memory out of prompts.", False),
)


def all_flags(command: Command) -> Command:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command
