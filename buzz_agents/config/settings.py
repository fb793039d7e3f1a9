"""Every setting of an agent, each with its type, bounds, help and default.

The field `idle_timeout` is the flag `--idle-timeout` and the variable `BUZZ_ACP_IDLE_TIMEOUT` of
`buzz-acp`, so a new setting is one new field. Its help is the string in its annotation.
"""

import math
from collections.abc import Collection, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from buzz_core.errors import InvalidInput
from buzz_core.protocol.agents import leases
from buzz_core.protocol.agents.gates import RespondTo

VARIABLE_PREFIX = "BUZZ_ACP"
MAX_SECONDS = 7 * 86400
MAX_PROCESSES = 32
DEFAULT_TASKS = 3
_MAX_HEARTBEAT_SECONDS = 86400
_MIN_SECONDS = {"heartbeat_interval": 10, "turn_liveness_secs": 5}


class Handling(StrEnum):
    """What a message does to a turn that is running in its channel."""

    STEER = "steer"
    QUEUE = "queue"
    INTERRUPT = "interrupt"
    OWNER_INTERRUPT = "owner-interrupt"


class Permissions(StrEnum):
    ASK = "default"
    ACCEPT_EDITS = "accept-edits"
    DONT_ASK = "dont-ask"
    PLAN = "plan"
    BYPASS = "bypass-permissions"

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        """Accept ACP's spellings too, such as `acceptEdits`."""
        letters = str(value).strip().lower().replace("-", "")
        return next((mode for mode in cls if mode.replace("-", "") == letters), None)


class SandboxMode(StrEnum):
    ON = "on"
    CONTAINER = "container"
    """As `ON`. But where none can start, the container that the harness is in counts as one."""
    OFF = "off"


class WorkIn(StrEnum):
    TASKS = "tasks"
    """Each thread has a checkout of its own, if the agent's folder is in a git repository."""
    PLACE = "place"


class Flag(msgspec.Struct, frozen=True):
    """How a setting's flag departs from the usual form."""

    variables: tuple[str, ...] = ()
    """In place of `BUZZ_ACP_NAME`. The first that is set counts."""
    alias: str | None = None
    metavar: str | None = None
    repeats: bool = False
    """Give the flag once for each item, not once with commas between the items."""


_DURATION = Meta(gt=0, le=MAX_SECONDS)
# A union, so that a stored 900 is written back as 900, not 900.0.
Seconds = Annotated[int, _DURATION] | Annotated[float, _DURATION]
SecondsOrZero = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Count = Annotated[int, Meta(ge=0)]

# For each limit that Buzz's snapshots and deploy requests hold: its name there, and our maximum.
_BUZZ_FIELDS = {
    "agents": ("parallelism", MAX_PROCESSES),
    "idle_timeout": ("idle_timeout_seconds", MAX_SECONDS),
    "max_turn_duration": ("max_turn_duration_seconds", MAX_SECONDS),
}


class AgentLimits(msgspec.Struct, frozen=True):
    """The settings that `agent.json` stores as `limits`, with the defaults of a hosted agent."""

    permission_mode: Annotated[Permissions, "When it asks its owner."] = Permissions.ASK
    sandbox: Annotated[SandboxMode, "Whether its runtime and hooks run in one."] = SandboxMode.ON
    work_in: Annotated[
        WorkIn | None,
        "A checkout for each thread, or its folder itself. [default: tasks with --session-policy "
        "thread]",
    ] = WorkIn.TASKS
    agents: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_PROCESSES)] | None,
        "The most tasks, or channels, at once. [default: 3 tasks, or 1 channel]",
    ] = DEFAULT_TASKS
    max_agent_turns: Annotated[int, Meta(ge=1), "Turns with no person, then it pauses."] = 20
    daily_turns: Annotated[Count, "0 is no limit."] = 0
    daily_tokens: Annotated[Count, "0 is no limit."] = 0
    daily_cost: Annotated[float, Meta(ge=0, le=10**9), "In US dollars; 0 is no limit."] = 0
    idle_timeout: Annotated[
        Seconds,
        "Seconds of silence in a turn.",
        Flag(("BUZZ_ACP_IDLE_TIMEOUT", "BUZZ_ACP_TURN_TIMEOUT"), alias="--turn-timeout"),
    ] = 900
    max_turn_duration: Annotated[Seconds, "Seconds."] = 7200

    @property
    def never_asks(self) -> bool:
        return self.permission_mode == Permissions.BYPASS

    def buzz_fields(self) -> dict[str, int]:
        """Return the limits that a persona or a deploy request holds, under their names there."""
        values = {theirs: getattr(self, ours) for ours, (theirs, _) in _BUZZ_FIELDS.items()}
        return {name: math.ceil(value or 1) for name, value in values.items()}

    def with_buzz_fields(self, source: object) -> Self:
        """Take over the limits that a persona or a deploy request sets, cut to our maximums."""
        changes = {}
        for ours, (theirs, maximum) in _BUZZ_FIELDS.items():
            if value := getattr(source, theirs):
                changes[ours] = min(value, maximum)
        return replace(self, **changes)


class AgentSettings(msgspec.Struct, frozen=True, kw_only=True):
    """All that `buzz-acp` can be told. Hosting, the backends and the harness all use this."""

    relay_url: Annotated[str, "The relay.", Flag(("BUZZ_RELAY_URL",))] = "ws://localhost:3000"
    private_key: Annotated[
        str | None, "Hex or nsec.", Flag(("BUZZ_PRIVATE_KEY", "BUZZ_ACP_PRIVATE_KEY"))
    ] = None
    private_key_file: Annotated[
        str | None, "A file that holds the key.", Flag(("BUZZ_PRIVATE_KEY_FILE",))
    ] = None
    auth_tag: Annotated[
        str | None, "The owner's attestation, as JSON.", Flag(("BUZZ_AUTH_TAG",))
    ] = None
    agent_owner: Annotated[
        str | None, "The owner, if there is no attestation.", Flag(metavar="KEY")
    ] = None

    agent_command: Annotated[str | None, "The ACP runtime. [default: the persona's, or goose]"] = (
        None
    )
    agent_args: Annotated[str, "Its arguments, separated by commas."] = "acp"
    agent_arg: Annotated[
        tuple[str, ...], "One more argument, which may hold commas.", Flag(repeats=True)
    ] = ()
    mcp_command: Annotated[str, "One more MCP server for each session."] = ""
    workdir: Annotated[Path, "Where it works. Not the home folder, unless that is named."] = Path()
    read_only: Annotated[bool, "It can change no file in its folder, whatever its rules."] = False
    allow_host: Annotated[tuple[str, ...], "HOST or HOST:PORT, separated by commas."] = ()
    allow_read: Annotated[
        tuple[str, ...], "One more path in its sandbox.", Flag(metavar="PATH", repeats=True)
    ] = ()
    allow_write: Annotated[
        tuple[str, ...], "One that it may change.", Flag(metavar="PATH", repeats=True)
    ] = ()
    allow_variable: Annotated[tuple[str, ...], "Names to pass in, separated by commas."] = ()
    allow_push: Annotated[bool, "Let it push to the relay unasked."] = False
    memory_limit: Annotated[Count, "Megabytes for one sandbox; 0 is half of the machine's."] = 0
    process_limit: Annotated[int, Meta(ge=8, le=10**6), "Processes in one sandbox."] = 1024
    lazy_pool: Annotated[bool, "Always so: runtimes start on demand."] = False

    respond_to: Annotated[RespondTo, "Whom it answers."] = RespondTo.OWNER_ONLY
    respond_to_allowlist: Annotated[tuple[str, ...], "Their keys, separated by commas."] = ()
    allowed_respond_to: Annotated[
        tuple[str, ...], "It starts only with one of these for --respond-to, separated by commas."
    ] = ()
    subscribe: Annotated[Literal["mentions", "all", "config"], "What wakes it."] = "mentions"
    keywords: Annotated[tuple[str, ...], "Words that also wake it, separated by commas."] = ()
    kinds: Annotated[tuple[str, ...], "Only these event kinds, separated by commas."] = ()
    channels: Annotated[tuple[str, ...], "Only these channel ids, separated by commas."] = ()
    no_mention_filter: Annotated[bool, "As --subscribe all."] = False
    config: Annotated[Path, "The rules for --subscribe config."] = Path("buzz-acp.toml")
    multiple_event_handling: Annotated[
        Handling | None, "What a message does to a running turn. [default: steer]"
    ] = None

    session_policy: Annotated[
        Literal["channel", "thread"], "What has a session and a queue of its own."
    ] = "channel"

    system_prompt: Annotated[str | None, "The agent's job."] = None
    system_prompt_file: Annotated[Path | None, "A file that holds it."] = None
    base_prompt_file: Annotated[Path | None, "In place of the built-in base prompt."] = None
    no_base_prompt: Annotated[bool, "Send no base prompt."] = False
    team_instructions: Annotated[str, "Text that follows the job."] = ""
    initial_message: Annotated[str, "Sent first in each new session."] = ""
    heartbeat_prompt: Annotated[str | None, "The prompt for unasked turns."] = None
    heartbeat_prompt_file: Annotated[Path | None, "A file that holds it."] = None

    delegates_to: Annotated[
        tuple[str, ...], "The only agents that it gives jobs to, separated by commas, or nobody."
    ] = ()
    route_team: Annotated[Path | None, "Be a router for the team in this file or project."] = None
    route_with_model: Annotated[bool, "Let a router ask buzz-agent's model if unsure."] = False
    persona_pack: Annotated[Path | None, "A pack, as a folder or a zip."] = None
    persona_name: Annotated[str | None, "Which of its personas, if it has several."] = None
    trust_commands: Annotated[
        str | None, "Agree to its MCP servers and hooks.", Flag(metavar="DIGEST")
    ] = None
    without_commands: Annotated[bool, "Run the persona without them."] = False
    no_join: Annotated[bool, "Do not join the channels that the persona subscribes to."] = False

    model: Annotated[str | None, "The runtime's id for a model."] = None
    effort_level: Annotated[str | None, "The runtime's id for how hard the model thinks."] = None
    voice: Annotated[
        Literal["john", "kristin", "ljspeech"] | None, "In huddles. [default: one for its key]"
    ] = None
    session_title: Annotated[str | None, "A title for runtimes that show one."] = None
    dedup: Annotated[Literal["queue", "drop"], "drop refuses what comes while it is busy."] = (
        "queue"
    )
    context_message_limit: Annotated[int, Meta(ge=0, le=100), "Earlier messages in a prompt."] = 12
    max_turns_per_session: Annotated[Count, "Then a new session starts; 0 is never."] = 0
    heartbeat_interval: Annotated[Count, "Seconds between unasked turns; 0 is none."] = 0
    silence_notice: Annotated[
        SecondsOrZero, "Seconds until it says that a runtime has not begun; 0 is never."
    ] = 60
    approval_timeout: Annotated[
        int, Meta(ge=0, le=MAX_SECONDS), "Seconds until an unanswered approval lapses; 0 is never."
    ] = 0
    approval_hold: Annotated[
        Seconds, "Seconds that a turn waits for an approval before it is put aside."
    ] = 600
    retry_delay: Annotated[Seconds, "Seconds after a provider's limit; doubles to 300."] = 5
    poll_interval: Annotated[Seconds, "Seconds between checks for missed events."] = 30
    job_timeout: Annotated[Count, "Seconds of silence that fail a router's job."] = 180
    takeover_timeout: Annotated[
        float,
        Meta(ge=leases.MIN_TIMEOUT_SECONDS, le=leases.MAX_TIMEOUT_SECONDS),
        "Seconds that it may be silent before a standby with the same key takes over.",
    ] = leases.TIMEOUT_SECONDS
    exit_after_inactivity: Annotated[SecondsOrZero, "Seconds; 0 is never."] = 0
    idle_pool_sleep: Annotated[SecondsOrZero, "Seconds until idle runtimes stop; 0 is never."] = 0
    relay_observer: Annotated[bool, "Send its owner its live activity."] = False
    turn_liveness_secs: Annotated[Count, "Seconds between signs of life there; 0 is none."] = 10
    no_ignore_self: Annotated[bool, "Let its own messages wake it."] = False
    no_final_text: Annotated[bool, "Never post a turn's closing text for it."] = False
    no_presence: Annotated[bool, "Do not show it as online."] = False
    no_typing: Annotated[bool, "Do not show it as typing."] = False
    memory: Annotated[bool, "The default. BUZZ_ACP_MEMORY=false is --no-memory."] = True
    no_memory: Annotated[bool, "Leave the core memory out of prompts."] = False

    limits: AgentLimits = AgentLimits(work_in=None, agents=None)  # As Buzz's harness.

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> Self:
        limits = {name: values[name] for name in AgentLimits.__struct_fields__}
        others = {name: value for name, value in values.items() if name not in limits}
        return cls(limits=AgentLimits(**limits), **others)

    def flat(self) -> dict[str, Any]:
        """Return one value for each flag, so with the limits among the others."""
        values = asdict(self) | asdict(self.limits)
        del values["limits"]
        return values

    def checked(self) -> Self:
        """Apply the bounds that `Meta` cannot state."""
        for name, minimum in _MIN_SECONDS.items():
            if 0 < getattr(self, name) < minimum:
                raise InvalidInput(f"{flag_of(name)} is 0, or at least {minimum} seconds.")
        interval = min(self.heartbeat_interval, _MAX_HEARTBEAT_SECONDS)
        no_memory = self.no_memory or not self.memory
        return replace(self, heartbeat_interval=interval, memory=True, no_memory=no_memory)

    def as_flags(self) -> list[str]:
        """Return the arguments that give `buzz-acp` these settings. Other accounts can see them."""
        flags = []
        for name, value in self._changed().items():
            if value is True:
                flags.append(flag_of(name))
            elif flag_details(name).repeats:
                flags += [f"{flag_of(name)}={item}" for item in value]
            else:
                flags.append(f"{flag_of(name)}={_text(value)}")
        return flags

    def as_variables(self, always: Collection[str] = ()) -> dict[str, str]:
        """Return the variables for the settings that are not at their default, and for `always`."""
        values = self._changed(always)
        return {variable_of(name): _text(value) for name, value in values.items()}

    def _changed(self, always: Collection[str] = ()) -> dict[str, Any]:
        default, values = AgentSettings().flat(), self.flat()
        return {x: values[x] for x in values if x in always or values[x] != default[x]}


ANNOTATIONS = AgentSettings.__annotations__ | AgentLimits.__annotations__


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_of(name: str) -> str:
    return next(iter(flag_details(name).variables), f"{VARIABLE_PREFIX}_{name.upper()}")


def flag_details(name: str) -> Flag:
    notes = ANNOTATIONS[name].__metadata__
    return next((note for note in notes if isinstance(note, Flag)), Flag())


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
