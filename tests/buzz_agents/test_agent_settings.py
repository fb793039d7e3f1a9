"""The one definition of an agent's settings, and the forms that derive from it."""

from pathlib import Path

import click
import msgspec
import pytest

from buzz_agents.config.runtimes import RUNTIMES
from buzz_agents.config.settings import AgentLimits, AgentSettings, Handling, Permissions
from buzz_agents.harness.config.resolve import runtime_command
from buzz_agents.harness.main import buzz_acp
from buzz_agents.hosting import runtime_commands
from buzz_core.protocol.agents.gates import RespondTo

CHANGED = AgentSettings(
    relay_url="wss://relay.example",
    limits=AgentLimits(Permissions.PLAN, agents=4, daily_cost=2.5, idle_timeout=0.5),
    dedup="drop",
    multiple_event_handling=Handling.OWNER_INTERRUPT,
    respond_to=RespondTo.ANYONE,
    keywords=("flaky", "red build"),
    workdir=Path("/srv/my work"),
    system_prompt="--not a flag,\nand two lines",
    no_typing=True,
)


def parsed(*flags):
    return AgentSettings.from_flat(buzz_acp.make_context("buzz-acp", list(flags)).params)


def test_no_flags_give_the_defaults():
    assert parsed() == AgentSettings() and AgentSettings().as_flags() == []


def test_settings_come_back_from_their_flags():
    settings = msgspec.structs.replace(CHANGED, agent_args="", agent_arg=("a,b", "", "--c"))
    assert parsed(*settings.as_flags()) == settings


def test_settings_come_back_from_their_variables(monkeypatch):
    for name, value in CHANGED.as_variables().items():
        monkeypatch.setenv(name, value)
    assert parsed() == CHANGED


def test_buzzs_other_spellings_are_understood(monkeypatch):
    assert parsed("--turn-timeout=7").limits.idle_timeout == 7
    assert (
        parsed("--permission-mode=acceptEdits").limits.permission_mode is Permissions.ACCEPT_EDITS
    )
    assert parsed("--respond-to=ANYONE").respond_to is RespondTo.ANYONE
    monkeypatch.setenv("BUZZ_ACP_TURN_TIMEOUT", "8")
    assert parsed().limits.idle_timeout == 8


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("agents", 33),
        ("max_agent_turns", 0),
        ("daily_cost", -1),
        ("idle_timeout", 0),
        ("max_turn_duration", 8 * 86400),
        ("permission_mode", "sometimes"),
    ],
)
def test_a_bound_holds_for_the_flag_and_for_the_stored_form(name, value):
    with pytest.raises(click.BadParameter):
        parsed(f"--{name.replace('_', '-')}={value}")
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({name: value}, AgentLimits)


def test_stored_limits_are_written_back_unchanged():
    """A remote agent's digest is of this text, so a change would read as new settings."""
    stored = (
        b'{"permission_mode":"default","sandbox":"on","work_in":"tasks","agents":3,'
        b'"max_agent_turns":20,'
        b'"daily_turns":0,"daily_tokens":0,"daily_cost":0.0,"idle_timeout":900,'
        b'"max_turn_duration":7200}'
    )
    limits = msgspec.json.decode(stored, type=AgentLimits)
    assert limits == AgentLimits() and msgspec.json.encode(limits) == stored
    older = stored.replace(b'"sandbox":"on","work_in":"tasks",', b"")  # These are new settings.
    assert msgspec.json.decode(older, type=AgentLimits) == limits


@pytest.mark.parametrize("runtime", RUNTIMES[1:], ids=lambda runtime: runtime.id)
def test_a_row_is_enough_to_find_name_and_run_a_runtime(runtime, tmp_path, monkeypatch):
    program, *arguments = runtime.command
    (tmp_path / program).touch(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert runtime_commands.installed() == {runtime.name: runtime.command}
    assert (
        runtime_commands.command_for(runtime.id)
        == runtime_commands.command_for(runtime.name)
        == runtime.command
    )
    assert runtime_commands.id_of(runtime.command) == runtime.id
    command = runtime_command(AgentSettings(agent_command=program))
    assert command == (str(tmp_path / program), *arguments)
