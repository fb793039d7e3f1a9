"""The files of OpenCode, Cursor and Gemini CLI, and what each tool needs in a project."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest

from buzz_agents.tools import posting
from buzz_core.errors import InvalidInput
from buzz_core.personas import convert, delegation, discovery, files
from buzz_core.personas.formats import mcp
from buzz_core.personas.model import SYNC_TARGETS, McpServerSpec
from tests.buzz_core.personas.sync_example import Site, head, reason

DOCS = {"id": "my_docs", "command": "npx docs", "env": {"TOKEN": "${DOCS_TOKEN}"}}
FILES = {
    "opencode": "name: Risks\nmode: subagent\nmodel: a/b\ntools: {write: false, bash: false}",
    "cursor": "name: risks\nmodel: fast\nreadonly: true\nis_background: true",
    "gemini": "name: risks\nkind: local\ntools: [read_file, grep_search]\nmax_turns: 9",
}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


def text_of(keys):
    return f"---\ndescription: Lists risks\n{keys}\n---\nList them.\n"


def converted(keys, format_, path="risks.md"):
    result = convert.convert(files.parse(text_of(keys).encode(), Path(path)), format_)
    return head(b"".join(result.files.values()).decode()), [str(x) for x in result.losses]


@pytest.mark.parametrize("format_", FILES)
def test_a_file_is_known_by_its_keys_and_loses_none(format_):
    keys, lost = converted(FILES[format_], format_)
    assert (keys, lost) == (head(text_of(FILES[format_])), [])


@pytest.mark.parametrize("format_", FILES)
def test_a_file_saved_another_way_reads_the_same(format_):
    text, path = text_of(FILES[format_]), Path("risks.md")
    saved = "\ufeff\r\n" + text.replace("description", "Description").replace("\n", "\r\n")
    assert files.parse(saved.encode(), path) == files.parse(text.encode(), path)


def test_they_are_found_in_a_project(site):
    for format_, keys in FILES.items():
        site.write(f".{format_}/agents/risks.md", text_of(keys))
    site.write(".opencode/agent/plain.md", text_of(""))
    found = [x.bundle.format for x in discovery.find_agents(site.load())]
    assert found == ["cursor", "gemini", "opencode", "opencode"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (FILES["cursor"], "Read, Grep, Glob, WebSearch"),
        (FILES["gemini"], "Read, Grep, Glob"),
        (FILES["opencode"], "Read, Grep, Glob, WebSearch, Agent, TodoWrite"),
        ("permission: {'*': deny, read: allow, bash: {'*': ask, 'git *': allow}}", "Read"),
        ("permission: {'*': deny, read: allow, webfetch: allow}", "Read, WebFetch"),
        ("mode: all\npermissions: [{action: '*', resource: '*', effect: deny}]", []),
        ("handoffs: []\ntools: [read/readFile, execute/runInTerminal]", "Read, Bash"),
        ("handoffs: []\ntools: [read/problems, execute/runTests]", []),
    ],
)
def test_their_limits_reach_claude_code(keys, expected):
    assert converted(keys, "claude")[0]["tools"] == expected


def test_a_limit_that_became_a_list_is_reported():
    _, lost = converted(FILES["cursor"], "claude")
    assert "risks: readonly became the nearest list of tools that allows no more" in lost


@pytest.mark.parametrize(
    ("path", "keys", "words"),
    [
        (".opencode/a.md", "permission: {edit: never}", "Use one of: allow, ask, deny"),
        (".opencode/a.md", "tools: [read]", "like {write: false}"),
        (".cursor/a.md", "readonly: maybe", "true or false"),
        (".gemini/a.md", "name: a\nkind: remote", "Give a local agent"),
    ],
)
def test_a_limit_that_cannot_be_read_is_refused(path, keys, words):
    with pytest.raises(InvalidInput, match=words):
        files.parse(text_of(keys).encode(), Path(path))


def test_each_tool_gets_a_server_in_its_own_file_and_spelling(site):
    site.spec(targets=list(SYNC_TARGETS), mcpServers=[DOCS])
    site.sync()
    plain = {"command": "npx", "args": ["docs"], "env": DOCS["env"]}
    as_in_vscode = {"my_docs": plain | {"env": {"TOKEN": "${env:DOCS_TOKEN}"}}}
    local = {"type": "local", "command": ["npx", "docs"]}
    expected = {
        ".mcp.json": {"mcpServers": {"my_docs": plain}},
        ".gemini/settings.json": {"mcpServers": {"my-docs": plain}},
        ".cursor/mcp.json": {"mcpServers": as_in_vscode},
        "opencode.json": {
            "mcp": {"my_docs": local | {"environment": {"TOKEN": "{env:DOCS_TOKEN}"}}}
        },
    }
    assert {path: json.loads(site.read(path)) for path in expected} == expected
    assert "`.codex/agents/` or `.opencode/agents/` or `.cursor/agents/`" in site.read("AGENTS.md")


def test_codex_starts_a_server_with_the_values_and_runs_none_of_their_text(site):
    awkward = 'it\'s $(echo no) `x` "y" \\'
    env = {"A": f"{awkward}${{ONE}}", "B": '${UNSET:-$(echo no) "z}', "C-D": "${ONE}"}
    site.spec(
        targets=["codex"],
        mcpServers=[{"id": "db", "command": "env", "args": ["E=${ONE}"], "env": env}],
    )
    site.sync()
    entry = tomllib.loads(site.read(".codex/config.toml"))["mcp_servers"]["db"]
    assert entry["env_vars"] == ["ONE", "UNSET"]
    variables = {"ONE": "a  $b", "PATH": "/usr/bin:/bin"}
    lines = subprocess.check_output([entry["command"], *entry["args"]], env=variables, text=True)
    wanted = {f"A={awkward}a  $b", 'B=$(echo no) "z', "C-D=a  $b", "E=a  $b"}
    assert wanted <= set(lines.splitlines())


@pytest.mark.parametrize(
    ("spell", "variable"), [(mcp.for_vscode, "${{env:{}}}"), (mcp.for_opencode, "{{env:{}}}")]
)
def test_a_tool_with_no_defaults_gets_them_from_a_shell(spell, variable):
    env = {"A": "${UNSET:-it's $(echo no)}/x", "B": "${ONE}"}
    server = spell(McpServerSpec("db", "env", ["E=${ONE:-other}"], env))
    assert server.env == {name: variable.format(name) for name in ("ONE", "UNSET")}
    assert "{" not in "".join(server.argv)
    variables = {"ONE": "a  $b", "UNSET": "", "PATH": "/usr/bin:/bin"}
    lines = subprocess.check_output(server.argv, env=variables, text=True).splitlines()
    assert {"A=it's $(echo no)/x", "B=a  $b", "E=a  $b"} <= set(lines)


@pytest.mark.parametrize(
    "own", ['# Mine\nmodel = "x"', '\ufeff[mcp_servers.mine]\r\ncommand = "x"\r\n', ""]
)
def test_codexs_config_is_only_added_to(site, own):
    site.write(".codex/config.toml", own)
    site.spec(targets=["codex"], mcpServers=[DOCS])
    site.sync()
    assert (text := site.read(".codex/config.toml")).startswith(own)
    assert "my_docs" in tomllib.loads(text.removeprefix("\ufeff"))["mcp_servers"]


@pytest.mark.parametrize("own", ["mcp_servers = {}", "mcp_servers = 1", "[oops"])
def test_a_config_of_codex_that_takes_no_server_is_kept(site, own):
    site.write(".codex/config.toml", own)
    site.spec(targets=["codex"], mcpServers=[DOCS])
    assert ".codex/config.toml" in reason(site.sync(), ".codex/config.toml")
    assert site.read(".codex/config.toml") == own


async def test_the_prompts_name_the_arguments_that_our_tools_take(site):
    schemas = {tool.name: tool.input_schema for tool in await posting.server.list_tools()}
    site.spec(role="orchestrator")
    site.sync()
    for tool in (delegation.DISPATCH, delegation.COMPLETE):
        assert schemas[tool.name]["required"] == [*tool.required]
        assert [*schemas[tool.name]["properties"]] == [*tool.required, *tool.optional]
        assert tool.usage in site.read("CLAUDE.md")
    assert "taskId" not in site.read("CLAUDE.md") + site.claude()
