import shutil
import tomllib

import pytest

from buzz_core.personas.model import ROLES
from tests.buzz_core.personas.sync_example import EVERY_TARGET, EXPECTED, SPECS, Site, head
from tests.support.samples import sample

AT = "egdev6.agent-teams/agent-teams-"
ENGRAM = '{"servers": {"engram": {"command": "engram", "args": ["mcp"]}}}'
PLACES = {
    **{f"claude/{role}.md": f".claude/agents/{role}.md" for role in ROLES},
    **{f"copilot/{role}.agent.md": f".github/agents/{role}.agent.md" for role in ROLES},
    **{
        f"codex/{role}.toml": f".codex/agents/{role}.toml"
        for role in ROLES
        if role != "orchestrator"
    },
    "codex/config.toml": ".codex/config.toml",
    "claude/root.md": "CLAUDE.md",
    "copilot/root.md": ".github/copilot-instructions.md",
    "codex/root.md": "AGENTS.md",
    "claude/mcp.json": ".mcp.json",
    "copilot/mcp.json": ".vscode/mcp.json",
}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


@pytest.fixture
def example(site):
    shutil.copytree(SPECS, site.root / ".agent-teams", dirs_exist_ok=True)
    return site


def planned(site):
    plan = site.plan()
    assert plan.project.problems == []
    return {change.path: change.new.decode() for change in plan.changes}


def section(text, title):
    return text.partition(f"## {title}\n\n")[2].partition("\n\n## ")[0].strip()


@pytest.mark.parametrize(("name", "path"), PLACES.items())
def test_each_role_and_target_gives_the_expected_file(example, name, path):
    example.sync()
    assert example.read(path) == (EXPECTED / name).read_text("utf-8")


def test_nothing_else_is_written_but_skills_and_context_packs(example):
    copies = {
        *(f"{x}/skills/forms/SKILL.md" for x in (".claude", ".github", ".agents")),
        *(
            f"{x}/context/{pack}.md"
            for x in (".claude", ".github", ".codex")
            for pack in ("style", "history")
        ),
    }
    assert planned(example).keys() == {*PLACES.values(), *copies}
    assert example.plan().notes == []


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: f"\n\n{text}\n\n",
        lambda text: (
            text.replace("name:", "Name:")
            .replace("priority: essential", "Priority: ESSENTIAL")
            .replace("react: true", "React: TRUE")
            .replace("- retired", "- Retired")
            .replace("- style", "- Style")
            .replace("- codex", "- Codex")
            .replace("overrides:\n  worker", "Overrides:\n  Worker")
        ),
    ],
    ids=["crlf", "bom", "blank lines", "letter case"],
)
def test_sources_saved_another_way_give_the_same_files(example, resave):
    for path, (data, _) in example.snapshot().items():
        path.write_bytes(resave(data.decode()).encode())
    files = planned(example)
    for name, path in PLACES.items():
        assert files[path] == (EXPECTED / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("fields", "plain", "with_engram"),
    [
        ({"role": "router"}, ["agent"], [f"{AT}handoff", f"{AT}dispatch-parallel"]),
        ({"role": "orchestrator"}, ["todo", "agent"], [f"{AT}handoff", f"{AT}dispatch-parallel"]),
        ({"role": "aggregator"}, [], []),
        ({}, ["edit"], []),
        ({"handoffs": {"receives_from": ["lead"]}}, ["edit"], [f"{AT}complete-subtask"]),
        ({"engram": {"mode": "autonomous"}}, ["edit"], [f"{AT}complete-subtask"]),
    ],
)
def test_copilot_gets_tools_by_role_and_more_with_engram(site, fields, plain, with_engram):
    site.spec(**fields)
    site.sync()
    assert head(site.copilot())["tools"] == ["read", "search", *plain]
    assert ("user-invocable" in head(site.copilot())) == ("handoffs" in fields)
    site.write(".vscode/mcp.json", ENGRAM)
    site.sync()
    assert head(site.copilot())["tools"] == ["read", "search", *plain, "engram/*", *with_engram]


def test_legacy_names_become_current_ones_with_no_repeats(site):
    old = ["search/codebase", "codebase", "edit/editFiles", "editFiles", "agent-teams-handoff"]
    site.spec(role="aggregator", tools=[*old, "acme/lint"])
    site.sync()
    assert head(site.copilot())["tools"] == ["read", "search", "edit", f"{AT}handoff", "acme/lint"]
    assert head(site.claude())["tools"] == "Grep, Glob, Edit, Read"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tools": ["read", "search", "execute"]}, "Read, Grep, Glob, Bash"),
        ({"tools": ["browser", "web", "agent", "todo"]}, "WebFetch, WebSearch, Agent, TodoWrite"),
        ({"tools": ["edit"]}, "Edit, Read"),
        ({"tools": ["edit"], "permissions": {"can_create_files": True}}, "Edit, Read, Write"),
        ({"tools": ["Bash(git diff:*)", "acme/lint"]}, "Bash(git diff:*)"),
        ({"tools": ["read"], "mcpServers": [{"id": "db", "command": "db"}]}, "Read, mcp__db"),
        ({"tools": ["engram/*", f"{AT}handoff", "complete-subtask", "vscode"]}, "mcp__engram"),
        ({}, None),
    ],
)
def test_claude_gets_its_own_names_or_inherits_every_tool(site, fields, expected):
    site.spec(**fields)
    site.sync()
    assert head(site.claude()).get("tools") == expected


def test_a_prompt_that_is_too_long_for_copilot_is_noted(site):
    site.spec(workflow=[f"{n}: {'x' * 300}" for n in range(100)])
    (note,) = site.plan().notes
    assert "Copilot takes at most 30,000" in note


def test_an_agent_that_delegates_with_no_tool_for_it_is_noted(site):
    site.spec(role="orchestrator", tools=["read"])
    assert site.plan().notes == [
        f"scout: none of its tools can delegate in {name}. Add the tool `agent`."
        for name in ("Copilot", "Claude Code")
    ]
    site.spec(role="orchestrator", tools=["read", "agent"])
    assert site.plan().notes == []


def test_the_body_is_lean_and_the_same_for_every_target(site):
    site.spec(targets=EVERY_TARGET, intents=["look_up"])
    site.sync()
    body = site.claude().partition("---\n\n")[2]
    codex = tomllib.loads(site.read(".codex/agents/scout.toml"))
    assert body == site.copilot().partition("---\n\n")[2] == codex["developer_instructions"]
    titles = [line for line in body.splitlines() if line.startswith("#")]
    assert titles == ["## Job", "## Approach", "## Output Format"]
    assert "mem_" not in body and "look_up" not in body


def test_awkward_text_survives_in_every_format(site):
    words = 'Says: "hi" # \\n \'\'\' """ ünï'
    site.spec(description=f"{words}\n", workflow=[words], targets=EVERY_TARGET)
    site.sync()
    codex = tomllib.loads(site.read(".codex/agents/scout.toml"))
    for keys in (head(site.claude()), head(site.copilot()), codex):
        assert keys["description"] == words
    assert f"1. {words}" in codex["developer_instructions"]


def test_an_orchestrator_is_told_how_to_dispatch_after_the_step_that_assigns(site):
    site.spec(role="orchestrator", workflow=["Read the assigned task.", "Assign it.", "Report."])
    site.sync()
    assert "2. Assign it.\n3. For one agent, call `dispatch_task` if you have it" in site.claude()


@pytest.mark.parametrize(
    ("template", "bullets"),
    [
        ("analysis", "Status, Summary, Findings, Evidence, Risks"),
        ("code-review", "Status, Critical issues, Warnings, Suggestions"),
        ("step-by-step", "Status, Steps executed, Results, Next action"),
        ("structured-qa", "Question, Answer, Evidence"),
        ("custom", "Status, Result"),
    ],
)
def test_each_template_has_its_bullets(site, template, bullets):
    site.spec(output={"template": template})
    site.sync()
    listed = section(site.claude(), "Output Format").partition("\n\n")[0]
    assert listed.splitlines() == [f"- {each}" for each in bullets.split(", ")]


def test_output_settings_are_put_into_words(site):
    limits = {"mode": "detailed", "max_items": 9, "never_include": ["jokes"]}
    site.spec(output={"template": "custom", "format_instructions": "A table.", **limits})
    site.sync()
    assert section(site.claude(), "Output Format") == (
        "A table.\n\nGive full detail. List at most 9 items under a heading. Never include: jokes."
    )


@pytest.mark.parametrize("mode", ["default", "autonomous"])
def test_only_an_autonomous_worker_recalls_its_task_and_reports_back(site, mode):
    site.write(".vscode/mcp.json", ENGRAM)
    site.spec(engram={"mode": mode}, workflow=["Call mem_search for prior art."])
    site.sync()
    steps = section(site.claude(), "Approach").splitlines()
    assert "mem_session_start" in steps[0] and "mem_session_end" in steps[-1]
    assert "Call mem_search for prior art." in site.claude()
    for words in ("[Handoff:{taskId}]", "task:{taskId}:subtask:scout", "`complete_subtask`"):
        assert (words in site.claude()) == (mode == "autonomous")


def test_autonomous_mode_without_engram_is_noted(site):
    site.spec(engram={"mode": "autonomous"})
    assert site.sync().notes == ["scout: autonomous mode needs Engram. Add it under mcpServers."]
    assert "Handoff" not in site.claude()


def test_engram_in_one_claude_agent_is_that_agent_s_alone(site):
    site.spec(mcpServers=[{"id": "engram", "command": "engram mcp"}], targets=["claude_code"])
    site.spec("other")
    site.sync()
    assert "mem_save" in site.claude() and "mem_save" not in site.claude("other")


def test_a_typo_in_the_mcp_file_does_not_take_engram_from_the_agents(site):
    site.spec()
    site.write(".vscode/mcp.json", ENGRAM)
    site.sync()
    site.write(".vscode/mcp.json", ENGRAM[:-1])
    assert not any(change.writes for change in site.plan().changes)


def test_the_budget_counts_standard_packs_in_the_order_of_their_names(site):
    site.spec()
    site.own("project.profile.yml", {"agents_md_budget": 100})
    site.own("context-packs/a.md", "---\npriority: essential\n---\n" + "A" * 500)
    site.own("context-packs/b.md", "B" * 60)
    site.own("context-packs/c.md", "---\ndescription: Too: long\n---\n" + "C" * 60)
    site.own("context-packs/d.md", "D" * 40)
    site.sync()
    text = site.read("CLAUDE.md")
    assert f"{'A' * 500}\n\n{'B' * 60}\n\n{'D' * 40}\n\n## Referenced" in text
    assert "- `.claude/context/c.md`: Too: long" in text and "CC" not in text
    assert site.read(".claude/context/c.md") == "C" * 60 + "\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{project:name}} {{path:src}} {{command:test}}", "Shop app, lib make"),
        ("{{#unless technology:vue}}no{{else}}yes{{/unless}}", "no"),
        ("{{#each technologies}}<{{this}}>{{/each}}", "<react><sql>"),
        ("{{include:project:other}}!", "In Shop!"),
        ("{{nope}} {{path:nope}} {{include:project:nope}}", None),
        ("{{env:SHOP_REGION}}", "north"),
        ("{{env:SHOP_TOKEN}} {{env:SHOP_DATABASE}}", None),
    ],
)
def test_a_pack_s_placeholders_are_filled_but_unknown_and_secret_ones_stay(
    site, monkeypatch, text, expected
):
    monkeypatch.setenv("SHOP_REGION", "north")
    monkeypatch.setenv("SHOP_TOKEN", "made-up")
    monkeypatch.setenv("SHOP_DATABASE", "postgres://ada:made-up@localhost/shop")
    facts = {"paths": {"src": ["app", "lib"]}, "commands": {"test": "make"}}
    site.own(
        "project.profile.yml",
        {"project": {"name": "Shop"}, "technologies": ["react", "sql"], **facts},
    )
    site.own("context-packs/main.md", text)
    site.own("context-packs/other.md", "In {{project:name}}")
    site.spec(context_packs=["project:main"])
    site.sync()
    assert section(site.claude(), "Context: project:main") == (expected or text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{{include:project:bad}}", "Look for a loop"),
        ("{{#if technology:x}} open", "never closed. Add {{/if}}"),
        ("---\npriority: urgent\n---\nx", "bad.md:2: priority: “urgent” is not known"),
        ("é".encode("latin-1"), "Save it as UTF-8"),
    ],
)
def test_a_bad_pack_is_named_and_the_rest_is_synced(site, text, words):
    site.spec()
    site.own("context-packs/bad.md", text)
    site.own("context-packs/good.md", "Be good.")
    (problem,) = site.sync().project.problems
    assert words in str(problem) and problem.file == ".agent-teams/context-packs/bad.md"
    assert "Be good." in site.read("CLAUDE.md")


def test_two_packs_of_one_name_are_a_problem(site):
    site.own("context-packs/style.md", "One")
    site.own("context-packs/web/Style.md", "Two")
    (problem,) = site.load().problems
    assert "context-packs/style.md has this name too" in str(problem)


def test_a_skill_in_use_is_copied_whole_and_its_script_can_run(site):
    site.spec(skills=["pdf", "nope"], context_packs=["gone"])
    site.own("skills/pdf/SKILL.md", "Split it.")
    site.own("skills/pdf/bin/split", "#!/bin/sh\n")
    site.own("skills/pdf/logo.png", b"\x89\0\r\n")
    site.own("skills/unused/SKILL.md", "Never.")
    notes = site.sync().notes
    assert notes == ["scout: there is no context pack gone.", "scout: there is no skill nope."]
    assert (site.root / ".github/skills/pdf/logo.png").read_bytes() == b"\x89\0\r\n"
    assert (site.root / ".claude/skills/pdf/bin/split").stat().st_mode & 0o100
    assert not site.has(".claude/skills/unused")


def test_the_public_samples_sync(site):
    names = ["router", "frontend-orchestrator", "component-worker", "ui-analyst-worker"]
    for name in names:
        site.own(f"agents/{name}.yml", sample(f"agent-teams/agents/{name}.yml"))
    for name in ("test-agent", "vitest-worker"):
        site.own(f"agents/{name}.yml", sample(f"agent-teams/agents-legacy/{name}.yml"))
    site.write("skills.registry.yml", sample("agent-teams/skills.registry.yml"))
    site.write("CLAUDE.md", theirs := sample("agent-teams/generated/root-context.AGENTS.md"))
    assert site.sync().project.problems == []
    assert len(site.agents()) == 6 and site.read("CLAUDE.md").startswith(theirs)
    assert "### file_edit\n\nEdit existing files" in site.claude("test-agent")
    site.own("teams/simple.yml", sample("agent-teams/teams/team-simple.yml"))
    site.sync()
    assert site.agents() == sorted(names[:3])
