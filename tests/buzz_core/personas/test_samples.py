import codecs
import shutil

import pytest

from buzz_core.personas import convert, discovery, editing, files
from buzz_core.personas.model import Capability, Glob
from buzz_core.personas.project import loader
from tests.support.samples import sample_path

SAMPLES = {
    "agent-teams/agents/component-worker.yml": ("spec", "component-worker"),
    "agent-teams/agents/frontend-orchestrator.yml": ("spec", "frontend-orchestrator"),
    "agent-teams/agents/router.yml": ("spec", "router"),
    "agent-teams/agents/ui-analyst-worker.yml": ("spec", "ui-analyst-worker"),
    "agent-teams/agents-legacy/test-agent.yml": ("spec-legacy", "test-agent"),
    "agent-teams/agents-legacy/vitest-worker.yml": ("spec-legacy", "vitest-worker"),
    "agent-teams/generated/component-worker.agent.md": ("copilot", "component-worker"),
    "agent-teams/generated/router.agent.md": ("copilot", "router"),
    "claude-code/code-reviewer.md": ("claude", "code-reviewer"),
    "claude-code/debugger.md": ("claude", "unit-testing-debugger"),
    "claude-code/prod-logs-health-check.md": ("claude", "prod-logs-health-check"),
    "claude-code/weather-agent.md": ("claude", "weather-agent"),
    "copilot/lingodotdev-i18n.agent.md": ("copilot", "lingodotdev-i18n"),
    "copilot/planner.agent.md": ("copilot", "planner"),
    "copilot/planning-subagent.agent.md": ("copilot", "planning-subagent"),
    "other-tools/.cursor/agents/risks.md": ("cursor", "risks"),
    "other-tools/.github/agents/risks.agent.md": ("copilot", "risks"),
    "other-tools/.opencode/agent/risks.md": ("opencode", "risks"),
    "persona-packs/meadow-core": ("pack", "skip lev bana"),
    "persona-packs/sats4ai": ("pack", "sats4ai"),
    "personas/cashflow.persona.md": ("persona", "cashflow"),
    "personas/copywriter.persona.md": ("persona", "copywriter"),
    "snapshots/hive.team.json": ("team.json", "mason thistle pollen"),
    "snapshots/pollen.agent.json": ("agent.json", "pollen"),
    "snapshots/seatwarden.agent.json": ("agent.json", "seatwarden"),
}
FILES = [name for name, (format_, _) in SAMPLES.items() if format_ != "pack"]


def first(name):
    return files.read(sample_path(name)).personas[0]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_loads(name):
    bundle = files.read(sample_path(name))
    assert (bundle.format, " ".join(x.id.lower() for x in bundle.personas)) == SAMPLES[name]
    assert all(x.name and (x.prompt or x.role) for x in bundle.personas)
    assert bundle.warnings == []


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_loses_nothing_in_its_own_format(name):
    bundle = files.read(sample_path(name))
    assert convert.convert(bundle, bundle.format).losses == []


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_keeps_its_prompt_in_every_format(name, tmp_path):
    bundle = files.read(sample_path(name))
    bundle = bundle.with_only(persona := bundle.personas[0])
    for format_, suffix in convert.SUFFIXES.items():
        out = tmp_path / format_ / f"out{suffix}"
        convert.convert(bundle, format_, drop_limits=True).save(out)
        (back,) = files.read(out).personas
        assert persona.prompt in back.prompt
        assert all(step in back.prompt or step in back.workflow for step in persona.workflow)


@pytest.mark.parametrize("name", FILES)
def test_a_sample_saved_on_windows_reads_the_same(name):
    data = (path := sample_path(name)).read_bytes()
    saved = codecs.BOM_UTF8 + b"\r\n" + data.replace(b"\n", b"\r\n") + b"\r\n"
    assert files.parse(saved, path) == files.parse(data, path)


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".yml")])
def test_an_edit_of_a_sample_changes_one_line(name):
    old, before = sample_path(name).read_bytes(), first(name)
    (after := first(name)).domain = "elsewhere"
    new = editing.changed_spec(old, name, before, after)
    assert new == old.replace(b"domain: " + before.domain.encode(), b"domain: elsewhere").replace(
        f'domain: "{before.domain}"'.encode(), b'domain: "elsewhere"'
    )


def test_the_rich_spec():
    worker = first("agent-teams/agents/component-worker.yml")
    assert worker.path_globs == [Glob("src/ui/**", "high"), Glob("src/**/*.test.tsx")]
    assert (worker.mode, worker.max_items) == ("detailed", 10)
    assert worker.permissions["can_delete_files"] is False
    assert worker.receives_from == ["frontend-orchestrator"]


def test_the_oldest_spec():
    worker = first("agent-teams/agents-legacy/vitest-worker.yml")
    assert (worker.role, worker.topics[0], worker.skills[0]) == (
        "worker",
        "vitest",
        Capability("file_edit"),
    )
    assert worker.context_packs[0] == "project:architecture"
    assert worker.extras["spec"]["_metadata"]["context"]["max_files"] == 8


def test_claudes_own_keys_are_kept():
    weather = first("claude-code/weather-agent.md")
    assert (weather.claude_model, weather.claude_max_turns) == ("sonnet", 5)
    assert weather.extras["claude"].keys() == {"allowedTools", "color", "memory", "hooks"}


def test_upstreams_pack_resolves():
    bundle = files.read(sample_path("persona-packs/meadow-core"))
    skip = bundle.personas[0]
    assert (skip.provider, skip.temperature, skip.subscribe) == ("anthropic", 0.7, ["general"])
    assert skip.triggers.all_messages
    assert list(bundle.files) == ["skills/github-research/SKILL.md"]


def test_the_agents_of_other_tools_are_found_in_a_project(tmp_path):
    places = {
        "claude-code": ".claude/agents",
        "copilot": ".github/agents",
        "persona-packs": "packs",
    }
    for name, place in places.items():
        shutil.copytree(sample_path(name), tmp_path / place)
    agents = discovery.find_agents(loader.load(tmp_path))
    assert [x.bundle.format for x in agents] == ["claude"] * 4 + ["copilot"] * 3 + ["pack"] * 2
