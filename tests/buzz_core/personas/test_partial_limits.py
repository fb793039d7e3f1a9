"""Limits on a server, on half of a right, or in another spelling hold as whole ones do."""

import json
from pathlib import Path

import pytest
import yaml

from buzz_core.personas import convert, files, limits, tools
from buzz_core.personas.model import SYNC_TARGETS, Capability, Persona
from tests.buzz_core.personas.sync_example import Site, head

DB = {"id": "db", "command": "db-server"}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


def converted(path, keys, format_):
    text = f"---\nname: a\ndescription: b\n{keys}\n---\nLook.\n"
    result = convert.convert(files.parse(text.encode(), Path(path)), format_)
    return b"".join(result.files.values()).decode(), [str(x) for x in result.losses]


@pytest.mark.parametrize(
    "limit",
    [{"tools": ["query"]}, {"disabled_tools": ["drop"]}, {"enabled": False}, {"Disabled": "true"}],
)
def test_sync_writes_no_server_without_its_limits(site, limit):
    site.spec(targets=list(SYNC_TARGETS), mcpServers=[DB | limit])
    plan = site.plan()
    assert not [x.path for x in plan.changes if b"db-server" in (x.new or b"")]
    assert any("the MCP server db is not written" in x for x in plan.notes)


@pytest.mark.parametrize("keys", [{"tools": ["*"]}, {"disabled_tools": []}, {"enabled": True}])
def test_a_server_with_all_its_tools_is_synced(site, keys):
    site.spec(mcpServers=[DB | keys])
    site.sync()
    assert "db-server" in site.read(".mcp.json")


@pytest.mark.parametrize(
    ("denied", "expected"),
    [
        (["bash", "EDIT", "write"], "Bash, PowerShell, Monitor, Edit, Write, NotebookEdit"),
        (["shell", "edit/editFiles"], "Bash, PowerShell, Monitor, Edit, Write, NotebookEdit"),
        (["Bash", "Edit", "Write", "db/drop"], "Bash, Edit, Write, mcp__db__drop"),
        (["bash(rm:*)", "Skill"], "Bash(rm:*), Skill"),
    ],
)
def test_a_denial_is_spelled_as_claude_code_spells_it(site, denied, expected):
    site.spec(claude_disallowed_tools=denied, mcpServers=[DB])
    site.sync()
    assert head(site.claude())["disallowedTools"] == expected
    assert tools.is_read_only(Persona(claude_disallowed_tools=denied)) is ("Edit" in expected)


@pytest.mark.parametrize(
    ("name", "in_gemini", "in_copilot", "in_opencode"),
    [
        ("WebSearch", "google_web_search", [], set()),
        ("WebFetch", "web_fetch", ["web/fetch"], {"webfetch"}),
        ("Write", "write_file", [], set()),
    ],
)
def test_half_of_a_right_does_not_become_the_whole(name, in_gemini, in_copilot, in_opencode):
    for source in ((".claude/a.md", f"tools: {name}"), (".gemini/a.md", f"tools: [{in_gemini}]")):
        assert head(converted(*source, "claude")[0])["tools"] == name
        assert head(converted(*source, "gemini")[0])["tools"] == [in_gemini]
        text, lost = converted(*source, "copilot")
        assert (head(text)["tools"], bool(lost)) == (in_copilot, not in_copilot)
        denied = head(converted(*source, "opencode")[0])["permission"]
        assert {"read", "edit", "webfetch", "websearch"} - denied.keys() == in_opencode


def test_a_codex_agent_without_web_search_gains_none():
    text = b'name = "a"\ndeveloper_instructions = "Look."\nweb_search = "disabled"\n'
    (data,) = convert.convert(files.parse(text, Path("a.toml")), "claude").files.values()
    assert head(data.decode())["tools"] == "Read, Grep, Glob, Edit, Bash, Agent, TodoWrite"


@pytest.mark.parametrize("listed", [["complete-subtask"], ["engram/*", "agent-teams-handoff"]])
def test_tools_for_jobs_and_engram_alone_are_no_limit_in_a_spec(site, listed):
    site.spec(tools=listed)
    site.sync()
    assert "tools" not in head(site.claude())
    assert {"read", "search", "edit", *map(tools.current_name, listed)} <= {
        *head(site.copilot())["tools"]
    }


def test_they_stay_a_limit_when_they_come_from_another_format():
    text, _ = converted(".github/a.md", "tools: ['engram/*']", "spec")
    assert yaml.safe_load(text)["tools"][0] == {"name": "none"}
    assert tools.rights_of(files.parse(text.encode(), Path("a.yml")).personas[0]) == set()


@pytest.mark.parametrize(
    ("listed", "is_noted"), [("execute", True), ("edit", False), ("none", False)]
)
def test_sync_notes_a_list_that_cannot_read(site, listed, is_noted):
    site.spec(tools=[listed])
    assert any("cannot read files" in note for note in site.plan().notes) is is_noted


def test_servers_go_into_the_opencode_file_that_is_there(site):
    site.write("opencode.jsonc", '// Mine\n{"mcp": {"db": {"command": ["mine"]}}}\n')
    site.spec(targets=["opencode"], mcpServers=[DB, {"id": "docs", "command": "docs"}])
    site.sync()
    servers = json.loads(site.read("opencode.jsonc").removeprefix("// Mine\n"))["mcp"]
    assert {x: y["command"] for x, y in servers.items()} == {"db": ["mine"], "docs": ["docs"]}
    assert not site.has("opencode.json")


def test_a_server_in_either_opencode_file_is_not_defined_again(site):
    site.write("opencode.jsonc", "{}\n")
    site.write("opencode.json", '{"mcp": {"db": {"command": ["mine"]}}}\n')
    site.spec(targets=["opencode"], mcpServers=[DB])
    site.sync()
    assert site.read("opencode.jsonc") == "{}\n"


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [Capability("edit")]},
        {"permissions": {"can_edit_files": False, "can_run_commands": False}},
        {"claude_permission_mode": "plan"},
        {"claude_disallowed_tools": ["Bash(rm:*)"]},
    ],
)
def test_kept_limits_give_the_same_rights(fields):
    source = Persona(role="worker", **fields)
    kept = limits.within(Persona(), limits.of(source))
    assert tools.rights_of(kept) == tools.rights_of(source) != set(tools.RIGHTS)
    assert tools.is_read_only(kept) is tools.is_read_only(source)
