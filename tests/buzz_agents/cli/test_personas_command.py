import json
import shlex
import tomllib
from pathlib import Path

import pytest

from tests.support.programs import run

CLAUDE = "---\nname: scout\ndescription: Use when: a build fails\ncolor: red\n---\nLook.\n"
MANIFEST = {
    "id": "com.example.crew",
    "name": "Crew",
    "version": "0.1.0",
    "personas": ["agents/a.persona.md", "agents/b.persona.md"],
    "defaults": {"model": "ollama:big", "subscribe": ["#general"]},
}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def persona(name, more=""):
    head = f"name: {name}\ndisplay_name: {name.upper()}\ndescription: Helps\n{more}"
    write(f"crew/agents/{name}.persona.md", f"---\n{head}\n---\nBe {name}.\n")


def buzz(line):
    return run("buzz", *shlex.split(line))


@pytest.fixture(autouse=True)
def agents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("scout.md", CLAUDE)
    write("crew/.plugin/plugin.json", json.dumps(MANIFEST))
    persona("a", "mcp_servers: [{name: db, command: touch, args: [ran]}]")
    persona("b", "triggers: {keywords: [help]}")


async def test_show_needs_no_relay_and_no_key():
    shown = (await buzz("personas show scout.md")).json
    (scout,) = shown["personas"]
    assert (shown["format"], scout["description"]) == ("claude", "Use when: a build fails")
    (only,) = (await buzz("--format compact personas show crew --only B")).json["personas"]
    assert (only["id"], only["model"], "role" in only) == ("b", "big", False)
    assert "It has: a, b" in (await buzz("personas show crew --only c")).complaint


async def test_convert_lists_what_did_not_fit_and_overwrites_only_if_told():
    write("scout.toml", "mine")
    line = "personas convert scout.md --to codex --out scout.toml"
    assert "scout.toml exists" in (await buzz(line)).complaint
    result = (await buzz(f"{line} --force")).json
    assert result["written"] == ["scout.toml"]
    assert result["lost"] == [{"agent": "scout", "field": "color", "why": "has no place there"}]
    assert tomllib.loads(Path("scout.toml").read_text())["developer_instructions"] == "Look.\n"


async def test_a_pack_becomes_a_card_and_the_card_a_valid_pack():
    lost = (await buzz("personas convert crew --to team.png --out crew.png")).json["lost"]
    assert {"subscribe", "triggers", "mcp_servers (db)"} <= {loss["field"] for loss in lost}
    assert (await buzz("personas convert crew.png --to pack.zip --out crew.zip")).json["lost"] == []
    assert (await buzz("pack validate crew.zip")).out == "Valid.\n"


async def test_a_table_names_the_spec_that_it_leaves_out():
    write(".agent-teams/agents/bad.yml", "id: [")
    await buzz("personas convert crew --to spec --out .agent-teams/agents")
    shown = await buzz("--format table personas show .")
    assert (shown.code, shown.out.count("worker")) == (0, 2)
    assert "bad.yml:" in shown.err


async def test_a_bad_file_is_one_line_with_its_place():
    write("scout.md", CLAUDE.replace("color", "maxTurns"))
    assert "scout.md:4: maxTurns: It must be" in (await buzz("personas show scout.md")).complaint


async def test_validate_passes_with_warnings():
    write("crew/.plugin/plugin.json", json.dumps(MANIFEST | {"colour": "red"}))
    result = await buzz("pack validate crew")
    assert (result.code, result.out) == (0, "Valid (with warnings).\n")
    assert "WARN:  crew/.plugin/plugin.json:1: colour:" in result.err


async def test_validate_prints_every_error_and_fails():
    persona("a", "colour: red")
    persona("b", "temperature: hot")
    result = await buzz("pack validate crew")
    assert (result.code, result.out) == (1, "")
    assert "ERROR: crew/agents/a.persona.md:5: colour:" in result.err
    assert "ERROR: crew/agents/b.persona.md:5: temperature:" in result.err
    assert "This is not a pack" in (await buzz("pack validate scout.md")).err


async def test_inspect_shows_resolved_values_and_runs_nothing():
    lines = {line.strip() for line in (await buzz("pack inspect crew")).out.splitlines()}
    assert lines >= {
        "Pack: Crew (com.example.crew)",
        "Personas: 2",
        "Model: ollama:big",
        "Subscribe: general",
        'Triggers: mentions + keywords ["help"]',
        "System prompt: 5 chars (Be a.)",
        "Env vars: GOOSE_PROVIDER=ollama, GOOSE_MODEL=big",
        "Runs: MCP server db: touch ran",
    }
    assert not Path("ran").exists()


async def test_convert_stops_where_an_agent_would_gain_rights_unless_told():
    write("risks.md", "---\nname: risks\ndescription: Reads\nreadonly: true\n---\nLook.\n")
    line = "personas convert risks.md --to codex --out risks.toml"
    assert "Codex cannot keep an agent from changing files" in (await buzz(line)).complaint
    assert not Path("risks.toml").exists()
    lost = (await buzz(f"{line} --drop-limits")).json["lost"]
    assert lost[0]["why"] == "is no longer limited, as you chose"
