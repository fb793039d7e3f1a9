import tomllib
from pathlib import Path

import pytest
import yaml

from buzz_core.errors import InvalidInput
from buzz_core.personas import convert, files
from buzz_core.personas.formats import mcp
from buzz_core.personas.model import Bundle, Capability, Glob, McpServerSpec, Persona

SPEC = "id: scout\nname: Scout\ndescription: Watches the builds\nrole: worker\n"
CLAUDE = "---\nname: scout\ndescription: Watches the builds\n{}\n---\nLook.\n"
CODEX = 'name = "scout"\ndeveloper_instructions = "Look."\n'
MOVE = "scout: mcp_servers is not read from an agent's file. Move it to .codex/config.toml"
SECRET = "hunter2hunter2"


def read(name, text):
    return files.parse(text.encode(), Path(name)).personas[0]


def scout(**fields):
    return Persona(**{"id": "scout", "name": "scout", "description": "Watches"} | fields)


def converted(persona, format_):
    result = convert.convert(Bundle(personas=[persona]), format_)
    return b"".join(result.files.values()).decode(), [str(x) for x in result.losses]


def head_of(text):
    return yaml.safe_load(text.split("---\n")[1])


@pytest.mark.parametrize(
    ("name", "text", "format_"),
    [
        ("a.yml", SPEC, "spec"),
        ("a.YAML", SPEC + "routing: {keywords: [x]}", "spec-short"),
        ("a.yml", "name: A\ndescription: B\n_metadata: {id: a, role: router}", "spec-legacy"),
        ("a.json", '{"id": "a", "name": "A", "description": "B", "role": "worker"}', "spec"),
        ("a.md", CLAUDE.format(""), "claude"),
        ("a.md", CLAUDE.format("argument-hint: a goal"), "copilot"),
        ("a.md", CLAUDE.format("display_name: Scout"), "persona"),
        (".github/agents/a.md", CLAUDE.format(""), "copilot"),
        ("a.chatmode.md", "Look.", "copilot"),
        ("a.toml", CODEX, "codex"),
    ],
)
def test_a_format_is_told_from_the_name_and_then_the_keys(name, text, format_):
    assert files.parse(text.encode(), Path(name)).format == format_


def test_the_short_form_fills_the_rich_fields():
    persona = read("a.yml", SPEC + "skills: [code_analysis]\nrouting: {keywords: [a], paths: [b]}")
    assert (persona.skills, persona.topics) == ([Capability("code_analysis")], ["a"])
    assert persona.path_globs == [Glob("b")]


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("Handoffs: {receivesFrom: [lead]}", "receives_from", ["lead"]),
        ("output: {mode: DETAILED}", "mode", "detailed"),
        ("version: 1.10", "version", "1.10"),
        (
            "expertise: [no, 3.10, 007, 2026-01-02]",
            "expertise",
            ["no", "3.10", "007", "2026-01-02"],
        ),
        ("workflow:\n- Retries: 0\n- Then: stop", "workflow", ["Retries: 0", "Then: stop"]),
        ("scope: {path_globs: ['src/**::high']}", "path_globs", [Glob("src/**", "high")]),
        ("permissions: {can_delegate: no}", "permissions", {"can_delegate": False}),
        ("tools: read, edit", "tools", [Capability("read"), Capability("edit")]),
        ("instructions: Be brief.", "prompt", "Be brief."),
        ("constraints:", "always", []),
    ],
)
def test_a_spec_as_people_type_it(line, field, value):
    assert getattr(read("a.yml", SPEC + line), field) == value


@pytest.mark.parametrize(
    "description",
    [
        "Use when: a build fails",
        r"Examples:\n<example>\nuser: 'hi'\n</example>",
        "[beta] Watches builds",
        "`make` is: its tool",
        'Examples:\n\n<example>\nContext: a build\nuser: "Why?"\nassistant: "Look"\n</example>',
    ],
)
def test_claude_front_matter_need_not_quote_a_description(description):
    text = f"---\nname: scout\ndescription: {description}\ntools: [Bash,\n  Read]\n---\nLook."
    persona = read("a.md", text)
    assert (persona.description, persona.tools) == (
        description,
        [Capability("execute"), Capability("read")],
    )
    assert head_of(converted(persona, "claude")[0])["description"] == " ".join(description.split())


def test_a_key_after_a_loose_description_is_not_swallowed_by_it():
    persona = read("a.md", "---\nname: a\ndescription: Use when: asked\nMaxTurns: 3\n---\n")
    assert (persona.description, persona.claude_max_turns) == ("Use when: asked", 3)


def test_an_accent_gives_one_id_however_it_was_typed():
    names = ("Zo\u00eb Bot", "Zoe\u0308 Bot")
    assert {read("a.toml", CODEX.replace("scout", name)).id for name in names} == {"zo-bot"}


def test_claudes_tools_come_back_as_they_were():
    tools = "Read, Grep, Write, Agent(a, b), mcp__db__query"
    text, lost = converted(read("a.md", CLAUDE.format(f"tools: {tools}")), "claude")
    assert (head_of(text)["tools"], lost) == (tools, [])


@pytest.mark.parametrize("format_", ["claude", "copilot"])
@pytest.mark.parametrize("name", ["a.md", "a.agent.md", ".gemini/a.md", ".cursor/a.md", "a.yml"])
def test_no_tools_does_not_silently_become_all_tools(name, format_):
    persona = read(name, f"{SPEC}tools: []" if name == "a.yml" else CLAUDE.format("tools: []"))
    assert head_of(converted(persona, format_)[0])["tools"] == []
    with pytest.raises(InvalidInput, match="Codex cannot keep an agent from changing files"):
        converted(persona, "codex")


def test_claudes_servers_are_a_list_and_reach_the_other_tools():
    persona = read("a.md", CLAUDE.format("mcpServers:\n- slack\n- db: {command: npx -y db}"))
    entry = {"command": "npx", "args": ["-y", "db"]}
    listed = head_of(converted(persona, "claude")[0])["mcpServers"]
    assert listed == ["slack", {"db": {"type": "stdio"} | entry}]
    text, lost = converted(persona, "codex")
    assert tomllib.loads(text)["mcp_servers"] == {"db": entry}
    assert lost == ["scout: claude_mcp_servers (slack) has no place there", MOVE]


def test_each_tool_gets_variables_in_its_own_spelling():
    db = McpServerSpec("db", "db", ["${workspaceFolder}", "${PORT}"], {"DB_KEY": "${env:DB_KEY}"})
    assert mcp.for_vscode(db).args == ["${workspaceFolder}", "${env:PORT}"]
    for format_ in ("claude", "copilot", "codex"):
        text, lost = converted(scout(mcp_servers=[db]), format_)
        assert "DB_KEY" in text and "${env:" not in text
        assert lost == [MOVE] * (format_ == "codex")


def test_tools_cross_between_claude_and_copilot_by_name():
    persona = read("a.md", CLAUDE.format("tools: mcp__db__query, mcp__web, mcp__git__*"))
    text, lost = converted(persona, "copilot")
    assert (head_of(text)["tools"], lost) == (["db/query", "web/*", "git/*"], [])
    text, lost = converted(read("a.md", CLAUDE.format("tools: WebFetch")), "copilot")
    assert (head_of(text)["tools"], lost) == (["web/fetch"], [])
    persona = read("a.agent.md", CLAUDE.format("tools: [bash, custom-agent, web/fetch]"))
    assert head_of(converted(persona, "claude")[0])["tools"] == "Bash, Agent, WebFetch"


def test_the_variables_that_codex_passes_on_become_references_and_back():
    servers = (
        '[mcp_servers.db]\ncommand = "db"\nenv_vars = ["DB_KEY"]\n'
        '[mcp_servers.web]\nurl = "https://example.com"\nenv_http_headers = {X-Key = "WEB_KEY"}\n'
        'bearer_token_env_var = "TOKEN"\n'
    )
    persona = read("a.toml", CODEX + servers)
    db, web = persona.mcp_servers
    assert db.env == {"DB_KEY": "${DB_KEY}"}
    assert web.headers == {"X-Key": "${WEB_KEY}", "Authorization": "Bearer ${TOKEN}"}
    text, lost = converted(persona, "codex")
    assert (tomllib.loads(text)["mcp_servers"], lost) == (
        tomllib.loads(servers)["mcp_servers"],
        [MOVE],
    )


@pytest.mark.parametrize(("tools", "is_lost"), [("['*']", False), ("[query]", True)])
def test_a_limit_on_a_servers_tools_is_not_dropped_silently(tools, is_lost):
    line = f"mcp-servers: {{db: {{command: db, tools: {tools}}}}}"
    text, lost = converted(read("scout.agent.md", CLAUDE.format(line)), "claude")
    why = "is left out, since the limits on its tools have no place there"
    assert lost == [f"scout: mcp_servers (db) {why}"] * is_lost
    assert ("mcpServers" in text) is not is_lost


def test_an_anthropic_model_moves_between_claude_and_a_persona():
    text, lost = converted(scout(provider="anthropic", model="claude-x"), "claude")
    assert (head_of(text)["model"], lost) == ("claude-x", [])
    text, lost = converted(read("a.md", text), "persona")
    assert (head_of(text)["model"], lost) == ("anthropic:claude-x", [])


@pytest.mark.parametrize(
    ("fields", "format_", "loss"),
    [
        ({"temperature": 0.2}, "claude", "temperature has no place there"),
        ({"name": "Scout"}, "claude", "name became “scout”"),
        (
            {"tools": [Capability("read"), Capability("vscode")]},
            "claude",
            "tools (vscode) has no place there",
        ),
        (
            {"role": "worker", "never": ["Push"]},
            "codex",
            "never is kept only as words in the prompt",
        ),
        ({"extras": {"claude": {"color": "red"}}}, "copilot", "color has no place there"),
        (
            {"prompt": "x" * 30_001},
            "copilot",
            "prompt has 30,001 characters, and Copilot takes at most 30,000",
        ),
        ({"respond_to": "anyone"}, "persona", "respond_to has no place there"),
        ({"skills": [Capability("deploy")]}, "agent.json", "skills (deploy) has no place there"),
        ({"claude_effort": "9000"}, "spec", "claude_effort has no place there"),
        ({"mcp_servers": [McpServerSpec("db")]}, "spec", "mcp_servers (db) has no place there"),
    ],
)
def test_what_did_not_fit_is_listed(fields, format_, loss):
    assert f"scout: {loss}" in converted(scout(**{"prompt": "Look."} | fields), format_)[1]


def test_agents_with_one_name_get_a_file_each():
    twins = [scout(prompt="One"), scout(id="Scout", prompt="Two"), scout(id="scout-2")]
    result = convert.convert(Bundle(personas=twins), "persona")
    assert list(result.files) == ["scout.persona.md", "scout-3.persona.md", "scout-2.persona.md"]
    assert [str(x) for x in result.losses] == ["Scout: id is taken, so it became “scout-3”"]
    assert convert.convert(Bundle(personas=twins), "team.json").losses == []


@pytest.mark.parametrize(
    "fields",
    [
        {"env": {"API_KEY": SECRET}},
        {"env": {"GITHUB_PAT": SECRET}},
        {"env": {"GH": f"ghp_{SECRET}{SECRET}"}},
        {"env": {"DATABASE_URL": f"postgres://me:{SECRET}@db/x"}},
        {"args": ["--token", SECRET]},
        {"args": [f"--api-key={SECRET}"]},
        {"args": ["-e", f"PASSWORD={SECRET}"]},
        {"args": ["--header", f"Authorization: Bearer {SECRET}"]},
        {"command": f"npx db --api-key {SECRET}"},
        {"url": f"https://example.com/mcp?a=1&token={SECRET}"},
        {"headers": {"Authorization": f"Bearer {SECRET}"}},
        {"extras": {"spec": {"oauth": {"clientSecret": SECRET}}}},
    ],
)
def test_a_secret_is_masked_in_every_format(fields):
    persona = scout(mcp_servers=[McpServerSpec(**{"id": "db", "command": "db"} | fields)])
    for format_ in ("spec", "claude", "copilot", "codex", "persona", "pack", "agent.json"):
        text, lost = converted(persona, format_)
        assert SECRET not in text + "".join(lost)
        assert any("looks secret, so it became ${" in x for x in lost)


def test_what_is_no_secret_is_left_alone():
    server = McpServerSpec(
        "db",
        "db",
        ["--port", "80", "--no-auth", "--max-tokens=9", "https://example.com:1/a?b=c"],
        {"API_KEY": "${MINE}", "TOKEN": "$OURS", "PATH": "/bin", "AUTHOR": "me", "INSECURE": "1"},
        extras={"spec": {"bearer_token_env_var": "MINE"}},
    )
    text, lost = converted(scout(mcp_servers=[server]), "spec")
    assert (read("a.yml", text).mcp_servers, lost) == ([server], [])


def test_nothing_is_written_if_any_file_would_be_overwritten(tmp_path):
    result = convert.convert(Bundle(personas=[scout(), scout(id="second")]), "claude")
    (tmp_path / "second.md").write_text("mine")
    with pytest.raises(InvalidInput, match=r"second\.md exists"):
        result.save(tmp_path)
    assert [x.read_text() for x in tmp_path.glob("*.md")] == ["mine"]
    assert result.save(tmp_path, overwrite=True) == result.save(tmp_path)


def test_an_agents_own_engram_takes_the_place_of_the_usual_one():
    persona = scout(role="worker", mcp_servers=[McpServerSpec("engram", "/opt/engram", ["serve"])])
    (claude,) = head_of(converted(persona, "claude")[0])["mcpServers"]
    codex = tomllib.loads(converted(persona, "codex")[0])["mcp_servers"]
    assert claude["engram"]["command"] == codex["engram"]["command"] == "/opt/engram"


def test_codexs_unknown_keys_of_every_type_are_written_back():
    text = r"""
        name = "a"
        description = "b"
        developer_instructions = "Look.\n"
        "odd key\n" = "\u001b\u007f\r\t\"\"\"\\"
        lines = "\n\"\"\"\r \\\n\""
        mixed = [1, -0.5, 1e22, inf, true, [], {}, [{ a = ["x\ny"] }]]
        empty = {}
        deep.er."a.b".c = false
    """
    written, _ = converted(read("a.toml", text), "codex")
    assert tomllib.loads(written) == tomllib.loads(text)
